//! The type that prints a report, with the kinds of line that all parts of the text are made of.

use std::fmt::{self, Formatter};

use anstyle::{AnsiColor, Style};
use popmeter_cube::storable;

use crate::format::call_paths::{PathToLabel, labels};
use crate::format::units::percent;
use crate::format::wrapping::{WIDTH, wrapped_to};
use crate::numeric::ratio;
use crate::report::Report;
use crate::report::trees::Model;

/// What the text shows after the efficiencies and the split of time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum View {
    /// The top call paths and the first finding in brief, so that all fits on one screen. A run prints this.
    Summary,
    /// The budget, the top call paths, the MPI functions and all of the advice.
    Full,
    /// All wait states, the delays that cause them, and the critical path.
    Waits,
    /// The useful time by library, by loop, by source line and by kind of instruction.
    Lines,
    /// The tables by executable and by region if the report has them, and the one over time if `over_time` is set.
    Tables { over_time: bool },
}

/// How a report's text is set.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Layout {
    /// Whether the text may hold terminal styles.
    pub colour: bool,
    /// The characters in a line. Call paths are shortened to fit.
    pub width: usize,
    /// Whether call paths have all frames with their whole names, however long they are.
    pub full_paths: bool,
}

impl Default for Layout {
    fn default() -> Self {
        Self { colour: false, width: WIDTH, full_paths: false }
    }
}

/// A report, with the options for printing it.
pub(super) struct ReportText<'a> {
    pub report: &'a Report,
    pub model: Model,
    pub layout: Layout,
    pub view: View,
}

impl ReportText<'_> {
    /// The given style, or none if colour is off. `{style}` switches a style on, and `{style:#}` off.
    pub fn style(&self, style: Style) -> Style {
        if self.layout.colour { style } else { Style::new() }
    }

    /// The style of warnings and of low efficiencies.
    pub fn poor(&self) -> Style {
        self.style(AnsiColor::Red.on_default().bold())
    }

    /// Prints a text that is wrapped into lines with the same indent.
    pub fn paragraph(&self, f: &mut Formatter<'_>, indent: &str, text: &str) -> fmt::Result {
        writeln!(f, "{}", self.wrapped(text, indent, indent))
    }

    pub fn wrapped(&self, text: &str, first_indent: &str, indent: &str) -> String {
        wrapped_to(self.layout.width, text, first_indent, indent)
    }

    pub fn heading(&self, f: &mut Formatter<'_>, text: &str) -> fmt::Result {
        let bold = self.style(Style::new().bold());
        writeln!(f, "  {bold}{text}{bold:#}")
    }

    /// The labels of a table's call paths, for lines of which `used` characters are taken.
    pub fn labels(&self, paths: &[PathToLabel<'_>], used: usize) -> Vec<String> {
        let width = (!self.layout.full_paths).then(|| self.layout.width.saturating_sub(used));
        labels(paths, width).iter().map(|label| storable(label)).collect()
    }

    /// Prints the rows of a table: each one's figures, and then a label of its call path that no other row has.
    pub fn rows<'p>(
        &self,
        f: &mut Formatter<'_>,
        rows: impl IntoIterator<Item = (String, PathToLabel<'p>)>,
    ) -> fmt::Result {
        let (figures, paths): (Vec<_>, Vec<_>) = rows.into_iter().unzip();
        let used = figures.iter().map(String::len).max().unwrap_or(0) + 4;
        figures
            .iter()
            .zip(self.labels(&paths, used))
            .try_for_each(|(figures, label)| writeln!(f, "  {figures}  {label}"))
    }

    /// Prints a table of one row.
    pub fn row(&self, f: &mut Formatter<'_>, figures: &str, path: &[String]) -> fmt::Result {
        self.rows(f, [(figures.to_owned(), PathToLabel::of(path))])
    }

    /// A time that is summed over threads, as a percentage of the time of all threads.
    pub fn share(&self, time: f64) -> String {
        let Report { locations, runtime, .. } = *self.report;
        ratio(time, locations as f64 * runtime).map_or("-".to_owned(), percent)
    }

    /// Prints a title and a comma-separated list, wrapped if it is too long for one line.
    pub fn line(&self, f: &mut Formatter<'_>, title: &str, parts: impl IntoIterator<Item = String>) -> fmt::Result {
        // No-break spaces keep each part on one line.
        let parts = Vec::from_iter(parts.into_iter().map(|part| part.replace(' ', "\u{a0}")));
        writeln!(f, "{}", self.wrapped(&format!("{title}: {}", parts.join(", ")), "  ", "    ").replace('\u{a0}', " "))
    }
}
