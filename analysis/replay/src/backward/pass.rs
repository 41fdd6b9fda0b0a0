//! Drives the backward pass: takes all ranks through the saved chunks together, the latest first.

use std::error::Error;

use popmeter_eventlog::BlockStore;
use popmeter_transport::Outcome;

use super::costs::{ChunkCosts, PropagatedCost};
use super::critical_path::{ChunkPath, CriticalPath};
use super::encoding::LoggedChunk;
use super::log::BackwardLog;
use super::messages::BackwardMessage;
use crate::delay::WaitId;
use crate::exchange::driven::{HOST, MessageDriven, Outbox, run_on_host};
use crate::exchange::rounds::Exchange;
use crate::model::activity::{ActivityId, ActivitySite};
use crate::model::call::CallEntry;
use crate::model::findings::{DelayKind, Measure};
use crate::model::totals::RankTotals;
use crate::time_limit::TimeLimit;

/// One of a rank's results: the nanoseconds of an activity on a location. They are a long-term cost of the given kind,
/// or without a kind they are time on the critical path.
type BackwardResult = (Option<DelayKind>, ActivityId, u32, f64);

/// Adds the long-term costs and the critical path, which ends at `path_end`, to `totals`. With `is_hosted`, all ranks
/// send their chunks to the host, which does the work.
///
/// If any rank runs out of time, all ranks add nothing and return the reason.
pub async fn run_backward_pass(
    exchange: &mut Exchange<'_>,
    is_hosted: bool,
    path_end: CallEntry,
    log: &mut BackwardLog,
    store: &BlockStore,
    totals: &mut RankTotals,
    time_limit: &mut TimeLimit<'_>,
) -> Outcome<Option<String>> {
    let mut parts = parts_to_work_on(exchange, is_hosted, path_end);
    let chunks = log.chunk_count;
    for done in 0..chunks {
        let stop = time_limit.check_backward(done as f64 / chunks as f64);
        // This also keeps the messages of one chunk apart from those of the next.
        if let Some(reason) = exchange.allreduce(stop, |all, other| *all = all.take().or(other)).await? {
            return Ok(Some(reason));
        }
        if is_hosted {
            exchange.local(|_, outgoing| log.pop_chunk(store).map(|chunk| outgoing.send(HOST, chunk)));
            exchange.deliver_all().await?;
            exchange.local(|received, _| {
                let mut chunks: Vec<Vec<u8>> = Vec::new();
                received.read(|_, chunk| chunks.push(chunk))?;
                let opened = parts.iter_mut().zip(&chunks).map(|(part, chunk)| part.open(chunk));
                run_on_host(&mut opened.collect::<Result<Vec<_>, _>>()?)
            });
        } else if let Some(mut chunk) = exchange.local(|_, _| parts[0].open(&log.pop_chunk(store)?)) {
            exchange.run_to_completion(&mut chunk).await;
        }
    }

    // Some ranks may still be receiving the messages of the last chunk.
    exchange.barrier().await?;
    exchange.local(|_, outgoing| {
        for part in &parts {
            part.results().for_each(|result| outgoing.send(part.path.rank, result));
        }
        Ok(())
    });
    exchange.deliver_all().await?;
    exchange.local(|received, _| {
        received.read(|_, (delay, activity, location, nanos): BackwardResult| {
            let measure = delay.map_or(Measure::CriticalPath, Measure::LongTermCost);
            totals.add(measure, ActivitySite { activity, location }, nanos);
        })
    });
    Ok(None)
}

/// Returns the parts that this rank works on: its own, or with `is_hosted` either those of all ranks or none.
fn parts_to_work_on(exchange: &Exchange<'_>, is_hosted: bool, path_end: CallEntry) -> Vec<BackwardPart> {
    let tree = &exchange.tree;
    let part = |rank, tree_neighbours| BackwardPart {
        path: CriticalPath::new(rank, tree_neighbours, path_end),
        costs_reaching_back: Vec::new(),
        costs: RankTotals::default(),
    };
    if !is_hosted {
        let children = tree.children().iter().map(|ranks| ranks.start);
        vec![part(tree.rank(), tree.parent().into_iter().chain(children).collect())]
    } else if tree.rank() == HOST {
        // Any tree will do here, so all other ranks are children of the host.
        let guests = HOST + 1..tree.size();
        [part(HOST, guests.clone().collect())].into_iter().chain(guests.map(|rank| part(rank, vec![HOST]))).collect()
    } else {
        Vec::new()
    }
}

/// One rank's part in the pass, from one chunk to the next.
struct BackwardPart {
    path: CriticalPath,
    costs_reaching_back: Vec<PropagatedCost>,
    /// The long-term costs so far.
    costs: RankTotals,
}

impl BackwardPart {
    fn open(&mut self, encoded_chunk: &[u8]) -> Result<BackwardChunk<'_>, Box<dyn Error>> {
        let mut chunk = LoggedChunk::decode(encoded_chunk).ok_or("a backward-pass log is damaged")?;
        let costs = ChunkCosts::new(&mut chunk, &mut self.costs_reaching_back);
        let path = ChunkPath::new(&mut self.path, chunk, &costs.waits);
        Ok(BackwardChunk { costs, path, totals: &mut self.costs })
    }

    fn results(&self) -> impl Iterator<Item = BackwardResult> {
        let on_path = self.path.nanos.values().map(|(site, nanos)| (None, site, nanos as f64));
        let costs = self.costs.values().filter_map(|(site, measure, nanos)| match measure {
            Measure::LongTermCost(delay) => Some((Some(delay), site, nanos)),
            _ => None,
        });
        on_path.chain(costs).map(|(delay, site, nanos)| (delay, site.activity, site.location, nanos))
    }
}

/// One rank's work on one chunk.
struct BackwardChunk<'a> {
    costs: ChunkCosts<'a>,
    path: ChunkPath<'a>,
    totals: &'a mut RankTotals,
}

impl MessageDriven for BackwardChunk<'_> {
    type Message = BackwardMessage;

    #[inline]
    fn receive(&mut self, from: u32, message: BackwardMessage) {
        match message {
            BackwardMessage::Propagation { number, factor } => {
                self.costs.receive_factor(WaitId { rank: from, number }, factor, self.totals);
            }
            BackwardMessage::PathContinues { location, time } => self.path.continue_at(location, time),
            BackwardMessage::PathLeftChunk => self.path.mark_left(from),
        }
    }

    fn advance(&mut self, outgoing: &mut impl Outbox<BackwardMessage>) -> bool {
        self.costs.send_final_factors(outgoing);
        self.path.advance(&self.costs.waits, outgoing);
        self.path.is_done() && self.costs.is_done()
    }
}
