//! Builds small profiles from call paths and rows.

use std::collections::BTreeMap;
use std::io::Cursor;

use popmeter_cube::{Anchor, Cnode, Group, Location, Metric, Region, Row, SystemNode, Writer};
use popmeter_metrics::IdealNetwork;
use popmeter_pop::convention::attribute;
use popmeter_pop::{Analysis, Profile, Report};

pub type InMemoryProfile = Profile<Cursor<Vec<u8>>>;

pub struct GeneratedProfile {
    pub anchor: Anchor,
    /// By metric and cnode.
    rows: BTreeMap<(usize, usize), Vec<f64>>,
    pub members: Vec<(&'static str, String)>,
}

/// A name tells the paradigm and the role, unless they follow it, as in `kernel|cuda|function`.
fn region(name: &str) -> Region {
    let (name, paradigm, role) = match name.split('|').collect::<Vec<_>>()[..] {
        [name, paradigm, role] => (name, paradigm, role),
        _ if name.starts_with("MPI_") => (name, "mpi", "function"),
        _ if name.starts_with("!$omp parallel") => (name, "openmp", "parallel"),
        _ if name.starts_with("!$omp implicit barrier") => (name, "openmp", "implicit barrier"),
        _ if name.starts_with('[') || name == "app" => (name, "measurement", "artificial"),
        _ => (name, "sampling", "function"),
    };
    Region { name: name.into(), paradigm: paradigm.into(), role: role.into(), ..Region::default() }
}

impl GeneratedProfile {
    /// Of another tool, with this many threads in each rank.
    pub fn foreign(threads: &[u32]) -> Self {
        let mut anchor = Anchor::default();
        anchor.system.push(SystemNode { parent: None, name: "n0".into(), class: "node".into() });
        for (group, &threads) in threads.iter().enumerate() {
            anchor.groups.push(Group { node: 0, name: "MPI Rank".into(), rank: group as u32, kind: "process".into() });
            let thread = |rank| Location { group, name: "Thread".into(), rank, kind: "thread".into() };
            anchor.locations.extend((0..threads).map(thread));
        }
        anchor.regions.push(region("app"));
        anchor.cnodes.push(Cnode::default());
        Self { anchor, rows: BTreeMap::new(), members: Vec::new() }
    }

    /// Of popmeter, without a replay.
    pub fn own(threads: &[u32]) -> Self {
        let mut run = Self::foreign(threads).attribute(attribute::FORMAT, "1");
        for metric in ["time", "comp", "mpi", "omp_time", "popmeter_omp_longest_computation"] {
            run.metric(metric);
        }
        run
    }

    pub fn attribute(mut self, key: &str, value: &str) -> Self {
        self.anchor.attributes.insert(key.into(), value.into());
        self
    }

    pub fn computing(self, path: &str, times: &[f64]) -> Self {
        self.add(path, "time comp", times)
    }

    pub fn in_mpi(self, path: &str, times: &[f64]) -> Self {
        self.add(path, "time mpi", times)
    }

    /// As if it had been replayed, with this time of each master on the ideal network.
    pub fn ideal(mut self, path: &str, times: &[f64]) -> Self {
        self.metric("mpi_latesender");
        self.add(path, &IdealNetwork::ALL.map(|network| network.metric().name()).join(" "), times)
    }

    pub fn report(&self) -> Report {
        self.analyse(&Analysis::default())
    }

    #[track_caller]
    pub fn analyse(&self, analysis: &Analysis) -> Report {
        self.open().analyse(analysis).unwrap()
    }

    pub fn metric(&mut self, name: &str) -> usize {
        self.anchor.metric(name).unwrap_or_else(|| {
            self.anchor.metrics.push(Metric { name: name.into(), title: name.into(), ..Metric::default() });
            self.anchor.metrics.len() - 1
        })
    }

    /// New paths must come in pre-order.
    fn cnode(&mut self, path: &str) -> usize {
        path.split('/').filter(|name| !name.is_empty()).map(region).fold(0, |parent, region| {
            let Anchor { regions, cnodes, .. } = &mut self.anchor;
            let region = regions.iter().position(|known| *known == region).unwrap_or_else(|| {
                regions.push(region);
                regions.len() - 1
            });
            let cnode = Cnode { parent: Some(parent), region, site: None };
            cnodes.iter().position(|known| *known == cnode).unwrap_or_else(|| {
                cnodes.push(cnode);
                cnodes.len() - 1
            })
        })
    }

    /// Adds a value for each location to each of the metrics, which spaces separate.
    pub fn add(mut self, path: &str, metrics: &str, values: &[f64]) -> Self {
        let cnode = self.cnode(path);
        for metric in metrics.split(' ') {
            let key = (self.metric(metric), cnode);
            let row = self.rows.entry(key).or_insert_with(|| vec![0.0; values.len()]);
            for (sum, value) in row.iter_mut().zip(values) {
                *sum += value;
            }
        }
        self
    }

    pub fn bytes(&self) -> Vec<u8> {
        let mut writer = Writer::new(Cursor::new(Vec::new()));
        for (&(metric, cnode), row) in &self.rows {
            writer.row(&self.anchor, metric, cnode, &Row::Real(row.clone())).unwrap();
        }
        for (name, text) in &self.members {
            writer.text(name, text.len() as u64, text).unwrap();
        }
        writer.finish(&self.anchor).unwrap().into_inner()
    }

    pub fn open(&self) -> InMemoryProfile {
        Profile::read(Cursor::new(self.bytes())).unwrap()
    }
}
