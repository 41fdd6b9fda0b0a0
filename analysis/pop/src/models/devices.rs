//! POP's efficiencies for accelerators, as the tool TALP defines them. Device Parallel Efficiency is the product of Load
//! Balance, Communication and Orchestration. Offload Efficiency is a factor of the host's Parallel Efficiency.

use popmeter_metrics::TimeClass;
use serde::Serialize;

use super::time_split::TimeSplit;
use crate::numeric::{max, ratio, total};

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct DeviceModel {
    /// The devices' mean time in kernels / runtime.
    pub parallel: Option<f64>,
    /// Mean time in kernels / largest time in kernels.
    pub load_balance: Option<f64>,
    /// Largest time in kernels / largest busy time, which includes copies.
    pub communication: Option<f64>,
    /// Largest busy time / runtime.
    pub orchestration: Option<f64>,
    /// Largest time in kernels / runtime, which is Communication times Orchestration. POP's assessments call this
    /// Orchestration, and so have only two factors.
    pub pop_orchestration: Option<f64>,
}

impl DeviceModel {
    /// Takes each device's time in kernels, and its busy time if that is known.
    pub(crate) fn new(kernels: &[f64], busy: Option<&[f64]>, runtime: f64) -> Self {
        // The device and the host are timed apart, so a device that is always busy can exceed the runtime by a little.
        let most = max(kernels.iter().copied()).min(runtime);
        let mean = (total(kernels) / kernels.len() as f64).min(most);
        let busiest = busy.map(|busy| max(busy.iter().copied()).min(runtime).max(most));
        Self {
            parallel: ratio(mean, runtime),
            load_balance: ratio(mean, most),
            communication: busiest.and_then(|busiest| ratio(most, busiest)),
            orchestration: busiest.and_then(|busiest| ratio(busiest, runtime)),
            pop_orchestration: ratio(most, runtime),
        }
    }
}

/// The host threads' time in computation and OpenMP, idle workers included, divided by the same plus their time in GPU
/// runtimes.
pub fn offload_efficiency(time: &TimeSplit) -> Option<f64> {
    let classes = [TimeClass::Useful, TimeClass::OpenMp, TimeClass::Idle, TimeClass::ThreadWait];
    let on_host: f64 = classes.into_iter().filter_map(|class| time.get(class)).sum();
    ratio(on_host, on_host + time.get(TimeClass::Gpu)?)
}
