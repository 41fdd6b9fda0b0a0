//! The report as one screen of text.

use std::fmt::{self, Formatter};

use anstyle::{AnsiColor, Style};
use popmeter_cube::storable;

use crate::efficiency::ratio;
use crate::units::{count, grouped, percent, seconds};
use crate::{Model, Report};

const WIDTH: usize = 100;
const SHOWN_CALL_PATHS: usize = 5;
/// The trees of threaded runs are longer, and there are two lists.
const SHOWN_BESIDE_THREADS: usize = 3;
/// POP regards lower values as worth investigating.
const THRESHOLD: f64 = 0.8;

impl Report {
    /// With `colour`, the text holds terminal styles. Names from the profile never do.
    pub fn text(&self, model: Model, colour: bool) -> impl fmt::Display {
        Text { report: self, model, colour }
    }
}

struct Text<'a> {
    report: &'a Report,
    model: Model,
    colour: bool,
}

impl fmt::Display for Text<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        self.title(f)?;
        self.efficiencies(f)?;
        self.time(f)?;
        self.regions(f)?;
        self.call_paths(f)?;
        self.notes(f)
    }
}

impl Text<'_> {
    fn style(&self, style: Style) -> Style {
        if self.colour { style } else { Style::new() }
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
        title += if *whole { " with start-up" } else { "" };
        title += if *complete { "" } else { " (incomplete)" };
        let bold = self.style(Style::new().bold());
        writeln!(f, "{bold}{}{bold:#}\n", storable(&title))
    }

    fn efficiencies(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let poor = self.style(AnsiColor::Red.on_default().bold());
        for (name, value, meaning) in self.report.lines(self.model) {
            match value {
                Some(value) if value < THRESHOLD => writeln!(f, "  {poor}{name:<31}{value:.3} low{poor:#}  {meaning}"),
                Some(value) => writeln!(f, "  {name:<31}{value:.3}      {meaning}"),
                None => writeln!(f, "  {name:<31}not available"),
            }?;
        }
        writeln!(f)
    }

    fn share(&self, time: f64) -> String {
        let Report { locations, runtime, .. } = *self.report;
        ratio(time, locations as f64 * runtime).map_or("-".to_owned(), percent)
    }

    fn time(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let time = &self.report.time;
        let classes = [
            ("useful", time.useful),
            ("MPI", time.mpi),
            ("OpenMP", time.openmp.unwrap_or(0.0)),
            ("idle", time.idle.unwrap_or(0.0)),
            ("popmeter", time.overhead),
        ];
        let shown = classes.iter().enumerate().filter(|(index, (_, time))| *index < 2 || *time > 0.0);
        let parts: Vec<_> =
            shown.map(|(_, &(name, time))| format!("{name} {} ({})", seconds(time), self.share(time))).collect();
        writeln!(f, "  Time: {}\n", parts.join(", "))
    }

    fn regions(&self, f: &mut Formatter<'_>) -> fmt::Result {
        if self.report.parallel_regions.is_empty() {
            return Ok(());
        }
        let bold = self.style(Style::new().bold());
        writeln!(f, "  {bold}    lost   share  parallel region{bold:#}")?;
        for region in self.report.parallel_regions.iter().take(SHOWN_BESIDE_THREADS) {
            let figures = format!("  {:>8}  {:>6}  ", seconds(region.lost), self.share(region.lost));
            writeln!(f, "{figures}{}", storable(&shortened(&region.path, None, WIDTH - figures.len())))?;
        }
        writeln!(f)
    }

    fn call_paths(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let shown = if self.report.parallel_regions.is_empty() { SHOWN_CALL_PATHS } else { SHOWN_BESIDE_THREADS };
        let paths = &self.report.mpi_call_paths[..self.report.mpi_call_paths.len().min(shown)];
        let Some(most_calls) = paths.iter().map(|path| path.calls).max() else { return Ok(()) };
        let width = grouped(most_calls).len().max("calls".len());
        let bold = self.style(Style::new().bold());
        writeln!(f, "  {bold}MPI time   share  {:>width$}  call path{bold:#}", "calls")?;
        for path in paths {
            let figures =
                format!("  {:>8}  {:>6}  {:>width$}  ", seconds(path.time), self.share(path.time), grouped(path.calls));
            writeln!(
                f,
                "{figures}{}",
                storable(&shortened(&path.path, path.file.as_deref().zip(path.line), WIDTH - figures.len()))
            )?;
        }
        writeln!(f)
    }

    fn notes(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let cost = &self.report.measurement;
        let mut line = count(cost.calls, "call");
        line.extend(cost.calls_per_second.map(|rate| format!(" ({}/s per thread)", grouped(rate.round() as u64))));
        line.extend(cost.estimated_overhead.map(|share| format!("; estimated overhead {}", percent(share))));
        line.extend(cost.reduction_seconds.map(|time| format!("; merged in {}", seconds(time))));
        let layout = textwrap::Options::new(WIDTH).initial_indent("  ").subsequent_indent("    ").break_words(false);
        (self.report.notes.iter().chain([&(line + ".")]))
            .try_for_each(|note| writeln!(f, "{}", textwrap::fill(&storable(note), &layout)))
    }
}

