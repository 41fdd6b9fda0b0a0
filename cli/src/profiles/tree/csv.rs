//! A table as CSV, with every digit.

use std::io::{self, Write};

use popmeter_cube::storable;

use super::Table;

const HEADER: [&str; 12] =
    ["id", "parent", "depth", "name", "path", "file", "line", "metric", "unit", "inclusive", "exclusive", "folded"];

/// Text that no spreadsheet takes for a formula.
fn inert(text: &str) -> String {
    let is_formula = text.trim_start().starts_with(['=', '+', '-', '@']);
    format!("{}{}", if is_formula { "'" } else { "" }, storable(text))
}

pub fn write(out: impl Write, table: &Table<'_>) -> io::Result<()> {
    // Quotes keep a name in one cell where semicolons part cells, too.
    let mut out = csv::WriterBuilder::new().quote_style(csv::QuoteStyle::NonNumeric).from_writer(out);
    let mut record = |fields: [String; HEADER.len()]| {
        out.write_record(fields).map_err(|error| match error.into_kind() {
            csv::ErrorKind::Io(error) => error,
            _ => unreachable!("records of one length can only fail to be written"),
        })
    };
    record(HEADER.map(String::from))?;
    let mut path = Vec::new();
    for entry in &table.entries {
        path.truncate(entry.depth);
        path.push(&*entry.name);
        let number = |number: Option<usize>| number.map(|number| number.to_string()).unwrap_or_default();
        let ((file, line), metric) = (entry.source.clone().unwrap_or_default(), table.metric_of(entry));
        record([
            number(entry.id),
            number(entry.parent.and_then(|parent| table.entries[parent].id)),
            entry.depth.to_string(),
            inert(&entry.name),
            inert(&path.join(" > ")),
            inert(&file),
            number(line.map(|line| line as usize)),
            inert(&metric.name),
            inert(&metric.unit),
            entry.id.map(|_| entry.inclusive.exact()).unwrap_or_default(),
            entry.exclusive.exact(),
            entry.folded.to_string(),
        ])?;
    }
    out.flush()
}
