//! Decides which metrics another tool's profile is shown with, and what each is made from.

use std::collections::{BTreeSet, HashMap};

use popmeter_cube::{Anchor, Metric, Storage, ValueType};

use super::classes::{class, class_on_device};
use super::tree::{self, Entry, Rule, TREE};
use crate::convention::{GPU_COMPUTATION_METRIC, counter, io};
use crate::threads::is_accelerator;
use crate::waits::WAIT_STATES;

/// The names that Score-P gives to events of perf.
const PERF_EVENTS: [(&str, &str); 3] =
    [("instructions", counter::INSTRUCTIONS), ("cycles", counter::CYCLES), ("cpu-cycles", counter::CYCLES)];

/// A formula for a metric's row at any cnode.
#[derive(Clone, Debug)]
pub enum Source {
    /// A metric of the file.
    Stored(usize),
    Sum(Vec<Source>),
    /// The first less the second.
    Less(Box<[Source; 2]>),
    /// Only where the region's class lies within this metric.
    Within(&'static str, Box<Source>),
    /// Only where counters stand for useful time.
    Counted(Box<Source>),
    /// Only on CPU threads.
    OnCpus(Box<Source>),
    /// Workers' idle time, from a time that holds none: in parallel regions only, or everywhere.
    Limited(Box<Source>),
    Idle(Box<Source>),
    /// From the critical path and from the work.
    CriticalImbalance(Box<[Source; 2]>),
}

impl Source {
    fn less(self, part: Option<Self>) -> Self {
        match part {
            Some(part) => Self::Less(Box::new([self, part])),
            None => self,
        }
    }

    fn within(self, metric: &'static str) -> Self {
        Self::Within(metric, Box::new(self))
    }
}

struct Shown {
    metric: Metric,
    parent: Option<String>,
    source: Source,
}

struct Remapper<'a> {
    anchor: &'a Anchor,
    /// The file's metrics that can be read, by name.
    stored: HashMap<&'a str, usize>,
    /// Those of the regions that are called.
    classes: BTreeSet<&'static str>,
    has_workers: bool,
}

/// `has_idle` says whether the file's `time` holds the workers' idle time already.
pub fn remapped(anchor: &Anchor, has_idle: bool) -> (Vec<Metric>, Vec<Source>) {
    let is_idleness = |name: &str| ["omp_idle_threads", "omp_limited_parallelism"].contains(&name);
    let readable = anchor.metrics.iter().zip(0..).filter(|(metric, _)| metric.storage != Storage::Absent);
    let stored =
        readable.map(|(metric, index)| (&*metric.name, index)).filter(|(name, _)| has_idle || !is_idleness(name));
    let called = || anchor.cnodes.iter().map(|cnode| &anchor.regions[cnode.region]);
    let has_device = anchor.locations.iter().any(|location| is_accelerator(anchor, location));
    let remapper = Remapper {
        anchor,
        stored: stored.collect(),
        classes: called().map(class).chain(called().filter_map(class_on_device).filter(|_| has_device)).collect(),
        has_workers: called().any(|region| region.paradigm == "openmp"),
    };
    let mut shown: Vec<_> = TREE.iter().filter_map(|entry| remapper.known(entry)).collect();
    let mut others: Vec<_> = remapper.stored.values().copied().collect();
    others.retain(|&metric| TREE.iter().all(|entry| entry.0 != anchor.metrics[metric].name));
    others.sort_unstable();
    shown.extend(others.into_iter().map(|metric| remapper.other(metric)));
    in_pre_order(shown)
}

