//! The parts of the text that every view has: the title, the warnings, the efficiency tree, the split of time, and the
//! notes.

use std::fmt::{self, Formatter};

use anstyle::Style;
use popmeter_cube::storable;
use popmeter_metrics::TimeClass;

use super::report_text::ReportText;
use crate::convention::counter;
use crate::focus::request::Period;
use crate::format::units::{count, grouped, percent, scaled, seconds};
use crate::format::wrapping::wrapped;
use crate::models::efficiencies::{NodeBalance, RankTimes};
use crate::models::standard::GOOD_EFFICIENCY;
use crate::report::trees::EfficiencyLine;
use crate::report::{Gpu, Report};
use crate::sections::io::IoSummary;

/// File I/O gets a line of its own if it takes more than this share of all time.
const MIN_IO: f64 = 0.01;
/// A time class outside MPI and OpenMP is listed if it has more than this share of all time. For example, every run has
/// some microseconds of overhead for the first page of each event log, which are not worth the room.
const MIN_MINOR_CLASS: f64 = 0.0005;

impl ReportText<'_> {
    pub fn title(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let Report { program, ranks, locations, runtime, focus, exclude, selected_ranks, period, .. } = self.report;
        let mut title = format!("popmeter: {program}, {}", count(*ranks as u64, "rank"));
        if locations > ranks {
            title += &format!(", {}", count(*locations as u64, "thread"));
        }
        title += &format!(", {}", seconds(*runtime));
        if !focus.is_empty() {
            title += &format!(" in {}", focus.join(", "));
        }
        if self.report.partial {
            title += " in a cut";
        }
        if !exclude.is_empty() {
            title += &format!(" without {}", exclude.join(", "));
        }
        if let Some(Period { from, to }) = *period {
            title += &format!(" from {} to {}", seconds(from), seconds(to));
        }
        if let Some(ranks) = selected_ranks {
            title += &format!(" on ranks {ranks}");
        }
        if self.report.whole {
            title += " with start-up";
        }
        if !self.report.complete {
            title += " (incomplete)";
        }
        let bold = self.style(Style::new().bold());
        writeln!(f, "{bold}{}{bold:#}\n", storable(&title))
    }

    pub fn warnings(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let poor = self.poor();
        for warning in &self.report.warnings {
            writeln!(f, "{poor}{}{poor:#}\n", wrapped(warning, "  ! ", "  ! "))?;
        }
        Ok(())
    }

    /// Prints the efficiency tree of the chosen model.
    pub fn efficiencies(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let poor = self.poor();
        for EfficiencyLine { label: name, value, meaning, error } in self.report.lines(self.model) {
            // An error is rounded up, so that an estimate never looks exact.
            let estimated = error.map(|error| format!("estimated, +/-{:.3}: ", (error * 1000.0).ceil() / 1000.0));
            let meaning = estimated.unwrap_or_default() + meaning;
            match value {
                Some(value) if value < GOOD_EFFICIENCY => {
                    writeln!(f, "  {poor}{name:<31}{value:.3} low{poor:#}  {meaning}")
                }
                Some(value) => writeln!(f, "  {name:<31}{value:.3}      {meaning}"),
                None => writeln!(f, "  {name:<31}not available"),
            }?;
        }
        writeln!(f)
    }

    /// Prints the line that starts with "Time:".
    fn time_classes(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let report = self.report;
        let least = MIN_MINOR_CLASS * report.locations as f64 * report.runtime;
        let mut parts = Vec::new();
        for (class, labels) in TimeClass::reported() {
            let time = if class == TimeClass::OtherRuntimes { report.other_runtimes } else { report.time.get(class) };
            let time = time.unwrap_or(0.0);
            let is_shown = match class {
                TimeClass::Useful | TimeClass::Mpi => true,
                TimeClass::OpenMp | TimeClass::Idle => time > 0.0,
                _ => time > least,
            };
            if is_shown {
                // The usual label of the overhead is popmeter's name, which would be wrong for another tool's profile.
                let is_other_tools = class == TimeClass::Overhead && report.measured_by.is_some();
                let label = if is_other_tools { "measuring" } else { labels.summary };
                parts.push(format!("{label} {} ({})", seconds(time), self.share(time)));
            }
        }
        writeln!(f, "  Time: {}", parts.join(", "))
    }

    /// Prints the split of time, and below it a line each on GPUs, balance, waiting, counters and I/O where they apply.
    pub fn time(&self, f: &mut Formatter<'_>) -> fmt::Result {
        self.time_classes(f)?;
        if let Some(Gpu { streams, computation }) = self.report.gpu {
            writeln!(f, "  GPU computation time: {} on {}", seconds(computation), count(streams as u64, "stream"))?;
        }
        self.spread(f)?;
        self.waiting(f)?;
        self.counters(f)?;
        self.io(f)?;
        writeln!(f)
    }

    /// Prints how evenly the ranks share the focus, and how evenly the compute nodes share the work.
    fn spread(&self, f: &mut Formatter<'_>) -> fmt::Result {
        if let RankTimes { min, mean, max, below: Some(below), above: Some(above) } = self.report.rank_times
            && self.report.is_focused()
            && self.report.ranks > 1
        {
            let [min, mean, max] = [min, mean, max].map(seconds);
            writeln!(
                f,
                "  A rank's time in the focus: least {min} (-{:.1}%), mean {mean}, most {max} (+{:.1}%)",
                below * 100.0,
                above * 100.0
            )?;
        }
        if let NodeBalance { count: nodes @ 2.., balance_between: Some(between), balance_within: Some(within) } =
            self.report.nodes
        {
            writeln!(
                f,
                "  Balance of ranks: {between:.3} between the {} nodes, {within:.3} within them",
                grouped(nodes as u64)
            )?;
        }
        Ok(())
    }

    /// Prints the rates from the hardware counters, and then the totals of the events that those rates do not show.
    fn counters(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let Some(counters) = &self.report.counters else { return Ok(()) };
        let figures = [
            self.report.ipc.map(|ipc| format!("IPC {ipc:.2}")),
            counters.frequency.map(|hertz| scaled(hertz, "Hz")),
            counters.stall_share.map(|share| format!("stalled {}", percent(share))),
            counters.memory_stall_share.map(|share| format!("stalled on memory {}", percent(share))),
            counters.instruction_balance.map(|balance| format!("balance in instructions {balance:.3}")),
            counters.flops_per_second.map(|rate| format!("{} a thread", scaled(rate, "flop/s"))),
            counters.vector_share.map(|share| format!("vectorised {}", percent(share))),
        ];
        let is_shown = |name: &str| {
            let widths = counter::ARITHMETIC.map(|(name, _)| name);
            self.report.ipc.is_some()
                && (widths.contains(&name)
                    || [counter::INSTRUCTIONS, counter::CYCLES, counter::STALLS, counter::MEMORY_STALLS]
                        .contains(&name))
        };
        let others = counters.events.iter().filter(|(name, _)| !is_shown(name));
        let others = others.map(|(name, &count)| format!("{name} {}", grouped(count)));
        self.line(f, "Counters", figures.into_iter().flatten().chain(others))
    }

    fn io(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let IoSummary { efficiency, bandwidth, posix, mpi, call_paths } = &self.report.io;
        let posix = posix.unwrap_or_default();
        let all_time = self.report.locations as f64 * self.report.runtime;
        if posix.time + mpi.time <= MIN_IO * all_time || self.report.period.is_some() {
            return Ok(());
        }
        let bytes = |first: u64, second: u64| scaled(first as f64 + second as f64, "B");
        let figures = [
            efficiency.map(|efficiency| format!("efficiency {efficiency:.3}")),
            Some(format!("read {}", bytes(posix.bytes_read, mpi.bytes_read))),
            Some(format!("written {}", bytes(posix.bytes_written, mpi.bytes_written))),
            bandwidth.map(|rate| format!("at {}", scaled(rate, "B/s"))),
        ];
        self.line(f, "File I/O", figures.into_iter().flatten())?;
        if let Some(longest) = call_paths.first() {
            self.row(f, &format!("  {} in", seconds(longest.transfers.time)), &longest.path, None)?;
        }
        Ok(())
    }

    /// Prints the notes, and last a line on what measuring has cost.
    pub fn notes(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let cost = &self.report.measurement;
        let mut line = count(cost.calls, "call");
        line += if self.report.period.is_some() { " in the whole run" } else { "" };
        line.extend(cost.calls_per_second.map(|rate| format!(" ({}/s per thread)", grouped(rate.round() as u64))));
        line.extend(cost.estimated_overhead.map(|share| format!("; estimated overhead {}", percent(share))));
        line.extend(cost.reduction_seconds.map(|time| format!("; merge {}", seconds(time))));
        line.extend(self.report.replay.map(|replay| format!(", replay {}", seconds(replay.seconds))));
        for note in self.report.notes.iter().chain([&(line + ".")]) {
            writeln!(f, "{}", wrapped(note, "  ", "    "))?;
        }
        Ok(())
    }
}
