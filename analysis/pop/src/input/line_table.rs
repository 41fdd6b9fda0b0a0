//! The table of where in the source the samples have fallen, as a profile stores it.
//!
//! A row has the useful time of one call path, source line, loop and class of instruction, summed over all ranks. It also
//! has the parts of single ranks, from which a line's balance follows. Both the rows and those parts are limited in number,
//! so the table's size depends neither on the length of a run nor on its ranks.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};

use popmeter_recording::InstructionClass;
use serde::{Deserialize, Serialize};

/// The most rows in a table. Those with the least time are dropped.
const MAX_ROWS: usize = 1 << 14;
/// The most parts of single ranks. Each rank gets an equal share of them, for its hottest lines.
const MAX_RANK_PARTS: usize = 1 << 18;

/// A source line, as an index into [`LineTable::files`] and a line number.
pub(crate) type FileLine = (u32, u32);

/// Where some samples have fallen. In a table, a line is a [`FileLine`] and the class an index into its classes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct SampledPosition<Line = FileLine, Class = u32> {
    /// The call path. In a profile, it is a cnode.
    pub path: u32,
    pub line: Option<Line>,
    /// The line of the innermost loop around that, and of the loop around that one.
    pub in_loop: Option<Line>,
    pub outer_loop: Option<Line>,
    /// `None` if the instruction could not be decoded.
    pub class: Option<Class>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct LineRow {
    pub at: SampledPosition,
    pub nanos: u64,
    pub samples: u64,
    /// The number, the nanoseconds and the samples of some or all of the ranks that have any.
    pub ranks: Vec<(u32, u64, u64)>,
}

impl LineRow {
    pub fn cnode(&self) -> usize {
        self.at.path as usize
    }

