//! The table for a terminal, and the wording that it shares with Markdown.

use anstyle::{AnsiColor, Style};
use popmeter_cube::storable;

use super::{Cell, Check, Grade, Row, Table, Unit, Verdict};
use crate::fitting::shortened;
use crate::text::WIDTH;
use crate::units::{percent, scaled, seconds};

const FUNCTION_WIDTH: usize = 60;

/// A cell's value, and half the range of its repeats.
pub(super) fn figures(cell: Option<Cell>, unit: Unit) -> (String, String) {
    let Some(cell) = cell else { return ("n/a".to_owned(), String::new()) };
    let half = cell.spread.map(|spread| (spread.max - spread.min) / 2.0);
    let relative = || half.filter(|_| cell.value > 0.0).map(|half| percent(half / cell.value).replace('<', ""));
    let (value, spread) = match unit {
        Unit::Efficiency => (format!("{:.3}", cell.value), half.map(|half| format!("{half:.3}"))),
        Unit::Ratio => (format!("{:.2}", cell.value), half.map(|half| format!("{half:.2}"))),
        Unit::Seconds => (seconds(cell.value), relative()),
        Unit::Hertz => (scaled(cell.value, "Hz"), relative()),
    };
    (value, spread.map(|spread| format!(" ±{spread}")).unwrap_or_default())
}

fn listed(mut words: Vec<&str>) -> String {
    let last = words.pop().unwrap_or_default();
    if words.is_empty() { last.to_owned() } else { format!("{} and {last}", words.join(", ")) }
}

fn distinct<'a>(words: impl IntoIterator<Item = &'a str>) -> Vec<&'a str> {
    let mut seen = std::collections::HashSet::new();
    words.into_iter().filter(|&word| seen.insert(word)).collect()
}

impl Table {
    pub(super) fn title(&self) -> String {
        let mut title = self.program.clone();
        for (word, names) in [("in", &self.focus), ("without", &self.exclude)] {
            title.extend((!names.is_empty()).then(|| format!(" {word} {}", names.join(", "))));
        }
        title.extend(self.selected_ranks.as_ref().map(|ranks| format!(" on ranks {ranks}")));
        title += if self.whole { " with start-up" } else { "" };
        match self.scaling {
            "stated" => format!("{title}, scaling by the stated work"),
            kind => format!("{title}, {kind} scaling"),
        }
    }

    /// Without the plain figures that no run has.
    pub(super) fn shown_rows(&self) -> Vec<&Row> {
        self.rows.iter().filter(|row| row.unit == Unit::Efficiency || row.cells.iter().any(Option::is_some)).collect()
    }

    /// The lines above the metrics.
    pub(super) fn headings(&self) -> Vec<(&'static str, Vec<String>)> {
        let line = |name, of: fn(&super::Column) -> String| (name, self.columns.iter().map(of).collect());
        let mut lines = vec![line("Ranks x threads", |column| column.label.clone())];
        if self.columns.iter().any(|column| column.runs.len() > 1) {
            lines.push(line("Runs", |column| column.runs.len().to_string()));
        }
        lines.extend((self.scaling == "stated").then(|| line("Work", |column| format!("{:.2}", column.work))));
        lines
    }

    fn checks_with(&self, verdict: Verdict) -> impl Iterator<Item = &Check> {
        self.checks.iter().filter(move |check| check.verdict == verdict)
    }

    /// For each issue, what was found at the size where it costs most, and its cure.
    pub(super) fn findings(&self) -> Vec<[String; 2]> {
        let finding = |issue: &str| {
            let mut failed = self.checks_with(Verdict::Fails).filter(|check| check.issue == Some(issue));
            let Check { name, size, value, threshold, saving, functions, cure, .. } = failed.next()?;
            let mut fact = format!(
                "{}{}: {name} is {:.3} at {size}, under its threshold of {threshold:.3}.",
                issue[..1].to_uppercase(),
                &issue[1..],
                (*value)?
            );
            fact.extend(saving.map(|saving| format!(" A fix could save {} of that run.", seconds(saving))));
            let others: Vec<_> = failed.map(|check| &*check.size).collect();
            fact.extend((!others.is_empty()).then(|| format!(" It also fails at {}.", listed(others))));
            fact.extend(functions.first().map(|function| {
                let path = shortened(&function.path, None, FUNCTION_WIDTH);
                format!(" The largest growth is in {path}, by {} over all threads.", seconds(function.extra))
            }));
            Some([fact, (*cure)?.to_owned()])
        };
        distinct(self.checks.iter().filter_map(|check| check.issue)).into_iter().filter_map(finding).collect()
    }

