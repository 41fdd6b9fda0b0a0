//! What the sampled instructions show without any counter: a build without optimisation, scalar or narrow arithmetic, the
//! reference BLAS, and time in divisions or in the maths library.
//!
//! None of these is a loss that was measured. Each finding has an upper bound on what a change gains, which holds if the
//! code never waits for memory.

use std::collections::BTreeMap;

use popmeter_cube::storable;
use popmeter_recording::{FloatWidth, InstructionClass, LoopArithmetic};

use super::advisor::{Advisor, MAX_ASPECT_SHARE};
use crate::format::names::file_name;
use crate::input::libraries::general_library;
use crate::input::line_table::{FileLine, LineRow};
use crate::numeric::max;
use crate::report::advice::{Finding, ThresholdCheck};
use crate::report::issue_patterns::IssuePattern;
use crate::sections::computation::source_lines::{CoveredLines, dominant};

/// A finding needs so many samples.
const FEWEST_SAMPLES: u64 = 10;
/// The most lines that a finding names.
const NAMED_LINES: usize = 3;
const MATHS_LIBRARIES: [&str; 5] = ["libm", "libmvec", "libimf", "libsvml", "libquadmath"];
/// The BLAS routines that compute much, without the letter for their type.
const BLAS_ROUTINES: [&str; 19] = [
    "gemm", "symm", "hemm", "syrk", "herk", "syr2k", "her2k", "trmm", "trsm", "gemv", "symv", "hemv", "trmv", "trsv",
    "ger", "gerc", "axpy", "dot", "dotc",
];

/// The kind of code that a row's samples were in. The kinds are in the order in which they should be dealt with.
fn pattern_of(lines: CoveredLines<'_>, row: &LineRow, vector_bits: u16) -> Option<IssuePattern> {
    let entry = lines.code.library_entry[row.cnode()].and_then(|entry| general_library(lines.anchor.region_of(entry)));
    if entry.is_some_and(|library| MATHS_LIBRARIES.contains(&library)) {
        return Some(IssuePattern::MathsLibrary);
    }
    let class = lines.table.class_of(row)?;
    let region = lines.anchor.region_of(row.cnode());
    let routine = region.name.trim_end_matches('_').strip_prefix(['s', 'd', 'c', 'z']);
    // The BLAS that is linked into a program has Fortran's symbols. A C function of such a name is the program's own.
    let is_blas = routine.is_some_and(|routine| BLAS_ROUTINES.contains(&routine))
        && (lines.library_of(row).is_some() || (region.mangled_name.ends_with('_') && !class.is_unoptimised));
    match class {
        // A tuned library computes in kernels with other names, and with the processor's own vectors.
        InstructionClass { of_loop: Some(LoopArithmetic { is_baseline: true, .. }), .. } if is_blas => {
            Some(IssuePattern::ReferenceBlas)
        }
        _ if lines.library_of(row).is_some() => None,
        InstructionClass { is_unoptimised: true, .. } => Some(IssuePattern::UnoptimisedBuild),
        _ => match class.of_loop.filter(|arithmetic| arithmetic.is_regular)? {
            LoopArithmetic { width: FloatWidth::Scalar, .. } => Some(IssuePattern::ScalarCode),
            LoopArithmetic { width: FloatWidth::Vector(bits), is_baseline: true, .. } if bits < vector_bits => {
                Some(IssuePattern::NarrowVectors)
            }
            _ => None,
        },
    }
}

