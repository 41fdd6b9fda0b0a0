//! What the ranks know of their GPUs besides the profile's values, and whether that allows the devices' efficiencies.

use std::collections::BTreeSet;

use popmeter_pop::units::{count, seconds};
use popmeter_recording::GpuRecording;
use serde::{Deserialize, Serialize};

/// There are no efficiencies if a rank lacks more than this many per cent of its kernels and copies, or of its time.
const MAX_MISSING_PERCENT: u64 = 1;

#[derive(Default, Serialize, Deserialize)]
pub struct JobGpus {
    /// The devices' models.
    pub models: BTreeSet<String>,
    /// Why the lowest rank that lacks work on a device does so, and what to do about it.
    unmeasured: Option<String>,
    lost: u64,
    /// These two are the most that any rank has.
    late_nanos: u64,
    unreported_nanos: u64,
    lacks_too_much: bool,
    is_sampled_by_path: bool,
    /// The largest standard deviation of the busy time of a device that ranks share.
    pub error_nanos: u64,
}

impl JobGpus {
    pub fn of_rank(gpu: &GpuRecording, error_nanos: u64, window_nanos: u64) -> Self {
        let recorded: u64 = gpu.devices.iter().flat_map(|device| &device.work).map(|(_, totals)| totals.count).sum();
        Self {
            models: gpu.devices.iter().map(|device| device.identity.name.clone()).collect(),
            unmeasured: gpu.unmeasured.clone(),
            lost: gpu.lost,
            late_nanos: gpu.late_nanos,
            unreported_nanos: gpu.unreported_nanos,
            lacks_too_much: gpu.lost > recorded / 100 * MAX_MISSING_PERCENT
                || gpu.late_nanos + gpu.unreported_nanos > window_nanos / 100 * MAX_MISSING_PERCENT,
            is_sampled_by_path: gpu.is_sampled_by_path,
            error_nanos,
        }
    }

    pub fn merge(&mut self, other: Self) {
        self.models.extend(other.models);
        self.unmeasured = self.unmeasured.take().or(other.unmeasured);
        self.lost += other.lost;
        self.late_nanos = self.late_nanos.max(other.late_nanos);
        self.unreported_nanos = self.unreported_nanos.max(other.unreported_nanos);
        self.lacks_too_much |= other.lacks_too_much;
        self.is_sampled_by_path |= other.is_sampled_by_path;
        self.error_nanos = self.error_nanos.max(other.error_nanos);
    }

    /// Whether so much of the work on devices is missing that their efficiencies would mislead.
    pub fn is_incomplete(&self) -> bool {
        self.unmeasured.is_some() || self.lacks_too_much
    }

    pub fn notes(&self) -> Vec<String> {
        let consequence = if self.lacks_too_much {
            "so the devices have no efficiencies"
        } else {
            "so the devices seem a little less busy"
        };
        let mut notes = Vec::from_iter(self.unmeasured.clone());
        if self.lost > 0 {
            notes.push(format!(
                "The times of {} on a GPU are missing, {consequence}. The runtime has dropped them, or the work has failed.",
                count(self.lost, "operation")
            ));
        }
        if self.unreported_nanos > 0 {
            notes.push(format!(
                "Work on a GPU may be missing for the last {} of a rank, {consequence}. It had not ended, or the program was \
                 stopped before its records could be fetched. Wait for the device, and end with MPI_Finalize or exit.",
                seconds(self.unreported_nanos as f64 / 1e9)
            ));
        }
        if self.late_nanos > 0 {
            notes.push(format!(
                "Up to {} of a rank's work on a GPU was reported too late to be merged with that of other streams, \
                 {consequence}. That happens to a kernel that runs for as long as thousands of others. The times of \
                 single kernels are complete.",
                seconds(self.late_nanos as f64 / 1e9)
            ));
        }
        if self.is_sampled_by_path {
            notes.push(
                "The host's calls were so dense that the devices' busy and idle times in single call paths are estimates, \
                 from over 100,000 random moments. Their totals are exact."
                    .into(),
            );
        }
        notes
    }
}
