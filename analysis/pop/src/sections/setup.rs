//! How the run was set up, for a reader who was not there.

use std::collections::{BTreeMap, BTreeSet};

use popmeter_cube::Anchor;
use serde::Serialize;

use crate::convention::setup;
use crate::models::teams::RankTeams;

/// The most hosts that are named.
const LISTED_HOSTS: usize = 16;

/// Each text is `None` if the profile does not have it. All but the hosts, threads and binding are those of rank 0.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Setup {
    pub command: Option<String>,
    /// When the run started, in UTC.
    pub start: Option<String>,
    /// The names of the first few hosts.
    pub hosts: Vec<String>,
    pub processor: Option<String>,
    /// The width of its widest floating-point vectors.
    pub vector_bits: Option<u16>,
    /// The models of all ranks' GPUs.
    pub gpu: Option<String>,
    pub mpi: Option<String>,
    pub openmp: Option<String>,
    /// The different numbers of threads that ranks have, in ascending order.
    pub threads_per_rank: Vec<usize>,
    /// The OpenMP settings in the environment.
    pub variables: BTreeMap<String, String>,
    /// For each of the first few ranks, the logical CPUs that its threads may use.
    pub binding: BTreeMap<u32, String>,
}

impl Setup {
    pub(crate) fn of(anchor: &Anchor, teams: &RankTeams) -> Self {
        let text = |key: &str| anchor.attributes.get(key).cloned();
        let nodes = BTreeSet::from_iter(anchor.groups.iter().map(|group| group.node));
        let variable = |name: &str| Some((name.to_owned(), text(&format!("{}{name}", setup::VARIABLE))?));
        let binding = |rank: u32| Some((rank, text(&format!("{}{rank}", setup::BINDING))?));
        let ranks = teams.by_rank.iter().map(|team| team.rank).filter(|&rank| rank < setup::BINDING_RANKS);
        Self {
            command: text(setup::COMMAND),
            start: text(setup::START),
            hosts: nodes.into_iter().take(LISTED_HOSTS).map(|node| anchor.system[node].name.clone()).collect(),
            processor: text(setup::PROCESSOR),
            vector_bits: text(setup::VECTOR_BITS).and_then(|bits| bits.parse().ok()),
            gpu: text(setup::GPU),
            mpi: text(setup::MPI),
            openmp: text(setup::OPENMP),
            threads_per_rank: Vec::from_iter(BTreeSet::from_iter(teams.by_rank.iter().map(|team| team.threads.len()))),
            variables: setup::VARIABLES.into_iter().filter_map(variable).collect(),
            binding: ranks.filter_map(binding).collect(),
        }
    }
}
