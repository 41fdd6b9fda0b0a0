use std::fmt::{self, Formatter};

use anstyle::{AnsiColor, Style};
use popmeter_cube::storable;

use crate::format::call_paths::shortened;
use crate::format::units::percent;
use crate::format::wrapping::{WIDTH, wrapped};
use crate::numeric::ratio;
use crate::report::Report;
use crate::report::trees::Model;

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

pub(super) struct ReportText<'a> {
    pub report: &'a Report,
    pub model: Model,
    pub colour: bool,
    pub view: View,
}

impl ReportText<'_> {
    pub fn style(&self, style: Style) -> Style {
        if self.colour { style } else { Style::new() }
    }

    pub fn poor(&self) -> Style {
        self.style(AnsiColor::Red.on_default().bold())
    }

    pub fn paragraph(&self, f: &mut Formatter<'_>, indent: &str, text: &str) -> fmt::Result {
        writeln!(f, "{}", wrapped(text, indent, indent))
    }

    pub fn heading(&self, f: &mut Formatter<'_>, text: &str) -> fmt::Result {
        let bold = self.style(Style::new().bold());
        writeln!(f, "  {bold}{text}{bold:#}")
    }

    /// A line of a table, with as much of the path as the figures leave room for.
    pub fn row(&self, f: &mut Formatter<'_>, figures: &str, path: &[String], site: Option<(&str, u32)>) -> fmt::Result {
        writeln!(f, "  {figures}  {}", storable(&shortened(path, site, WIDTH.saturating_sub(figures.len() + 4))))
    }

    pub fn share(&self, time: f64) -> String {
        let Report { locations, runtime, .. } = *self.report;
        ratio(time, locations as f64 * runtime).map_or("-".to_owned(), percent)
    }

    pub fn line(&self, f: &mut Formatter<'_>, title: &str, parts: impl IntoIterator<Item = String>) -> fmt::Result {
        let text = format!("{title}: {}", Vec::from_iter(parts).join(", "));
        writeln!(f, "{}", wrapped(&text, "  ", "    "))
    }
}
