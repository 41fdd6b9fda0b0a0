//! What the efficiencies are computed from: a few sums over call paths for each location.

use popmeter_cube::Anchor;
use popmeter_metrics::{IdealNetwork, Metric, TimeClass, WaitState};

use crate::convention::counter;
use crate::input::metrics::KnownMetrics;
use crate::numeric::accumulate;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Quantity {
    Time,
    Class(TimeClass),
    Ideal(IdealNetwork),
    MpiIo,
    LongestComputation,
    CubeWaits,
    Samples,
    Instructions,
    Cycles,
}

impl Quantity {
    pub const USEFUL: Self = Self::Class(TimeClass::Useful);
    pub const MPI: Self = Self::Class(TimeClass::Mpi);
    pub const OPENMP: Self = Self::Class(TimeClass::OpenMp);
    pub const IDLE: Self = Self::Class(TimeClass::Idle);
    pub const IO: Self = Self::Class(TimeClass::Io);

    const PLAIN: usize = 7;
    const COUNT: usize = Self::PLAIN + TimeClass::COUNT + IdealNetwork::COUNT;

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
            Self::Class(class) => Self::PLAIN + class as usize,
            Self::Ideal(network) => Self::PLAIN + TimeClass::COUNT + network as usize,
        }
    }

    const fn is_summed_in_regions(self) -> bool {
        matches!(self, Self::Time | Self::USEFUL | Self::MPI | Self::IO)
    }

    pub fn of_metrics(anchor: &Anchor, metrics: &KnownMetrics) -> Vec<Option<Self>> {
        let of = |(index, definition): (usize, &popmeter_cube::Metric)| match &*definition.name {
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
            Metric::OmpLongestComputation => Some(Self::LongestComputation),
            Metric::Samples => Some(Self::Samples),
            _ if WaitState::ALL.into_iter().any(is_cube_wait) => Some(Self::CubeWaits),
            _ => match IdealNetwork::ALL.into_iter().find(|network| network.metric() == metric) {
                Some(network) => Some(Self::Ideal(network)),
                None => TimeClass::summed_from(metric).map(Self::Class),
            },
        }
    }
}

#[derive(Clone)]
pub(crate) struct LocationSums {
    all: [Vec<f64>; Quantity::COUNT],
    in_regions: [Vec<f64>; Quantity::COUNT],
}

impl Default for LocationSums {
    fn default() -> Self {
        Self { all: [const { Vec::new() }; Quantity::COUNT], in_regions: [const { Vec::new() }; Quantity::COUNT] }
    }
}

impl LocationSums {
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

    #[inline]
    pub fn in_regions(&self, quantity: Quantity, location: usize) -> f64 {
        debug_assert!(quantity.is_summed_in_regions());
        self.in_regions[quantity.index()].get(location).copied().unwrap_or(0.0)
    }

    #[inline]
    pub fn of(&self, quantity: Quantity) -> &[f64] {
        &self.all[quantity.index()]
    }
}
