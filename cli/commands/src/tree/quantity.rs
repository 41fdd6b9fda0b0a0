//! What `popmeter tree` shows over a view: one of the profile's metrics, or a metric that is derived from them.

use popmeter_cube::Anchor;

use super::formula::Formula;
use super::metric_sum::MetricSum;
use super::unit::Unit;
use crate::common::error::CommandError;
use crate::common::input::names;

pub enum Quantity {
    /// The profile's metric with this index.
    Stored(usize),
    Derived(DerivedMetric),
}

pub struct DerivedMetric {
    /// The formula as the user has written it.
    pub text: String,
    pub unit: Unit,
    formula: Formula,
    /// Each metric in the formula, with its name there and its index in the profile.
    operands: Vec<(String, usize)>,
}

impl Quantity {
    /// The metric that `text` names, or else the one that it gives the formula of.
    pub fn new(anchor: &Anchor, text: &str) -> Result<Self, CommandError> {
        let unknown = match names::metric(anchor, text) {
            Ok(metric) => return Ok(Self::Stored(metric)),
            Err(error) => error,
        };
        // Names and titles have hyphens and spaces too, so text with no other sign of a formula is a mistyped name.
        let is_name = !text.contains(|letter: char| !letter.is_alphanumeric() && !"_:.- ".contains(letter))
            && !text.contains(" -");
        DerivedMetric::new(anchor, text).map(Self::Derived).map_err(|error| if is_name { unknown } else { error })
    }

    /// The indices of the profile's metrics that it is computed from.
    pub fn metrics(&self) -> Vec<usize> {
        match self {
            Self::Stored(metric) => vec![*metric],
            Self::Derived(derived) => derived.operands.iter().map(|&(_, metric)| metric).collect(),
        }
    }
}

impl DerivedMetric {
    fn new(anchor: &Anchor, text: &str) -> Result<Self, CommandError> {
        let formula = Formula::parse(text, &Vec::from_iter(anchor.metrics.iter().map(|metric| &*metric.name)))?;
        let operand = |name: &str| Ok((name.to_owned(), names::metric(anchor, name)?));
        let operands = formula.metrics().into_iter().map(operand).collect::<Result<Vec<_>, CommandError>>()?;
        let unit_of = |name: &str| Unit::named(&anchor.metrics[operands[position(&operands, name)].1].unit);
        let unit = Unit::of(&formula, &unit_of).map_err(|units| {
            let [first, second] = units.map(|unit| match unit.to_string() {
                name if name.is_empty() => "a plain number".to_owned(),
                name => format!("a value in {name:?}"),
            });
            let message = format!(
                "the formula {text:?} adds or subtracts {first} and {second}, so its result has no meaning. Use + and \
                 - only between values of one unit."
            );
            CommandError::new(CommandError::USAGE, message)
        })?;
        Ok(Self { text: text.trim().to_owned(), unit, formula, operands })
    }

    /// The value, from a sum for each of [`Quantity::metrics`]. `None` if the formula divides by zero.
    pub fn value(&self, sums: &[MetricSum]) -> Option<f64> {
        self.formula.value(&|name| sums[position(&self.operands, name)].value())
    }
}

fn position(operands: &[(String, usize)], name: &str) -> usize {
    operands.iter().position(|(own, _)| own == name).expect("every name in the formula is an operand")
}
