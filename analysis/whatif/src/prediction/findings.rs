//! Predicts what the cure of each finding of a report would gain.

use popmeter_pop::{CodeOwners, Finding, HiddenLoss, IssuePattern, PredictedGain, Report, inside_regions, path_names};
use rayon::prelude::*;

use super::Predictor;
use super::change::{Change, PathSet, Peers};
use crate::graph::activities::PathKind;

impl Predictor<'_> {
    /// `report` must be on the whole run.
    pub fn add_to_findings(&self, report: &mut Report) {
        let threads_per_rank = report.locations as f64 / report.ranks.max(1) as f64;
        report.advice.findings.par_iter_mut().for_each(|finding| {
            finding.predicted = self.cure_of(finding, threads_per_rank).map(|(words, change)| {
                let prediction = self.predict(&[change]);
                PredictedGain {
                    change: words,
                    gain: prediction.measured - prediction.predicted,
                    error: prediction.error,
                    is_uncertain: !prediction.warnings.is_empty(),
                }
            });
        });
    }

    /// The places of a finding, or the whole program if it has none that hold most of its loss.
    fn places(&self, finding: &Finding) -> PathSet {
        let anchor = self.run.anchor;
        let is_everywhere = finding.spread_out || finding.call_paths.is_empty();
        let is_place = |cnode: usize| {
            let ends_here =
                finding.call_paths.iter().filter(|it| it.path.last() == Some(&anchor.region_of(cnode).name));
            ends_here.into_iter().any(|place| path_names(anchor, cnode).ends_with(&place.path))
        };
        PathSet::with_callees(anchor, (0..anchor.cnodes.len()).map(|cnode| is_everywhere || is_place(cnode)).collect())
    }

    /// The change that stands for a finding's cure, and its words. `None` if the model has no such change.
    fn cure_of(&self, finding: &Finding, threads_per_rank: f64) -> Option<(&'static str, Change)> {
        let (anchor, kinds) = (self.run.anchor, &self.run.activities.kinds);
        let places = self.places(finding);
        let among_places = |is_wanted: &dyn Fn(usize) -> bool| {
            PathSet::only((0..kinds.len()).map(|cnode| places.inside[cnode] && is_wanted(cnode)).collect())
        };
        let hidden = CodeOwners::new(anchor).hidden;
        let gone = |is_wanted: &dyn Fn(usize) -> bool| Change::Faster(among_places(is_wanted), 1.0);
        use IssuePattern::{
            FormattedIo, IoBandwidth, IoBound, IoVolume, LoadImbalance, MemoryManagement, SerialCode, SerialPhase,
            SmallIo, ThreadImbalance, UnevenSpeed,
        };
        Some(match finding.pattern {
            LoadImbalance | UnevenSpeed | SerialPhase => {
                ("that work is spread evenly over the ranks", Change::Balance(places, Peers::Ranks))
            }
            ThreadImbalance => {
                ("that work is spread evenly over each rank's threads", Change::Balance(places, Peers::Threads))
            }
            SerialCode => {
                let in_region = inside_regions(anchor);
                let serial = among_places(&|cnode| !in_region[cnode] && kinds[cnode] == PathKind::Code);
                ("all threads share that work perfectly", Change::Faster(serial, 1.0 - 1.0 / threads_per_rank))
            }
            IoBound | IoBandwidth | IoVolume | SmallIo => {
                ("those file calls take no time", gone(&|cnode| kinds[cnode] == PathKind::File))
            }
            FormattedIo => {
                let is_text =
                    |cnode: usize| hidden[cnode] == Some(HiddenLoss::Formatting) || kinds[cnode] == PathKind::File;
                ("that formatting and its file calls take no time", gone(&is_text))
            }
            // Page faults are also lost in the program's own code, so both kinds go by the share of the places' time.
            _ if finding.is_bound || finding.pattern == MemoryManagement => {
                let code = among_places(&|cnode| kinds[cnode] != PathKind::Mpi);
                let times = self.run.activities.time_by_thread(|cnode| code.inside[cnode]);
                let mean = self.counted(&times).sum::<f64>() / self.counted(&times).count() as f64 / 1e9;
                let share = (finding.saving? / mean).min(1.0);
                ("all of that time is saved", Change::Faster(code, Some(share).filter(|_| mean > 0.0)?))
            }
            _ => return None,
        })
    }
}