impl Advisor<'_> {
    /// The findings, the one with the largest bound first.
    pub(super) fn machine_code_findings(&self) -> Vec<Finding> {
        let Some(lines) = self.lines else { return Vec::new() };
        let vector_bits = self.report.setup.vector_bits.unwrap_or(128).max(128);
        let patterns = Vec::from_iter(lines.table.rows.iter().map(|row| pattern_of(lines, row, vector_bits)));
        let rows_of = |pattern| {
            let rows = lines.table.rows.iter().zip(&patterns);
            Vec::from_iter(rows.filter(|(_, found)| **found == Some(pattern)).map(|(row, _)| row))
        };
        let is_own_division = |row: &&LineRow| {
            let class = lines.table.class_of(row).unwrap_or_default();
            class.is_division && !class.is_unoptimised && lines.library_of(row).is_none()
        };
        let divisions = (IssuePattern::Divisions, lines.table.rows.iter().filter(is_own_division).collect());
        use IssuePattern::{MathsLibrary, NarrowVectors, ReferenceBlas, ScalarCode, UnoptimisedBuild};
        let others =
            [UnoptimisedBuild, ReferenceBlas, ScalarCode, NarrowVectors, MathsLibrary].map(|it| (it, rows_of(it)));
        let found = others.into_iter().chain([divisions]);
        let mut findings =
            Vec::from_iter(found.filter_map(|(pattern, rows)| self.finding_in(lines, pattern, &rows, vector_bits)));
        findings.sort_by(|a, b| b.loss.partial_cmp(&a.loss).unwrap_or(std::cmp::Ordering::Equal));
        findings
    }

    /// The seconds of the runtime that some rows take on the rank that has most of them.
    fn of_busiest_rank(&self, rows: &[&LineRow]) -> f64 {
        let ranks = self.ranks.len() as f64;
        let (mut mean, mut by_rank) = (0.0, BTreeMap::<u32, f64>::new());
        for row in rows {
            let factor = self.of_runtime(row.cnode(), 1.0);
            mean += factor * row.seconds();
            for &(rank, nanos, _) in &row.ranks {
                *by_rank.entry(rank).or_default() += factor * ranks * nanos as f64 / 1e9;
            }
        }
        // Several threads of a pool can be in such code at once.
        max(by_rank.into_values().chain([mean])).min(self.report.runtime)
    }

    /// The finding of `pattern`, if its rows take enough of the run.
    fn finding_in(
        &self,
        lines: CoveredLines<'_>,
        pattern: IssuePattern,
        rows: &[&LineRow],
        vector_bits: u16,
    ) -> Option<Finding> {
        let mean: f64 = rows.iter().map(|row| self.of_runtime(row.cnode(), row.seconds())).sum();
        let check =
            ThresholdCheck::at_most(MAX_ASPECT_SHARE, "Share of the run", self.share(mean.min(self.report.runtime)));
        let samples = rows.iter().fold(0, |sum, row| row.samples.saturating_add(sum));
        let check = check.filter(|check| check.fails() && samples >= FEWEST_SAMPLES)?;
        let of_loop = |row: &LineRow| lines.table.class_of(row)?.of_loop;
        let is_about_loops = matches!(pattern, IssuePattern::ScalarCode | IssuePattern::NarrowVectors);
        // Narrow loops can gain by the width of the vectors, and twice that if multiplications are fused with additions. No
        // such factor limits a scalar loop, since a vectorised sum also keeps more operations under way at once.
        let gain = if pattern == IssuePattern::NarrowVectors { 1.0 - 64.0 / f64::from(vector_bits) } else { 1.0 };
        let mut finding = Finding::new(pattern, Some(check), Some(gain * self.of_busiest_rank(rows)));
        finding.is_bound = true;
        let what = match pattern {
            IssuePattern::UnoptimisedBuild => "functions whose code looks as if it was built with -O0".into(),
            IssuePattern::ReferenceBlas => {
                "BLAS routines that are plain loops, as those of the reference BLAS are".into()
            }
            IssuePattern::ScalarCode => {
                format!("simple loops that use none of the processor's {vector_bits}-bit vectors")
            }
            IssuePattern::NarrowVectors => format!("loops with 128-bit vectors, where the processor has {vector_bits}"),
            IssuePattern::MathsLibrary => format!("the maths library{}", self.maths_function(rows)),
            _ => "divisions and square roots".into(),
        };
        let line_of = |row: &LineRow| if is_about_loops { row.at.in_loop.or(row.at.line) } else { row.at.line };
        finding.evidence = format!(
            "By the samples, {} of the run is in {what}.{}",
            self.percent(mean),
            name_lines(lines, rows, line_of)
        );
        let is_baseline = dominant(rows, |row| of_loop(row).is_some_and(|it| it.is_baseline)) == Some(true);
        if pattern == IssuePattern::ScalarCode && !is_baseline {
            let more = pattern.text().more;
            finding.cure = format!("Add -O3, and ask the compiler why it leaves these loops scalar. {more}");
        }
        let mut by_path = vec![(0.0, 0.0); self.anchor.cnodes.len()];
        for row in rows {
            by_path[row.cnode()].0 += gain * self.of_runtime(row.cnode(), row.seconds());
            by_path[row.cnode()].1 += row.samples as f64;
        }
        self.locate(&mut finding, &self.loss_in_samples(|cnode| by_path[cnode].0, |cnode| by_path[cnode].1));
        Some(finding)
    }

    /// The words ", most of all in pow", if the function with most of the rows' time has a name.
    fn maths_function(&self, rows: &[&LineRow]) -> String {
        let called = |row: &LineRow| Some(&*self.anchor.region_of(self.code.library_entry[row.cnode()]?).name);
        let name = dominant(rows, called).flatten().filter(|name| !name.contains("+0x"));
        name.map(|name| format!(", most of all in {}", storable(name))).unwrap_or_default()
    }
}

/// A sentence, with a space before it, that names the lines with most of the rows' time.
fn name_lines(lines: CoveredLines<'_>, rows: &[&LineRow], line_of: impl Fn(&LineRow) -> Option<FileLine>) -> String {
    let hottest = lines.by_line(rows.iter().copied(), line_of).into_iter().map(|(line, _)| line);
    let named = Vec::from_iter(hottest.take(NAMED_LINES).map(|at| format!("{}:{}", file_name(&at.file), at.line)));
    match named.is_empty() {
        true => " Build with -g to get the lines.".into(),
        false => format!(" Look at {} first.", storable(&named.join(", "))),
    }
}
