//! The formula of a derived metric, such as `comp / visits`: its syntax and its value.
//!
//! A formula has metric names, numbers, `+ - * /` and brackets. Like Cube's post-derived metrics, it is evaluated after
//! its metrics have been summed, so a ratio is one of sums.

use winnow::ascii::{float, multispace0};
use winnow::combinator::{Infix, Prefix, alt, cut_err, delimited, dispatch, expression, fail, not, peek, preceded};
use winnow::token::{any, one_of, take_while};
use winnow::{ModalResult, Parser};

use crate::common::error::CommandError;

/// The most characters of a formula. This bounds the depth to which the code below recurses.
const MAX_LENGTH: usize = 500;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Operator {
    Add,
    Subtract,
    Multiply,
    Divide,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Formula {
    Number(f64),
    /// A metric, by the name that the user has written.
    Metric(String),
    Operation(Box<Formula>, Operator, Box<Formula>),
}

fn is_in_name(letter: char) -> bool {
    letter.is_alphanumeric() || "_:.".contains(letter)
}

/// A number, a metric or a formula in brackets. `names` are the profile's metrics, which may contain an operator's
/// character, as `cache-misses` does. The longest of them that fits is taken.
fn operand(input: &mut &str, names: &[&str]) -> ModalResult<Formula> {
    let fits = |name: &&&str| input.strip_prefix(**name).is_some_and(|rest| !rest.starts_with(is_in_name));
    if let Some(name) = names.iter().filter(|name| !name.is_empty()).filter(fits).max_by_key(|name| name.len()) {
        *input = &input[name.len()..];
        return Ok(Formula::Metric((*name).to_owned()));
    }
    // Only a minus sign may stand here in place of an operand. Anything else is an error at this very place.
    not('-').parse_next(input)?;
    cut_err(alt((
        preceded(peek(one_of(('0'..='9', '.'))), float).map(Formula::Number),
        take_while(1.., is_in_name).map(|name: &str| Formula::Metric(name.to_owned())),
        delimited('(', |input: &mut &str| formula(input, names), cut_err(')')),
    )))
    .parse_next(input)
}

fn formula(input: &mut &str, names: &[&str]) -> ModalResult<Formula> {
    use Operator::{Add, Divide, Multiply, Subtract};
    expression(delimited(multispace0, |input: &mut &str| operand(input, names), multispace0))
        .prefix(preceded(multispace0, '-').value(Prefix(3, |_, a| Ok(Formula::Number(-1.0).with(Multiply, a)))))
        .infix(dispatch! {any;
            '+' => Infix::Left(1, |_, a: Formula, b| Ok(a.with(Add, b))),
            '-' => Infix::Left(1, |_, a: Formula, b| Ok(a.with(Subtract, b))),
            '*' => Infix::Left(2, |_, a: Formula, b| Ok(a.with(Multiply, b))),
            '/' => Infix::Left(2, |_, a: Formula, b| Ok(a.with(Divide, b))),
            _ => fail,
        })
        .parse_next(input)
}

impl Formula {
    /// Reads a formula. `names` are the unique names of the profile's metrics.
    pub fn parse(text: &str, names: &[&str]) -> Result<Self, CommandError> {
        let unreadable = |why: &str| {
            let cure = "Join metric names and numbers with + - * / and brackets, as in 'comp / visits'.";
            CommandError::new(CommandError::USAGE, format!("the formula {why}, so it cannot be evaluated. {cure}"))
        };
        if text.chars().count() > MAX_LENGTH {
            return Err(unreadable(&format!("has more than {MAX_LENGTH} characters")));
        }
        let parsed = (|input: &mut &str| formula(input, names)).parse(text);
        let formula = parsed.map_err(|error| match text[error.offset()..].trim() {
            "" => unreadable(&format!("{text:?} lacks a name, a number or a bracket at its end")),
            rest => unreadable(&format!("{text:?} makes no sense from {rest:?} on")),
        })?;
        if formula.metrics().is_empty() { Err(unreadable(&format!("{text:?} names no metric"))) } else { Ok(formula) }
    }

    fn with(self, operator: Operator, right: Self) -> Self {
        Self::Operation(self.into(), operator, right.into())
    }

    /// The names of the metrics that it uses, in the order of their first use.
    pub fn metrics(&self) -> Vec<&str> {
        match self {
            Self::Number(_) => Vec::new(),
            Self::Metric(name) => vec![name],
            Self::Operation(left, _, right) => {
                let mut names = left.metrics();
                let new: Vec<_> = right.metrics().into_iter().filter(|name| !names.contains(name)).collect();
                names.extend(new);
                names
            }
        }
    }

    /// The value, given that of each metric. `None` if any step divides by zero or overflows.
    pub fn value(&self, metric: &impl Fn(&str) -> f64) -> Option<f64> {
        let value = match self {
            Self::Number(number) => *number,
            Self::Metric(name) => metric(name),
            Self::Operation(left, operator, right) => {
                let (left, right) = (left.value(metric)?, right.value(metric)?);
                match operator {
                    Operator::Add => left + right,
                    Operator::Subtract => left - right,
                    Operator::Multiply => left * right,
                    Operator::Divide => left / right,
                }
            }
        };
        // Adding zero drops the sign of -0.
        value.is_finite().then_some(value + 0.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn value(text: &str) -> Option<f64> {
        let values = [("a", 12.0), ("b", 3.0), ("a-b", 100.0), ("info", 2.0), ("zero", 0.0)];
        let formula = Formula::parse(text, &["a", "a-b"]).unwrap_or_else(|error| panic!("{}", error.message));
        formula.value(&|name| values.iter().find(|(own, _)| *own == name).unwrap().1)
    }

    #[test]
    fn operators_bind_as_in_arithmetic() {
        for (text, expected) in [
            ("a + b * 2", 18.0),
            ("(a+b)*2", 30.0),
            ("a - b - 1", 8.0),
            ("a / b / 2", 2.0),
            (" -a + - ( b ) ", -15.0),
            ("a * -b", -36.0),
            ("1e3*a/.5", 24000.0),
            ("a/info", 6.0),
            ("a-b + 1", 101.0),
            ("a-info", 10.0),
        ] {
            assert_eq!(value(text), Some(expected), "{text}");
        }
    }

    #[test]
    fn a_division_by_zero_anywhere_gives_no_value() {
        assert_eq!(["a / zero", "zero / zero", "1 / (a / zero)", "a * 1e308"].map(value), [None; 4]);
    }

    #[test]
    fn an_error_says_where_the_formula_goes_wrong() {
        let deep = |levels| format!("{}a{}", "(".repeat(levels), ")".repeat(levels));
        for (text, expected) in [
            ("a /", "lacks a name, a number or a bracket at its end"),
            ("(a + b", "lacks a name, a number or a bracket at its end"),
            ("a / / b", "makes no sense from \"/ b\" on"),
            ("a ^ 2", "makes no sense from \"^ 2\" on"),
            ("a) + b", "makes no sense from \") + b\" on"),
            ("1 + 2", "names no metric"),
            (&deep(250), "has more than 500 characters"),
        ] {
            let message = Formula::parse(text, &[]).err().unwrap().message;
            assert!(message.contains(expected), "{text}: {message}");
        }
        assert_eq!(value(&deep(249)), Some(12.0));
    }
}
