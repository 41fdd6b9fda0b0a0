//! The advice as text: in brief for the summary that a run prints, and in full for `popmeter report`.

use std::fmt::{self, Formatter};

use super::report_text::ReportText;
use crate::format::units::{count, percent, seconds};
use crate::format::wrapping::wrapped;
use crate::numeric::ratio;
use crate::rank_set::RankSet;
use crate::report::advice::{BadSide, Finding, Overview};
use crate::report::issue_patterns::{Aspect, IssuePattern};
use crate::report::trees::Model;

/// The value of a check: a percentage if its name says that it is a share, and else a number with three decimals.
fn figure(metric: &str, value: f64) -> String {
    if metric.starts_with("Share") { percent(value) } else { format!("{value:.3}") }
}

/// The ranks that a finding names, as in `ranks 1-3`, or `None` if it names none.
fn ranks(finding: &Finding) -> Option<String> {
    let noun = if finding.ranks.len() == 1 { "rank" } else { "ranks" };
    (!finding.ranks.is_empty()).then(|| format!("{noun} {}", RankSet::from_iter(finding.ranks.iter().copied())))
}

/// One entry of the overview line, as in `MPI 30.0% (over 20%)`.
fn aspect(overview: &Overview) -> String {
    let name = match (overview.aspect, overview.check.metric) {
        (Aspect::Mpi, metric) => metric.trim_start_matches("Share of time in "),
        (Aspect::OpenMp, _) => "OpenMP",
        (Aspect::Io, _) => "I/O",
        (_, "IPC") => "IPC",
        _ => "memory stalls",
    };
    let (value, threshold) = (overview.check.value, overview.check.threshold);
    let limit =
        if name == "IPC" { format!(" (under {threshold})") } else { format!(" (over {:.0}%)", threshold * 100.0) };
    format!("{name} {}{}", figure(overview.check.metric, value), if overview.flagged { &limit } else { "" })
}

impl ReportText<'_> {
    /// The most that a fix could save, in seconds and as a share of the runtime.
    fn saving(&self, finding: &Finding) -> Option<String> {
        let share = ratio(finding.saving?, self.report.runtime)?;
        Some(format!("up to {} ({})", seconds(finding.saving?), percent(share)))
    }

    /// Words that tell the reader where a finding's value is from, if the tree on the screen does not show it. The MPI
    /// checks use the multiplicative model, which goes by the time outside MPI, whereas the other trees go by useful
    /// time.
    fn model_hint(&self, finding: &Finding, value: f64) -> &'static str {
        let has = |model| {
            let mut shown = self.report.lines(model).into_iter().filter_map(|line| line.value);
            shown.any(|shown| format!("{shown:.3}") == format!("{value:.3}"))
        };
        match finding.aspect == Aspect::Mpi && !has(self.model) && has(Model::Multiplicative) {
            true => " by the time outside MPI (--model multiplicative)",
            false => "",
        }
    }

    /// The end of the sentence that starts with "Advice:", for a run without findings.
    fn health(&self) -> &'static str {
        match self.report.advice.healthy {
            Some(true) => "none. By all that was measured, this run is healthy.",
            Some(false) => "time is lost, but no single pattern that could be checked accounts for it.",
            None => "none, as too little was measured to judge this run.",
        }
    }

    /// Prints the first finding in at most four lines.
    pub fn advice_in_brief(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let findings = &self.report.advice.findings;
        let Some(first) = findings.first() else { return writeln!(f, "  Advice: {}\n", self.health()) };
        if first.aspect == Aspect::Machine {
            return self
                .heading(f, "Advice: deal with the warning above first, and measure again. See popmeter report.");
        }
        let place = if findings.len() > 1 { format!(" (1 of {})", findings.len()) } else { String::new() };
        let saving = self.saving(first).map(|saving| format!(" costs {saving}")).unwrap_or_default();
        self.heading(f, &format!("Advice{place}: {}{saving}. See popmeter report.", first.title))?;
        match (ranks(first), first.call_paths.first()) {
            (Some(ranks), Some(loss)) => self.row(f, &format!("  Look at {ranks}:"), &loss.path, None),
            (None, Some(loss)) => self.row(f, "  Look at:", &loss.path, None),
            (Some(ranks), None) => writeln!(f, "    Look at {ranks}."),
            (None, None) => Ok(()),
        }?;
        self.paragraph(f, "    ", first.pattern.text().first_step)?;
        writeln!(f)
    }

    /// Prints the overview, all findings, and the checks that could not be made.
    pub fn advice(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let advice = &self.report.advice;
        self.heading(
            f,
            &format!(
                "Advice: {}",
                if advice.findings.is_empty() {
                    self.health().into()
                } else {
                    count(advice.findings.len() as u64, "finding")
                }
            ),
        )?;
        if !advice.overview.is_empty() {
            self.line(f, "Overview", advice.overview.iter().map(aspect))?;
        }
        writeln!(f)?;
        for (finding, number) in advice.findings.iter().zip(1..) {
            self.finding(f, number, finding)?;
        }
        self.heading(f, "Not checked")?;
        for same in advice.unchecked.chunk_by(|a, b| a.needs == b.needs) {
            let checks = Vec::from_iter(same.iter().map(|unchecked| unchecked.check)).join(". ");
            writeln!(f, "{}", wrapped(&format!("{checks}: needs {}.", same[0].needs), "    ", "      "))?;
        }
        writeln!(f)
    }

    fn finding(&self, f: &mut Formatter<'_>, number: usize, finding: &Finding) -> fmt::Result {
        const INDENT: &str = "     ";
        let saving = self.saving(finding).map(|saving| format!(": a fix saves {saving}"));
        self.heading(f, &format!("{number}. {}{}", finding.title, saving.unwrap_or_default()))?;
        if let Finding {
            metric: Some(metric), value: Some(value), threshold: Some(threshold), bad: Some(bad), ..
        } = *finding
        {
            let side = if bad == BadSide::Below { "under" } else { "over" };
            let place = ranks(finding).map(|ranks| format!(" Look at {ranks}."));
            let model_hint = self.model_hint(finding, value);
            let [value, threshold] = [value, threshold].map(|value| figure(metric, value));
            self.paragraph(
                f,
                INDENT,
                &format!("{metric} is {value}{model_hint}, {side} {threshold}.{}", place.unwrap_or_default()),
            )?;
        }
        for loss in &finding.call_paths {
            let samples = loss.samples.map(|samples| format!(" ({})", count(samples, "sample")));
            self.row(f, &format!("   {:>8}{}", seconds(loss.time), samples.unwrap_or_default()), &loss.path, None)?;
        }
        // The cure of this pattern is the text of a warning, which is already at the top of the report.
        let is_shown = finding.pattern == IssuePattern::Placement;
        self.paragraph(f, INDENT, if is_shown { finding.pattern.text().first_step } else { &finding.cure })?;
        writeln!(f)
    }
}
