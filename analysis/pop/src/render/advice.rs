//! The advice as text: in brief for the summary that a run prints, and in full for `popmeter report`.

use std::fmt::{self, Formatter};

use super::report_text::ReportText;
use crate::format::call_paths::PathToLabel;
use crate::format::units::{count, percent, seconds};
use crate::numeric::ratio;
use crate::rank_set::RankSet;
use crate::report::advice::{CallPathLoss, Finding, Overview, PredictedGain};
use crate::report::issue_patterns::{Aspect, IssuePattern};

const BEYOND_THE_LOSS: &str =
    " That exceeds the cost above, which is a mean over the ranks and leaves out their waiting.";

/// One entry of the overview line, as in `MPI 30.0% (over 20%)`.
fn aspect(overview: &Overview) -> String {
    let name = match (overview.aspect, overview.check.metric) {
        (Aspect::Mpi, metric) => metric.trim_start_matches("Share of time in "),
        (Aspect::OpenMp, _) => "OpenMP",
        (Aspect::Io, _) => "I/O",
        (Aspect::Gpu, _) => "devices",
        (_, "IPC") => "IPC",
        _ => "memory stalls",
    };
    let (value, threshold) = (overview.check.value, overview.check.threshold);
    let (figure, limit) = match name {
        "IPC" | "devices" => (format!("{value:.3}"), format!(" (under {threshold})")),
        _ => (percent(value), format!(" (over {:.0}%)", threshold * 100.0)),
    };
    format!("{name} {figure}{}", if overview.flagged { &limit } else { "" })
}

/// A place of a finding, with the program's function kept in its label.
pub(super) fn place(loss: &CallPathLoss) -> PathToLabel<'_> {
    let merged = if loss.merged > 1 { format!(" ({})", count(loss.merged as u64, "call path")) } else { String::new() };
    PathToLabel { path: &loss.path, keep: Some(&loss.function), suffix: merged }
}

/// What follows the time of a place: the samples that it rests on, if any.
pub(super) fn samples(loss: &CallPathLoss) -> String {
    loss.samples.map(|samples| format!(" ({})", count(samples, "sample"))).unwrap_or_default()
}

/// What to do about a finding. The cure of a placement is the text of a warning, which the report has already.
pub(super) fn cure(finding: &Finding) -> &str {
    if finding.pattern == IssuePattern::Placement { finding.pattern.text().first_step } else { &finding.cure }
}

