//! The I/O aspect: files, through POSIX or stdio and through MPI.

use popmeter_metrics::TimeClass;

use super::{Advice, Aspect, Check, Evidence, MOST_SHARE, Pattern};
use crate::efficiency::{max, ratio};
use crate::path_sums::Sum;
use crate::sums::Input;

const LEAST_BANDWIDTH: f64 = 0.8;

impl Evidence<'_> {
    pub(super) fn io(&self, advice: &mut Advice) {
        if self.report.time.get(TimeClass::Io).is_none() {
            let needs =
                self.measure("a run with POPMETER_IO=on", "a build with scorep --io=posix, or a run under popmeter");
            advice.lacks("File I/O outside MPI", needs);
        }
        // Workers stall while their master reads or writes alone.
        let lost = self.each(|team, _| {
            let serial_mpi_io = self.of_master(Input::MpiIo, team).min(self.stall(Input::Mpi, team));
            let stalled = (self.stall(Input::Io, team) + serial_mpi_io) * (1.0 - 1.0 / team.size());
            self.of_team(Input::Io, team)
                + self.of_team(Input::MpiIo, team)
                + stalled.min(self.of_team(Input::Idle, team))
        });
        let is_measured = self.report.time.get(TimeClass::Io).is_some() || self.mean(&lost) > 0.0;
        let share = Check::at_most(
            MOST_SHARE,
            "Share of time in file I/O",
            self.share(self.mean(&lost)).filter(|_| is_measured),
        );
        if !advice.looks_into(Aspect::Io, [share]) {
            return;
        }
        let longest = max(self
            .teams
            .threads()
            .map(|thread| self.sums.at(Input::Io, thread) + self.sums.at(Input::MpiIo, thread)));
        let achieved = self.report.io.bandwidth.filter(|_| self.report.period.is_none());
        let of_peak = achieved.zip(self.peaks.io_bandwidth).and_then(|(achieved, peak)| ratio(achieved, peak));
        let finding = match Check::at_least(LEAST_BANDWIDTH, "I/O bandwidth against its peak", of_peak) {
            Some(check) if check.fails() => {
                advice.find(Pattern::IoBandwidth, Some(check), longest * (1.0 - check.value))
            }
            Some(_) => advice.find(Pattern::IoVolume, share, longest),
            None => advice.find(Pattern::IoBound, share, longest),
        };
        if let Some(finding) = finding {
            let time =
                |cnode| self.paths.without_helpers(Sum::Io, cnode) + self.paths.without_helpers(Sum::MpiIo, cnode);
            finding.call_paths = self.blame(|cnode| time(cnode) / self.ranks.len() as f64);
            finding.ranks = self.standing_out(&lost);
        }
        if self.peaks.io_bandwidth.is_none() {
            advice.lacks("I/O bandwidth", "--peak-io, from a benchmark such as IOR with as many ranks");
        }
    }
}
