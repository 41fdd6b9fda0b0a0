//! The report as one screen of text.

use std::fmt::{self, Formatter};

use anstyle::{AnsiColor, Style};
use popmeter_cube::storable;

use crate::efficiency::ratio;
use crate::units::{count, grouped, percent, seconds};
use crate::{CallPath, Report};

const WIDTH: usize = 100;
const SHOWN_CALL_PATHS: usize = 5;
/// POP regards lower values as worth investigating.
const THRESHOLD: f64 = 0.8;

impl Report {
    /// With `colour`, the text holds terminal styles. Names from the profile never do.
    pub fn text(&self, colour: bool) -> impl fmt::Display {
        Text { report: self, colour }
    }
}

struct Text<'a> {
    report: &'a Report,
    colour: bool,
}

impl fmt::Display for Text<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        self.title(f)?;
        self.efficiencies(f)?;
        self.time(f)?;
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
        let mut title = format!("popmeter: {program}, {}, {}", count(*ranks as u64, "rank"), seconds(*runtime));
        if !focus.is_empty() {
            title += &format!(" in {}", focus.join(", "));
        }
        title += if *whole { " with start-up" } else { "" };
        title += if *complete { "" } else { " (incomplete)" };
        let bold = self.style(Style::new().bold());
        writeln!(f, "{bold}{}{bold:#}\n", storable(&title))
    }

    fn efficiencies(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let standard = &self.report.standard;
        let rows = [
            ("Parallel Efficiency", standard.parallel, "the share of all time that is computation"),
            ("|- Load Balance", standard.load_balance, "mean computation against the busiest rank's"),
            (
                "`- Communication Efficiency",
                standard.communication,
                "the busiest rank's computation against the runtime",
            ),
        ];
        let poor = self.style(AnsiColor::Red.on_default().bold());
        for (name, value, meaning) in rows {
            match value {
                Some(value) if value < THRESHOLD => writeln!(f, "  {poor}{name:<30}{value:.3} low{poor:#}  {meaning}"),
                Some(value) => writeln!(f, "  {name:<30}{value:.3}      {meaning}"),
                None => writeln!(f, "  {name:<30}not available"),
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
        let classes = [("useful", time.useful), ("MPI", time.mpi), ("popmeter", time.overhead)];
        let shown = classes.iter().enumerate().filter(|(index, (_, time))| *index < 2 || *time > 0.0);
        let parts: Vec<_> =
            shown.map(|(_, &(name, time))| format!("{name} {} ({})", seconds(time), self.share(time))).collect();
        writeln!(f, "  Time on all ranks: {}\n", parts.join(", "))
    }

    fn call_paths(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let paths = &self.report.mpi_call_paths[..self.report.mpi_call_paths.len().min(SHOWN_CALL_PATHS)];
        let Some(most_calls) = paths.iter().map(|path| path.calls).max() else { return Ok(()) };
        let width = grouped(most_calls).len().max("calls".len());
        let bold = self.style(Style::new().bold());
        writeln!(f, "  {bold}MPI time   share  {:>width$}  call path{bold:#}", "calls")?;
        for path in paths {
            let figures =
                format!("  {:>8}  {:>6}  {:>width$}  ", seconds(path.time), self.share(path.time), grouped(path.calls));
            writeln!(f, "{figures}{}", storable(&shortened(path, WIDTH - figures.len())))?;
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

/// As much of the inner end of a path as fits. The caller of the MPI function is always named, if only in part.
fn shortened(path: &CallPath, width: usize) -> String {
    let length = |text: &str| text.chars().count();
    let Some((call, callers)) = path.path.split_last() else { return String::new() };
    let mut text = call.clone();
    if let Some((file, line)) = path.file.as_ref().zip(path.line) {
        text += &format!(" ({}:{line})", file.rsplit('/').next().unwrap_or(file));
    }
    for (index, caller) in callers.iter().enumerate().rev() {
        let room = width.saturating_sub(length(&text) + " > ".len() + if index > 0 { "... ".len() } else { 0 });
        if length(caller) <= room {
            text = format!("{caller} > {text}");
        } else if index + 1 == callers.len() {
            text = format!("{}... > {text}", caller.chars().take(room.saturating_sub(3)).collect::<String>());
        } else {
            return format!("... {text}");
        }
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    fn path(names: &[&str]) -> CallPath {
        let path = names.iter().map(|&name| name.into()).collect();
        CallPath { path, file: Some("/src/a.c".into()), line: Some(7), time: 1.0, calls: 1, bytes: 0 }
    }

    #[test]
    fn a_long_path_keeps_its_inner_end() {
        let long = path(&["main", "solve", "exchange", "MPI_Send"]);
        assert_eq!(shortened(&long, 42), "main > solve > exchange > MPI_Send (a.c:7)");
        assert_eq!(shortened(&long, 41), "... solve > exchange > MPI_Send (a.c:7)");
        assert_eq!(shortened(&path(&["main", &"é".repeat(99), "MPI_Send"]), 30), "... éééé... > MPI_Send (a.c:7)");
    }
}
