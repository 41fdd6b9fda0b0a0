//! A sum of a metric's values, and its exact and its rounded form as text.

use popmeter_cube::{Row, ValueType};
use popmeter_pop::units::{grouped, scaled, seconds};

use crate::common::terminal::signed;

/// Values of one metric, combined as its type says: added up, or reduced to their minimum or maximum. Counts are summed
/// apart from real numbers, so that they stay exact.
#[derive(Clone, Copy)]
pub struct MetricSum {
    value_type: ValueType,
    real: f64,
    count: i128,
    /// The sum of the absolute values that have gone into `real`.
    magnitude: f64,
}

impl MetricSum {
    pub fn zero(value_type: ValueType) -> Self {
        Self { value_type, real: 0.0, count: 0, magnitude: 0.0 }
    }

    /// An empty sum of the same type.
    pub fn to_zero(self) -> Self {
        Self::zero(self.value_type)
    }

    fn add_real(&mut self, value: f64) {
        self.real = self.value_type.combine(self.real, value);
        self.magnitude += value.abs();
    }

    /// Adds the values of all locations.
    pub fn add_row(&mut self, row: &Row) {
        match row {
            Row::Real(values) => {
                for &value in values {
                    self.add_real(value);
                }
            }
            Row::Count(counts) => self.count += counts.iter().copied().map(i128::from).sum::<i128>(),
        }
    }

    /// Adds each location's value to the sum with that location's index.
    pub fn add_each(sums: &mut [Self], row: &Row) {
        match row {
            Row::Real(values) => {
                for (sum, &value) in sums.iter_mut().zip(values) {
                    sum.add_real(value);
                }
            }
            Row::Count(counts) => {
                for (sum, &count) in sums.iter_mut().zip(counts) {
                    sum.count += i128::from(count);
                }
            }
        }
    }

    pub fn plus(self, other: Self) -> Self {
        let real = self.value_type.combine(self.real, other.real);
        Self { real, count: self.count + other.count, magnitude: self.magnitude + other.magnitude, ..self }
    }

    /// This sum without `part`. A remainder that is only the rounding error of the two sums becomes zero. An extreme
    /// stays as it is.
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

    /// The size by which lines are folded. It is the value, except that in a difference gains and losses do not cancel
    /// out.
    pub fn weight(self) -> f64 {
        self.magnitude + self.count as f64
    }

    /// The value with all its digits, so that it reads back as the same number.
    pub fn exact(self) -> String {
        if self.real == 0.0 { self.count.to_string() } else { self.value().to_string() }
    }

    /// The value for people, in the metric's `unit` as Cube names it.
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

/// A sum for each metric that a line's value is computed from. Only a formula has more than one.
#[derive(Clone)]
pub struct MetricSums(pub Vec<MetricSum>);

impl MetricSums {
    /// Empty sums of the same types.
    pub fn to_zero(&self) -> Self {
        Self(self.0.iter().map(|sum| sum.to_zero()).collect())
    }

    pub fn plus(&self, other: &Self) -> Self {
        Self(self.0.iter().zip(&other.0).map(|(&own, &other)| own.plus(other)).collect())
    }
}