impl ReportText<'_> {
    /// Seconds of the runtime, with their share of it.
    fn of_runtime(&self, time: f64) -> Option<String> {
        Some(format!("{} ({})", seconds(time), percent(ratio(time, self.report.runtime)?)))
    }

    /// A finding's title, with what it costs.
    pub fn headline(&self, finding: &Finding) -> String {
        let cost = finding.loss.and_then(|loss| self.of_runtime(loss));
        match cost {
            Some(cost) if finding.is_bound => format!("{}: a change saves at most {cost}", finding.title),
            Some(cost) => format!("{} costs up to {cost} of the runtime", finding.title),
            None => finding.title.to_owned(),
        }
    }

    /// The ranks and the time at which a loss occurs, as in `on rank 1, from 2.10 s to 3.40 s`.
    fn ranks_and_time(&self, finding: &Finding) -> Option<String> {
        let ranks = match &finding.ranks[..] {
            _ if finding.all_ranks => Some("on all ranks".to_owned()),
            [] => None,
            _ if self.report.ranks == 1 && self.report.selected_ranks.is_none() => None,
            [rank] => Some(format!("on rank {rank}")),
            ranks => Some(format!("on ranks {}", RankSet::from_iter(ranks.iter().copied()))),
        };
        let when = finding.when.map(|when| match when.to - when.from > 0.9 * self.report.runtime {
            true => "throughout".to_owned(),
            false => format!("from {} to {}", seconds(when.from), seconds(when.to)),
        });
        let parts = Vec::from_iter(ranks.into_iter().chain(when));
        (!parts.is_empty()).then(|| parts.join(", "))
    }

    /// What was measured, and where and when, up to the colon before the finding's call paths.
    pub fn details(&self, finding: &Finding) -> String {
        let mut sentences = vec![finding.evidence.clone()];
        sentences.extend(self.ranks_and_time(finding).map(|place| format!("It arises {place}.")));
        let is_limited = |saving: &f64| Some(saving / 0.95) < finding.loss;
        let saving = finding.saving.filter(is_limited).and_then(|saving| self.of_runtime(saving));
        sentences.extend(saving.map(|saving| format!("A fix in these places alone saves at most {saving}.")));
        sentences.extend(finding.predicted.as_ref().map(|PredictedGain { change, gain, error, is_uncertain }| {
            format!(
                "Predicted from the trace: if {change}, the run {} {}, give or take {}{}.{}",
                if *gain < 0.0 { "loses" } else { "gains" },
                self.of_runtime(gain.abs()).unwrap_or_default(),
                seconds(*error),
                if *is_uncertain { "; popmeter whatif has warnings on that" } else { "" },
                if finding.loss.is_some_and(|loss| gain - error > loss) { BEYOND_THE_LOSS } else { "" }
            )
        }));
        match (finding.spread_out, finding.call_paths.is_empty()) {
            (true, true) => sentences.push("It is spread over the program.".into()),
            (true, false) => sentences.push("It is spread out; the largest parts that can be placed are:".into()),
            _ => {}
        }
        sentences.join(" ").trim().to_owned()
    }

    /// The end of the sentence that starts with "Advice:", for a run without findings.
    pub fn health(&self) -> String {
        let advice = &self.report.advice;
        let largest = advice.budget.iter().find(|entry| entry.lost);
        let largest = largest.map(|entry| format!(" The largest loss is {}: {}.", entry.title, self.share(entry.time)));
        let unchecked = advice.unchecked.iter().map(|unchecked| unchecked.check);
        let unchecked = format!(" Not looked at: {}.", Vec::from_iter(unchecked).join("; "));
        let is_part = self.report.is_focused() || self.report.period.is_some();
        let what = if is_part { "this part of the run" } else { "this run" };
        match advice.healthy {
            Some(true) => format!("none. No loss reaches 5%, so {what} is healthy.{unchecked}"),
            Some(false) => format!(
                "time is lost, but no pattern that could be checked has 5% of it.{}{unchecked}",
                largest.unwrap_or_default()
            ),
            None => format!("none, as too little was measured to judge {what}."),
        }
    }

    /// Prints the first finding in a few lines.
    pub fn advice_in_brief(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let findings = &self.report.advice.findings;
        let Some(first) = findings.first() else {
            return writeln!(f, "{}\n", self.wrapped(&format!("Advice: {}", self.health()), "  ", "    "));
        };
        if first.aspect == Aspect::Machine {
            return self
                .heading(f, "Advice: deal with the warning above first, and measure again. See popmeter report.");
        }
        let number = if findings.len() > 1 { format!(" (1 of {})", findings.len()) } else { String::new() };
        self.heading(f, &format!("Advice{number}: {}. See popmeter report.", self.headline(first)))?;
        let ranks_and_time = self.ranks_and_time(first).map(|place| format!(" It arises {place}.")).unwrap_or_default();
        self.paragraph(f, "    ", &format!("{}{ranks_and_time}", first.evidence))?;
        if let Some(loss) = first.call_paths.first() {
            let lead = if first.spread_out { "  The largest part is in:" } else { "  Look at:" };
            self.rows(f, [(lead.to_owned(), place(loss))])?;
        }
        self.paragraph(f, "    ", first.cure.split_inclusive(". ").next().unwrap_or_default().trim_end())?;
        writeln!(f)
    }

    /// Prints the overview, all findings, and the checks that could not be made.
    pub fn advice(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let advice = &self.report.advice;
        match advice.findings.len() {
            0 => writeln!(f, "{}", self.wrapped(&format!("Advice: {}", self.health()), "  ", "    "))?,
            1 => self.heading(f, "Advice: 1 finding. Its times are parts of the runtime, not sums.")?,
            findings => self.heading(
                f,
                &format!("Advice: {findings} findings. Their times are parts of the runtime, and may overlap."),
            )?,
        }
        if !advice.overview.is_empty() {
            self.line(f, "Overview", advice.overview.iter().map(aspect))?;
        }
        writeln!(f)?;
        for (finding, number) in advice.findings.iter().zip(1..) {
            self.finding(f, number, finding)?;
        }
        self.heading(f, "Not checked")?;
        for sentence in self.not_checked() {
            writeln!(f, "{}", self.wrapped(&sentence, "    ", "      "))?;
        }
        writeln!(f)
    }

    /// A sentence for each thing that checks lack.
    pub fn not_checked(&self) -> impl Iterator<Item = String> {
        self.report.advice.unchecked.chunk_by(|a, b| a.needs == b.needs).map(|same| {
            let checks = Vec::from_iter(same.iter().map(|unchecked| unchecked.check)).join(". ");
            format!("{checks}: needs {}.", same[0].needs)
        })
    }

    fn finding(&self, f: &mut Formatter<'_>, number: usize, finding: &Finding) -> fmt::Result {
        const INDENT: &str = "     ";
        self.heading(f, &format!("{number}. {}", self.headline(finding)))?;
        let details = self.details(finding);
        if !details.is_empty() {
            self.paragraph(f, INDENT, &details)?;
        }
        let figures = |loss: &CallPathLoss| format!("   {:>8}{}", seconds(loss.time), samples(loss));
        self.rows(f, finding.call_paths.iter().map(|loss| (figures(loss), place(loss))))?;
        self.paragraph(f, INDENT, cure(finding))?;
        writeln!(f)
    }
}
