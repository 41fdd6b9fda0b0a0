//! Two tables of the full report that add up to a whole: the budget, and the MPI functions.

use std::fmt::{self, Formatter};

use popmeter_cube::storable;

use super::report_text::ReportText;
use crate::format::units::{grouped, scaled, seconds};
use crate::report::budget::BudgetEntry;
use crate::sections::mpi::mpi_functions::{MessageSizes, MpiFunction};

/// The text lists the entries of the budget that have this share of all time.
const MIN_SHARE: f64 = 0.001;
/// The text lists so many MPI functions.
const SHOWN_FUNCTIONS: usize = 8;

/// A class of message sizes, as in `4-32 KiB`. Its bounds are powers of two.
pub(super) fn size_class(sizes: &MessageSizes) -> String {
    let binary = |bytes: u64| {
        let power = (bytes.max(1).ilog2() / 10).min(3);
        (bytes >> (10 * power), ["B", "KiB", "MiB", "GiB"][power as usize])
    };
    match (binary(sizes.from), sizes.below.map(binary)) {
        ((0, _), _) => "0 B".into(),
        ((from, unit), None) => format!("{from} {unit} or more"),
        ((from, _), Some((below, "B"))) => format!("{from}-{} B", below - 1),
        ((from, unit), Some((below, larger))) if unit == larger => format!("{from}-{below} {unit}"),
        ((from, unit), Some((below, larger))) => format!("{from} {unit}-{below} {larger}"),
    }
}

/// The class of size that most of a function's messages have, with their share.
fn commonest_size(function: &MpiFunction) -> Option<String> {
    let sizes = function.sizes.as_ref()?;
    let commonest = sizes.iter().max_by_key(|sizes| sizes.messages)?;
    let all: f64 = sizes.iter().map(|sizes| sizes.messages as f64).sum();
    Some(format!("{} ({:.0}%)", size_class(commonest), 100.0 * commonest.messages as f64 / all))
}

/// The words for an entry that is an estimate, or none.
pub(super) fn budget_error(entry: &BudgetEntry) -> String {
    entry.error.map(|error| format!("estimated, +/-{}", seconds(error))).unwrap_or_default()
}

impl ReportText<'_> {
    /// The entries of the budget that are worth a line, and the time of all others.
    pub fn shown_budget(&self) -> (Vec<&BudgetEntry>, f64) {
        let least = MIN_SHARE * self.report.locations as f64 * self.report.runtime;
        let (shown, rest): (Vec<_>, Vec<_>) = self.report.advice.budget.iter().partition(|entry| entry.time >= least);
        (shown, rest.iter().fold(0.0, |sum, entry| sum + entry.time))
    }

    pub fn budget(&self, f: &mut Formatter<'_>) -> fmt::Result {
        self.heading(f, &format!("    time   share  budget of all time{}", self.summed()))?;
        let (entries, rest) = self.shown_budget();
        let lines = entries.iter().map(|entry| (entry.time, entry.title, budget_error(entry)));
        for (time, title, remark) in lines.chain((rest > 0.0).then(|| (rest, "Smaller losses", String::new()))) {
            writeln!(
                f,
                "{}",
                format!("  {:>8}  {:>6}  {title:<28}  {remark}", seconds(time), self.share(time)).trim_end()
            )?;
        }
        writeln!(f)
    }

    pub fn mpi_functions(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let all = &self.report.mpi_functions;
        let shown = &all[..all.len().min(SHOWN_FUNCTIONS)];
        let Some(most_calls) = shown.iter().map(|function| function.calls).max() else { return Ok(()) };
        let calls = grouped(most_calls).len().max("calls".len());
        let sizes = Vec::from_iter(shown.iter().map(|function| commonest_size(function).unwrap_or("-".into())));
        let size = sizes.iter().map(String::len).max().unwrap_or(0).max("most messages".len());
        let heading = format!("MPI time  waiting  {:>calls$}    bytes  {:>size$}", "calls", "most messages");
        self.heading(f, &format!("{heading}  function{}", self.summed()))?;
        for (function, commonest) in shown.iter().zip(sizes) {
            writeln!(
                f,
                "  {:>8}  {:>7}  {:>calls$}  {:>7}  {commonest:>size$}  {}",
                seconds(function.time),
                function.waiting.map_or("-".into(), seconds),
                grouped(function.calls),
                if function.bytes > 0 { scaled(function.bytes as f64, "B") } else { "-".into() },
                storable(&function.name)
            )?;
        }
        if all.len() > shown.len() {
            let rest = seconds(all[shown.len()..].iter().map(|function| function.time).sum());
            writeln!(f, "  {rest:>8}  in {} more; --markdown and --json list all", all.len() - shown.len())?;
        }
        writeln!(f)
    }
}
