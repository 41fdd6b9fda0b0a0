//! The input of the efficiencies: for each location, a few quantities summed over the call paths of the focus.

use popmeter_cube::Anchor;
use popmeter_metrics::{IdealNetwork, Metric, TimeClass, WaitState};

use crate::convention::counter;
use crate::input::metrics::KnownMetrics;
use crate::numeric::accumulate;

/// Something that is summed for each location. Several metrics may add to one quantity.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Quantity {
    /// All time, whatever its class.
    Time,
    /// The time in one class. A class that is added to [`TimeClass`] is summed without any change here.
    Class(TimeClass),
    /// A master's time on an ideal network, from the replay.
    Ideal(IdealNetwork),
    /// The error of that time on the usual network, if it is an estimate.
    IdealError,
    /// The part of the MPI time that is in MPI-IO reads and writes.
    MpiIo,
    /// The part of the MPI time that is in other calls on files, such as opening them.
    MpiFileManagement,
    /// On a master: the longest computation of any thread in each execution of a parallel region.
    LongestComputation,
    /// The time in the MPI wait states that Cube's formula for the ideal runtime knows.
    CubeWaits,
    /// The waiting in polling loops.
    PollingWaits,
    Samples,
    Instructions,
    Cycles,
}

impl Quantity {
    pub const USEFUL: Self = Self::Class(TimeClass::Useful);
    pub const MPI: Self = Self::Class(TimeClass::Mpi);
    pub const OPENMP: Self = Self::Class(TimeClass::OpenMp);
    pub const IDLE: Self = Self::Class(TimeClass::Idle);
    pub const GPU: Self = Self::Class(TimeClass::Gpu);
    pub const IO: Self = Self::Class(TimeClass::Io);

    /// The parts of the MPI time that are file I/O.
    pub const MPI_FILES: [Self; 2] = [Self::MpiIo, Self::MpiFileManagement];

    /// The number of variants without a field. They take the first indexes.
    const PLAIN: usize = 10;
    const COUNT: usize = Self::PLAIN + TimeClass::COUNT + IdealNetwork::COUNT;

    /// The position of this quantity in the arrays of [`LocationSums`].
    #[inline]
    const fn index(self) -> usize {
        match self {
            Self::Time => 0,
            Self::MpiIo => 1,
            Self::LongestComputation => 2,
            Self::CubeWaits => 3,
            Self::Samples => 4,
            Self::Instructions => 5,
            Self::Cycles => 6,
            Self::IdealError => 7,
            Self::PollingWaits => 8,
            Self::MpiFileManagement => 9,
            Self::Class(class) => Self::PLAIN + class as usize,
            Self::Ideal(network) => Self::PLAIN + TimeClass::COUNT + network as usize,
        }
    }

    /// Whether a formula or the advice also needs the part of this quantity inside OpenMP parallel regions.
    const fn is_summed_in_regions(self) -> bool {
        matches!(
            self,
            Self::Time | Self::USEFUL | Self::MPI | Self::GPU | Self::IO | Self::MpiIo | Self::MpiFileManagement
        )
    }

    /// For each metric of a profile, the quantity that it adds to, if any.
    pub fn of_metrics(anchor: &Anchor, metrics: &KnownMetrics) -> Vec<Option<Self>> {
        let of = |(index, definition): (usize, &popmeter_cube::MetricDefinition)| match &*definition.name {
            counter::INSTRUCTIONS => Some(Self::Instructions),
            counter::CYCLES => Some(Self::Cycles),
            _ => metrics.at(index).and_then(Self::of_metric),
        };
        anchor.metrics.iter().enumerate().map(of).collect()
    }

    fn of_metric(metric: Metric) -> Option<Self> {
        let is_cube_wait = |state: WaitState| state.is_in_cubes_formula() && state.metric() == metric;
        match metric {
            Metric::Time => Some(Self::Time),
            Metric::MpiIo => Some(Self::MpiIo),
            Metric::MpiFileManagement => Some(Self::MpiFileManagement),
            Metric::OmpLongestComputation => Some(Self::LongestComputation),
            Metric::IdealTimeError => Some(Self::IdealError),
            Metric::WaitInPollingLoop => Some(Self::PollingWaits),
            Metric::Samples => Some(Self::Samples),
            _ if WaitState::ALL.into_iter().any(is_cube_wait) => Some(Self::CubeWaits),
            _ => match IdealNetwork::ALL.into_iter().find(|network| network.metric() == metric) {
                Some(network) => Some(Self::Ideal(network)),
                None => TimeClass::summed_from(metric).map(Self::Class),
            },
        }
    }
}

/// The sum of each [`Quantity`] for each location. A quantity to which nothing was added is an empty vector, which
/// stands for zeros and takes no memory.
#[derive(Clone)]
pub(crate) struct LocationSums {
    all: [Vec<f64>; Quantity::COUNT],
    /// The part of `all` from cnodes inside parallel regions, for the quantities that need it.
    in_regions: [Vec<f64>; Quantity::COUNT],
}

impl Default for LocationSums {
    fn default() -> Self {
        Self { all: [const { Vec::new() }; Quantity::COUNT], in_regions: [const { Vec::new() }; Quantity::COUNT] }
    }
}

impl LocationSums {
    /// Adds a value for each location, from a cnode that is inside a parallel region or not.
    pub fn add(&mut self, quantity: Quantity, is_in_region: bool, values: &[f64]) {
        accumulate(&mut self.all[quantity.index()], values);
        if is_in_region && quantity.is_summed_in_regions() {
            accumulate(&mut self.in_regions[quantity.index()], values);
        }
    }

    pub fn add_all(&mut self, other: &Self) {
        let pairs = self.all.iter_mut().zip(&other.all).chain(self.in_regions.iter_mut().zip(&other.in_regions));
        for (sums, values) in pairs {
            accumulate(sums, values);
        }
    }

    #[inline]
    pub fn at(&self, quantity: Quantity, location: usize) -> f64 {
        self.of(quantity).get(location).copied().unwrap_or(0.0)
    }

    /// The part of a location's sum that is from inside parallel regions.
    #[inline]
    pub fn in_regions(&self, quantity: Quantity, location: usize) -> f64 {
        debug_assert!(quantity.is_summed_in_regions());
        self.in_regions[quantity.index()].get(location).copied().unwrap_or(0.0)
    }

    /// The sum of each location. It is empty if nothing was added.
    #[inline]
    pub fn of(&self, quantity: Quantity) -> &[f64] {
        &self.all[quantity.index()]
    }
}
