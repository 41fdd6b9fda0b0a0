//! `--require`: conditions on the figures of a report.

use std::str::FromStr;

use popmeter_pop::Report;
use serde_json::Value;

type ComparisonOperator = fn(&f64, &f64) -> bool;

/// Operators are tried in this order, so `>=` must come before `=` and `>`.
const COMPARISONS: [(&str, ComparisonOperator); 6] =
    [(">=", f64::ge), ("<=", f64::le), ("==", f64::eq), ("=", f64::eq), (">", f64::gt), ("<", f64::lt)];
/// JSON pointers to the objects of the report in which a name without a dot is looked for, in this order.
const SCOPES: [&str; 5] = ["/standard", "", "/multiplicative", "/additive", "/cube"];

/// A condition such as `parallel>=0.8`.
#[derive(Clone)]
pub struct FigureCondition {
    /// The condition as the user wrote it, for messages.
    text: String,
    /// The figure's key in the report's JSON, with dots between the keys of nested objects.
    name: String,
    holds: ComparisonOperator,
    limit: f64,
}

impl FromStr for FigureCondition {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let parse = |&(sign, holds): &(&str, ComparisonOperator)| {
            let (name, limit) = text.split_once(sign).map(|(name, limit)| (name.trim(), limit.trim()))?;
            let limit = match (limit, limit.strip_suffix('%')) {
                ("true" | "false", _) => f64::from(limit == "true"),
                (_, Some(percent)) => percent.trim().parse::<f64>().ok()? / 100.0,
                _ => limit.parse().ok()?,
            };
            let name = name.to_lowercase().replace(['-', ' '], "_").replace("serialization", "serialisation");
            let is_name =
                !name.is_empty() && name.chars().all(|letter| letter.is_ascii_alphanumeric() || "_.".contains(letter));
            (is_name && limit.is_finite()).then(|| Self { text: text.trim().into(), name, holds, limit })
        };
        COMPARISONS
            .iter()
            .find_map(parse)
            .ok_or("write a figure, a comparison and a number, in quotes: 'parallel>=0.8'")
    }
}

impl FigureCondition {
    /// Finds the figure in the report's JSON. It is null if it was not measured.
    fn figure<'a>(&self, report: &'a Value) -> Result<&'a Value, String> {
        let find = |scope: &&str| {
            self.name.split('.').try_fold(report.pointer(scope)?, |outer, key| match outer {
                Value::Null => Some(outer),
                Value::Object(keys) => {
                    keys.iter().find(|(own, _)| own.eq_ignore_ascii_case(key)).map(|(_, inner)| inner)
                }
                _ => None,
            })
        };
        let scopes = if self.name.contains('.') { &[""][..] } else { &SCOPES };
        match scopes.iter().find_map(find) {
            Some(figure) if !figure.is_object() && !figure.is_string() => Ok(figure),
            _ => Err(format!(
                "--require {:?} names no figure. Give parallel, load_balance, communication, serialisation, transfer, or \
                 another key of --json such as runtime, findings or additive.thread.",
                self.text
            )),
        }
    }
}

/// The figure as a number. A truth value is 0 or 1, and a list stands for its length.
fn number(figure: &Value) -> Option<f64> {
    match figure {
        &Value::Bool(holds) => Some(holds.into()),
        Value::Array(list) => Some(list.len() as f64),
        _ => figure.as_f64(),
    }
}

/// A sentence on each condition that the report does not meet. A figure that was not measured meets none. It is an
/// error if a condition names no figure.
pub fn unmet(conditions: &[FigureCondition], report: &Report) -> Result<Vec<String>, String> {
    let is_judged = report.advice.healthy.is_some();
    let report = serde_json::to_value(report).map_err(|error| error.to_string())?;
    let mut unmet = Vec::new();
    for condition @ FigureCondition { text, name, holds, limit } in conditions {
        let figure = condition.figure(&report)?;
        let found = match number(figure) {
            _ if !is_judged && ["findings", "healthy"].contains(&&**name) => {
                "not available, as too little was measured to judge this run".to_owned()
            }
            Some(value) if holds(&value, limit) => continue,
            _ if figure.is_boolean() => figure.to_string(),
            // Four decimals are shown, unless the rounded value would seem to meet the condition.
            Some(value) => {
                Some((value * 1e4).round() / 1e4).filter(|short| !holds(short, limit)).unwrap_or(value).to_string()
            }
            None => "not available".to_owned(),
        };
        unmet.push(format!("{text:?} is not met: {name} is {found}."));
    }
    Ok(unmet)
}
