//! The parts of the text that every view has: the title, the warnings, the efficiency tree, the split of time, and the
//! notes.

use std::fmt::{self, Formatter};

use anstyle::Style;
use popmeter_cube::storable;
use popmeter_metrics::TimeClass;

use super::report_text::{ReportText, View};
use crate::convention::counter;
use crate::focus::request::Period;
use crate::format::units::{count, grouped, percent, scaled, seconds};
use crate::format::wrapping::WIDTH;
use crate::models::efficiencies::{NodeBalance, RankTimes};
use crate::models::standard::GOOD_EFFICIENCY;
use crate::report::Report;
use crate::report::trees::EfficiencyLine;
use crate::sections::devices::Gpu;
use crate::sections::io::IoSummary;

/// File I/O gets a line of its own if it takes more than this share of all time.
const MIN_IO: f64 = 0.01;
/// A time class outside MPI and OpenMP is listed if it has more than this share of all time. For example, every run has
/// some microseconds of overhead for the first page of each event log, which are not worth the room.
const MIN_MINOR_CLASS: f64 = 0.0005;

/// The characters that draw the branches of the tree before the name of a line.
fn branches(lines: &[EfficiencyLine], index: usize) -> String {
    let goes_on =
        |depth| lines[index + 1..].iter().find(|later| later.depth <= depth).is_some_and(|next| next.depth == depth);
    let own = lines[index].depth;
    String::from_iter((1..=own).map(|depth| match (depth == own, goes_on(depth)) {
        (true, true) => "|- ",
        (true, false) => "`- ",
        (false, true) => "|  ",
        (false, false) => "   ",
    }))
}

/// The words for an efficiency with this error. It is rounded up, so that an estimate never looks exact.
pub(super) fn estimated(error: f64) -> String {
    format!("estimated, +/-{:.3}", (error * 1000.0).ceil() / 1000.0)
}

pub(super) fn not_available(line: &EfficiencyLine) -> String {
    line.why_not.map_or("not available".into(), |why| format!("not available, as {why}"))
}

