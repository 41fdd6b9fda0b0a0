//! The tables of `popmeter report --lines`: the useful time by library, by loop, by source line and by kind of instruction.

use std::fmt::{self, Formatter};

use popmeter_cube::storable;
use popmeter_recording::FloatWidth;

use super::lists::FEWEST_SAMPLES;
use super::report_text::ReportText;
use crate::format::call_paths::PathToLabel;
use crate::format::names::file_name;
use crate::format::units::{grouped, percent, seconds};
use crate::sections::computation::instruction_mix::InstructionMix;
use crate::sections::computation::source_lines::{HotLine, HotLoop};

/// The length of the lists of libraries and of lines.
const SHOWN: usize = 12;
/// A library with a smaller share of the useful time is not listed.
const MIN_LIBRARY_SHARE: f64 = 0.005;

pub(super) fn width_name(width: Option<FloatWidth>) -> String {
    match width {
        None => "-".into(),
        Some(FloatWidth::Scalar) => "scalar".into(),
        Some(FloatWidth::Vector(bits)) => format!("{bits}-bit"),
    }
}

/// Where a loop is, as in `solver.f90:12 in 10`. The last number is the line of the loop around it.
pub(super) fn loop_place(HotLoop { at, outer_line, .. }: &HotLoop) -> String {
    format!("{}:{}{}", file_name(&at.file), at.line, outer_line.map(|line| format!(" in {line}")).unwrap_or_default())
}

impl ReportText<'_> {
    /// The libraries that are worth listing, each with its share of the useful time.
    pub fn library_shares(&self) -> Vec<String> {
        let libraries = self.report.libraries.as_deref().unwrap_or_default();
        let all: f64 = libraries.iter().map(|library| library.time).sum();
        let listed = libraries.iter().filter(|library| library.time >= MIN_LIBRARY_SHARE * all).take(SHOWN);
        listed.map(|library| format!("{} {}", library.name, percent(library.time / all))).collect()
    }

    pub fn libraries(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let shares = self.library_shares();
        if shares.is_empty() {
            return Ok(());
        }
        self.line(f, "Useful time by library", shares)?;
        writeln!(f)
    }

    /// Prints a table of lines or loops. Each has a text of its own, which `heading` is the title of.
    fn places(&self, f: &mut Formatter<'_>, heading: &str, rows: Vec<(&HotLine, String)>) -> fmt::Result {
        let Some(width) = rows.iter().map(|(_, place)| place.chars().count().max(heading.len())).max() else {
            return Ok(());
        };
        self.heading(f, &format!("  useful   share  balance  samples  {heading:<width$}  function{}", self.summed()))?;
        for (at, place) in rows {
            let balance = at.balance.map_or("-".into(), |balance| format!("{balance:.2}"));
            let (time, share, samples) = (seconds(at.time), self.share(at.time), grouped(at.samples));
            let figures = format!("{time:>8}  {share:>6}  {balance:>7}  {samples:>7}  {:<width$}", storable(&place));
            let path = [at.function.clone()];
            let suffix = at.library.as_ref().map(|library| format!(" > [{library}]")).unwrap_or_default();
            self.rows(f, [(figures, PathToLabel { suffix, ..PathToLabel::of(&path) })])?;
        }
        writeln!(f)
    }

    pub fn source_lines(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let report = self.report;
        let loops = report.hot_loops.iter().flatten();
        let loops = loops.map(|it| (&it.at, format!("{:>7}  {}", width_name(it.width), loop_place(it))));
        self.places(f, "  width  loop", loops.collect())?;
        let lines = report.hot_lines.iter().flatten().take(SHOWN);
        self.places(f, "line", lines.map(|at| (at, format!("{}:{}", file_name(&at.file), at.line))).collect())?;
        self.instruction_mix(f)?;
        let coverage = report.line_coverage.unwrap_or(0.0);
        let cure = if coverage < 0.5 { " Build with -g, or install the debug symbols, to get more." } else { "" };
        self.paragraph(
            f,
            "  ",
            &format!(
                "{} of the useful time has a source line.{cure} A loop's time leaves out the loops inside it, and its \
                 width is that of its floating-point arithmetic. A time with n samples is off by some 1/sqrt(n).",
                percent(coverage)
            ),
        )?;
        writeln!(f)
    }

    fn instruction_mix(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let functions = self.report.hot_functions.iter().flatten();
        let rows = Vec::from_iter(functions.filter_map(|function| {
            let InstructionMix { scalar, vector_128, vector_256, vector_512, division, gather, memory, .. } =
                function.mix.filter(|mix| mix.samples >= FEWEST_SAMPLES)?;
            let shares = [
                (scalar, 7),
                (vector_128, 4),
                (vector_256, 4),
                (vector_512, 4),
                (division, 6),
                (gather, 6),
                (memory, 6),
            ];
            let cells = String::from_iter(shares.map(|(share, width)| format!("{:>width$.0}%", 100.0 * share)));
            let label = PathToLabel { keep: Some(&function.function), ..PathToLabel::of(&function.path) };
            Some((format!("{:>8}{cells}", seconds(function.time)), label))
        }));
        if rows.is_empty() {
            return Ok(());
        }
        self.heading(f, "  useful  scalar  128  256  512 divide gather memory  function (shares of its time)")?;
        self.rows(f, rows)?;
        writeln!(f)
    }
}
