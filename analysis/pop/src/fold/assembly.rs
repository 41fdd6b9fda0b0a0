//! Builds the report from the sums of a [`Fold`] that has been given all rows.

use std::collections::BTreeMap;

use popmeter_cube::Anchor;
use popmeter_metrics::TimeClass;

use super::Fold;
use super::by_call_path::region_cut_at;
use crate::advice::advisor::{Advisor, NEEDS_CALL_PATHS};
use crate::convention::{self, attribute, attribute_texts};
use crate::error::Error;
use crate::focus::mask::why_longest_is_unknown;
use crate::focus::request::Period;
use crate::format::units::{percent, seconds};
use crate::input::call_tree::path_names;
use crate::models::efficiencies::{Efficiencies, FocusCoverage, MeaninglessFactors};
use crate::models::location_sums::Quantity;
use crate::numeric::{LISTED_CALL_PATHS, largest, ratio};
use crate::rank_set::RankSet;
use crate::report::advice::Advice;
use crate::report::caveats::{caveats, overhead_warning};
use crate::report::trees::EfficiencyTrees;
use crate::report::{HelperThreads, MpiCallPath, RegionLoss, Report};
use crate::sections::computation::counters::CounterSummary;
use crate::sections::computation::hidden_losses::HiddenLossFold;
use crate::sections::computation::hot_functions::hot_functions;
use crate::sections::computation::instruction_mix::DecodedByPath;
use crate::sections::computation::library_times::library_times;
use crate::sections::computation::source_lines::CoveredLines;
use crate::sections::mpi::replay_record::{ReplayRecord, ReplayStatistics};
use crate::sections::mpi::waits::WaitFold;
use crate::sections::node_record::NodeRecord;
use crate::sections::path_sums::{PathQuantity, PathSums};
use crate::sections::setup::Setup;
use crate::sections::slices::SliceEfficiencies;

/// The most source lines, and the most loops, that a report lists.
const LISTED_LINES: usize = 20;

impl Fold {
    fn covered_lines<'a>(&'a self, anchor: &'a Anchor) -> Option<CoveredLines<'a>> {
        Some(CoveredLines { table: self.lines.as_ref()?, anchor, code: &self.code })
    }

