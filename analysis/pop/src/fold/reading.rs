//! Makes the report on a file, by feeding its rows and time slices to a [`Fold`].

use std::io::{Read, Seek};

use popmeter_metrics::Metric;

use super::Fold;
use crate::convention::{LINES_MEMBER, PAIRS_MEMBER, REPLAY_MEMBER, SLICES_MEMBER, is_own};
use crate::error::Error;
use crate::focus::request::{Analysis, Selection};
use crate::input::line_table::LineTable;
use crate::input::locations::{CoveredThreads, is_cpu_thread};
use crate::input::profile::Profile;
use crate::rank_set::RankSet;
use crate::report::{Executable, Report};
use crate::sections::mpi::replay_record::ReplayRecord;
use crate::sections::slices::read_slices;

/// The note under a table by region in which some figures rest on samples.
const SAMPLED_PHASES_NOTE: &str = "A function's figures rest on its samples: with n on each thread, they are off by \
    some 1/sqrt(n). Those of marked and parallel regions are exact.";

impl<R: Read + Seek> Profile<R> {
    /// The report on a selection of call paths, with all other options at their defaults.
    pub fn report(&self, selection: &Selection) -> Result<Report, Error> {
        self.analyse(&selection.clone().into())
    }

    /// The report that `analysis` asks for. Only the metrics that it needs are read.
    pub fn analyse(&self, analysis: &Analysis) -> Result<Report, Error> {
        let threads = self.covered_threads(analysis)?;
        let of_threads = &*threads.anchor(self.anchor());
        let mut fold = Fold::for_analysis(self.anchor(), threads, self.known_metrics().clone(), analysis)?;
        for metric in 0..self.anchor().metrics.len() {
            if fold.uses(metric) {
                self.rows(metric, |cnode, row| fold.add(metric, cnode, row))?;
            }
        }
        let slices = self.member(SLICES_MEMBER)?.unwrap_or_default();
        read_slices(&slices, self.anchor().locations.len(), |slice, class, nanos| fold.add_slice(slice, class, nanos))?;
        // Time slices have no lines.
        if let Some(json) = self.member(LINES_MEMBER)?.filter(|_| analysis.period.is_none()) {
            let table = LineTable::parse(&json, self.anchor().cnodes.len());
            fold.add_lines(table.map_err(|why| popmeter_cube::Error::Damaged(format!("{LINES_MEMBER}: {why}")))?);
        }
        let describe = |(name, ranks): (String, RankSet)| {
            let ranks = of_threads.groups.iter().map(|group| group.rank).filter(|&rank| ranks.contains(rank)).collect();
            Some(Executable { name, efficiencies: fold.efficiencies_of(of_threads, &ranks)?, ranks })
        };
        let by_executable = analysis.by_executable.then(|| self.executables()).transpose()?;
        let by_executable = by_executable.map(|executables| executables.into_iter().filter_map(describe).collect());
        let mut report = match analysis.period {
            Some(period) => fold.finish_period(of_threads, self.replay_record()?, period)?,
            None => fold.finish(self.anchor(), self.replay_record()?),
        };
        let by_region = analysis.by_region.then(|| self.phases(analysis, report.runtime)).transpose()?;
        if by_region.iter().flatten().any(|phase| phase.efficiencies.samples > Some(0)) {
            report.notes.push(SAMPLED_PHASES_NOTE.into());
        }
        let highest = self.anchor().groups.iter().map(|group| group.rank).max().unwrap_or(0);
        report.selected_ranks = report.selected_ranks.map(|ranks| ranks.up_to(highest));
        Ok(Report { by_region, by_executable, ..report })
    }

    /// The threads of the ranks that the analysis selects. It fails if the profile cannot give efficiencies at all, or
    /// lacks ranks that were asked for.
    pub(super) fn covered_threads(&self, Analysis { ranks, .. }: &Analysis) -> Result<CoveredThreads, Error> {
        let anchor = self.anchor();
        if popmeter_cube::algebra::is_difference(anchor) {
            return Err(Error::Difference);
        }
        if !self.known_metrics().has(Metric::Time) {
            return Err(Error::NoTime);
        }
        let present = || {
            let threads = anchor.locations.iter().filter(|location| is_cpu_thread(anchor, location));
            threads.map(|thread| anchor.groups[thread.group].rank)
        };
        if present().next().is_none() {
            return Err(Error::NoThreads);
        }
        match ranks.iter().flat_map(RankSet::parts).find(|part| !present().any(|rank| part.contains(rank))) {
            Some(wanted) => Err(Error::NoSuchRanks { wanted, present: present().collect() }),
            None => Ok(CoveredThreads::new(anchor, |rank| ranks.as_ref().is_none_or(|ranks| ranks.contains(rank)))),
        }
    }

    fn replay_record(&self) -> Result<Option<ReplayRecord>, Error> {
        let record = self.member(REPLAY_MEMBER)?.map(|json| serde_json::from_slice(&json)).transpose();
        Ok(record.map_err(|error| popmeter_cube::Error::Damaged(format!("{REPLAY_MEMBER}: {error}")))?)
    }

    /// The messages, bytes and waiting time of each pair of ranks, as CSV without control characters.
    pub fn pairs(&self) -> Result<String, Error> {
        let bytes =
            self.member(PAIRS_MEMBER)?.ok_or(if is_own(self.anchor()) { Error::NoReplay } else { Error::NoPairs })?;
        let text = String::from_utf8_lossy(&bytes);
        Ok(text.lines().filter(|line| !line.is_empty()).map(|line| popmeter_cube::storable(line) + "\n").collect())
    }

    /// What a reader of [`Self::pairs`] must know, if not all of its figures are exact and for the whole run.
    pub fn note_on_pairs(&self) -> Result<Option<&'static str>, Error> {
        Ok(self.replay_record()?.and_then(|ReplayRecord { replay, .. }| match replay {
            _ if replay.sampled => {
                Some("messages and bytes are exact, and the seconds waited are estimates from windows.")
            }
            _ if replay.covers_only_start() => Some("these figures cover only the start of the run."),
            _ => None,
        }))
    }
}

/// Reads a `.cubex` file and gives its [`Profile::report`].
pub fn report(file: impl Read + Seek, selection: &Selection) -> Result<Report, Error> {
    Profile::read(file)?.report(selection)
}

/// Reads a `.cubex` file and gives its [`Profile::pairs`].
pub fn pairs(file: impl Read + Seek) -> Result<String, Error> {
    Profile::read(file)?.pairs()
}
