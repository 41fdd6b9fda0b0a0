//! Counts messages in bounded memory, such that a sender's and a receiver's counts tell which are under way.
//!
//! A count for each tag would grow without end in a program that uses a new tag for every message. So the tags are
//! divided into a few *groups*, and each group has one [`MessageTally`].

use serde::{Deserialize, Serialize};

// Some other operations are replayed as messages, with these tags that no program can use. For those, the source is a
// rank in `MPI_COMM_WORLD` like the destination.

/// From a member of a neighbourhood collective to each of its destinations.
pub const NEIGHBOUR_TAG: u64 = WIN_COMPLETE_TAG + 2;
/// From a target's `MPI_Win_post` to each origin.
pub const WIN_POST_TAG: u64 = WIN_COMPLETE_TAG + 1;
/// From an origin's `MPI_Win_complete` to each target.
pub const WIN_COMPLETE_TAG: u64 = u64::MAX - 3;

/// The number of groups of a program's tags. It is a prime, so that multiples of 100 or 1024 are in different groups.
pub(super) const GROUPS: u64 = 61;

/// The group of a tag. Each of the made-up tags above has a group to itself.
#[inline]
pub fn tag_group(tag: u64) -> u64 {
    tag.checked_sub(WIN_COMPLETE_TAG).map_or(tag % GROUPS, |made_up| GROUPS + made_up)
}

/// A sum over the messages of one group. All sums wrap around.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct MessageTally {
    pub count: i64,
    tags: i64,
    /// The sum of a hash of the tags, which shows whether they are all the same.
    checksum: i64,
}

impl MessageTally {
    /// The tally of `count` messages with one tag.
    #[inline]
    pub fn of(count: i64, tag: u64) -> Self {
        let product = u128::from(tag ^ 0x243f_6a88_85a3_08d3) * 0x9e37_79b9_7f4a_7c15;
        let hash = ((product >> 64) as i64 ^ product as i64).wrapping_pow(3);
        Self { count, tags: count.wrapping_mul(tag as i64), checksum: count.wrapping_mul(hash) }
    }

    #[inline]
    pub(super) fn add(&mut self, other: Self) {
        self.count = self.count.wrapping_add(other.count);
        self.tags = self.tags.wrapping_add(other.tags);
        self.checksum = self.checksum.wrapping_add(other.checksum);
    }

    /// The tally of the messages that are in this one and not in `other`.
    pub fn less(self, other: Self) -> Self {
        Self {
            count: self.count.wrapping_sub(other.count),
            tags: self.tags.wrapping_sub(other.tags),
            checksum: self.checksum.wrapping_sub(other.checksum),
        }
    }

    /// The tally as plain numbers, for a message to another rank.
    pub fn words(self) -> [i64; 3] {
        [self.count, self.tags, self.checksum]
    }

    pub fn from_words([count, tags, checksum]: [i64; 3]) -> Self {
        Self { count, tags, checksum }
    }

    /// The tag of the messages, if there are any and all have the same.
    pub fn only_tag(self) -> Option<u64> {
        let tag = self.tags.checked_div(self.count)? as u64;
        (Self::of(self.count, tag) == self).then_some(tag)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn tally(tags: impl IntoIterator<Item = u64>) -> MessageTally {
        tags.into_iter().fold(MessageTally::default(), |mut sum, tag| {
            sum.add(MessageTally::of(1, tag));
            sum
        })
    }

    #[test]
    fn a_difference_names_its_tag_only_if_it_has_just_one() {
        let received = tally(0..10_000);
        for tag in [0, 7, 1 << 48, NEIGHBOUR_TAG] {
            let sent = tally((0..10_000).chain([tag; 3]));
            assert_eq!([sent.less(received).only_tag(), received.less(sent).only_tag()], [Some(tag); 2]);
        }
        // The mean of these two is a tag of the same group.
        assert_eq!(tally([0, 2 * GROUPS]).only_tag(), None);
        assert_ne!(tally([0, 2 * GROUPS]).less(tally([GROUPS; 2])), MessageTally::default());
    }
}
