//! The report as one screen of text.

use std::fmt::{self, Formatter};

use anstyle::{AnsiColor, Style};
use popmeter_cube::storable;
use popmeter_metrics::TimeClass;

use crate::advice::GOOD_EFFICIENCY;
use crate::convention::counter;
use crate::efficiency::ratio;
use crate::fitting::shortened;
use crate::units::{count, grouped, percent, scaled, seconds};
use crate::{Gpu, Io, IoCallPath, Model, Nodes, Period, RankTimes, Report};

pub(crate) const WIDTH: usize = 100;
const SHOWN_CALL_PATHS: usize = 5;
/// Where there are several lists.
const SHOWN_OF_EACH: usize = 3;
/// With fewer, a function is mostly noise.
const FEWEST_SAMPLES: u64 = 5;
/// A smaller share of all time is not worth a line.
const LEAST_IO: f64 = 0.01;
const SHOWN_CAUSES: usize = 2;

/// What follows the efficiencies.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum View {
    /// One screen, with the first finding in brief.
    Summary,
    /// With all of the advice.
    Full,
    /// All that the report holds on waiting.
    Waits,
    /// The tables by region and by executable that the report has, and that over time if asked for.
    Tables { over_time: bool },
}

impl Report {
    /// The run's summary. With `colour`, the text holds terminal styles. Names from the profile never do.
    pub fn text(&self, model: Model, colour: bool) -> impl fmt::Display {
        self.view(View::Summary, model, colour)
    }

    pub fn view(&self, view: View, model: Model, colour: bool) -> impl fmt::Display {
        Text { report: self, model, colour, view }
    }
}

pub(crate) struct Text<'a> {
    pub report: &'a Report,
    pub model: Model,
    colour: bool,
    view: View,
}

impl fmt::Display for Text<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        self.title(f)?;
        self.warnings(f)?;
        self.efficiencies(f)?;
        self.time(f)?;
        match self.view {
            View::Summary => {
                self.lists(f)?;
                self.advice_in_brief(f)?;
            }
            View::Full => {
                self.lists(f)?;
                // Where the machine or the measuring has spoilt the run, the code would get the blame.
                if self.report.warnings.is_empty() {
                    self.causes(f, SHOWN_CAUSES)?;
                }
                self.advice(f)?;
            }
            View::Waits => {
                self.wait_states(f)?;
                self.causes(f, usize::MAX)?;
                self.critical_path(f)?;
            }
            View::Tables { over_time } => {
                self.executables(f)?;
                self.phases(f)?;
                if over_time {
                    self.over_time(f)?;
                }
            }
        }
        self.notes(f)
    }
}

