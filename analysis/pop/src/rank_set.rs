//! Sets of MPI ranks, and their notation, as in `0-15,32` or `0-63:2`.

use std::fmt;
use std::str::FromStr;

use serde::{Serialize, Serializer};

/// Every `step`-th rank from `first` up to and including `last`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct RankRange {
    first: u32,
    /// `u32::MAX` for a range with an open end, such as `16-`.
    last: u32,
    step: u32,
}

/// A set of ranks. It keeps the ranges as they were given, so that it prints as the user wrote it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct RankSet(Vec<RankRange>);

impl RankSet {
    pub fn contains(&self, rank: u32) -> bool {
        self.0
            .iter()
            .any(|range| (range.first..=range.last).contains(&rank) && (rank - range.first).is_multiple_of(range.step))
    }

    /// Shortens the ranges that end beyond the `highest` rank, except those with an open end. No range may start beyond
    /// that rank.
    pub(crate) fn up_to(&self, highest: u32) -> Self {
        let shorten = |&range: &RankRange| match range.last {
            last if last == u32::MAX || last <= highest => range,
            _ => RankRange { last: highest - (highest - range.first) % range.step, ..range },
        };
        Self(self.0.iter().map(shorten).collect())
    }

    /// Each comma-separated range as a set of its own.
    pub(crate) fn parts(&self) -> impl Iterator<Item = Self> + '_ {
        self.0.iter().map(|&range| Self(vec![range]))
    }
}

impl FromIterator<u32> for RankSet {
    fn from_iter<I: IntoIterator<Item = u32>>(ranks: I) -> Self {
        let ranks = Vec::from_iter(std::collections::BTreeSet::from_iter(ranks));
        let range = |ranks: &[u32]| RankRange { first: ranks[0], last: ranks[ranks.len() - 1], step: 1 };
        Self(ranks.chunk_by(|a, b| a + 1 == *b).map(range).collect())
    }
}

impl FromStr for RankSet {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let range = |text: &str| {
            let (bounds, step) = text.split_once(':').unwrap_or((text, "1"));
            let (first, last) = bounds.split_once('-').unwrap_or((bounds, bounds));
            let last = if last.trim().is_empty() { u32::MAX } else { last.trim().parse().ok()? };
            let (first, step) = (first.trim().parse().ok()?, step.trim().parse().ok()?);
            (first <= last && step > 0).then_some(RankRange { first, last, step })
        };
        let explain =
            |part: &str| format!("{part:?} is no rank or range; write 3, 0-15, 16- or 0-63:2, with commas between");
        text.split(',').map(|part| range(part).ok_or_else(|| explain(part))).collect::<Result<_, _>>().map(Self)
    }
}

impl fmt::Display for RankSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let range = |&RankRange { first, last, step }: &RankRange| {
            let bounds = match last {
                _ if last == first => first.to_string(),
                u32::MAX => format!("{first}-"),
                _ => format!("{first}-{last}"),
            };
            if step == 1 { bounds } else { format!("{bounds}:{step}") }
        };
        f.pad(&self.0.iter().map(range).collect::<Vec<_>>().join(","))
    }
}

impl Serialize for RankSet {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lists_ranges_and_steps() {
        let ranks: RankSet = "0, 2-6:2 ,9-".parse().unwrap();
        assert_eq!(Vec::from_iter((0..11).filter(|&rank| ranks.contains(rank))), [0, 2, 4, 6, 9, 10]);
        assert_eq!([ranks.to_string(), RankSet::from_iter([5, 1, 2, 3]).to_string()], ["0,2-6:2,9-", "1-3,5"]);
        assert_eq!("0-9,1-9:3,2-".parse::<RankSet>().unwrap().up_to(5).to_string(), "0-5,1-4:3,2-");
        assert!(["", "3-1", "-1", "a", "1,,2", "0-4:0"].iter().all(|text| text.parse::<RankSet>().is_err()));
    }
}
