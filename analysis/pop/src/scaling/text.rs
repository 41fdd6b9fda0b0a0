//! The scaling table as text for a terminal, and the parts of the grid that this shares with the Markdown form.

use anstyle::{AnsiColor, Style};
use popmeter_cube::storable;

use super::table::{Grade, RowUnit, ScalingCell, ScalingColumn, ScalingRow, ScalingTable};
use super::verdict::FindingText;
use crate::format::units::{percent, scaled, seconds};
use crate::format::wrapping::{WIDTH, wrapped};

/// A cell as it is printed. Values and spreads are aligned separately, and only the value is styled.
struct GridCell {
    value: String,
    spread: String,
    style: Style,
}

/// The texts of a cell's value and of its spread, which is half the range of its repeats. The spread of a time or a
/// frequency is a percentage.
pub(super) fn figures(cell: Option<ScalingCell>, unit: RowUnit) -> (String, String) {
    let Some(cell) = cell else { return ("n/a".to_owned(), String::new()) };
    let half = cell.spread.map(|spread| (spread.max - spread.min) / 2.0);
    let relative = || half.filter(|_| cell.value > 0.0).map(|half| percent(half / cell.value).replace('<', ""));
    let (value, spread) = match unit {
        RowUnit::Efficiency => (format!("{:.3}", cell.value), half.map(|half| format!("{half:.3}"))),
        RowUnit::Ratio => (format!("{:.2}", cell.value), half.map(|half| format!("{half:.2}"))),
        RowUnit::Seconds => (seconds(cell.value), relative()),
        RowUnit::Hertz => (scaled(cell.value, "Hz"), relative()),
    };
    (value, spread.map(|spread| format!(" ±{spread}")).unwrap_or_default())
}

impl ScalingTable {
    pub(super) fn title(&self) -> String {
        let mut title = self.program.clone();
        for (word, names) in [("in", &self.focus), ("without", &self.exclude)] {
            if !names.is_empty() {
                title += &format!(" {word} {}", names.join(", "));
            }
        }
        title.extend(self.selected_ranks.as_ref().map(|ranks| format!(" on ranks {ranks}")));
        title += if self.whole { " with start-up" } else { "" };
        match self.scaling {
            "stated" => format!("{title}, scaling by the stated work"),
            kind => format!("{title}, {kind} scaling"),
        }
    }

    /// The rows to print: all efficiencies, and the other rows unless they are empty at every size.
    pub(super) fn shown_rows(&self) -> Vec<&ScalingRow> {
        self.rows_io_apart
            .as_ref()
            .unwrap_or(&self.rows)
            .iter()
            .filter(|row| row.unit == RowUnit::Efficiency || row.cells.iter().any(Option::is_some))
            .collect()
    }

    /// The lines above the metrics, each as its name and a text for each column.
    pub(super) fn headings(&self) -> Vec<(&'static str, Vec<String>)> {
        let line = |name, of: fn(&ScalingColumn) -> String| (name, self.columns.iter().map(of).collect());
        let mut lines = vec![line("Ranks x threads", |column| column.label.clone())];
        if self.columns.iter().any(|column| column.runs.len() > 1) {
            lines.push(line("Runs", |column| column.runs.len().to_string()));
        }
        if self.scaling == "stated" {
            lines.push(line("Work", |column| format!("{:.2}", column.work)));
        }
        lines
    }

    /// The table with its warnings, findings and notes. It always holds terminal styles, but never any from the names
    /// in a profile.
    pub fn text(&self) -> String {
        let (bold, alarm) = (Style::new().bold(), AnsiColor::Red.on_default().bold());
        let mut text = format!("{bold}popmeter: {}{bold:#}\n\n", storable(&self.title()));
        text.extend(
            self.warnings.iter().map(|warning| format!("{alarm}{}{alarm:#}\n\n", wrapped(warning, "  ! ", "  ! "))),
        );
        text += &self.grid();
        for (index, FindingText { fact, cure }) in self.findings().iter().enumerate() {
            let number = format!("  {}. ", index + 1);
            text +=
                &format!("{bold}{}{bold:#}\n{}\n\n", wrapped(fact, &number, "     "), wrapped(cure, "     ", "     "));
        }
        text.extend(self.remarks().iter().map(|remark| wrapped(remark, "  ", "    ") + "\n"));
        text
    }

    /// The table itself. If its columns are too wide for one line, they are split into blocks, one below the other.
    fn grid(&self) -> String {
        let plain = |text: String| GridCell { value: text, spread: String::new(), style: Style::new() };
        let mut lines: Vec<(String, Vec<_>)> = self
            .headings()
            .into_iter()
            .map(|(name, cells)| (name.to_owned(), cells.into_iter().map(plain).collect()))
            .collect();
        let (_, size_labels) = &mut lines[0];
        for cell in size_labels {
            cell.style = Style::new().bold();
        }
        let rows = self.shown_rows();
        for (index, row) in rows.iter().enumerate() {
            let is_efficiency = |row: &ScalingRow| row.unit == RowUnit::Efficiency;
            if index > 0
                && (is_efficiency(row) != is_efficiency(rows[index - 1]) || is_efficiency(row) && row.depth == 0)
            {
                lines.push(Default::default());
            }
            let cell = |&cell: &Option<ScalingCell>| {
                let (value, spread) = figures(cell, row.unit);
                GridCell { value, spread, style: cell.and_then(|cell| cell.grade).map_or(Style::new(), style) }
            };
            lines.push((branches(&rows[index..]) + row.name, row.cells.iter().map(cell).collect()));
        }
        let cells = || lines.iter().flat_map(|(_, cells)| cells);
        let name_width = lines.iter().map(|(name, _)| name.len()).max().unwrap_or(0);
        let value_width = 2 + cells().map(|cell| cell.value.len()).max().unwrap_or(0);
        let spread_width = cells().map(|cell| cell.spread.chars().count()).max().unwrap_or(0);
        let in_block = (WIDTH.saturating_sub(2 + name_width) / (value_width + spread_width)).max(1);
        let mut text = String::new();
        for start in (0..self.columns.len()).step_by(in_block) {
            for (name, cells) in &lines {
                let mut line = format!("  {name:<name_width$}");
                for GridCell { value, spread, style } in cells.iter().skip(start).take(in_block) {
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

/// The characters that draw the tree in front of the first of `rows`. The other rows are those that follow it.
fn branches(rows: &[&ScalingRow]) -> String {
    let goes_on = |level| rows[1..].iter().find(|row| row.depth <= level).is_some_and(|row| row.depth == level);
    let branch = |level| match (level == rows[0].depth, goes_on(level)) {
        (true, true) => "|- ",
        (true, false) => "`- ",
        (false, true) => "|  ",
        (false, false) => "   ",
    };
    (1..=rows[0].depth).map(branch).collect()
}
