//! `--require`: conditions on the figures of a report.

use std::str::FromStr;

use popmeter_pop::Report;
use serde_json::Value;

type Comparison = fn(&f64, &f64) -> bool;

/// The longer of two that start alike comes first.
const COMPARISONS: [(&str, Comparison); 6] =
    [(">=", f64::ge), ("<=", f64::le), ("==", f64::eq), ("=", f64::eq), (">", f64::gt), ("<", f64::lt)];
/// Where a name without a dot is looked for, in this order.
const SCOPES: [&str; 5] = ["/standard", "", "/multiplicative", "/additive", "/cube"];

#[derive(Clone)]
pub struct Requirement {
    text: String,
    name: String,
    holds: Comparison,
    limit: f64,
}

impl FromStr for Requirement {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let parse = |&(sign, holds): &(&str, Comparison)| {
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

impl Requirement {
    /// Null if the figure was not measured.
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

/// A list stands for its length.
fn number(figure: &Value) -> Option<f64> {
    match figure {
        &Value::Bool(holds) => Some(holds.into()),
        Value::Array(list) => Some(list.len() as f64),
        _ => figure.as_f64(),
    }
}

/// A sentence on each requirement that the report does not meet. What was not measured meets none.
pub fn unmet(requirements: &[Requirement], report: &Report) -> Result<Vec<String>, String> {
    let is_judged = report.advice.healthy.is_some();
    let report = serde_json::to_value(report).map_err(|error| error.to_string())?;
    let mut unmet = Vec::new();
    for requirement @ Requirement { text, name, holds, limit } in requirements {
        let figure = requirement.figure(&report)?;
        let found = match number(figure) {
            _ if !is_judged && ["findings", "healthy"].contains(&&**name) => {
                "not available, as too little was measured to judge this run".to_owned()
            }
            Some(value) if holds(&value, limit) => continue,
            _ if figure.is_boolean() => figure.to_string(),
            // All digits are shown only where a few would seem to meet it.
            Some(value) => {
                Some((value * 1e4).round() / 1e4).filter(|short| !holds(short, limit)).unwrap_or(value).to_string()
            }
            None => "not available".to_owned(),
        };
        unmet.push(format!("{text:?} is not met: {name} is {found}."));
    }
    Ok(unmet)
}
