//! Feeds a [`Fold`] from a file.

use std::io::{Read, Seek};

use crate::convention::{GPU_COMPUTATION_METRIC, PAIRS_MEMBER, REPLAY_MEMBER, SLICES_MEMBER, is_own};
use crate::threads::{Threads, is_accelerator, is_cpu_thread};
use crate::{Analysis, Error, Executable, Fold, Gpu, Profile, Ranks, ReplayRecord, Report, Selection};

const SAMPLED_PHASES: &str = "A function's figures rest on its samples: with n on each thread, they are off by some \
    1/sqrt(n). Those of marked and parallel regions are exact.";

impl<R: Read + Seek> Profile<R> {
    pub fn report(&self, selection: &Selection) -> Result<Report, Error> {
        self.analyse(&selection.clone().into())
    }

    pub fn analyse(&self, analysis: &Analysis) -> Result<Report, Error> {
        let threads = self.threads(analysis)?;
        let mut fold = Fold::for_analysis(&threads.anchor, analysis)?;
        let all_threads = self.anchor().locations.iter().filter(|location| is_cpu_thread(self.anchor(), location));
        fold.lacks_ranks = all_threads.count() > threads.anchor.locations.len();
        for metric in 0..self.anchor().metrics.len() {
            if fold.uses(metric) {
                self.rows(metric, |cnode, row| fold.add(metric, cnode, &threads.row(row)))?;
            }
        }
        let slices = self.member(SLICES_MEMBER)?.unwrap_or_default();
        crate::slices::read(&slices, self.anchor().locations.len(), |slice, class, nanos| {
            fold.add_slice(slice, class, &threads.pick(nanos));
        })?;
        let gpu = if analysis.ranks.is_none() { self.gpu(&fold.focus.mask)? } else { None };
        let describe = |(name, ranks): (String, Ranks)| {
            let ranks =
                threads.anchor.groups.iter().map(|group| group.rank).filter(|&rank| ranks.contains(rank)).collect();
            Some(Executable { name, efficiencies: fold.efficiencies_of(&threads.anchor, &ranks)?, ranks })
        };
        let by_executable = analysis.by_executable.then(|| self.executables()).transpose()?;
        let by_executable = by_executable.map(|executables| executables.into_iter().filter_map(describe).collect());
        let mut report = match analysis.period {
            Some(period) => fold.finish_period(&threads.anchor, self.record()?, period)?,
            None => fold.finish(&threads.anchor, self.record()?),
        };
        let by_region = analysis.by_region.then(|| self.phases(analysis, report.runtime)).transpose()?;
        if by_region.iter().flatten().any(|phase| phase.efficiencies.samples > Some(0)) {
            report.notes.push(SAMPLED_PHASES.into());
        }
        let highest = self.anchor().groups.iter().map(|group| group.rank).max().unwrap_or(0);
        report.selected_ranks = report.selected_ranks.map(|ranks| ranks.up_to(highest));
        Ok(Report { gpu, by_region, by_executable, ..report })
    }

    pub(crate) fn threads(&self, Analysis { ranks, .. }: &Analysis) -> Result<Threads<'_>, Error> {
        let anchor = self.anchor();
        if popmeter_cube::algebra::is_difference(anchor) {
            return Err(Error::Difference);
        }
        anchor.metric("time").ok_or(Error::NoTime)?;
        let present = || {
            let threads = anchor.locations.iter().filter(|location| is_cpu_thread(anchor, location));
            threads.map(|thread| anchor.groups[thread.group].rank)
        };
        present().next().ok_or(Error::NoThreads)?;
        match ranks.iter().flat_map(Ranks::parts).find(|part| !present().any(|rank| part.contains(rank))) {
            Some(wanted) => Err(Error::NoSuchRanks { wanted, present: present().collect() }),
            None => Ok(Threads::new(anchor, |rank| ranks.as_ref().is_none_or(|ranks| ranks.contains(rank)))),
        }
    }

    fn record(&self) -> Result<Option<ReplayRecord>, Error> {
        let record = self.member(REPLAY_MEMBER)?.map(|json| serde_json::from_slice(&json)).transpose();
        Ok(record.map_err(|error| popmeter_cube::Error::Damaged(format!("{REPLAY_MEMBER}: {error}")))?)
    }

    fn gpu(&self, mask: &[bool]) -> Result<Option<Gpu>, Error> {
        let anchor = self.anchor();
        let streams = anchor.locations.iter().filter(|location| is_accelerator(anchor, location)).count();
        let mut computation = 0.0;
        if let Some(metric) = anchor.metric(GPU_COMPUTATION_METRIC) {
            self.rows(metric, |cnode, row| computation += if mask[cnode] { row.reals().sum() } else { 0.0 })?;
        }
        Ok((streams > 0).then_some(Gpu { streams, computation }))
    }

    /// Who has talked to whom, as CSV.
    pub fn pairs(&self) -> Result<String, Error> {
        let bytes =
            self.member(PAIRS_MEMBER)?.ok_or(if is_own(self.anchor()) { Error::NoReplay } else { Error::NoPairs })?;
        let text = String::from_utf8_lossy(&bytes);
        Ok(text.lines().filter(|line| !line.is_empty()).map(|line| popmeter_cube::storable(line) + "\n").collect())
    }
}
