//! A sum of a metric's values, and its two forms as text.

use popmeter_cube::{Row, ValueType};
use popmeter_pop::units::{grouped, scaled, seconds};

/// Counts are summed apart from real numbers, and stay exact.
#[derive(Clone, Copy)]
pub struct Amount {
    value_type: ValueType,
    real: f64,
    count: i128,
    /// The sum of the real parts without their signs.
    magnitude: f64,
}

/// For a `format` that takes no negative number.
pub fn signed(value: f64, format: impl Fn(f64) -> String) -> String {
    format!("{}{}", if value < 0.0 { "-" } else { "" }, format(value.abs()))
}

impl Amount {
    pub fn zero(value_type: ValueType) -> Self {
        Self { value_type, real: 0.0, count: 0, magnitude: 0.0 }
    }

    pub fn to_zero(self) -> Self {
        Self::zero(self.value_type)
    }

    fn add_real(&mut self, value: f64) {
        self.real = self.value_type.combine(self.real, value);
        self.magnitude += value.abs();
    }

    pub fn add_row(&mut self, row: &Row) {
        match row {
            Row::Real(values) => values.iter().for_each(|&value| self.add_real(value)),
            Row::Count(counts) => self.count += counts.iter().copied().map(i128::from).sum::<i128>(),
        }
    }

    /// Gives each location's value to its own amount.
    pub fn add_each(amounts: &mut [Self], row: &Row) {
        match row {
            Row::Real(values) => amounts.iter_mut().zip(values).for_each(|(amount, &value)| amount.add_real(value)),
            Row::Count(counts) => {
                amounts.iter_mut().zip(counts).for_each(|(amount, &count)| amount.count += i128::from(count))
            }
        }
    }

    pub fn plus(self, other: Self) -> Self {
        let real = self.value_type.combine(self.real, other.real);
        Self { real, count: self.count + other.count, magnitude: self.magnitude + other.magnitude, ..self }
    }

    /// What the rounding of two sums leaves of their difference is no value.
    pub fn less(self, part: Self) -> Self {
        let real = Some(self.real - part.real).filter(|real| real.abs() > 1e-12 * self.magnitude).unwrap_or(0.0);
        if self.is_additive() { Self { real, count: self.count - part.count, ..self } } else { self }
    }

    pub fn is_additive(self) -> bool {
        self.value_type.is_additive()
    }

    pub fn value(self) -> f64 {
        self.real + self.count as f64
    }

    /// The value, but with gains and losses that do not cancel out.
    pub fn weight(self) -> f64 {
        self.magnitude + self.count as f64
    }

    /// It reads back as the same number.
    pub fn exact(self) -> String {
        if self.real == 0.0 { self.count.to_string() } else { self.value().to_string() }
    }

    pub fn rounded(self, unit: &str) -> String {
        signed(self.value(), |value| match unit {
            "sec" => seconds(value),
            _ if value == 0.0 => "0".to_owned(),
            "bytes" => scaled(value, "B"),
            _ if self.real == 0.0 && value < 1e19 => grouped(self.count.unsigned_abs() as u64),
            _ if value < 1e19 && (value >= 100.0 || value.fract() == 0.0) => grouped(value.round() as u64),
            _ if (0.01..100.0).contains(&value) => format!("{value:.2}"),
            _ => format!("{value:.2e}"),
        })
    }
}