    /// On the checks that did not fail, and on the figures.
    pub(super) fn remarks(&self) -> Vec<String> {
        let passes = |name: &&str| {
            self.checks.iter().filter(|check| check.name == *name).all(|check| check.verdict == Verdict::Passes)
        };
        let healthy: Vec<_> = distinct(self.checks.iter().map(|check| check.name)).into_iter().filter(passes).collect();
        let mut remarks =
            Vec::from_iter((!healthy.is_empty()).then(|| format!("Healthy at every size: {}.", listed(healthy))));
        for (verdict, start) in [
            (Verdict::WithinSpread, "Low, but within the spread of the repeats"),
            (Verdict::NotMeasured, "Not measured"),
        ] {
            for cure in distinct(self.checks_with(verdict).filter_map(|check| check.cure)) {
                let alike = || self.checks_with(verdict).filter(|check| check.cure == Some(cure));
                let (names, sizes) =
                    (distinct(alike().map(|check| check.name)), distinct(alike().map(|check| &*check.size)));
                remarks.push(format!("{start}: {} at {}. {cure}", listed(names), listed(sizes)));
            }
        }
        let has_spread = self.rows.iter().flat_map(|row| &row.cells).flatten().any(|cell| cell.spread.is_some());
        remarks.extend(has_spread.then(|| "± is half the range of the repeats.".to_owned()));
        remarks.extend(self.notes.iter().cloned());
        remarks
    }

    /// It holds terminal styles. Names from the profiles never do.
    pub fn text(&self) -> String {
        let (bold, alarm) = (Style::new().bold(), AnsiColor::Red.on_default().bold());
        let filled = |text: &str, first: &str, rest: &str| {
            let layout = textwrap::Options::new(WIDTH).initial_indent(first).subsequent_indent(rest).break_words(false);
            textwrap::fill(&storable(text), layout)
        };
        let mut text = format!("{bold}popmeter: {}{bold:#}\n\n", storable(&self.title()));
        text.extend(
            self.warnings.iter().map(|warning| format!("{alarm}{}{alarm:#}\n\n", filled(warning, "  ! ", "  ! "))),
        );
        text += &self.grid();
        for (index, [fact, cure]) in self.findings().iter().enumerate() {
            let number = format!("  {}. ", index + 1);
            text +=
                &format!("{bold}{}{bold:#}\n{}\n\n", filled(fact, &number, "     "), filled(cure, "     ", "     "));
        }
        text.extend(self.remarks().iter().map(|remark| filled(remark, "  ", "    ") + "\n"));
        text
    }

    /// In as many blocks as the width needs.
    fn grid(&self) -> String {
        let plain = |text: String| (text, String::new(), Style::new());
        let mut lines: Vec<(String, Vec<_>)> = self
            .headings()
            .into_iter()
            .map(|(name, cells)| (name.to_owned(), cells.into_iter().map(plain).collect()))
            .collect();
        lines[0].1.iter_mut().for_each(|cell| cell.2 = Style::new().bold());
        let rows = self.shown_rows();
        for (index, row) in rows.iter().enumerate() {
            if index > 0 && (row.unit == Unit::Efficiency) != (rows[index - 1].unit == Unit::Efficiency) {
                lines.push(Default::default());
            }
            let cell = |&cell: &Option<Cell>| {
                let (value, spread) = figures(cell, row.unit);
                (value, spread, cell.and_then(|cell| cell.grade).map_or(Style::new(), style))
            };
            lines.push((branches(&rows[index..]) + row.name, row.cells.iter().map(cell).collect()));
        }
        let cells = || lines.iter().flat_map(|(_, cells)| cells);
        let name_width = lines.iter().map(|(name, _)| name.len()).max().unwrap_or(0);
        let value_width = 2 + cells().map(|cell| cell.0.len()).max().unwrap_or(0);
        let spread_width = cells().map(|cell| cell.1.chars().count()).max().unwrap_or(0);
        let in_block = (WIDTH.saturating_sub(2 + name_width) / (value_width + spread_width)).max(1);
        let mut text = String::new();
        for start in (0..self.columns.len()).step_by(in_block) {
            for (name, cells) in &lines {
                let mut line = format!("  {name:<name_width$}");
                for (value, spread, style) in cells.iter().skip(start).take(in_block) {
                    line += &format!("{style}{value:>value_width$}{style:#}{spread:<spread_width$}");
                }
                text += line.trim_end();
                text.push('\n');
            }
            text.push('\n');
        }
        text
    }
}

fn style(grade: Grade) -> Style {
    match grade {
        Grade::Good => AnsiColor::Green.on_default(),
        Grade::Low => AnsiColor::Yellow.on_default().bold(),
        Grade::Poor => AnsiColor::Red.on_default().bold(),
    }
}

/// The lines of the tree before the first of `rows`.
fn branches(rows: &[&Row]) -> String {
    let goes_on = |level| rows[1..].iter().find(|row| row.depth <= level).is_some_and(|row| row.depth == level);
    let branch = |level| match (level == rows[0].depth, goes_on(level)) {
        (true, true) => "|- ",
        (true, false) => "`- ",
        (false, true) => "|  ",
        (false, false) => "   ",
    };
    (1..=rows[0].depth).map(branch).collect()
}
