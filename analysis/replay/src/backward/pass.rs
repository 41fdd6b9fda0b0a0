//! Drives the backward pass: takes all ranks through the saved chunks together, the latest first.

use std::ops::Range;

use popmeter_eventlog::BlockStore;
use popmeter_transport::{NonblockingTransport, Outcome};

use super::costs::ChunkCosts;
use super::critical_path::{ChunkPath, CriticalPath};
use super::log::BackwardLog;
use super::messages::BackwardMessage;
use crate::delay::WaitId;
use crate::exchange::batches::SendBuffers;
use crate::exchange::rounds::{Exchange, MessageDriven};
use crate::model::call::CallEntry;
use crate::model::totals::RankTotals;
use crate::time_limit::TimeLimit;

/// Adds the long-term costs and the critical path, which ends at `path_end`, to `totals`.
///
/// If any rank runs out of time, all ranks return the reason. What they have added to `totals` is then incomplete.
pub async fn run_backward_pass(
    exchange: &mut Exchange<'_, impl NonblockingTransport>,
    counted: Range<u64>,
    path_end: CallEntry,
    log: &mut BackwardLog,
    store: &BlockStore,
    totals: &mut RankTotals,
    time_limit: &mut TimeLimit<'_>,
) -> Outcome<Option<String>> {
    let tree = &exchange.tree;
    let rank = tree.rank();
    let mut path = CriticalPath {
        rank,
        tree_neighbours: tree.parent().into_iter().chain(tree.children().iter().map(|ranks| ranks.start)).collect(),
        position: (path_end.rank == rank).then_some(path_end),
        counted,
    };
    let mut costs_reaching_back = Vec::new();
    let chunks = log.chunk_count;
    for done in 0..chunks {
        let stop = time_limit.check_backward(done as f64 / chunks as f64);
        // This also keeps the messages of one chunk apart from those of the next.
        if let Some(reason) = exchange.allreduce(stop, |all, other| *all = all.take().or(other)).await? {
            return Ok(Some(reason));
        }
        let work = exchange.local(|_, _| {
            let mut chunk = log.pop_chunk(store)?;
            let costs = ChunkCosts::new(&mut chunk, &mut costs_reaching_back);
            let path = ChunkPath::new(&mut path, chunk.timelines, &costs.waits);
            Ok(BackwardChunk { costs, path, totals })
        });
        if let Some(mut work) = work {
            exchange.run_to_completion(&mut work).await;
        }
    }
    Ok(None)
}

/// One rank's work on one chunk.
struct BackwardChunk<'a> {
    costs: ChunkCosts<'a>,
    path: ChunkPath<'a>,
    totals: &'a mut RankTotals,
}

impl MessageDriven for BackwardChunk<'_> {
    type Message = BackwardMessage;

    fn receive(&mut self, from: u32, message: BackwardMessage) {
        match message {
            BackwardMessage::Propagation { number, factor } => {
                self.costs.receive_factor(WaitId { rank: from, number }, factor, self.totals);
            }
            BackwardMessage::PathContinues { location, time } => self.path.continue_at(location, time),
            BackwardMessage::PathLeftChunk => self.path.mark_left(from),
        }
    }

    fn advance(&mut self, outgoing: &mut SendBuffers) -> bool {
        self.costs.send_final_factors(outgoing);
        self.path.advance(&self.costs.waits, self.totals, outgoing);
        self.path.is_done() && self.costs.is_done()
    }
}
