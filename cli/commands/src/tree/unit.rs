//! The unit of a derived metric, which follows from those of the metrics in its formula.

use std::collections::BTreeMap;
use std::fmt::{self, Display, Formatter};

use popmeter_pop::units::{grouped, scaled, seconds};

use super::formula::{Formula, Operator};
use crate::common::terminal::signed;

/// A product of Cube's units, each with its exponent. Counts have no unit, so seconds per visit are seconds.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Unit(BTreeMap<String, i32>);

impl Unit {
    /// The unit that a metric's definition names.
    pub fn named(name: &str) -> Self {
        if ["occ", "#", ""].contains(&name) { Self::default() } else { Self([(name.to_owned(), 1)].into()) }
    }

    /// This unit times `other` to the power of `exponent`.
    fn times(mut self, other: Self, exponent: i32) -> Self {
        for (name, own) in other.0 {
            *self.0.entry(name).or_default() += own * exponent;
        }
        self.0.retain(|_, exponent| *exponent != 0);
        self
    }

    /// The unit of a formula, given that of each metric. The error has two different units that it adds or subtracts. A
    /// number that is added to a metric takes that metric's unit.
    pub fn of(formula: &Formula, metric: &impl Fn(&str) -> Self) -> Result<Self, [Self; 2]> {
        let (left, operator, right) = match formula {
            Formula::Number(_) => return Ok(Self::default()),
            Formula::Metric(name) => return Ok(metric(name)),
            Formula::Operation(left, operator, right) => (left, operator, right),
        };
        let (first, second) = (Self::of(left, metric)?, Self::of(right, metric)?);
        match operator {
            Operator::Multiply => Ok(first.times(second, 1)),
            Operator::Divide => Ok(first.times(second, -1)),
            _ if left.metrics().is_empty() => Ok(second),
            _ if right.metrics().is_empty() || first == second => Ok(first),
            _ => Err([first, second]),
        }
    }

    /// A value in this unit, for people.
    pub fn rounded(&self, value: f64) -> String {
        let unit = self.to_string();
        signed(value, |value| match &*unit {
            "sec" if value == 0.0 || value >= 1e-6 => seconds(value),
            "sec" => format!("{} ns", number(value * 1e9)),
            "bytes" if value >= 1.0 => scaled(value, "B"),
            "bytes" => format!("{} B", number(value)),
            "bytes/sec" if value >= 1.0 => scaled(value, "B/s"),
            "bytes/sec" => format!("{} B/s", number(value)),
            "1/sec" => format!("{} /s", number(value)),
            "" => number(value),
            _ => format!("{} {unit}", number(value)),
        })
    }
}

/// A number that is not negative, with at least three significant digits.
fn number(value: f64) -> String {
    match value {
        0.0 => "0".to_owned(),
        99.95..1e15 => grouped(value.round() as u64),
        9.995..99.95 => format!("{value:.1}"),
        0.9995..9.995 => format!("{value:.2}"),
        0.1..0.9995 => format!("{value:.3}"),
        0.01..0.1 => format!("{value:.4}"),
        _ => format!("{value:.2e}"),
    }
}

impl Display for Unit {
    /// Writes `bytes/sec`, `1/sec` or `sec^2`, and nothing for a plain number.
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let powers = |sign: i32| {
            let power = |(name, exponent): (&String, &i32)| match exponent * sign {
                ..=0 => None,
                1 => Some(name.clone()),
                exponent => Some(format!("{name}^{exponent}")),
            };
            self.0.iter().filter_map(power).collect::<Vec<_>>()
        };
        let (above, below) = (powers(1), powers(-1));
        f.write_str(&if above.is_empty() && !below.is_empty() { "1".to_owned() } else { above.join("*") })?;
        below.iter().try_for_each(|power| write!(f, "/{power}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The unit of a formula whose metrics are named after their units.
    fn unit(text: &str) -> Result<Unit, [Unit; 2]> {
        Unit::of(&Formula::parse(text, &[]).ok().unwrap(), &Unit::named)
    }

    #[test]
    fn a_value_is_shown_in_the_unit_of_its_formula() {
        for (text, value, name, shown) in [
            ("sec / occ", 0.0421, "sec", "42.1 ms"),
            ("1 - sec", -2.5e-9, "sec", "-2.50 ns"),
            ("bytes / occ", 2000.0, "bytes", "2.00 kB"),
            ("bytes / (sec + sec)", 3.6e7, "bytes/sec", "36.0 MB/s"),
            ("bytes / sec", 0.0, "bytes/sec", "0 B/s"),
            ("occ / sec", 12345.6, "1/sec", "12,346 /s"),
            ("1 - sec / sec", 0.125, "", "0.125"),
            ("sec * sec / bytes", 2e-4, "sec^2/bytes", "2.00e-4 sec^2/bytes"),
        ] {
            let unit = unit(text).unwrap();
            assert_eq!([unit.to_string(), unit.rounded(value)], [name, shown], "{text}");
        }
    }

    #[test]
    fn different_units_do_not_add() {
        assert_eq!(unit("2 * (sec - occ)"), Err(["sec", "occ"].map(Unit::named)));
    }
}
