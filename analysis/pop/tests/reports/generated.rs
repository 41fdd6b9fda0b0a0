//! Builds small profiles from call paths and rows. A call path is written as `main/solve/MPI_Send`, and is below a root
//! named `app`. A row has one value for each thread of each rank.

use std::collections::BTreeMap;
use std::io::Cursor;

use popmeter_cube::{Anchor, Cnode, Group, Location, MetricDefinition, Region, Row, SystemNode, Writer};
use popmeter_metrics::IdealNetwork;
use popmeter_pop::convention::attribute;
use popmeter_pop::{Analysis, Profile, Report};

pub type InMemoryProfile = Profile<Cursor<Vec<u8>>>;

/// A profile that is being built.
pub struct GeneratedProfile {
    pub anchor: Anchor,
    /// The row of each pair of metric index and cnode.
    rows: BTreeMap<(usize, usize), Vec<f64>>,
    /// The name and the content of each extra file in the archive.
    pub members: Vec<(&'static str, String)>,
}

/// The region for one step of a call path. Its paradigm and role are guessed from the name, unless they follow it, as
/// in `kernel|cuda|function`. A library's function is written as `free in libc.so.6`.
fn region(name: &str) -> Region {
    let (name, library) = name.split_once(" in ").unwrap_or((name, ""));
    let (name, paradigm, role) = match name.split('|').collect::<Vec<_>>()[..] {
        [name, paradigm, role] => (name, paradigm, role),
        _ if name.starts_with("MPI_") => (name, "mpi", "function"),
        ["write" | "fprintf"] => (name, "io", "file io"),
        _ if name.starts_with("!$omp parallel") => (name, "openmp", "parallel"),
        _ if name.starts_with("!$omp implicit barrier") => (name, "openmp", "implicit barrier"),
        _ if name.starts_with('[') || name == "app" => (name, "measurement", "artificial"),
        _ => (name, "sampling", "function"),
    };
    Region {
        name: name.into(),
        paradigm: paradigm.into(),
        role: role.into(),
        library: library.into(),
        ..Region::default()
    }
}

impl GeneratedProfile {
    /// An empty profile of another tool. `threads` has the number of threads of each rank.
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

    /// An empty profile of popmeter, without a replay. `threads` has the number of threads of each rank.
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

    /// Adds useful time at a call path.
    pub fn computing(self, path: &str, times: &[f64]) -> Self {
        self.add(path, "time comp", times)
    }

    /// Adds useful time at a call path, with a sample for each 10 ms of it.
    pub fn sampled(self, path: &str, times: &[f64]) -> Self {
        self.computing(path, times).add(
            path,
            "popmeter_samples",
            &Vec::from_iter(times.iter().map(|time| 100.0 * time)),
        )
    }

    /// Adds MPI time at a call path.
    pub fn in_mpi(self, path: &str, times: &[f64]) -> Self {
        self.add(path, "time mpi", times)
    }

    /// Makes the profile look replayed, with these times at a call path on all ideal networks.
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

    /// The index of the metric with this name, which is defined if it is new.
    pub fn metric(&mut self, name: &str) -> usize {
        self.anchor.metric(name).unwrap_or_else(|| {
            self.anchor.metrics.push(MetricDefinition {
                name: name.into(),
                title: name.into(),
                ..MetricDefinition::default()
            });
            self.anchor.metrics.len() - 1
        })
    }

    /// The cnode of a call path, which is defined if it is new. A test must mention new paths in pre-order.
    pub fn cnode(&mut self, path: &str) -> usize {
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

    /// Adds a row at a call path to each of the `metrics`, whose names are separated by spaces. A value must be added
    /// to a metric's ancestors too, as in `time mpi`.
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

    /// The profile as a `.cubex` file.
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