fn length(text: &str) -> usize {
    text.chars().count()
}

/// Leaves out the middle of a text that is too long.
fn abridged(text: &str, width: usize) -> String {
    let kept = width.saturating_sub("...".len());
    let (start, end) = (text.chars().take(kept.div_ceil(2)), text.chars().skip(length(text).saturating_sub(kept / 2)));
    if length(text) <= width { text.to_owned() } else { start.chain("...".chars()).chain(end).collect() }
}

/// A namespace that a function shares with its caller is written once.
fn joined(path: &[String]) -> String {
    let namespace = |name: &str| {
        name.split_once("::").filter(|(_, rest)| rest.contains("::")).map(|(space, _)| format!("{space}::"))
    };
    let callees = path.windows(2).map(|pair| {
        namespace(&pair[1])
            .filter(|space| pair[0].starts_with(space))
            .map_or(&*pair[1], |space| &pair[1][space.len()..])
    });
    path.first().map(String::as_str).into_iter().chain(callees).collect::<Vec<_>>().join(" > ")
}

/// As much of the inner end of a path as fits. The last caller is named, if only in part, wherever there is room.
fn shortened(path: &[String], site: Option<(&str, u32)>, width: usize) -> String {
    const LEAST_NAME: usize = 7;
    let site =
        site.map(|(file, line)| format!(" ({}:{line})", file.rsplit('/').next().unwrap_or(file))).unwrap_or_default();
    let from = |start: usize| format!("{}{}{site}", if start > 0 { "... " } else { "" }, joined(&path[start..]));
    let Some((call, callers)) = path.split_last() else { return String::new() };
    (0..callers.len()).map(from).find(|text| length(text) <= width).unwrap_or_else(|| {
        let room = width.saturating_sub(length(&from(callers.len())) + " > ".len());
        match callers.last().filter(|_| room >= LEAST_NAME) {
            Some(caller) => format!("... {} > {call}{site}", abridged(caller, room)),
            None => abridged(&from(callers.len()), width),
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn short(names: &[&str], width: usize) -> String {
        shortened(&names.iter().map(|&name| name.into()).collect::<Vec<_>>(), Some(("/src/a.c", 7)), width)
    }

    #[test]
    fn a_long_path_keeps_its_inner_end() {
        let long = ["main", "solve", "exchange", "MPI_Send"];
        assert_eq!(short(&long, 42), "main > solve > exchange > MPI_Send (a.c:7)");
        assert_eq!(short(&long, 41), "... solve > exchange > MPI_Send (a.c:7)");
        assert_eq!(short(&["main", &"é".repeat(99), "MPI_Send"], 30), "... éé...éé > MPI_Send (a.c:7)");
        assert_eq!(
            short(&["md::Verlet::run", "md::Comm::send", "MPI_Send"], 50),
            "md::Verlet::run > Comm::send > MPI_Send (a.c:7)"
        );
        assert_eq!(short(&["main", "!$omp parallel @very_long_name"], 23), "... !$omp ...me (a.c:7)");
    }
}
