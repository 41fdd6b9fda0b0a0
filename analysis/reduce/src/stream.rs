//! Streams all ranks' values to rank 0 in the order of the file, in messages of bounded size.

use std::collections::VecDeque;

use popmeter_transport::{Outcome, Transport, Tree};
use serde::{Deserialize, Serialize};

use crate::calltree::PathId;
use crate::metrics::MetricId;

const CELLS_PER_MESSAGE: usize = 4096;

/// One value that is not zero.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Cell {
    pub row: (MetricId, PathId),
    pub rank: u32,
    pub thread: u32,
    pub value: u64,
}

struct Source {
    cells: VecDeque<Cell>,
    /// The child that has more to send.
    sender: Option<u32>,
}

/// Merges `own`, which is sorted by row, with the children's streams. The result goes to the parent, or at the root
/// to `consume`.
pub async fn merge(
    tree: &Tree<'_, impl Transport>,
    own: Outcome<Vec<Cell>>,
    mut consume: impl FnMut(&[Cell]),
) -> Outcome<()> {
    let mut status = own.as_ref().map(|_| ()).map_err(Clone::clone);
    let mut sources = vec![Source { cells: own.unwrap_or_default().into(), sender: None }];
    sources.extend(tree.children().iter().map(|ranks| Source { cells: VecDeque::new(), sender: Some(ranks.start) }));
    let mut message = Vec::new();
    loop {
        for source in &mut sources {
            while let Some(child) = source.sender.filter(|_| source.cells.is_empty()) {
                match tree.receive_next(child).await {
                    Ok(Some(Ok(cells))) => source.cells = cells,
                    Ok(Some(Err(failure))) => status = status.and(Err(failure)),
                    end => (status, source.sender) = (status.and(end.map(|_| ())), None),
                }
            }
        }
        let next = sources.iter().filter_map(|source| Some(source.cells.front()?.row)).min();
        for source in &mut sources {
            let room = source.cells.iter().take(CELLS_PER_MESSAGE - message.len());
            let run = room.take_while(|cell| Some(cell.row) == next).count();
            message.extend(source.cells.drain(..run));
        }
        if message.len() == CELLS_PER_MESSAGE || (next.is_none() && !message.is_empty()) {
            match tree.parent() {
                // After a failure the children are still drained, so that they can finish.
                _ if status.is_err() => {}
                Some(parent) => status = tree.send(parent, Ok(&message)).await,
                None => consume(&message),
            }
            message.clear();
        }
        if next.is_none() {
            break;
        }
    }
    if let Some(parent) = tree.parent() {
        if let Err(failure) = &status {
            tree.send::<()>(parent, Err(failure)).await?;
        }
        tree.send_end(parent).await?;
    }
    status
}