impl Text<'_> {
    fn style(&self, style: Style) -> Style {
        if self.colour { style } else { Style::new() }
    }

    pub fn poor(&self) -> Style {
        self.style(AnsiColor::Red.on_default().bold())
    }

    pub fn paragraph(&self, f: &mut Formatter<'_>, indent: &str, text: &str) -> fmt::Result {
        let layout = textwrap::Options::new(WIDTH).initial_indent(indent).subsequent_indent(indent).break_words(false);
        writeln!(f, "{}", textwrap::fill(&storable(text), layout))
    }

    fn lists(&self, f: &mut Formatter<'_>) -> fmt::Result {
        self.computation(f)?;
        self.regions(f)?;
        self.call_paths(f)
    }

    pub fn heading(&self, f: &mut Formatter<'_>, text: &str) -> fmt::Result {
        let bold = self.style(Style::new().bold());
        writeln!(f, "  {bold}{text}{bold:#}")
    }

    /// A line of a table, with as much of the path as the figures leave room for.
    pub fn row(&self, f: &mut Formatter<'_>, figures: &str, path: &[String], site: Option<(&str, u32)>) -> fmt::Result {
        writeln!(f, "  {figures}  {}", storable(&shortened(path, site, WIDTH.saturating_sub(figures.len() + 4))))
    }

    fn title(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let Report { program, ranks, runtime, focus, whole, complete, .. } = self.report;
        let mut size = count(*ranks as u64, "rank");
        size.extend(
            (self.report.locations > *ranks).then(|| format!(", {}", count(self.report.locations as u64, "thread"))),
        );
        let mut title = format!("popmeter: {program}, {}, {}", size, seconds(*runtime));
        if !focus.is_empty() {
            title += &format!(" in {}", focus.join(", "));
        }
        title += if self.report.partial { " in a cut" } else { "" };
        let Report { exclude, selected_ranks, period, .. } = self.report;
        title.extend((!exclude.is_empty()).then(|| format!(" without {}", exclude.join(", "))));
        title.extend(period.map(|Period { from, to }| format!(" from {} to {}", seconds(from), seconds(to))));
        title.extend(selected_ranks.as_ref().map(|ranks| format!(" on ranks {ranks}")));
        title += if *whole { " with start-up" } else { "" };
        title += if *complete { "" } else { " (incomplete)" };
        let bold = self.style(Style::new().bold());
        writeln!(f, "{bold}{}{bold:#}\n", storable(&title))
    }

    fn warnings(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let poor = self.poor();
        let layout = textwrap::Options::new(WIDTH).initial_indent("  ! ").subsequent_indent("  ! ").break_words(false);
        self.report
            .warnings
            .iter()
            .try_for_each(|warning| writeln!(f, "{poor}{}{poor:#}\n", textwrap::fill(&storable(warning), &layout)))
    }

    fn computation(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let spots =
            self.report.computation.iter().flatten().filter(|spot| spot.samples == 0 || spot.samples >= FEWEST_SAMPLES);
        let spots: Vec<_> = spots.take(SHOWN_OF_EACH).collect();
        if spots.is_empty() {
            return Ok(());
        }
        let has_ipc = spots.iter().any(|spot| spot.ipc.is_some());
        let samples = if spots[0].samples > 0 { "  samples" } else { "" };
        self.heading(f, &format!("  useful  balance{samples}{}  function", if has_ipc { "   IPC" } else { "" }))?;
        for spot in spots {
            let [balance, ipc] =
                [spot.balance, spot.ipc].map(|value| value.map_or("-".into(), |value| format!("{value:.2}")));
            let mut figures = format!("{:>8}  {balance:>7}", seconds(spot.time));
            figures.extend((spot.samples > 0).then(|| format!("  {:>7}", grouped(spot.samples))));
            figures.extend(has_ipc.then(|| format!("  {ipc:>4}")));
            self.row(f, &figures, &spot.path, None)?;
        }
        writeln!(f)
    }

    fn efficiencies(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let poor = self.poor();
        for (name, value, meaning) in self.report.lines(self.model) {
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

    pub fn share(&self, time: f64) -> String {
        let Report { locations, runtime, .. } = *self.report;
        ratio(time, locations as f64 * runtime).map_or("-".to_owned(), percent)
    }

    fn time(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let time = &self.report.time;
        let classes = [
            ("useful", time.useful()),
            ("MPI", time.mpi()),
            ("OpenMP", time.get(TimeClass::OpenMp).unwrap_or(0.0)),
            ("idle", time.get(TimeClass::Idle).unwrap_or(0.0)),
            ("I/O", time.get(TimeClass::Io).unwrap_or(0.0)),
            ("other runtimes", self.report.other_runtimes.unwrap_or(0.0)),
            (
                if self.report.measured_by.is_some() { "measuring" } else { "popmeter" },
                time.get(TimeClass::Overhead).unwrap_or(0.0),
            ),
        ];
        // The first page of each log takes some microseconds, which is not worth the room.
        let least = [0.0, 0.0005 * self.report.locations as f64 * self.report.runtime];
        let shown = classes
            .iter()
            .enumerate()
            .filter(|(index, (_, time))| *index < 2 || *time > least[usize::from(*index >= 4)]);
        let parts: Vec<_> =
            shown.map(|(_, &(name, time))| format!("{name} {} ({})", seconds(time), self.share(time))).collect();
        writeln!(f, "  Time: {}", parts.join(", "))?;
        if let Some(Gpu { streams, computation }) = self.report.gpu {
            writeln!(f, "  GPU computation time: {} on {}", seconds(computation), count(streams as u64, "stream"))?;
        }
        self.spread(f)?;
        self.waiting(f)?;
        self.counters(f)?;
        self.io(f)?;
        writeln!(f)
    }

    pub fn line(&self, f: &mut Formatter<'_>, title: &str, parts: impl IntoIterator<Item = String>) -> fmt::Result {
        let text = format!("{title}: {}", Vec::from_iter(parts).join(", "));
        let layout = textwrap::Options::new(WIDTH).initial_indent("  ").subsequent_indent("    ").break_words(false);
        writeln!(f, "{}", textwrap::fill(&storable(&text), layout))
    }

    /// How evenly ranks share the focus, and nodes the work.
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
        if let Nodes { count: nodes @ 2.., balance_between: Some(between), balance_within: Some(within) } =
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
        let Io { efficiency, bandwidth, posix, mpi, call_paths } = &self.report.io;
        let (posix, all_time) = (posix.unwrap_or_default(), self.report.locations as f64 * self.report.runtime);
        if posix.time + mpi.time <= LEAST_IO * all_time || self.report.period.is_some() {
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
        let most =
            |first: &IoCallPath| self.row(f, &format!("  {} in", seconds(first.transfers.time)), &first.path, None);
        call_paths.first().map_or(Ok(()), most)
    }

    fn regions(&self, f: &mut Formatter<'_>) -> fmt::Result {
        if self.report.parallel_regions.is_empty() {
            return Ok(());
        }
        self.heading(f, "    lost   share  parallel region")?;
        for region in self.report.parallel_regions.iter().take(SHOWN_OF_EACH) {
            self.row(f, &format!("{:>8}  {:>6}", seconds(region.lost), self.share(region.lost)), &region.path, None)?;
        }
        writeln!(f)
    }

    fn call_paths(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let Report { parallel_regions, causes, mpi_call_paths, .. } = self.report;
        let shown = if parallel_regions.is_empty() && causes.is_none() { SHOWN_CALL_PATHS } else { SHOWN_OF_EACH };
        let paths = &mpi_call_paths[..mpi_call_paths.len().min(shown)];
        let Some(most_calls) = paths.iter().map(|path| path.calls).max() else { return Ok(()) };
        let width = grouped(most_calls).len().max("calls".len());
        let second = if paths[0].waiting.is_some() { "waiting" } else { "share" };
        self.heading(f, &format!("MPI time  {second:>7}  {:>width$}  call path", "calls"))?;
        for path in paths {
            let second = path.waiting.map_or_else(|| self.share(path.time), seconds);
            let figures = format!("{:>8}  {second:>7}  {:>width$}", seconds(path.time), grouped(path.calls));
            self.row(f, &figures, &path.path, path.file.as_deref().zip(path.line))?;
        }
        writeln!(f)
    }

    fn notes(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let cost = &self.report.measurement;
        let mut line = count(cost.calls, "call");
        line += if self.report.period.is_some() { " in the whole run" } else { "" };
        line.extend(cost.calls_per_second.map(|rate| format!(" ({}/s per thread)", grouped(rate.round() as u64))));
        line.extend(cost.estimated_overhead.map(|share| format!("; estimated overhead {}", percent(share))));
        line.extend(cost.reduction_seconds.map(|time| format!("; merge {}", seconds(time))));
        line.extend(self.report.replay.map(|replay| format!(", replay {}", seconds(replay.seconds))));
        let layout = textwrap::Options::new(WIDTH).initial_indent("  ").subsequent_indent("    ").break_words(false);
        (self.report.notes.iter().chain([&(line + ".")]))
            .try_for_each(|note| writeln!(f, "{}", textwrap::fill(&storable(note), &layout)))
    }
}
