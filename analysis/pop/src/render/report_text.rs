//! The type that prints a report, with the kinds of line that all parts of the text are made of.

use std::fmt::{self, Formatter};

use anstyle::{AnsiColor, Style};
use popmeter_cube::storable;

use crate::format::call_paths::distinct_labels;
use crate::format::units::percent;
use crate::format::wrapping::{WIDTH, wrapped};
use crate::numeric::ratio;
use crate::report::Report;
use crate::report::trees::Model;

/// What the text shows after the efficiencies and the split of time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum View {
    /// The top call paths and the first finding in brief, so that all fits on one screen. A run prints this.
    Summary,
    /// The top call paths and all of the advice.
    Full,
    /// All wait states, the delays that cause them, and the critical path.
    Waits,
    /// The tables by executable and by region if the report has them, and the one over time if `over_time` is set.
    Tables { over_time: bool },
}

/// A report, with the options for printing it.
pub(super) struct ReportText<'a> {
    pub report: &'a Report,
    pub model: Model,
    /// Whether the text may hold terminal styles.
    pub colour: bool,
    pub view: View,
}

impl ReportText<'_> {
    /// The given style, or none if colour is off. `{style}` switches a style on, and `{style:#}` off.
    pub fn style(&self, style: Style) -> Style {
        if self.colour { style } else { Style::new() }
    }

    /// The style of warnings and of low efficiencies.
    pub fn poor(&self) -> Style {
        self.style(AnsiColor::Red.on_default().bold())
    }

    /// Prints a text that is wrapped into lines with the same indent.
    pub fn paragraph(&self, f: &mut Formatter<'_>, indent: &str, text: &str) -> fmt::Result {
        writeln!(f, "{}", wrapped(text, indent, indent))
    }

    pub fn heading(&self, f: &mut Formatter<'_>, text: &str) -> fmt::Result {
        let bold = self.style(Style::new().bold());
        writeln!(f, "  {bold}{text}{bold:#}")
    }

    /// Prints a row of a table: its figures, then as much of the call path and its call site as there is room for.
    pub fn row(&self, f: &mut Formatter<'_>, figures: &str, path: &[String], site: Option<(&str, u32)>) -> fmt::Result {
        writeln!(
            f,
            "  {figures}  {}",
            storable(
                &distinct_labels(&[path], Some(WIDTH.saturating_sub(figures.len() + 4 + site.iter().count()))).concat()
            )
        )
    }

    /// A time that is summed over threads, as a percentage of the time of all threads.
    pub fn share(&self, time: f64) -> String {
        let Report { locations, runtime, .. } = *self.report;
        ratio(time, locations as f64 * runtime).map_or("-".to_owned(), percent)
    }

    /// Prints a title and a comma-separated list, wrapped if it is too long for one line.
    pub fn line(&self, f: &mut Formatter<'_>, title: &str, parts: impl IntoIterator<Item = String>) -> fmt::Result {
        let text = format!("{title}: {}", Vec::from_iter(parts).join(", "));
        writeln!(f, "{}", wrapped(&text, "  ", "    "))
    }
}
