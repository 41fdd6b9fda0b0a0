//! Finds out which messages were under way when a window began.
//!
//! The n-th send on a channel matches the n-th receive, but a window has only the later ones of each. So each sender
//! tells its receivers how many messages it had sent by then, and they subtract those that they had received.

use std::collections::BTreeSet;
use std::ops::Range;

use popmeter_eventlog::{GroupTally, MessageTally, RecordedLog, WindowLog};
use popmeter_transport::Outcome;

use crate::exchange::rounds::Exchange;
use crate::matching::p2p::channel_key;
use crate::model::context::{MessagesUnderWay, ReplayContext};
use crate::model::hash::{MatchKey, ReplayMap};

/// Compares each rank's tallies of sends with their receivers' tallies. A group for which a receiver has no tally is
/// ignored, unless its communicator is among that rank's `complete` ones, and it has then received nothing.
pub async fn compare_tallies(
    exchange: &mut Exchange<'_>,
    tallies: &[GroupTally],
    complete: &BTreeSet<MatchKey>,
) -> Outcome<MessagesUnderWay> {
    let own = exchange.tree.rank();
    exchange.local(|_, outgoing| {
        for sent in tallies.iter().filter(|group| group.is_sent) {
            outgoing.send(sent.peer, (sent.comm_id, sent.own_rank.unwrap_or(own), sent.group, sent.tally.words()));
        }
        Ok(())
    });
    exchange.deliver_all().await?;
    let under_way = exchange.local(|messages, _| {
        let receives = tallies.iter().filter(|group| !group.is_sent);
        let received =
            ReplayMap::from_iter(receives.map(|group| ((group.comm_id, group.peer, group.group), group.tally)));
        let mut under_way = MessagesUnderWay::default();
        messages.read(|_, (comm_id, source, group, sent)| {
            let none = complete.contains(&comm_id).then(MessageTally::default);
            let Some(received) = received.get(&(comm_id, source, group)).copied().or(none) else { return };
            let difference = MessageTally::from_words(sent).less(received);
            if let Some(tag) = difference.only_tag() {
                under_way.by_channel.insert(channel_key(comm_id, source, own, tag), difference.count);
            } else if difference != MessageTally::default() {
                under_way.unknown_groups.insert(channel_key(comm_id, source, own, group), difference.count);
            }
        })?;
        Ok(under_way)
    });
    Ok(under_way.unwrap_or_default())
}

/// Gives all ranks two times on the job's clock: that for which all have the window around `cell`, and the part of it that is
/// the cell. `None` if they have nothing of the cell in common.
pub async fn agree_on_times(
    exchange: &Exchange<'_>,
    run: &ReplayContext,
    log: &RecordedLog,
    cell: &Range<u64>,
) -> Outcome<Option<[Range<u64>; 2]>> {
    // Without the cell, the window ends before the run begins.
    let ticks = log.sections.window(cell).unwrap_or(0..0);
    let convert = |ticks| if ticks == u64::MAX { run.job_end } else { run.timebase.time(ticks) };
    let start = if ticks.start == 0 { run.start } else { convert(ticks.start).max(run.start) };
    let own = [start, convert(ticks.end).min(run.job_end), convert(log.sections.ticks_at(cell.start))];
    let common = |all: &mut [u64; 3], other: [u64; 3]| {
        *all = [all[0].max(other[0]), all[1].min(other[1]), all[2].max(other[2])];
    };
    let [start, end, counted_from] = exchange.allreduce(own, common).await?;
    let counted = counted_from.max(start)..(counted_from + (cell.end - cell.start)).min(end);
    Ok((!counted.is_empty()).then_some([start..end, counted]))
}

/// Makes this rank's log for the part `time` of the window around `cell`, and finds the messages that were under way to
/// this rank at its start. The cell is in system time, and `time` is on the job's clock.
pub async fn open_window(
    exchange: &mut Exchange<'_>,
    run: &ReplayContext,
    log: &RecordedLog,
    cell: &Range<u64>,
    time: Range<u64>,
) -> Outcome<(WindowLog, MessagesUnderWay)> {
    let window = exchange.local(|_, _| log.window(cell, time, |ticks| run.timebase.time(ticks), run.master_id));
    let window = window.unwrap_or_default();
    let under_way = compare_tallies(exchange, &window.tallies, &BTreeSet::new()).await?;
    Ok((window, under_way))
}