    /// The reason why the longest computation in each execution of a parallel region is not known for this focus.
    /// `None` if it is known.
    fn why_longest_is_unknown(&self, anchor: &Anchor) -> Option<&'static str> {
        let is_cut = (0..anchor.cnodes.len()).any(|cnode| self.focus.cuts_region_at(anchor, cnode));
        is_cut.then_some("the focus cuts a parallel region").or_else(|| why_longest_is_unknown(anchor, &self.metrics))
    }

    fn focus_coverage(&self, anchor: &Anchor) -> FocusCoverage {
        FocusCoverage {
            is_whole_run: self.focus.is_whole_run,
            knows_longest: self.why_longest_is_unknown(anchor).is_none(),
            region_cut: (0..anchor.cnodes.len())
                .map(|cnode| region_cut_at(&self.focus, anchor, cnode))
                .max()
                .unwrap_or_default(),
        }
    }

    /// The efficiencies of some ranks alone, or `None` if the fold covers none of them.
    pub(super) fn efficiencies_of(&self, anchor: &Anchor, ranks: &RankSet) -> Option<Efficiencies> {
        let teams = self.teams.only(|rank| ranks.contains(rank));
        (!teams.by_rank.is_empty()).then(|| teams.efficiencies(&self.sums, self.focus_coverage(anchor)))
    }

    /// The outermost parallel regions that lose most. `all_time` is the runtime times the number of threads.
    fn parallel_regions(&self, anchor: &Anchor, all_time: f64) -> Vec<RegionLoss> {
        let mut lost = BTreeMap::new();
        for (cnode, region) in self.focus.regions.iter().enumerate().filter(|&(cnode, _)| self.focus.mask[cnode]) {
            let [time, useful] =
                [PathQuantity::Time, PathQuantity::Useful].map(|of| self.paths.without_helpers(of, cnode));
            if let Some(region) = *region {
                *lost.entry(region).or_insert(0.0f64) += time - useful;
            }
        }
        let mut lost: Vec<_> = lost.into_iter().filter(|&(_, lost)| lost > 0.0).collect();
        lost.sort_by(|a, b| b.1.total_cmp(&a.1));
        let describe =
            |(region, lost)| RegionLoss { path: path_names(anchor, region), lost, share: ratio(lost, all_time) };
        lost.into_iter().take(LISTED_CALL_PATHS).map(describe).collect()
    }

    /// A note that says why Serialisation and Transfer are missing, or why Transfer exceeds 1, if either is so.
    fn note_on_ideal_runtime(
        &self,
        Efficiencies { ideal_runtime: ideal, runtime, meaningless, .. }: &Efficiencies,
    ) -> Option<String> {
        if let Some(share) = self.teams.mpi_off_masters(&self.sums) {
            return Some(format!(
                "Serialisation and Transfer are not available, as threads other than the masters hold {} of the \
                 MPI time.",
                percent(share)
            ));
        }
        let is_slower =
            [ideal.replay, ideal.outside_regions].into_iter().flatten().any(|ideal| ideal > 1.001 * runtime);
        (is_slower && meaningless.is_none())
            .then(|| "Transfer exceeds 1: on an ideal network, waiting moves into the focus from outside it.".into())
    }

    /// The report on all that was added. `anchor` must be the one that the fold was made with, and `record` is that of
    /// the run's replay, if it had one.
    pub fn finish(mut self, anchor: &Anchor, record: Option<ReplayRecord>) -> Report {
        let anchor = &*self.threads.anchor(anchor);
        self.paths.subtrees.finish();
        let efficiencies = self.teams.efficiencies(&self.sums, self.focus_coverage(anchor));
        let mut report = self.figures(anchor, record, &efficiencies);
        let is_inside = efficiencies.meaningless == Some(MeaninglessFactors::InsideRegion);
        if let Some(why) = self.why_longest_is_unknown(anchor).filter(|_| !is_inside) {
            report.notes.push(format!("The additive OpenMP Load Balance is not available, as {why}."));
        }
        report.notes.extend(self.note_on_ideal_runtime(&efficiencies));
        if self.lacks_lines {
            let note = "Lines, loops and kinds of instruction are incomplete, as a job of this size keeps only each rank's \
                hottest. A report on all ranks has the others too.";
            report.notes.push(note.into());
        }
        self.with_advice_and_caveats(anchor, report)
    }

    /// The report on a period of the run. It is made from time slices, so it has no call paths, waits or counters.
    pub(super) fn finish_period(
        mut self,
        anchor: &Anchor,
        record: Option<ReplayRecord>,
        period: Period,
    ) -> Result<Report, Error> {
        let (sums, covered) = self.slices.period(anchor, period)?;
        let figures = self.figures(anchor, record, &self.teams.efficiencies_of_slices(&sums, self.focus.has_regions()));
        let is_covered = |slice: &SliceEfficiencies| (covered.from..covered.to).contains(&slice.start);
        let report = Report {
            period: Some(covered),
            over_time: figures.over_time.map(|slices| slices.into_iter().filter(is_covered).collect()),
            helpers: HelperThreads { mpi: self.teams.of_helpers(sums.of(Quantity::MPI)), ..figures.helpers },
            ipc: None,
            counters: None,
            computation: None,
            hot_functions: None,
            libraries: None,
            mpi_call_paths: Vec::new(),
            mpi_functions: Vec::new(),
            parallel_regions: Vec::new(),
            wait_states: None,
            causes: None,
            critical_path: None,
            ..figures
        };
        let mpi_files: f64 = Quantity::MPI_FILES.into_iter().map(|of| self.teams.total(self.sums.of(of))).sum();
        // The advice must rest on the period alone, so the sums of the whole run are dropped.
        self.sums = sums;
        self.paths = PathSums::new(anchor, &self.metrics);
        self.waits = WaitFold::new(anchor, &self.metrics);
        self.hidden = HiddenLossFold::new(&self.teams);
        let mut report = self.with_advice_and_caveats(anchor, report);
        if mpi_files > 0.0 {
            report.advice.add_unchecked("File I/O through MPI", NEEDS_CALL_PATHS);
            report.notes.push(format!(
                "MPI's file calls count as communication here, since time slices do not tell them from its other \
                 calls. They take {} in the whole run, summed over threads.",
                seconds(mpi_files)
            ));
        }
        Ok(report)
    }

    /// Completes a report with the advice, warnings and notes that follow from its figures.
    fn with_advice_and_caveats(&self, anchor: &Anchor, mut report: Report) -> Report {
        let knows_longest = self.focus_coverage(anchor).knows_longest && report.period.is_none();
        let advisor = Advisor {
            anchor,
            report: &report,
            focus: &self.focus,
            teams: &self.teams,
            ranks: &self.teams.rank_sums(&self.sums, knows_longest),
            sums: &self.sums,
            paths: &self.paths,
            waits: &self.waits,
            code: &self.code,
            hidden: &self.hidden,
            machine: &self.machine,
            devices: &self.devices,
            lines: self.covered_lines(anchor),
            peaks: self.analysis.peaks,
            core_contention: self.machine.core_contention(anchor),
            lacks_ranks: self.lacks_ranks,
            samples_outside: self.samples_outside,
        };
        let advice = advisor.advice();
        let note_on_a_mean = advisor.note_on_a_mean();
        report.advice = advice;
        report.tree = report.efficiency_trees();
        report.warnings.extend(overhead_warning(&report.measurement));
        report.notes.extend(note_on_a_mean);
        report.notes.extend(caveats(&report));
        report
    }

    /// The report without its advice and caveats. The parts that need another pass over the file are left empty, for
    /// `reading.rs` to fill in.
    fn figures(&mut self, anchor: &Anchor, record: Option<ReplayRecord>, efficiencies: &Efficiencies) -> Report {
        let &Efficiencies { runtime, time, standard, multiplicative, additive, cube, .. } = efficiencies;
        let &Efficiencies { mut ideal_runtime, ideal_method, rank_times, nodes, io_apart, meaningless, .. } =
            efficiencies;
        let decoded = self.lines.as_ref().map(DecodedByPath::new).unwrap_or_default();
        let computation = self.hot_spots.finish(anchor, &self.paths, &decoded);
        let functions = || hot_functions(anchor, &self.code, &self.paths, &decoded, |cnode| self.hot_spots.ipc(cnode));
        let (all_lines, loops) = self.covered_lines(anchor).map(|covered| (covered.lines(), covered.loops())).unzip();
        let useful = self.teams.total(self.sums.of(Quantity::USEFUL));
        let with_line = all_lines.as_ref().map(|lines| lines.iter().fold(0.0, |sum, line| sum + line.time));
        let meters = NodeRecord::of(anchor).filter(|_| self.focus.is_whole_run && self.analysis.period.is_none());
        let (energy, memory_traffic) = meters.map_or((None, None), |it| (it.energy.ok(), it.memory_traffic.ok()));
        let hot_functions = computation.is_some().then(functions);
        let counters = self.counters.finish(anchor, &self.metrics);
        let locations = self.teams.size();
        // The errors of single call paths partly cancel, so the record has a closer figure for the whole run.
        if let Some(record) = record.as_ref().filter(|record| self.focus.is_whole_run && record.replay.error > 0.0) {
            ideal_runtime.error = ideal_runtime.error.and(Some(record.replay.error * runtime));
        }
        let error = ideal_runtime.error.and_then(|error| ratio(error, runtime)).unwrap_or(0.0);
        let replay = record.as_ref().map(|record| match self.teams.mpi_off_masters(&self.sums) {
            Some(_) => ReplayStatistics { serialisation: None, transfer: None, error, ..record.replay },
            None => ReplayStatistics { error, ..record.replay },
        });
        let core_contention =
            self.machine.core_contention(anchor).map(|core_contention| core_contention.warning(anchor));
        let creator = anchor.attributes.get("Creator").map_or("another tool", String::as_str);
        Report {
            format: 1,
            complete: self.teams.is_complete,
            measured_by: (!convention::is_own(anchor)).then(|| creator.to_owned()),
            program: anchor.region_of(0).name.clone(),
            setup: Setup::of(anchor, &self.teams),
            ranks: anchor.groups.len(),
            locations,
            pool_threads: self.teams.pool_size(),
            focus: self.analysis.selection.focus.clone(),
            exclude: self.analysis.exclude.clone(),
            partial: anchor.attributes.contains_key(attribute::PARTIAL),
            selected_ranks: self.analysis.ranks.clone(),
            period: None,
            whole: self.analysis.selection.whole,
            runtime,
            time,
            other_runtimes: self.other_runtimes(anchor),
            gpu: self.devices.finish(anchor, &self.analysis, &self.code, &self.teams, &self.paths, efficiencies),
            standard,
            multiplicative,
            additive,
            cube,
            io_apart,
            meaningless,
            tree: EfficiencyTrees::default(),
            rank_times,
            nodes,
            ipc: counters.as_ref().and_then(CounterSummary::ipc),
            counters,
            io: self.io.finish(anchor, useful),
            helpers: HelperThreads {
                threads: self.teams.helpers.len(),
                mpi: self.teams.of_helpers(self.sums.of(Quantity::MPI)),
            },
            computation,
            hot_functions,
            hot_lines: all_lines.as_ref().map(|lines| lines.iter().take(LISTED_LINES).cloned().collect()),
            hot_loops: loops.map(|loops| loops.into_iter().take(LISTED_LINES).collect()),
            all_lines: all_lines.unwrap_or_default(),
            line_coverage: with_line.and_then(|time| ratio(time, useful)).map(|share| share.min(1.0)),
            libraries: library_times(anchor, &self.paths, &decoded),
            energy,
            memory_traffic,
            peaks: self.analysis.peaks,
            mpi_call_paths: self.mpi_call_paths(anchor),
            mpi_functions: self.message_sizes.finish(anchor, &self.paths, &self.waits),
            parallel_regions: self.parallel_regions(anchor, locations as f64 * runtime),
            ideal_runtime,
            ideal_method,
            wait_states: self.waits.wait_states(anchor, &self.metrics, record.as_ref(), &self.focus),
            causes: self.waits.causes(anchor, &self.code, &self.paths, record.as_ref()),
            critical_path: self.waits.critical_path(anchor, &self.code, &self.paths, record.as_ref()),
            replay,
            measurement: self.measurement_cost(anchor),
            machine: self.machine.finish(anchor),
            over_time: self.slices.finish(),
            by_region: None,
            by_executable: None,
            advice: Advice::default(),
            warnings: attribute_texts(anchor, attribute::WARNING).chain(core_contention).collect(),
            notes: attribute_texts(anchor, attribute::NOTE).collect(),
        }
    }

    /// The time in the runtimes that another tool has measured besides MPI and OpenMP, those for GPUs included.
    fn other_runtimes(&self, anchor: &Anchor) -> Option<f64> {
        let classes = [TimeClass::OtherRuntimes, TimeClass::Gpu].map(Quantity::Class).into_iter();
        let measured = classes.filter(|&class| self.teams.has(class) && !convention::is_own(anchor));
        measured.map(|class| self.teams.total(self.sums.of(class))).reduce(|sum, time| sum + time)
    }

    fn mpi_call_paths(&self, anchor: &Anchor) -> Vec<MpiCallPath> {
        let describe = |cnode: usize| MpiCallPath {
            path: path_names(anchor, cnode),
            function: self.code.function_of(anchor, cnode),
            file: anchor.cnodes[cnode].site.as_ref().map(|site| site.file.clone()),
            line: anchor.cnodes[cnode].site.as_ref().map(|site| site.line),
            time: self.paths.at(PathQuantity::Mpi, cnode),
            waiting: self.waits.has_waits().then(|| self.waits.waiting[cnode]),
            calls: self.paths.at(PathQuantity::Visits, cnode) as u64,
            bytes: self.paths.at(PathQuantity::Bytes, cnode) as u64,
        };
        largest(self.paths.all(PathQuantity::Mpi)).map(describe).collect()
    }
}
