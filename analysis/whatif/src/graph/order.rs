//! Finishes a window's graph: lists each point's edges, puts the points into an order in which they can be replayed, and finds
//! the time that each has taken beyond its waiting.

use popmeter_trace::Error;

use super::window::{NO_POINT, PointId, WindowGraph};

/// Where clocks differ, a few edges may point the wrong way and close a cycle. More than this means that the trace is wrong.
const MAX_CYCLES: usize = 1000;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Visit {
    NotYet,
    UnderWay,
    Done,
}

pub fn sorted(mut graph: WindowGraph) -> Result<WindowGraph, Error> {
    index_edges(&mut graph);
    let mut broken = sort_points(&mut graph)?;
    if !broken.is_empty() {
        broken.sort_unstable();
        let mut indexes = 0..;
        graph.edges.retain(|_| indexes.next().is_some_and(|index| broken.binary_search(&index).is_err()));
        index_edges(&mut graph);
    }
    for point in 0..graph.points.len() as PointId {
        let previous = graph.points[point as usize].previous;
        let arrivals = graph.edges_to(point).iter().map(|edge| graph.time(edge.from) + edge.nanos);
        let ready = arrivals.fold(if previous == NO_POINT { 0.0 } else { graph.time(previous) }, f64::max);
        graph.points[point as usize].own_nanos = (graph.time(point) - ready).max(0.0);
    }
    Ok(graph)
}

/// A counting sort of the edges by the point that they lead to.
fn index_edges(WindowGraph { points, edges, .. }: &mut WindowGraph) {
    points.iter_mut().for_each(|point| point.edges_end = 0);
    edges.iter().for_each(|edge| points[edge.to as usize].edges_end += 1);
    let mut start = 0;
    for point in points.iter_mut() {
        start += std::mem::replace(&mut point.edges_end, start);
    }
    for edge in edges.clone() {
        let end = &mut points[edge.to as usize].edges_end;
        edges[*end as usize] = edge;
        *end += 1;
    }
}

/// Sorts by a depth-first search. Returns the indexes of the edges that must go to break cycles.
fn sort_points(graph: &mut WindowGraph) -> Result<Vec<usize>, Error> {
    let mut visits = vec![Visit::NotYet; graph.points.len()];
    let (mut order, mut broken) = (Vec::with_capacity(visits.len()), Vec::new());
    // Each point that is under way, with how many of its dependencies have been followed. The first is its previous point.
    let mut stack: Vec<(PointId, usize)> = Vec::new();
    for first in 0..graph.points.len() as PointId {
        if visits[first as usize] == Visit::NotYet {
            stack.push((first, 0));
        }
        while let Some((point, followed)) = stack.last_mut() {
            visits[*point as usize] = Visit::UnderWay;
            let next = match followed.checked_sub(1) {
                None => Some(graph.points[*point as usize].previous),
                Some(number) => graph.edge_indexes(*point).nth(number).map(|index| match broken.contains(&index) {
                    true => NO_POINT,
                    false => graph.edges[index].from,
                }),
            };
            *followed += 1;
            match next.map(|next| (next, visits.get(next as usize))) {
                None => {
                    visits[*point as usize] = Visit::Done;
                    order.push(*point);
                    stack.pop();
                }
                Some((next, Some(Visit::NotYet))) => stack.push((next, 0)),
                Some((_, Some(Visit::UnderWay))) => {
                    // A thread's own order cannot be wrong, so the latest edge on the way here goes.
                    while let Some((point, _)) = stack.pop_if(|(_, followed)| *followed == 1) {
                        visits[point as usize] = Visit::NotYet;
                    }
                    broken
                        .extend(stack.last().map(|&(point, followed)| graph.edge_indexes(point).start + followed - 2));
                    if broken.len() > MAX_CYCLES {
                        return Err(Error::Damaged("its calls wait for each other in circles"));
                    }
                }
                Some((_, Some(Visit::Done) | None)) => {}
            }
        }
    }
    graph.order = order;
    Ok(broken)
}
