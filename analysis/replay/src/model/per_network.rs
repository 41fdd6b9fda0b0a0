//! One value for each ideal network, since the replay re-times the run on all of them at once.

use std::ops::{Index, IndexMut};

use borsh::{BorshDeserialize, BorshSerialize};
use popmeter_metrics::IdealNetwork;
use serde::{Deserialize, Serialize};

/// An array that is indexed by [`IdealNetwork`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, BorshSerialize, BorshDeserialize)]
pub struct PerNetwork<T>([T; IdealNetwork::COUNT]);

impl<T> PerNetwork<T> {
    #[inline]
    pub fn from_fn(value_on: impl FnMut(IdealNetwork) -> T) -> Self {
        Self(IdealNetwork::ALL.map(value_on))
    }
}

impl<T> Index<IdealNetwork> for PerNetwork<T> {
    type Output = T;

    #[inline]
    fn index(&self, network: IdealNetwork) -> &T {
        &self.0[network as usize]
    }
}

impl<T> IndexMut<IdealNetwork> for PerNetwork<T> {
    #[inline]
    fn index_mut(&mut self, network: IdealNetwork) -> &mut T {
        &mut self.0[network as usize]
    }
}

/// One instant of the run as it would be on each ideal network, in nanoseconds from the start of the measurement
/// window.
pub type IdealTimes = PerNetwork<u64>;
