//! Rows of values, the types that values can have in a file, and how those are decoded.

/// One metric's values at one cnode, by location.
#[derive(Clone, Debug, PartialEq)]
pub enum Row {
    Real(Vec<f64>),
    Count(Vec<u64>),
}

impl Row {
    pub fn reals(&self) -> impl Iterator<Item = f64> + '_ {
        let (reals, counts): (&[f64], &[u64]) = match self {
            Self::Real(values) => (values, &[]),
            Self::Count(values) => (&[], values),
        };
        reals.iter().copied().chain(counts.iter().map(|&count| count as f64))
    }

    pub(crate) fn encode(&self, bytes: &mut Vec<u8>) {
        match self {
            Self::Real(values) => bytes.extend(values.iter().flat_map(|value| value.to_le_bytes())),
            Self::Count(values) => bytes.extend(values.iter().flat_map(|value| value.to_le_bytes())),
        }
    }

    /// Fails with the first value that is NaN, or too large to be summed. In a metric of minima or maxima, some tools
    /// write a huge value where nothing was measured, so there it becomes zero instead.
    pub(crate) fn check(&mut self, value_type: ValueType) -> Result<(), f64> {
        let is_sound = |value: f64| value.abs() <= crate::limits::VALUE;
        let Self::Real(values) = self else { return Ok(()) };
        // Without an early exit, this loop is vectorised.
        if values.iter().fold(true, |all, &value| all & is_sound(value)) {
            return Ok(());
        }
        for value in values.iter_mut().filter(|value| !is_sound(**value)) {
            if value.is_nan() || value_type.is_additive() {
                return Err(*value);
            }
            *value = 0.0;
        }
        Ok(())
    }

    /// Subtracts `other`, location by location. Counts stop at zero, because in real files an inclusive count can be
    /// smaller than the sum of its children's.
    pub(crate) fn subtract(&mut self, other: &Self) {
        match (self, other) {
            (Self::Real(own), Self::Real(other)) => own.iter_mut().zip(other).for_each(|(a, b)| *a -= b),
            (Self::Count(own), Self::Count(other)) => {
                own.iter_mut().zip(other).for_each(|(a, b)| *a = a.saturating_sub(*b));
            }
            _ => unreachable!("the rows of one metric have one type"),
        }
    }
}

/// A metric's `dtype`. Widths are in bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum ValueType {
    #[default]
    Double,
    MinDouble,
    MaxDouble,
    Unsigned(u8),
    Signed(u8),
    /// Cube's `TAU_ATOMIC`: a count, a minimum, a maximum, a sum and a sum of squares. Only the sum is read.
    Statistics,
}

impl ValueType {
    pub const COUNT: Self = Self::Unsigned(8);

    pub(crate) fn parse(name: &str) -> Option<Self> {
        Some(match name {
            "DOUBLE" | "FLOAT" => Self::Double,
            "MINDOUBLE" => Self::MinDouble,
            "MAXDOUBLE" => Self::MaxDouble,
            "UINT64" | "UNSIGNED INTEGER" => Self::Unsigned(8),
            "UINT32" | "UNSIGNED INT" => Self::Unsigned(4),
            "UINT16" | "UNSIGNED SHORT INT" => Self::Unsigned(2),
            "UINT8" | "CHAR" => Self::Unsigned(1),
            "INT64" | "INTEGER" | "SIGNED INTEGER" => Self::Signed(8),
            "INT32" | "INT" | "SIGNED INT" => Self::Signed(4),
            "INT16" | "SHORT INT" | "SIGNED SHORT INT" => Self::Signed(2),
            "INT8" => Self::Signed(1),
            "TAU_ATOMIC" => Self::Statistics,
            _ => return None,
        })
    }

    /// Whether values add up over call paths and locations.
    pub fn is_additive(self) -> bool {
        !matches!(self, Self::MinDouble | Self::MaxDouble)
    }

    /// Combines two values: their sum or, for minima and maxima, the extreme. There, zero means that there is no value.
    pub fn combine(self, a: f64, b: f64) -> f64 {
        match self {
            Self::MinDouble if a != 0.0 && b != 0.0 => a.min(b),
            Self::MaxDouble if a != 0.0 && b != 0.0 => a.max(b),
            _ => a + b,
        }
    }

    /// The `dtype` under which the writer stores rows of this type. It writes all values with 8 bytes.
    pub(crate) fn written_name(self) -> &'static str {
        match self {
            Self::Unsigned(_) => "UINT64",
            Self::MinDouble => "MINDOUBLE",
            Self::MaxDouble => "MAXDOUBLE",
            Self::Double | Self::Signed(_) | Self::Statistics => "DOUBLE",
        }
    }

    pub(crate) fn width(self) -> usize {
        match self {
            Self::Double | Self::MinDouble | Self::MaxDouble => 8,
            Self::Unsigned(width) | Self::Signed(width) => width.into(),
            Self::Statistics => 36,
        }
    }

    pub(crate) fn decode(self, bytes: &[u8], order: ByteOrder) -> Row {
        let values = bytes.chunks_exact(self.width());
        let real = |bytes: &[u8]| f64::from_bits(order.unsigned(bytes));
        match self {
            Self::Double | Self::MinDouble | Self::MaxDouble => Row::Real(order.words(bytes, f64::from_bits)),
            Self::Unsigned(8) => Row::Count(order.words(bytes, |word| word)),
            Self::Statistics => Row::Real(values.map(|value| real(&value[20..28])).collect()),
            Self::Unsigned(_) => Row::Count(values.map(|value| order.unsigned(value)).collect()),
            Self::Signed(width) => {
                let unused = 64 - 8 * u32::from(width);
                Row::Real(values.map(|value| ((order.unsigned(value) << unused) as i64 >> unused) as f64).collect())
            }
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum ByteOrder {
    Little,
    Big,
}

impl ByteOrder {
    /// Decodes values of 8 bytes, which is the usual width. This loop compiles to little more than a copy.
    fn words<T>(self, bytes: &[u8], value: impl Fn(u64) -> T) -> Vec<T> {
        let words = bytes.as_chunks().0.iter();
        match self {
            Self::Little => words.map(|&word| value(u64::from_le_bytes(word))).collect(),
            Self::Big => words.map(|&word| value(u64::from_be_bytes(word))).collect(),
        }
    }

    /// Decodes one unsigned integer of up to 8 bytes.
    #[inline]
    pub fn unsigned(self, bytes: &[u8]) -> u64 {
        let append = |value: u64, &byte: &u8| value << 8 | u64::from(byte);
        match (self, bytes.try_into()) {
            (Self::Little, Ok(word)) => u64::from_le_bytes(word),
            (Self::Little, Err(_)) => bytes.iter().rev().fold(0, append),
            (Self::Big, _) => bytes.iter().fold(0, append),
        }
    }
}