impl Remapper<'_> {
    fn stored(&self, name: &str) -> Option<Source> {
        self.stored.get(name).copied().map(Source::Stored)
    }

    /// Time without idleness.
    fn own_time(&self) -> Option<Source> {
        Some(self.stored("time")?.less(self.stored("omp_idle_threads")))
    }

    /// Whether the metric lies below `comp` in the file, as I/O does in Score-P's.
    fn is_in_comp(&self, name: &str) -> bool {
        let parent = self.stored.get(name).and_then(|&metric| self.anchor.metrics[metric].parent);
        parent.is_some_and(|parent| self.anchor.metrics[parent].name == "comp")
    }

    fn has_class(&self, metric: &str) -> bool {
        self.classes.iter().any(|class| tree::is_within(class, metric))
    }

    fn of_class(&self, name: &'static str) -> Option<Source> {
        let is_due = match name {
            "execution" | "comp" | "overhead" => true,
            _ if name.starts_with("mpi") => self.has_class("mpi"),
            _ if name.starts_with("omp_") && name != "omp_target_time" => self.has_workers || self.has_class(name),
            _ => self.has_class(name),
        };
        let (time, management) = (self.own_time().filter(|_| is_due)?.within(name), self.stored("omp_management"));
        Some(match name {
            "comp" => time.less(management),
            "omp_time" => Source::Sum([Some(time), management].into_iter().flatten().collect()),
            _ => time,
        })
    }

    fn source(&self, &(name, _, _, rule): &Entry) -> Option<Source> {
        let in_class = |metric, class| Some(self.stored(metric).filter(|_| self.has_class(class))?.within(class));
        let idle = || self.own_time().filter(|_| self.has_workers).map(Box::new);
        match (name, self.stored(name)) {
            ("time", Some(time)) if self.has_workers && self.stored("omp_idle_threads").is_none() => {
                Some(Source::Sum(vec![time, Source::Idle(idle()?)]))
            }
            ("comp", Some(comp)) => {
                Some(Source::OnCpus(Box::new(comp.less(self.stored(io::TIME).filter(|_| self.is_in_comp(io::TIME))))))
            }
            // Score-P counts the bytes of MPI's file calls there too.
            (io::BYTES_READ | io::BYTES_WRITTEN, Some(bytes)) => {
                let has_io = self.has_class(io::TIME) || self.stored(io::TIME).is_some();
                has_io.then(|| bytes.less(in_class(name, "mpi")))
            }
            (_, Some(stored)) => Some(stored),
            ("omp_idle_threads", _) => idle().map(Source::Idle),
            ("omp_limited_parallelism", _) => idle().map(Source::Limited),
            (io::OPERATIONS, _) => in_class("visits", io::TIME),
            ("mpi_file_ops", _) => {
                let calls: Vec<_> =
                    ["mpi_io", "mpi_mgmt_file"].iter().filter_map(|of| in_class("visits", of)).collect();
                (!calls.is_empty()).then_some(Source::Sum(calls))
            }
            ("mpi_file_irbytes", _) => in_class(io::BYTES_READ, "mpi_io_individual"),
            ("mpi_file_iwbytes", _) => in_class(io::BYTES_WRITTEN, "mpi_io_individual"),
            ("mpi_file_crbytes", _) => in_class(io::BYTES_READ, "mpi_io_collective"),
            ("mpi_file_cwbytes", _) => in_class(io::BYTES_WRITTEN, "mpi_io_collective"),
            ("critical_path_imbalance", _) => {
                let not_work = WAIT_STATES.iter().chain(&["omp_management", "omp_ebarrier_wait", "omp_ibarrier_wait"]);
                let not_work = Source::Sum(not_work.filter_map(|name| self.stored(name)).collect());
                let work = self.own_time()?.less(Some(not_work));
                Some(Source::CriticalImbalance(Box::new([self.stored("critical_path")?, work])))
            }
            _ if rule == Rule::Class => self.of_class(name),
            _ if rule == Rule::Sum => {
                let children: Vec<_> =
                    TREE.iter().filter(|child| child.1 == name).filter_map(|child| self.source(child)).collect();
                (!children.is_empty()).then_some(Source::Sum(children))
            }
            _ => None,
        }
    }

    /// The nearest ancestor in the file that can be read.
    fn stored_parent(&self, metric: usize) -> Option<String> {
        let ancestors = std::iter::successors(Some(metric), |&metric| self.anchor.metrics[metric].parent);
        let mut names = ancestors.skip(1).map(|metric| &self.anchor.metrics[metric].name);
        names.find(|&name| self.stored.contains_key(&**name) || TREE.iter().any(|entry| entry.0 == name)).cloned()
    }

    fn known(&self, entry @ &(name, _, title, _): &Entry) -> Option<Shown> {
        let source = self.source(entry)?;
        let index = self.stored.get(name).copied();
        let (unit, value_type) = match name {
            _ if name.contains("bytes") => ("bytes", ValueType::COUNT),
            io::OPERATIONS | "mpi_file_ops" => ("occ", ValueType::COUNT),
            _ => ("sec", ValueType::Double),
        };
        let made =
            || Metric { name: name.into(), title: title.into(), unit: unit.into(), value_type, ..Metric::default() };
        // A remapped file has more levels than the table, and keeps them.
        let is_placed = |_: &usize| self.stored("execution").is_some() && !self.is_in_comp(name);
        let parent = match index.filter(is_placed) {
            Some(metric) => self.stored_parent(metric),
            None => tree::parent(name).map(String::from),
        };
        Some(Shown { metric: index.map_or_else(made, |metric| self.anchor.metrics[metric].clone()), parent, source })
    }

    fn other(&self, index: usize) -> Shown {
        let mut metric = self.anchor.metrics[index].clone();
        let standard = PERF_EVENTS.iter().find(|(perf, papi)| *perf == metric.name && !self.stored.contains_key(papi));
        standard.inspect(|(_, papi)| metric.name = (*papi).into());
        let source = match metric.name.starts_with("PAPI_") {
            true => Source::Counted(Box::new(Source::Stored(index))),
            false => Source::Stored(index),
        };
        let is_kernels = metric.name.ends_with("_kernel_executions") && self.has_class(GPU_COMPUTATION_METRIC);
        let parent = if is_kernels { Some(GPU_COMPUTATION_METRIC.into()) } else { self.stored_parent(index) };
        Shown { metric, parent, source }
    }
}

fn in_pre_order(shown: Vec<Shown>) -> (Vec<Metric>, Vec<Source>) {
    let places: HashMap<_, _> = shown.iter().zip(0..).map(|(shown, place)| (&*shown.metric.name, place)).collect();
    let (mut roots, mut children) = (Vec::new(), vec![Vec::new(); shown.len()]);
    for (place, metric) in shown.iter().enumerate().rev() {
        let parent = metric.parent.as_deref().and_then(|parent| places.get(parent));
        parent.map_or(&mut roots, |&parent: &usize| &mut children[parent]).push(place);
    }
    let (mut metrics, mut sources) = (Vec::new(), Vec::new());
    let mut pending: Vec<_> = roots.into_iter().map(|place| (place, None)).collect();
    while let Some((place, parent)) = pending.pop() {
        pending.extend(children[place].iter().map(|&child| (child, Some(metrics.len()))));
        metrics.push(Metric { parent, storage: Storage::Exclusive, ..shown[place].metric.clone() });
        sources.push(shown[place].source.clone());
    }
    (metrics, sources)
}
