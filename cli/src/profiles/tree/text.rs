//! A table as an indented tree.

use std::io::{self, Write};

use popmeter_cube::storable;
use popmeter_pop::units::{count, grouped, percent};

use super::views::Entry;
use super::{Arguments, Table, signed};

pub fn write(out: &mut impl Write, table: &Table<'_>, arguments: &Arguments) -> io::Result<()> {
    writeln!(out, "{}\n", storable(&title(table, arguments)))?;
    let is_exclusive = arguments.is_exclusive();
    // Regions overlap, so several together have no inclusive value.
    let amount = |entry: &Entry| (is_exclusive || entry.id.is_some()).then(|| entry.value(is_exclusive));
    let value =
        |entry: &Entry| amount(entry).map(|amount| amount.rounded(&table.metric_of(entry).unit)).unwrap_or_default();
    let share = |entry: &Entry| amount(entry).map(|amount| signed(amount.value() / table.total.value(), percent));
    let (heading, has_shares) = (if is_exclusive { "exclusive" } else { "inclusive" }, table.has_shares());
    let width = table.entries.iter().map(|entry| value(entry).len()).fold(heading.len(), usize::max);
    let mut line = |value: &str, share: &str, label: &str| match has_shares {
        true => writeln!(out, "  {value:>width$}  {share:>6}  {label}"),
        false => writeln!(out, "  {value:>width$}  {label}"),
    };
    line(heading, "share", noun(arguments))?;

    // For each ancestor below the root, the lines that pass by its descendants.
    let mut branches = Vec::new();
    for (entry, is_last) in in_order(table, arguments) {
        branches.truncate(entry.depth.saturating_sub(1));
        let fork = if entry.depth == 0 {
            ""
        } else if is_last {
            "`- "
        } else {
            "|- "
        };
        line(
            &value(entry),
            &share(entry).unwrap_or_default(),
            &format!("{}{fork}{}", branches.concat(), label(table, entry)),
        )?;
        branches.extend((entry.depth > 0).then_some(if is_last { "   " } else { "|  " }));
    }

    let folded: usize = table.entries.iter().map(|entry| entry.folded).sum();
    if folded > 0 && arguments.threshold.is_none() && arguments.depth.is_none() {
        let (number, threshold) = (count(folded as u64, noun(arguments)), arguments.threshold());
        writeln!(out, "\n  Folded {number} below {threshold}% of the total; --threshold 0 shows all.")?;
    }
    Ok(())
}

fn noun(arguments: &Arguments) -> &'static str {
    let views = [(arguments.flat, "region"), (arguments.system, "part of the system"), (arguments.metrics, "metric")];
    views.into_iter().find(|&(is_chosen, _)| is_chosen).map_or("call path", |(_, noun)| noun)
}

fn title(table: &Table<'_>, arguments: &Arguments) -> String {
    let mut of =
        format!("{}, {}", table.anchor.region_of(0).name, count(table.anchor.locations.len() as u64, "location"));
    of.extend((!arguments.focus.is_empty()).then(|| format!(", in {}", arguments.focus.join(", "))));
    match table.metric.map(|metric| &table.anchor.metrics[metric]) {
        Some(metric) => {
            format!("{of}: {} ({}), {} in all", metric.title, metric.name, table.total.rounded(&metric.unit))
        }
        None => of,
    }
}

fn label(table: &Table<'_>, entry: &Entry) -> String {
    let mut label = entry.name.clone();
    label.extend(table.metric.is_none().then(|| format!("  ({})", table.metric_of(entry).title)));
    if let Some((file, Some(line))) = &entry.source {
        label += &format!(" ({}:{line})", file.rsplit('/').next().unwrap_or(file));
    }
    label.extend((entry.folded > 0).then(|| format!("  [+{}]", grouped(entry.folded as u64))));
    storable(&label)
}

/// Each entry, and whether it is the last of its siblings. Of call paths, the largest comes first.
fn in_order<'a>(table: &'a Table<'_>, arguments: &Arguments) -> Vec<(&'a Entry, bool)> {
    let entries = &table.entries;
    let mut order: Vec<_> = (0..entries.len()).collect();
    if !(arguments.flat || arguments.system || arguments.metrics) {
        order.sort_by(|&a, &b| entries[b].inclusive.value().abs().total_cmp(&entries[a].inclusive.value().abs()));
    }
    // Both are the wrong way round, as a stack needs them.
    let (mut children, mut pending) = (vec![Vec::new(); entries.len()], Vec::new());
    for index in order.into_iter().rev() {
        let siblings = entries[index].parent.map_or(&mut pending, |parent| &mut children[parent]);
        siblings.push((index, siblings.is_empty()));
    }
    let mut lines = Vec::new();
    while let Some((index, is_last)) = pending.pop() {
        lines.push((&entries[index], is_last));
        pending.append(&mut children[index]);
    }
    lines
}
