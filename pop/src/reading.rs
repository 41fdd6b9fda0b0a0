//! Feeds a [`Fold`] from a file.

use std::io::{Read, Seek};

use crate::convention::{GPU_COMPUTATION_METRIC, PAIRS_MEMBER, REPLAY_MEMBER, SLICES_MEMBER};
use crate::threads::{Threads, is_accelerator};
use crate::{Error, Fold, Gpu, Profile, ReplayRecord, Report, Selection};

impl<R: Read + Seek> Profile<R> {
    pub fn report(&self, selection: &Selection) -> Result<Report, Error> {
        let threads = Threads::new(self.anchor(), |_| true);
        let mut fold = Fold::new(&threads.anchor, selection)?;
        for metric in 0..self.anchor().metrics.len() {
            if fold.uses(metric) {
                self.rows(metric, |cnode, row| fold.add(metric, cnode, &threads.row(row)))?;
            }
        }
        fold.slices.read(&self.member(SLICES_MEMBER)?.unwrap_or_default())?;
        let gpu = self.gpu(&fold.mask)?;
        Ok(Report { gpu, ..fold.finish(&threads.anchor, self.record()?) })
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
        let bytes = self.member(PAIRS_MEMBER)?.ok_or(Error::NoReplay)?;
        let text = String::from_utf8_lossy(&bytes);
        Ok(text.lines().filter(|line| !line.is_empty()).map(|line| popmeter_cube::storable(line) + "\n").collect())
    }
}
