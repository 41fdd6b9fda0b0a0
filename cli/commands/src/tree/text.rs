//! Prints the lines of `popmeter tree` as an indented tree.

use std::io::{self, Write};

use popmeter_cube::storable;
use popmeter_pop::units::{count, grouped, percent};

use super::arguments::TreeRequest;
use super::caption::{MISSING, aggregation, title};
use super::labels::short_names;
use super::quantity::Quantity;
use super::table::TreeTable;
use super::views::TreeLine;
use crate::common::terminal::signed;

pub fn write(out: &mut impl Write, table: &TreeTable<'_>, request: &TreeRequest) -> io::Result<()> {
    let view = &request.view;
    writeln!(out, "{}\n{}\n", storable(&title(table, view)), aggregation(table, view))?;
    let is_exclusive = view.is_exclusive();
    // Regions overlap, so the line for the other regions together has no inclusive value.
    let has_sums = |line: &TreeLine| is_exclusive || line.id.is_some();
    let value = |line: &TreeLine| match (&table.quantity, line.sums(is_exclusive)) {
        _ if !has_sums(line) => String::new(),
        (Some(Quantity::Derived(derived)), sums) => {
            table.value(sums).map_or(MISSING.into(), |value| storable(&derived.unit.rounded(value)))
        }
        (_, sums) => sums.0[0].rounded(&table.metric_of(line).unit),
    };
    let share = |line: &TreeLine| {
        has_sums(line).then(|| signed(line.sums(is_exclusive).0[0].value() / table.total.0[0].value(), percent))
    };
    let names = match view.full_paths || view.system || table.quantity.is_none() {
        true => table.lines.iter().map(|line| line.name.clone()).collect(),
        false => short_names(&table.lines),
    };
    let heading = if is_exclusive { "exclusive" } else { "inclusive" };
    let has_shares = table.has_shares();
    let width = table.lines.iter().map(|line| value(line).len()).fold(heading.len(), usize::max);
    let mut write_line = |value: &str, share: &str, label: &str| match has_shares {
        true => writeln!(out, "  {value:>width$}  {share:>6}  {label}"),
        false => writeln!(out, "  {value:>width$}  {label}"),
    };
    write_line(heading, "share", noun(request))?;

    // For each ancestor below the root, its indentation: a vertical bar if more of its siblings follow, or else spaces.
    let mut branches = Vec::new();
    for (index, is_last) in in_order(table, request) {
        let line = &table.lines[index];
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
            &format!("{}{fork}{}", branches.concat(), label(table, line, &names[index])),
        )?;
        if line.depth > 0 {
            branches.push(if is_last { "   " } else { "|  " });
        }
    }

    let folded: usize = table.lines.iter().map(|line| line.folded).sum();
    if folded > 0 && view.threshold.is_none() && view.depth.is_none() {
        let number = count(folded as u64, noun(request));
        let total = if table.total.0.len() > 1 { "each metric's total" } else { "the total" };
        writeln!(out, "\n  Folded {number} below {}% of {total}; --threshold 0 shows all.", request.threshold())?;
    }
    if table.lines.iter().any(|line| value(line) == MISSING) {
        writeln!(out, "\n  {MISSING}: the formula divides by zero there.")?;
    }
    Ok(())
}

/// What a line stands for in the chosen view.
fn noun(TreeRequest { view, metric, .. }: &TreeRequest) -> &'static str {
    let views = [(view.flat, "region"), (view.system, "part of the system"), (metric.is_none(), "metric")];
    views.into_iter().find(|&(is_chosen, _)| is_chosen).map_or("call path", |(_, noun)| noun)
}

fn label(table: &TreeTable<'_>, line: &TreeLine, name: &str) -> String {
    let mut label = name.to_owned();
    if table.quantity.is_none() {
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

/// The indices of the lines in the order of printing, each with whether it is the last of its siblings. Sibling call
/// paths are sorted with the largest first.
fn in_order(table: &TreeTable<'_>, request: &TreeRequest) -> Vec<(usize, bool)> {
    let lines = &table.lines;
    let mut order: Vec<_> = (0..lines.len()).collect();
    if !(request.view.flat || request.view.system || request.metric.is_none()) {
        order.sort_by(|&a, &b| table.size(&lines[b].inclusive).total_cmp(&table.size(&lines[a].inclusive)));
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
        ordered.push((index, is_last));
        pending.append(&mut children[index]);
    }
    ordered
}