    pub fn seconds(&self) -> f64 {
        self.nanos as f64 / 1e9
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct LineTable {
    pub(crate) files: Vec<String>,
    classes: Vec<InstructionClass>,
    pub(crate) rows: Vec<LineRow>,
}

impl LineTable {
    pub fn json(&self) -> String {
        serde_json::to_string(self).expect("a table has no map")
    }

    /// Reads the table of a profile with so many `cnodes`.
    pub fn parse(json: &[u8], cnodes: usize) -> Result<Self, String> {
        let table: Self = serde_json::from_slice(json).map_err(|error| error.to_string())?;
        let is_valid = |&LineRow { at, .. }: &LineRow| {
            let mut files = [at.line, at.in_loop, at.outer_loop].into_iter().flatten();
            (at.path as usize) < cnodes
                && files.all(|(file, _)| (file as usize) < table.files.len())
                && at.class.is_none_or(|class| (class as usize) < table.classes.len())
        };
        match table.rows.iter().all(is_valid) {
            true => Ok(table),
            false => Err("a row names a call path, a file or a class that does not exist".into()),
        }
    }

    pub(crate) fn class_of(&self, row: &LineRow) -> Option<InstructionClass> {
        Some(self.classes[row.at.class? as usize])
    }

    /// The table with each row at its `new_path`, and without the rows that have none.
    pub fn moved(mut self, new_path: impl Fn(u32) -> Option<u32>) -> Self {
        self.rows.retain_mut(|row| new_path(row.at.path).map(|path| row.at.path = path).is_some());
        self
    }

    /// Marks the table as that of one rank, in a job of `ranks`.
    pub fn of_rank(mut self, rank: u32, ranks: u32) -> Self {
        let mut by_line = HashMap::<_, u64>::new();
        for row in &self.rows {
            *by_line.entry(row.at.line).or_default() += row.nanos;
        }
        self.rows.sort_by_key(|row| (row.at.line.is_none(), Reverse(by_line[&row.at.line]), Reverse(row.nanos)));
        for row in self.rows.iter_mut().take(MAX_RANK_PARTS / ranks.max(1) as usize) {
            row.ranks = vec![(rank, row.nanos, row.samples)];
        }
        self
    }

    /// Whether the table has each rank's part of all its rows.
    pub(crate) fn has_all_parts(&self) -> bool {
        self.rows.iter().all(|row| row.ranks.iter().fold(0, |sum, part| part.2.saturating_add(sum)) >= row.samples)
    }

    /// The table of the `wanted` ranks alone, as far as it has their parts.
    pub(crate) fn of_ranks(mut self, wanted: impl Fn(u32) -> bool) -> Self {
        self.rows.retain_mut(|row| {
            row.ranks.retain(|&(rank, ..)| wanted(rank));
            row.nanos = row.ranks.iter().fold(0, |sum, part| part.1.saturating_add(sum));
            row.samples = row.ranks.iter().fold(0, |sum, part| part.2.saturating_add(sum));
            !row.ranks.is_empty()
        });
        self
    }

    /// The mean of several runs' tables, whose paths must be numbered alike. Numbers of samples are rounded up.
    pub fn mean(tables: Vec<Self>) -> Self {
        let runs = tables.len() as u64;
        let mut mean = LineTableBuilder::from_iter(tables).finish();
        for row in &mut mean.rows {
            (row.nanos, row.samples) = (row.nanos / runs, row.samples.div_ceil(runs));
            row.ranks.iter_mut().for_each(|part| *part = (part.0, part.1 / runs, part.2.div_ceil(runs)));
        }
        mean
    }
}

/// Adds up samples, or whole tables, to a [`LineTable`].
#[derive(Default)]
pub struct LineTableBuilder {
    file_ids: HashMap<String, u32>,
    class_ids: HashMap<InstructionClass, u32>,
    table: LineTable,
    rows: BTreeMap<SampledPosition, LineRow>,
}

impl LineTableBuilder {
    /// Adds samples whose lines are each a file's name and a line number.
    pub fn add(&mut self, at: SampledPosition<(&str, u32), InstructionClass>, nanos: u64, samples: u64) {
        let [line, in_loop, outer_loop] =
            [at.line, at.in_loop, at.outer_loop].map(|line| line.map(|(file, line)| (self.file_id(file), line)));
        let class = at.class.map(|class| self.class_id(class));
        let at = SampledPosition { path: at.path, line, in_loop, outer_loop, class };
        self.add_row(LineRow { at, nanos, samples, ranks: Vec::new() });
    }

    fn file_id(&mut self, file: &str) -> u32 {
        self.file_ids.get(file).copied().unwrap_or_else(|| {
            self.file_ids.insert(file.to_owned(), self.table.files.len() as u32);
            self.table.files.push(file.to_owned());
            self.table.files.len() as u32 - 1
        })
    }

    fn class_id(&mut self, class: InstructionClass) -> u32 {
        *self.class_ids.entry(class).or_insert_with(|| {
            self.table.classes.push(class);
            self.table.classes.len() as u32 - 1
        })
    }

    fn add_row(&mut self, LineRow { at, nanos, samples, ranks }: LineRow) {
        let row = self.rows.entry(at).or_insert(LineRow { at, nanos: 0, samples: 0, ranks: Vec::new() });
        (row.nanos, row.samples) = (row.nanos.saturating_add(nanos), row.samples.saturating_add(samples));
        row.ranks.extend(ranks);
    }

    pub fn finish(self) -> LineTable {
        let mut rows = Vec::from_iter(self.rows.into_values());
        rows.sort_by_key(|row| Reverse(row.nanos));
        rows.truncate(MAX_ROWS);
        for row in &mut rows {
            row.ranks.sort_unstable();
            row.ranks.dedup_by(|next, kept| {
                let is_same = next.0 == kept.0;
                if is_same {
                    *kept = (kept.0, kept.1.saturating_add(next.1), kept.2.saturating_add(next.2));
                }
                is_same
            });
        }
        LineTable { rows, ..self.table }
    }
}

impl FromIterator<LineTable> for LineTableBuilder {
    fn from_iter<T: IntoIterator<Item = LineTable>>(tables: T) -> Self {
        let mut builder = Self::default();
        for table in tables {
            let files = Vec::from_iter(table.files.iter().map(|file| builder.file_id(file)));
            let classes = Vec::from_iter(table.classes.iter().map(|&class| builder.class_id(class)));
            for row @ LineRow { at, .. } in table.rows {
                let [line, in_loop, outer_loop] = [at.line, at.in_loop, at.outer_loop]
                    .map(|line| line.map(|(file, line)| (files[file as usize], line)));
                let class = at.class.map(|class| classes[class as usize]);
                builder.add_row(LineRow { at: SampledPosition { line, in_loop, outer_loop, class, ..at }, ..row });
            }
        }
        builder
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// One rank's table with a sample at each of these lines, which stands for as many nanoseconds as the line's number.
    fn table(lines: std::ops::Range<u32>, rank: u32, ranks: u32) -> LineTable {
        let mut builder = LineTableBuilder::default();
        for line in lines {
            let at =
                SampledPosition { path: 0, line: Some(("a.c", line)), in_loop: None, outer_loop: None, class: None };
            builder.add(at, line.into(), 1);
        }
        builder.finish().of_rank(rank, ranks)
    }

    #[test]
    fn a_table_is_bounded_and_keeps_the_totals_of_its_hottest_lines() {
        let merged = LineTableBuilder::from_iter((0..2).map(|rank| table(0..20_000, rank, 1 << 16))).finish();
        assert_eq!((merged.rows.len(), merged.rows.iter().map(|row| row.ranks.len()).sum()), (MAX_ROWS, 8));
        assert_eq!((merged.rows[0].nanos, &merged.rows[0].ranks[..]), (39_998, &[(0, 19_999, 1), (1, 19_999, 1)][..]));
        assert!(!merged.has_all_parts() && table(0..100, 0, 2).has_all_parts());
        assert_eq!((merged.rows[100].nanos, merged.rows[100].samples), (39_798, 2));
    }

    #[test]
    fn a_row_that_refers_to_nothing_is_refused() {
        let json = table(1..2, 0, 1).json();
        assert!(LineTable::parse(json.as_bytes(), 1).is_ok());
        assert!(LineTable::parse(json.as_bytes(), 0).is_err());
        assert!(LineTable::parse(json.replace("\"a.c\"", "").as_bytes(), 1).is_err());
    }
}