impl ReportText<'_> {
    pub fn title(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let bold = self.style(Style::new().bold());
        writeln!(f, "{bold}popmeter: {}{bold:#}\n", storable(&self.subject()))
    }

    /// The program, the size of its run, and the part of that which the report covers.
    pub fn subject(&self) -> String {
        let Report { program, ranks, locations, runtime, focus, exclude, selected_ranks, period, .. } = self.report;
        let mut title = format!("{program}, {}", count(*ranks as u64, "rank"));
        if locations > ranks {
            title += &format!(", {}", count(*locations as u64, "thread"));
        }
        if let Some(Gpu { devices: Some(devices @ 1..), .. }) = self.report.gpu {
            title += &format!(", {}", count(devices as u64, "GPU"));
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
        title
    }

    pub fn warnings(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let poor = self.poor();
        for warning in &self.report.warnings {
            writeln!(f, "{poor}{}{poor:#}\n", self.wrapped(warning, "  ! ", "  ! "))?;
        }
        Ok(())
    }

    /// Prints the efficiency tree of the devices if there are any, and that of the host in the chosen model.
    pub fn efficiencies(&self, f: &mut Formatter<'_>) -> fmt::Result {
        if !self.report.tree.gpu.is_empty() {
            self.tree(f, &self.report.tree.gpu)?;
        }
        self.tree(f, self.report.tree.of(self.model))
    }

    fn tree(&self, f: &mut Formatter<'_>, lines: &[EfficiencyLine]) -> fmt::Result {
        let poor = self.poor();
        for (index, line) in lines.iter().enumerate() {
            let name = branches(lines, index) + line.name;
            // A narrow terminal gets the error of an estimate, but not what each efficiency means.
            let meaning = if self.layout.width < WIDTH { "" } else { line.meaning };
            let remark = line.error.map_or(meaning.into(), |error| format!("{}: {meaning}", estimated(error)));
            let remark = remark.trim_end_matches(": ");
            let text = match line.value {
                Some(value) if value < GOOD_EFFICIENCY => format!("{poor}{name:<31}{value:.3} low{poor:#}  {remark}"),
                Some(value) => format!("{name:<31}{value:.3}      {remark}"),
                None => format!("{name:<31}{}", not_available(line)),
            };
            writeln!(f, "  {}", text.trim_end())?;
        }
        writeln!(f)
    }

    /// Words for a heading, which say that the times under it are sums, if there is more than one thread.
    pub fn summed(&self) -> &'static str {
        match self.report {
            Report { locations: 1, .. } => "",
            Report { locations, ranks, .. } if locations == ranks => " (sums over ranks)",
            _ => " (sums over threads)",
        }
    }

    /// Prints the line that starts with "Time".
    fn time_classes(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let report = self.report;
        let least = MIN_MINOR_CLASS * report.locations as f64 * report.runtime;
        let mut parts = Vec::new();
        for (class, labels) in TimeClass::reported() {
            let time = match class {
                TimeClass::Mpi => report.io_apart.communication_time,
                TimeClass::Io => report.io_apart.time,
                _ => report.time.get(class).unwrap_or(0.0),
            };
            let is_shown = match class {
                TimeClass::Useful => true,
                TimeClass::Mpi | TimeClass::OpenMp | TimeClass::Idle => time > 0.0,
                _ => time > least,
            };
            if is_shown {
                // The usual label of the overhead is popmeter's name, which would be wrong for another tool's profile.
                let is_other_tools = class == TimeClass::Overhead && report.measured_by.is_some();
                let label = if is_other_tools { "measuring" } else { labels.summary };
                parts.push(format!("{label} {} ({})", seconds(time), self.share(time)));
            }
        }
        self.line(f, &format!("Time{}", self.summed()), parts)
    }

    /// Prints the split of time, and below it a line each on GPUs, balance, waiting, counters and I/O where they apply.
    pub fn time(&self, f: &mut Formatter<'_>) -> fmt::Result {
        self.time_classes(f)?;
        if let Some(Gpu { streams, computation, .. }) =
            self.report.gpu.as_ref().filter(|_| self.report.measured_by.is_some())
        {
            writeln!(f, "  GPU computation time: {} on {}", seconds(*computation), count(*streams as u64, "stream"))?;
        }
        self.spread(f)?;
        self.waiting(f)?;
        self.counters(f)?;
        for (title, figures) in self.node_meters() {
            self.line(f, title, figures)?;
        }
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

    /// The title and the figures of each of the nodes' meters that has given any.
    pub fn node_meters(&self) -> impl Iterator<Item = (&'static str, Vec<String>)> {
        let marked = |figures: Vec<String>, may_be_shared: bool| {
            figures.into_iter().chain(may_be_shared.then(|| "with any other jobs on the nodes".into())).collect()
        };
        let traffic = self.report.memory_traffic.as_ref().map(|traffic| {
            let sockets = traffic.by_socket.iter().enumerate().filter(|_| traffic.by_socket.len() > 1);
            let sockets = sockets.map(|(socket, &rate)| format!("socket {socket} {}", scaled(rate, "B/s")));
            let figures = [format!("{} a node", scaled(traffic.bytes_per_second, "B/s"))].into_iter().chain(sockets);
            ("Memory traffic", marked(figures.collect(), traffic.may_be_shared))
        });
        let energy = self.report.energy.as_ref().map(|energy| {
            let watts = format!("{} a node", scaled(energy.watts, "W"));
            (
                "Energy",
                marked(vec![scaled(energy.joules, "J"), watts, format!("for {}", energy.source)], energy.may_be_shared),
            )
        });
        traffic.into_iter().chain(energy)
    }

    fn io(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let IoSummary { bandwidth, posix, mpi, call_paths, .. } = &self.report.io;
        let posix = posix.unwrap_or_default();
        let all_time = self.report.locations as f64 * self.report.runtime;
        if self.report.io_apart.time <= MIN_IO * all_time || self.report.period.is_some() {
            return Ok(());
        }
        let bytes = |first: u64, second: u64| scaled(first as f64 + second as f64, "B");
        let figures = [
            Some(count(posix.operations.saturating_add(mpi.operations), "call")),
            Some(format!("read {}", bytes(posix.bytes_read, mpi.bytes_read))),
            Some(format!("written {}", bytes(posix.bytes_written, mpi.bytes_written))),
            bandwidth.map(|rate| format!("at {} while in them", scaled(rate, "B/s"))),
        ];
        self.line(f, "File I/O", figures.into_iter().flatten())?;
        if let Some(longest) = call_paths.first().filter(|_| self.view != View::Summary) {
            self.row(f, &format!("  {} in", seconds(longest.transfers.time)), &longest.path)?;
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
            writeln!(f, "{}", self.wrapped(note, "  ", "    "))?;
        }
        Ok(())
    }
}
