//! The rows of a scaling table for runs that use GPUs. They form a second tree, in which the devices take the place of the
//! threads, and their time in kernels that of the useful time.

use super::causes::Cause;
use super::size::{RunsOfSize, runtime};
use super::table::ScalingCell;
use crate::models::devices::DeviceModel;
use crate::numeric::ratio;
use crate::report::Report;

/// The key of the tree's root.
pub(super) const DEVICE_GLOBAL: &str = "gpu_global";

pub(super) struct DeviceRow {
    pub depth: usize,
    pub key: &'static str,
    pub name: &'static str,
    pub cause: Cause,
    value: RowValue,
}

type Factor = fn(&DeviceModel) -> Option<f64>;

enum RowValue {
    Global,
    /// A factor, and its denominator as a share of the runtime.
    Factor(Factor, Factor),
    ComputationScaling,
    Offload,
}

#[rustfmt::skip]
pub(super) const DEVICE_ROWS: [DeviceRow; 8] = {
    const fn row(depth: usize, key: &'static str, name: &'static str, cause: Cause, value: RowValue) -> DeviceRow {
        DeviceRow { depth, key, name, cause, value }
    }
    const WHOLE: Factor = |_| Some(1.0);
    use RowValue::{ComputationScaling, Factor as Of, Global, Offload};
    [
        row(0, DEVICE_GLOBAL, "Device Global Efficiency", Cause::Mixed, Global),
        row(1, "gpu_parallel", "Device Parallel Efficiency", Cause::Mixed, Of(|model| model.parallel, WHOLE)),
        row(2, "gpu_load_balance", "Load Balance", Cause::DeviceImbalance,
            Of(|model| model.load_balance, |model| model.pop_orchestration)),
        row(2, "gpu_pop_orchestration", "Orchestration with copies", Cause::IdleDevice,
            Of(|model| model.pop_orchestration, WHOLE)),
        row(3, "gpu_communication", "Communication", Cause::DeviceTransfers,
            Of(|model| model.communication, |model| model.orchestration)),
        row(3, "gpu_orchestration", "Orchestration", Cause::IdleDevice, Of(|model| model.orchestration, WHOLE)),
        row(1, "gpu_computation_scaling", "Device Computation Scaling", Cause::DeviceComputation, ComputationScaling),
        row(0, "gpu_offload", "Offload Efficiency", Cause::Mixed, Offload),
    ]
};

/// The runtime times the number of devices.
fn device_time(report: &Report) -> Option<f64> {
    Some(report.gpu.as_ref()?.devices? as f64 * runtime(report)?)
}

/// The time of all devices in kernels.
pub(super) fn in_kernels(report: &Report) -> Option<f64> {
    Some(report.gpu.as_ref()?.model.parallel? * device_time(report)?)
}

/// A factor's value in one run, and its denominator in seconds.
fn value_and_denominator(report: &Report, value: Factor, share: Factor) -> Option<(f64, f64)> {
    let model = &report.gpu.as_ref()?.model;
    Some((value(model)?, share(model)? * report.runtime))
}

impl DeviceRow {
    pub fn cell(&self, reference: &RunsOfSize, size: &RunsOfSize) -> Option<ScalingCell> {
        let against_reference = |figure: fn(&Report) -> Option<f64>| {
            let ideal = size.work * reference.mean(in_kernels)?.value;
            size.mean(in_kernels).and(size.mean(figure))?.map(|figure| ratio(ideal, figure))
        };
        match self.value {
            RowValue::Global => against_reference(device_time),
            RowValue::ComputationScaling => against_reference(in_kernels),
            RowValue::Factor(value, share) => size.quotient(|report| {
                value_and_denominator(report, value, share).map(|(value, time)| (value * time, time))
            }),
            RowValue::Offload => size.mean(Report::offload),
        }
    }

    /// The seconds that this efficiency costs the mean device.
    pub fn lost_time(&self, reference: &RunsOfSize, size: &RunsOfSize) -> Option<f64> {
        let denominator = |report: &Report| match self.value {
            RowValue::Global | RowValue::Offload => runtime(report),
            RowValue::ComputationScaling => Some(report.gpu.as_ref()?.model.parallel? * report.runtime),
            RowValue::Factor(value, share) => value_and_denominator(report, value, share).map(|(_, time)| time),
        };
        Some((1.0 - self.cell(reference, size)?.value) * size.mean(denominator)?.value)
    }
}
