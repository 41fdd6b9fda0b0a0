//! The scaling table as Markdown, CSV and JSON.

use super::rows::ScalingMetric;
use super::table::{Grade, ScalingCell, ScalingTable};
use super::text::figures;
use super::verdict::FindingText;
use crate::format::json::pretty_json;
use crate::format::markdown::escaped;

impl ScalingTable {
    /// The table with its warnings, findings and notes as Markdown. Efficiencies that are worth investigating are bold.
    pub fn markdown(&self) -> String {
        let line = |name: &str, cells: Vec<String>| format!("| {name} | {} |\n", cells.join(" | "));
        let mut text = format!("## {}\n\n", escaped(&self.title()));
        text.extend(self.warnings.iter().map(|warning| format!("> **Warning:** {}\n\n", escaped(warning))));
        for (index, (name, cells)) in self.headings().into_iter().enumerate() {
            text += &line(name, cells);
            if index == 0 {
                text += &line(":--", vec!["--:".to_owned(); self.columns.len()]);
            }
        }
        for row in self.shown_rows() {
            let cell = |&cell: &Option<ScalingCell>| {
                let is_low = cell.and_then(|cell| cell.grade).is_some_and(|grade| grade != Grade::Good);
                let (value, spread) = figures(cell, row.unit);
                let mark = if is_low { "**" } else { "" };
                format!("{mark}{value}{mark}{spread}")
            };
            text += &line(&("&emsp;".repeat(row.depth) + row.name), row.cells.iter().map(cell).collect());
        }
        for (index, FindingText { fact, cure }) in self.findings().iter().enumerate() {
            text += &format!("\n{}. {} {}\n", index + 1, escaped(fact), escaped(cure));
        }
        text.extend(self.remarks().iter().map(|remark| format!("\n{}\n", escaped(remark))));
        text
    }

    /// The figures as CSV, with a line for each size. What was not measured is empty. No field needs quoting, since the
    /// text holds only keys and numbers.
    pub fn csv(&self) -> String {
        let mut lines = vec!["size,ranks,threads,runs,work".to_owned()];
        lines.extend(self.columns.iter().map(|column| {
            format!("{},{},{},{},{}", column.label, column.ranks, column.threads, column.runs.len(), column.work)
        }));
        let mut append = |key: String, cells: &[Option<ScalingCell>], of: fn(ScalingCell) -> Option<f64>| {
            let fields = cells.iter().map(|cell| cell.and_then(of).map(|value| value.to_string()).unwrap_or_default());
            for (line, field) in lines.iter_mut().zip([key].into_iter().chain(fields)) {
                line.extend([",", &field]);
            }
        };
        for row in &self.rows {
            append(row.key.to_owned(), &row.cells, |cell| Some(cell.value));
        }
        for row in self.rows.iter().filter(|row| row.cells.iter().flatten().any(|cell| cell.spread.is_some())) {
            append(format!("{}_min", row.key), &row.cells, |cell| Some(cell.spread?.min));
            append(format!("{}_max", row.key), &row.cells, |cell| Some(cell.spread?.max));
        }
        for row in self.rows_io_apart.iter().flatten() {
            let is_factor =
                row.depth > 1 && ScalingMetric::ALL.iter().all(|scaling| scaling.key_and_name().0 != row.key);
            if is_factor && !row.key.starts_with("gpu_") {
                append(format!("io_apart_{}", row.key), &row.cells, |cell| Some(cell.value));
            }
        }
        lines.join("\n") + "\n"
    }

    pub fn json(&self) -> String {
        pretty_json(self)
    }
}
