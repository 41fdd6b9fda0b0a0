//! The source lines and the loops that compute most, as far as samples show.

use std::collections::BTreeMap;

use popmeter_cube::Anchor;
use popmeter_metrics::Paradigm;
use popmeter_recording::FloatWidth;
use serde::Serialize;

use crate::input::call_tree::paradigm_of;
use crate::input::libraries::{CodeOwners, STANDARD_LIBRARY, general_library};
use crate::input::line_table::{FileLine, LineRow, LineTable};
use crate::numeric::{max, ratio};

/// The useful time at one source line, or in one loop, over all call paths of the focus.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct HotLine {
    pub file: String,
    pub line: u32,
    /// The program's function that most of the time is in. It may have been inlined.
    pub function: String,
    /// The seconds, summed over all threads, with those in the libraries that are called there.
    pub time: f64,
    pub samples: u64,
    /// The mean of the ranks' times, divided by the largest. `None` if too few of those were kept.
    pub balance: Option<f64>,
    /// The general-purpose library that most of the time is in, if there is one.
    pub library: Option<String>,
}

/// A loop, without the loops inside it. Its `line` is that of its test for the end.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct HotLoop {
    #[serde(flatten)]
    pub at: HotLine,
    /// The line of the loop around it, if that is further up in the same file.
    pub outer_line: Option<u32>,
    /// The commonest width of floating-point arithmetic, in the version of the loop that has most of the time.
    pub width: Option<FloatWidth>,
}

/// The key that has most of the rows' time.
pub(crate) fn dominant<K: Ord>(rows: &[&LineRow], key: impl Fn(&LineRow) -> K) -> Option<K> {
    let mut times = BTreeMap::<K, f64>::new();
    for row in rows {
        *times.entry(key(row)).or_default() += row.seconds();
    }
    times.into_iter().max_by(|a, b| a.1.total_cmp(&b.1)).map(|(key, _)| key)
}

/// The rows of the table that a report covers, with what is needed to describe them.
#[derive(Clone, Copy)]
pub(crate) struct CoveredLines<'a> {
    pub table: &'a LineTable,
    pub anchor: &'a Anchor,
    pub code: &'a CodeOwners,
}

impl<'a> CoveredLines<'a> {
    /// The general-purpose library whose code a row's samples were in. Templates are compiled as a part of the program.
    pub fn library_of(&self, row: &LineRow) -> Option<&'a str> {
        general_library(self.anchor.region_of(row.cnode())).filter(|&library| library != STANDARD_LIBRARY)
    }

    /// Groups `rows` by the line that `key` gives, and describes each group. The one with the most time is first.
    pub fn by_line<'r>(
        &self,
        rows: impl IntoIterator<Item = &'r LineRow>,
        key: impl Fn(&LineRow) -> Option<FileLine>,
    ) -> Vec<(HotLine, Vec<&'r LineRow>)> {
        let mut groups = BTreeMap::<FileLine, Vec<&LineRow>>::new();
        for row in rows {
            key(row).into_iter().for_each(|line| groups.entry(line).or_default().push(row));
        }
        let mut lines = Vec::from_iter(groups.into_iter().map(|(line, rows)| (self.describe(line, &rows), rows)));
        lines.sort_by(|a, b| b.0.time.total_cmp(&a.0.time));
        lines
    }

    /// The cnode of the program's function that a row's line is in. A parallel region is a part of the function around it.
    fn function_of(&self, row: &LineRow) -> usize {
        let owner = self.code.owner[row.cnode()];
        let is_function = |&cnode: &usize| paradigm_of(self.anchor.region_of(cnode)) == Some(Paradigm::Function);
        std::iter::successors(Some(owner), |&cnode| self.anchor.cnodes[cnode].parent).find(is_function).unwrap_or(owner)
    }

    fn describe(&self, (file, line): FileLine, rows: &[&LineRow]) -> HotLine {
        let time: f64 = rows.iter().map(|row| row.seconds()).sum();
        let mut by_rank = BTreeMap::<u32, f64>::new();
        for &(rank, nanos, _) in rows.iter().flat_map(|row| &row.ranks) {
            *by_rank.entry(rank).or_default() += nanos as f64 / 1e9;
        }
        let function = dominant(rows, |row| self.anchor.cnodes[self.function_of(row)].region);
        let called = |row: &LineRow| general_library(self.anchor.region_of(self.code.library_entry[row.cnode()]?));
        let library = dominant(rows, |row| called(row).filter(|&library| library != STANDARD_LIBRARY));
        HotLine {
            file: self.table.files[file as usize].clone(),
            line,
            function: function.map(|region| self.anchor.regions[region].name.clone()).unwrap_or_default(),
            time,
            samples: rows.iter().fold(0, |sum, row| row.samples.saturating_add(sum)),
            // In a large job, a rank's own times are kept only for its hottest lines.
            balance: ratio(time / self.anchor.groups.len() as f64, max(by_rank.values().copied()))
                .filter(|_| by_rank.values().sum::<f64>() >= 0.9 * time)
                .map(|balance| balance.min(1.0)),
            library: library.flatten().map(str::to_owned),
        }
    }

    /// All lines with samples, the one with the most time first.
    pub fn lines(&self) -> Vec<HotLine> {
        self.by_line(&self.table.rows, |row| row.at.line).into_iter().map(|(line, _)| line).collect()
    }

    /// All loops with samples, the one with the most time first.
    pub fn loops(&self) -> Vec<HotLoop> {
        let describe = |(at, rows): (HotLine, Vec<&LineRow>)| {
            // A compiler may give an OpenMP loop no line of its own, and it then seems to lie inside its body.
            let outer = |row: &LineRow| {
                let (outer, inner) = row.at.outer_loop.zip(row.at.in_loop)?;
                (outer.0 == inner.0 && outer.1 < inner.1).then_some(outer)
            };
            // The class of a sample in a library is that of the library's own loop.
            let own = Vec::from_iter(rows.iter().copied().filter(|row| self.library_of(row).is_none()));
            let width = dominant(&own, |row| Some(self.table.class_of(row)?.of_loop?.width));
            HotLoop { at, outer_line: dominant(&rows, outer).flatten().map(|(_, line)| line), width: width.flatten() }
        };
        self.by_line(&self.table.rows, |row| row.at.in_loop).into_iter().map(describe).collect()
    }
}
