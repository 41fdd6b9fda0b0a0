//! Prints the lines of `popmeter tree` as CSV, with every digit.

use std::io::{self, Write};

use popmeter_cube::storable;

use super::metric_sum::MetricSums;
use super::quantity::Quantity;
use super::table::TreeTable;

const HEADER: [&str; 12] =
    ["id", "parent", "depth", "name", "path", "file", "line", "metric", "unit", "inclusive", "exclusive", "folded"];

/// Puts an apostrophe before a name that a spreadsheet would otherwise run as a formula.
fn escape_formula(text: &str) -> String {
    let is_formula = text.trim_start().starts_with(['=', '+', '-', '@']);
    format!("{}{}", if is_formula { "'" } else { "" }, storable(text))
}

pub fn write(out: impl Write, table: &TreeTable<'_>) -> io::Result<()> {
    // All text is quoted, so that a name stays in one cell even in spreadsheets that also split at semicolons.
    let mut out = csv::WriterBuilder::new().quote_style(csv::QuoteStyle::NonNumeric).from_writer(out);
    let mut record = |fields: [String; HEADER.len()]| {
        out.write_record(fields).map_err(|error| match error.into_kind() {
            csv::ErrorKind::Io(error) => error,
            _ => unreachable!("records of one length can only fail to be written"),
        })
    };
    record(HEADER.map(String::from))?;
    let exact = |sums: &MetricSums| match &table.quantity {
        Some(Quantity::Derived(_)) => table.value(sums).map(|value| value.to_string()).unwrap_or_default(),
        _ => sums.0[0].exact(),
    };
    let mut path = Vec::new();
    for line in &table.lines {
        path.truncate(line.depth);
        path.push(&*line.name);
        let number = |number: Option<usize>| number.map(|number| number.to_string()).unwrap_or_default();
        let (file, line_number) = line.source.clone().unwrap_or_default();
        let (metric, unit) = match &table.quantity {
            Some(Quantity::Derived(derived)) => (&derived.text, derived.unit.to_string()),
            _ => (&table.metric_of(line).name, table.metric_of(line).unit.clone()),
        };
        record([
            number(line.id),
            number(line.parent.and_then(|parent| table.lines[parent].id)),
            line.depth.to_string(),
            escape_formula(&line.name),
            escape_formula(&path.join(" > ")),
            escape_formula(&file),
            number(line_number.map(|number| number as usize)),
            escape_formula(metric),
            escape_formula(&unit),
            line.id.map(|_| exact(&line.inclusive)).unwrap_or_default(),
            exact(&line.exclusive),
            line.folded.to_string(),
        ])?;
    }
    out.flush()
}
