//! The classes by which MPI's messages are counted. Their bounds are the powers of 8, so that the hot path finds a
//! message's class from the position of the highest bit of its size.

use crate::count::Count;
use crate::metric::Metric;

/// A range of message sizes: 0 bytes, 1 to 7, 8 to 63, and so on up to the class of 128 MiB or more.
///
/// ```
/// use popmeter_metrics::SizeClass;
///
/// let class = SizeClass::of(8000);
/// assert_eq!((class.lower(), class.upper()), (4096, Some(32768)));
/// assert_eq!(class.metric().name(), "popmeter_messages_4k");
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SizeClass(u8);

impl SizeClass {
    pub const COUNT: usize = 11;
    /// All classes, from the smallest sizes to the largest.
    pub const ALL: [Self; Self::COUNT] = {
        let mut all = [Self(0); Self::COUNT];
        let mut index = 0;
        while index < Self::COUNT {
            all[index] = Self(index as u8);
            index += 1;
        }
        all
    };
    const LAST: Self = Self::ALL[Self::COUNT - 1];

    /// The class of a message of so many bytes.
    #[inline(always)]
    pub const fn of(bytes: u64) -> Self {
        if bytes >= Self::LAST.lower() {
            #[cold]
            #[inline]
            const fn rarely() {}
            rarely();
            return Self::LAST;
        }
        // The index is the number of octal digits, which is a third of this. For numbers so small, multiplying by
        // 43/128 divides by 3, and takes fewer instructions than the compiler's way.
        let bits = (bytes as u32 * 8 + 1).ilog2();
        Self(((bits * 43) >> 7) as u8)
    }

    /// The place of this class in [`Self::ALL`].
    #[inline(always)]
    pub const fn index(self) -> usize {
        self.0 as usize
    }

    /// The least number of bytes in this class.
    pub const fn lower(self) -> u64 {
        (1 << (3 * self.0)) / 8
    }

    /// The least number of bytes that is too large for this class. The last class has no such bound.
    pub const fn upper(self) -> Option<u64> {
        if self.0 == Self::LAST.0 { None } else { Some(Self(self.0 + 1).lower()) }
    }

    /// The metric that has the number of messages in this class. It lies below [`Metric::Messages`].
    pub const fn metric(self) -> Metric {
        Metric::ALL[Metric::EmptyMessages as usize + self.index()]
    }

    /// The index of this class's [`Count`] in [`crate::Counts`].
    #[inline(always)]
    pub const fn count_index(self) -> usize {
        Count::EmptyMessages as usize + self.index()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_size_lies_within_the_bounds_of_its_class() {
        let around_powers = (0..64).flat_map(|bit| [(1 << bit) - 1, 1 << bit, (1 << bit) + 1]);
        for bytes in around_powers.chain([u64::MAX]) {
            let class = SizeClass::of(bytes);
            assert!(class.lower() <= bytes && class.upper().is_none_or(|upper| bytes < upper), "{bytes} in {class:?}");
        }
    }

    #[test]
    fn each_class_has_a_count_and_a_metric_that_is_named_after_its_lower_bound() {
        for class in SizeClass::ALL {
            let bound = match class.lower() {
                bytes @ ..1024 => bytes.to_string(),
                bytes @ ..1_048_576 => format!("{}k", bytes >> 10),
                bytes => format!("{}m", bytes >> 20),
            };
            assert_eq!(class.metric().name(), format!("popmeter_messages_{bound}"));
            assert_eq!(Count::ALL[class.count_index()].metric(), Some(class.metric()));
        }
        let below = Metric::ALL.into_iter().filter(|metric| metric.parent() == Some(Metric::Messages));
        assert_eq!(Vec::from_iter(below), SizeClass::ALL.map(SizeClass::metric));
    }
}
