//! Step 5 of the reduction: streams all ranks' values to rank 0, in the order in which the profile stores them.
//!
//! A value with its position is a *cell*, and the cells of all locations for one metric and call path are a *row*: see
//! `cell.rs`. Each rank sorts its own cells by row, merges them with the sorted streams of its children in the tree of
//! ranks, and sends the result to its parent. Messages have a bounded size, and a send completes only when it is
//! received, so no rank holds more than one message from each child.

pub mod cell;

use std::collections::VecDeque;

use popmeter_transport::{BinomialTree, Failure, Outcome};

use self::cell::ProfileCell;

const CELLS_PER_MESSAGE: usize = 4096;

/// One input of the merge: this rank's own cells, or the stream of one child.
struct MergeInput {
    /// The cells that are at hand and have not been passed on yet.
    cells: VecDeque<ProfileCell>,
    /// The rank of the child, until its stream has ended.
    sender: Option<u32>,
}

/// Merges `own`, which must be sorted by row, with the children's streams, and sends the result to the parent. On rank
/// 0, it goes to `consume` instead, a batch at a time. A row may be spread over several batches.
///
/// After a failure, here or below, no more cells are passed on, and the parent gets the failure. The children's
/// streams are still read to their end, so that the children can finish.
pub async fn merge_to_root(
    tree: &BinomialTree<'_>,
    own: Outcome<Vec<ProfileCell>>,
    mut consume: impl FnMut(&[ProfileCell]),
) -> Outcome<()> {
    // This keeps the first failure.
    let mut status = own.as_ref().map(|_| ()).map_err(Failure::clone);
    let mut inputs = vec![MergeInput { cells: own.unwrap_or_default().into(), sender: None }];
    inputs.extend(tree.children().iter().map(|ranks| MergeInput { cells: VecDeque::new(), sender: Some(ranks.start) }));
    let mut message = Vec::new();
    loop {
        // The next row can be told only when every stream has a cell at hand, or has ended.
        for input in &mut inputs {
            while input.cells.is_empty()
                && let Some(child) = input.sender
            {
                match tree.receive_next(child).await {
                    Ok(Some(Ok(cells))) => input.cells = cells,
                    Ok(Some(Err(failure))) => status = status.and(Err(failure)),
                    Ok(None) => input.sender = None,
                    Err(failure) => {
                        status = status.and(Err(failure));
                        input.sender = None;
                    }
                }
            }
        }
        let next_row = inputs.iter().filter_map(|input| Some(input.cells.front()?.row())).min();
        for input in &mut inputs {
            let fitting = input.cells.iter().take(CELLS_PER_MESSAGE - message.len());
            let taken = fitting.take_while(|cell| Some(cell.row()) == next_row).count();
            message.extend(input.cells.drain(..taken));
        }
        let is_at_end = next_row.is_none();
        if message.len() == CELLS_PER_MESSAGE || (is_at_end && !message.is_empty()) {
            if status.is_ok() {
                match tree.parent() {
                    Some(parent) => status = tree.send(parent, Ok(&message)).await,
                    None => consume(&message),
                }
            }
            message.clear();
        }
        if is_at_end {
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
