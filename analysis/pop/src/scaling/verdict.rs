//! The sentences below a scaling table, which its text and its Markdown form share.

use super::table::{CheckOutcome, ScalingCheck, ScalingLoss, ScalingTable};
use crate::format::call_paths::distinct_labels;
use crate::format::units::{percent, seconds};

/// The most characters of a call path in a finding.
const FUNCTION_WIDTH: usize = 60;

/// The two paragraphs on one loss: what was found, and what to do about it.
pub(super) struct FindingText {
    pub fact: String,
    pub cure: &'static str,
}

/// Joins words as in "a, b and c".
fn listed(mut words: Vec<&str>) -> String {
    let last = words.pop().unwrap_or_default();
    if words.is_empty() { last.to_owned() } else { format!("{} and {last}", words.join(", ")) }
}

/// The words without repetitions, in the order of their first occurrence.
fn distinct<'a>(words: impl IntoIterator<Item = &'a str>) -> Vec<&'a str> {
    let mut seen = std::collections::HashSet::new();
    words.into_iter().filter(|&word| seen.insert(word)).collect()
}

impl ScalingTable {
    fn checks_with(&self, verdict: CheckOutcome) -> impl Iterator<Item = &ScalingCheck> {
        self.checks.iter().filter(move |check| check.verdict == verdict)
    }

    /// For each efficiency that loses time, what was found at the size where it loses most, and its cure.
    pub(super) fn findings(&self) -> Vec<FindingText> {
        let finding = |metric: &str| {
            let mut losses = self.losses.iter().filter(|loss| loss.metric == metric);
            let ScalingLoss { name, size, value, lost, share, within_spread, meaning, functions, cure, .. } =
                losses.next()?;
            let mut fact = format!(
                "{name} is {value:.3} at {size}: {meaning}. That costs {} per thread, or {} of the runtime.",
                seconds(*lost),
                percent(*share)
            );
            if *within_spread {
                fact += " This may be chance, since the best of the repeats loses under 5%.";
            }
            let mut failed = self.checks_with(CheckOutcome::Fails);
            if let Some(ScalingCheck { threshold, issue: Some(issue), .. }) =
                failed.find(|check| check.metric == metric && check.size == *size)
            {
                fact += &format!(" At this size, a value under {threshold:.3} is a sign of {issue}.");
            }
            let others: Vec<_> = losses.map(|loss| format!("{:.3} at {}", loss.value, loss.size)).collect();
            if !others.is_empty() {
                fact += &format!(" It is {}.", listed(others.iter().map(String::as_str).collect()));
            }
            if let Some(function) = functions.first() {
                fact += &format!(
                    " The computation has grown most in {}, by {} as a sum over all threads.",
                    distinct_labels(&[&function.path], Some(FUNCTION_WIDTH)).concat(),
                    seconds(function.extra)
                );
            }
            Some(FindingText { fact, cure })
        };
        distinct(self.losses.iter().map(|loss| loss.metric)).into_iter().filter_map(finding).collect()
    }

    /// The sentences below the findings: whether the runs are healthy, what was not measured, and the table's notes.
    pub(super) fn remarks(&self) -> Vec<String> {
        let mut remarks = Vec::new();
        if self.healthy {
            remarks.push("Healthy: no efficiency in the table loses 5% or more.".to_owned());
        } else if self.losses.is_empty() {
            remarks.push(
                "No efficiency that was measured loses 5% or more. That does not show that the program scales, as it \
                 takes Global Efficiency at every size, and two sizes with different numbers of threads."
                    .to_owned(),
            );
        }
        let unmeasured = || self.checks_with(CheckOutcome::NotMeasured);
        for cure in distinct(unmeasured().filter_map(|check| check.cure)) {
            let alike = || unmeasured().filter(|check| check.cure == Some(cure));
            let (names, sizes) =
                (distinct(alike().map(|check| check.name)), distinct(alike().map(|check| &*check.size)));
            remarks.push(format!("Not measured: {} at {}. {cure}", listed(names), listed(sizes)));
        }
        remarks.extend(self.notes.iter().cloned());
        if self.rows.iter().flat_map(|row| &row.cells).flatten().any(|cell| cell.spread.is_some()) {
            remarks.push(
                "Figures are from the mean times of a size's runs. ± is half the range of those runs.".to_owned(),
            );
        }
        remarks
    }
}
