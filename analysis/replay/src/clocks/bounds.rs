//! Finds corrections to the hosts' clocks under which no message arrives before it was sent.

use std::collections::{BTreeMap, BTreeSet, BinaryHeap};

use crate::model::hash::stable_hash;

/// So many partners for each host connect all hosts, nearly always by short paths.
const PARTNERS_KEPT: usize = 8;

/// For a sending and a receiving host, the shortest time that any message has taken by their clocks. It is negative if
/// a message seems to have arrived before it was sent.
pub type TransitTimes = BTreeMap<(u32, u32), i64>;

/// Keeps only the pairs that are among a few of either host, so that their number does not grow with the square of the
/// hosts. All ranks prefer the same pairs, so the times of those are complete in both directions.
pub fn thin_out(times: &mut TransitTimes) {
    let mut partners = BTreeMap::<u32, BTreeSet<(u64, u32)>>::new();
    let priority = |a: u32, b: u32| stable_hash([a.min(b).into(), a.max(b).into()]);
    for (host, partner) in times.keys().flat_map(|&(from, to)| [(from, to), (to, from)]) {
        let preferred = partners.entry(host).or_default();
        if preferred.insert((priority(host, partner), partner)) && preferred.len() > PARTNERS_KEPT {
            preferred.pop_last();
        }
    }
    let prefers = |host, partner| partners[&host].contains(&(priority(host, partner), partner));
    times.retain(|&(from, to), _| prefers(from, to) || prefers(to, from));
}

/// By how much the receiver's clock must be advanced against the sender's, given the shortest times there and back.
///
/// That is 0 if no message contradicts the clocks. Otherwise the fastest message is taken to have needed `latency`, or
/// half of the fastest round trip if that is less.
fn correction(there: Option<i64>, back: Option<i64>, latency: i64) -> i64 {
    let latency = there.zip(back).map_or(latency, |(there, back)| latency.min((there + back) / 2));
    match (there, back) {
        (Some(there), _) if there < 0 => latency - there,
        (_, Some(back)) if back < 0 => back - latency,
        _ => 0,
    }
}

/// Returns what to add to the clock of each of `hosts` hosts. That of host 0 stays as it is.
///
/// The corrections are passed along a spanning tree of those pairs of hosts whose bounds are tightest.
pub fn corrections(hosts: usize, times: &TransitTimes, latency: i64) -> Vec<i64> {
    let mut partners = vec![Vec::new(); hosts];
    for &(from, to) in times.keys() {
        partners[from as usize].push(to);
        partners[to as usize].push(from);
    }
    let mut found = vec![None; hosts];
    for root in 0..hosts as u32 {
        // This is Prim's algorithm. An entry is the negated length of a round trip, a host, and its correction.
        let mut reachable = BinaryHeap::from([(0, root, 0)]);
        while let Some((_, host, own)) = reachable.pop() {
            if found[host as usize].is_some() {
                continue;
            }
            found[host as usize] = Some(own);
            for &partner in partners[host as usize].iter().filter(|&&partner| found[partner as usize].is_none()) {
                let (there, back) = (times.get(&(host, partner)).copied(), times.get(&(partner, host)).copied());
                let round_trip = there.zip(back).map_or(i64::MAX, |(there, back)| there + back);
                // The times are those with this host's clock corrected, so a partner that agrees with that stays.
                let (there, back) = (there.map(|time| time - own), back.map(|time| time + own));
                reachable.push((-round_trip, partner, correction(there, back, latency)));
            }
        }
    }
    found.into_iter().flatten().collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_few_of_all_pairs_are_enough_to_correct_all_clocks() {
        let ahead = |host: u32| 1000 * i64::from(host);
        let pairs = (0..200).flat_map(|from| (0..200).map(move |to| (from, to))).filter(|(from, to)| from != to);
        let mut times = TransitTimes::from_iter(pairs.map(|(from, to)| ((from, to), 2 + ahead(to) - ahead(from))));
        thin_out(&mut times);
        assert!(times.len() <= 200 * 4 * PARTNERS_KEPT);
        assert_eq!(corrections(200, &times, 10), Vec::from_iter((0..200).map(|host| -ahead(host))));
    }

    #[test]
    fn clocks_are_moved_only_where_a_message_contradicts_them() {
        // Messages take 2. The clocks of hosts 1 and 2 are ahead by 100 and 50, and host 3 only receives, from host 0.
        let times = [((0, 1), 102), ((1, 0), -98), ((1, 2), -48), ((2, 1), 52), ((0, 3), 70)];
        assert_eq!(corrections(5, &times.into(), 10), [0, -100, -50, 0, 0]);
        // Host 1 is always late, so the times to it say little.
        assert_eq!(corrections(2, &[((0, 1), 5000), ((1, 0), -98)].into(), 2), [0, -100]);
    }
}
