//! Prints the lines of `popmeter tree` as an indented tree.

use std::io::{self, Write};

use popmeter_cube::storable;
use popmeter_pop::units::{count, grouped, percent};

use super::arguments::TreeArgs;
use super::table::TreeTable;
use super::views::TreeLine;
use crate::common::terminal::signed;

pub fn write(out: &mut impl Write, table: &TreeTable<'_>, arguments: &TreeArgs) -> io::Result<()> {
    writeln!(out, "{}\n", storable(&title(table, arguments)))?;
    let is_exclusive = arguments.is_exclusive();
    // Regions overlap, so the line for the other regions together has no inclusive value.
    let sum = |line: &TreeLine| (is_exclusive || line.id.is_some()).then(|| line.value(is_exclusive));
    let value = |line: &TreeLine| sum(line).map(|sum| sum.rounded(&table.metric_of(line).unit)).unwrap_or_default();
    let share = |line: &TreeLine| sum(line).map(|sum| signed(sum.value() / table.total.value(), percent));
    let heading = if is_exclusive { "exclusive" } else { "inclusive" };
    let has_shares = table.has_shares();
    let width = table.lines.iter().map(|line| value(line).len()).fold(heading.len(), usize::max);
    let mut write_line = |value: &str, share: &str, label: &str| match has_shares {
        true => writeln!(out, "  {value:>width$}  {share:>6}  {label}"),
        false => writeln!(out, "  {value:>width$}  {label}"),
    };
    write_line(heading, "share", noun(arguments))?;

    // For each ancestor below the root, its indentation: a vertical bar if more of its siblings follow, or else spaces.
    let mut branches = Vec::new();
    for (line, is_last) in in_order(table, arguments) {
        branches.truncate(line.depth.saturating_sub(1));
        let fork = if line.depth == 0 {
            ""
        } else if is_last {
            "`- "
        } else {
            "|- "
        };
        write_line(
            &value(line),
            &share(line).unwrap_or_default(),
            &format!("{}{fork}{}", branches.concat(), label(table, line)),
        )?;
        if line.depth > 0 {
            branches.push(if is_last { "   " } else { "|  " });
        }
    }

    let folded: usize = table.lines.iter().map(|line| line.folded).sum();
    if folded > 0 && arguments.threshold.is_none() && arguments.depth.is_none() {
        let number = count(folded as u64, noun(arguments));
        let threshold = arguments.threshold();
        writeln!(out, "\n  Folded {number} below {threshold}% of the total; --threshold 0 shows all.")?;
    }
    Ok(())
}

/// What a line stands for in the chosen view.
fn noun(arguments: &TreeArgs) -> &'static str {
    let views = [(arguments.flat, "region"), (arguments.system, "part of the system"), (arguments.metrics, "metric")];
    views.into_iter().find(|&(is_chosen, _)| is_chosen).map_or("call path", |(_, noun)| noun)
}

fn title(table: &TreeTable<'_>, arguments: &TreeArgs) -> String {
    let mut of =
        format!("{}, {}", table.anchor.region_of(0).name, count(table.anchor.locations.len() as u64, "location"));
    if !arguments.focus.is_empty() {
        of += &format!(", in {}", arguments.focus.join(", "));
    }
    match table.metric.map(|metric| &table.anchor.metrics[metric]) {
        Some(metric) => {
            format!("{of}: {} ({}), {} in all", metric.title, metric.name, table.total.rounded(&metric.unit))
        }
        None => of,
    }
}

fn label(table: &TreeTable<'_>, line: &TreeLine) -> String {
    let mut label = line.name.clone();
    if table.metric.is_none() {
        label += &format!("  ({})", table.metric_of(line).title);
    }
    if let Some((file, Some(number))) = &line.source {
        label += &format!(" ({}:{number})", file.rsplit('/').next().unwrap_or(file));
    }
    if line.folded > 0 {
        label += &format!("  [+{}]", grouped(line.folded as u64));
    }
    storable(&label)
}

/// The lines in the order of printing, each with whether it is the last of its siblings. Sibling call paths are sorted
/// with the largest first.
fn in_order<'a>(table: &'a TreeTable<'_>, arguments: &TreeArgs) -> Vec<(&'a TreeLine, bool)> {
    let lines = &table.lines;
    let mut order: Vec<_> = (0..lines.len()).collect();
    if !(arguments.flat || arguments.system || arguments.metrics) {
        order.sort_by(|&a, &b| lines[b].inclusive.value().abs().total_cmp(&lines[a].inclusive.value().abs()));
    }
    // Siblings are collected in reverse, since `pending` is a stack. So the first to be pushed is the last sibling.
    let mut children = vec![Vec::new(); lines.len()];
    let mut pending = Vec::new();
    for index in order.into_iter().rev() {
        let siblings = lines[index].parent.map_or(&mut pending, |parent| &mut children[parent]);
        siblings.push((index, siblings.is_empty()));
    }
    let mut ordered = Vec::new();
    while let Some((index, is_last)) = pending.pop() {
        ordered.push((&lines[index], is_last));
        pending.append(&mut children[index]);
    }
    ordered
}
