//! The ideal networks on which the replay re-times a run. All have no latency and unlimited bandwidth.

use crate::metric::Metric;

declare_enum! {
    pub enum IdealNetwork {
        /// Large and synchronous sends wait for their receive. The standard and the multiplicative model use this.
        Rendezvous,
        /// No send waits for its receive. This is for comparing with other tools.
        Eager,
        /// Like `Rendezvous`, but MPI calls inside OpenMP parallel regions keep their measured length. The additive
        /// model and Cube's use this.
        OutsideRegions,
    }
}

impl IdealNetwork {
    /// The metric that holds each master thread's time on this network.
    pub const fn metric(self) -> Metric {
        match self {
            Self::Rendezvous => Metric::IdealTime,
            Self::Eager => Metric::IdealTimeEager,
            Self::OutsideRegions => Metric::IdealTimeOutsideRegions,
        }
    }
}
