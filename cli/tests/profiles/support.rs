//! A synthetic run of two ranks with two threads each, and a directory to run the command in.
//!
//! Each array of four values is for rank 0's master and worker, and then rank 1's master and worker.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use popmeter_cube::{Anchor, Cnode, Group, Location, MetricDefinition, Region, Row, SystemNode, ValueType, Writer};
use popmeter_metrics::Metric::{CpuTime, IdealTime, IdealTimeOutsideRegions, OmpLongestComputation};
use popmeter_pop::convention::{self, attribute};
use popmeter_pop::{LineTableBuilder, SampledPosition};
use popmeter_recording::{FloatWidth, InstructionClass};
use serde_json::{Value, json};

/// The call tree. Each cnode has its parent's index, and its region's name, paradigm and role.
const CALLS: [(Option<usize>, &str, &str, &str); 9] = [
    (None, "app", "measurement", "artificial"),
    (Some(0), "[start-up]", "measurement", "artificial"),
    (Some(1), "MPI_Init", "mpi", "function"),
    (Some(0), "main", "sampling", "function"),
    (Some(3), "output", "sampling", "function"),
    (Some(3), "solve", "sampling", "function"),
    (Some(5), "parallel", "openmp", "parallel"),
    (Some(6), "barrier", "openmp", "implicit barrier"),
    (Some(5), "MPI_Recv", "mpi", "point2point"),
];

/// The tree of time metrics, as the parent's index and the unique name.
const TIMES: [(Option<usize>, &str); 6] = [
    (None, "time"),
    (Some(0), "comp"),
    (Some(0), "mpi"),
    (Some(2), "mpi_latesender"),
    (Some(0), "omp_time"),
    (Some(0), "omp_idle_threads"),
];

/// The metric, the cnode and the exclusive seconds of each row. After start-up the run takes 8 s, of which the four
/// threads compute for 4, 2, 7 and 4 s.
const SECONDS: [(&str, usize, [f64; 4]); 17] = [
    ("mpi", 2, [1.0, 0.0, 1.0, 0.0]),
    ("omp_idle_threads", 2, [0.0, 1.0, 0.0, 1.0]),
    ("comp", 4, [1.0, 0.0, 1.0, 0.0]),
    ("omp_idle_threads", 4, [0.0, 1.0, 0.0, 1.0]),
    ("comp", 6, [3.0, 2.0, 6.0, 4.0]),
    ("omp_time", 7, [0.0, 1.0, 0.0, 2.0]),
    ("mpi", 8, [4.0, 0.0, 1.0, 0.0]),
    ("mpi_latesender", 8, [3.0, 0.0, 0.0, 0.0]),
    ("omp_idle_threads", 8, [0.0, 4.0, 0.0, 1.0]),
    (OmpLongestComputation.name(), 6, [3.0, 0.0, 6.0, 0.0]),
    (IdealTime.name(), 4, [1.0, 0.0, 1.0, 0.0]),
    (IdealTime.name(), 6, [3.0, 0.0, 6.0, 0.0]),
    (IdealTime.name(), 8, [3.0, 0.0, 0.0, 0.0]),
    (IdealTimeOutsideRegions.name(), 4, [1.0, 0.0, 1.0, 0.0]),
    (IdealTimeOutsideRegions.name(), 6, [3.0, 0.0, 6.0, 0.0]),
    (IdealTimeOutsideRegions.name(), 8, [3.0, 0.0, 0.0, 0.0]),
    (CpuTime.name(), 0, [8.0; 4]),
];

/// A profile that a test may change before [`ProfileDirectory::with`] writes it.
pub struct FixtureRun {
    pub anchor: Anchor,
    /// The values, by the index of the metric and the cnode.
    pub rows: BTreeMap<(usize, usize), Row>,
    /// The extra files of the archive, by name.
    pub members: BTreeMap<&'static str, String>,
}

impl FixtureRun {
    /// The run of [`SECONDS`], with all times multiplied by `slowness`.
    pub fn new(slowness: f64) -> Self {
        let mut run = Self { anchor: anchor(), rows: BTreeMap::new(), members: members(slowness) };
        for (name, cnode, seconds) in SECONDS {
            let seconds = seconds.map(|time| time * slowness);
            run.add(name, cnode, seconds);
            if TIMES.contains(&(Some(0), name)) {
                run.add("time", cnode, seconds);
            }
        }
        run.with_count("visits", 8, 5)
    }

    /// The index of the metric `name`, which is declared if it is new.
    fn metric(&mut self, name: &str, unit: &str, value_type: ValueType) -> usize {
        self.anchor.metric(name).unwrap_or_else(|| {
            self.anchor.metrics.push(MetricDefinition {
                name: name.into(),
                title: name.into(),
                unit: unit.into(),
                value_type,
                ..MetricDefinition::default()
            });
            self.anchor.metrics.len() - 1
        })
    }

    /// Adds seconds to one metric alone. Its ancestors, such as `time`, must be given their share separately.
    pub fn add(&mut self, name: &str, cnode: usize, seconds: [f64; 4]) {
        let metric = self.metric(name, "sec", ValueType::Double);
        let row = self.rows.entry((metric, cnode)).or_insert(Row::Real(vec![0.0; 4]));
        *row = Row::Real(row.reals().zip(seconds).map(|(old, added)| old + added).collect());
    }

    /// Gives both master threads this count at `cnode`.
    pub fn with_count(mut self, name: &str, cnode: usize, count: u64) -> Self {
        let metric = self.metric(name, "occ", ValueType::COUNT);
        self.rows.insert((metric, cnode), Row::Count(vec![count, 0, count, 0]));
        self
    }

    /// Gives both master threads this count of a hardware event in the parallel region.
    pub fn with_counter(self, name: &str, count: u64) -> Self {
        self.with_count(name, 6, count)
    }

    pub fn with_attribute(mut self, key: &str, value: &str) -> Self {
        self.anchor.attributes.insert(key.into(), value.into());
        self
    }

    /// Adds a table of lines with all computation. `output` is at line 30 of `file`, and the parallel region at line 3, in a
    /// scalar loop at line 2.
    pub fn with_lines(mut self, file: &str) -> Self {
        let class = Some(InstructionClass { float: Some(FloatWidth::Scalar), ..InstructionClass::default() });
        let of_rank = |rank: usize| {
            let mut table = LineTableBuilder::default();
            for (cnode, line, in_loop) in [(4, 30, None), (6, 3, Some((file, 2)))] {
                let row = &self.rows[&(self.anchor.metric("comp").unwrap(), cnode)];
                let seconds: f64 = row.reals().skip(2 * rank).take(2).sum();
                let at =
                    SampledPosition { path: cnode as u32, line: Some((file, line)), in_loop, outer_loop: None, class };
                table.add(at, (seconds * 1e9) as u64, (seconds * 100.0) as u64);
            }
            table.finish().of_rank(rank as u32, 2)
        };
        let json = LineTableBuilder::from_iter((0..2).map(of_rank)).finish().json();
        self.members.insert(convention::LINES_MEMBER, json);
        self.with_count("popmeter_samples", 4, 100).with_count("popmeter_samples", 6, 750)
    }

    /// Renames a region.
    pub fn renamed(mut self, old: &str, new: &str) -> Self {
        for region in self.anchor.regions.iter_mut().filter(|region| region.name == old) {
            region.name = new.into();
        }
        self
    }

    /// Removes the metrics and the members that come from the replay.
    pub fn without_replay(mut self) -> Self {
        let replayed = ["mpi_latesender", IdealTime.name(), IdealTimeOutsideRegions.name()];
        let mut places = Vec::new();
        for metric in std::mem::take(&mut self.anchor.metrics) {
            if replayed.contains(&&*metric.name) {
                places.push(None);
            } else {
                places.push(Some(self.anchor.metrics.len()));
                self.anchor.metrics.push(metric);
            }
        }
        self.rows =
            self.rows.into_iter().filter_map(|((metric, cnode), row)| Some(((places[metric]?, cnode), row))).collect();
        self.members.retain(|&name, _| name == convention::SLICES_MEMBER);
        self
    }
}

fn anchor() -> Anchor {
    let mut anchor = Anchor::default();
    anchor.attributes.extend(
        [(attribute::FORMAT, "1"), (attribute::SLICE_NANOS, "64000000000")]
            .map(|(key, value)| (key.into(), value.into())),
    );
    let time = |(parent, name): (_, &str)| MetricDefinition {
        parent,
        name: name.into(),
        title: name.into(),
        unit: "sec".into(),
        ..MetricDefinition::default()
    };
    anchor.metrics = TIMES.map(time).into();
    for (region, (parent, name, paradigm, role)) in CALLS.into_iter().enumerate() {
        anchor.regions.push(Region {
            name: name.into(),
            paradigm: paradigm.into(),
            role: role.into(),
            ..Region::default()
        });
        anchor.cnodes.push(Cnode { parent, region, site: None });
    }
    anchor.system.push(SystemNode { parent: None, name: "host".into(), class: "node".into() });
    for (group, rank) in [(0, 0), (1, 1)] {
        anchor.groups.push(Group { node: 0, name: format!("MPI Rank {rank}"), rank, kind: "process".into() });
        let thread = |(rank, name): (u32, &str)| Location { group, name: name.into(), rank, kind: "thread".into() };
        anchor.locations.extend([(0, "Master thread"), (1, "OMP thread 1")].map(thread));
    }
    anchor
}

/// The replay's record with one Late Sender, the pair of ranks that it is between, and a single time slice.
fn members(slowness: f64) -> BTreeMap<&'static str, String> {
    let wait = json!({"length": 3.0 * slowness, "start": 4.0, "rank": 0, "thread": 0, "partner": 1, "path": 8});
    let record =
        json!({"replay": {"coverage": 1.0}, "instances": {"mpi_latesender": 5}, "worst": {"mpi_latesender": [wait]}});
    let useful = [4.0, 2.0, 7.0, 4.0].map(|seconds| format!("{:.0}", seconds * slowness * 1e9)).join(",");
    BTreeMap::from([
        (convention::REPLAY_MEMBER, record.to_string()),
        (convention::PAIRS_MEMBER, format!("{}0,1,5,40,{:.9}\n", convention::PAIRS_HEADER, 3.0 * slowness)),
        (convention::SLICES_MEMBER, format!("{}0,useful,{useful}\n", convention::SLICES_HEADER)),
    ])
}

/// A temporary directory with profiles, in which the command is run.
pub struct ProfileDirectory(tempfile::TempDir);

impl ProfileDirectory {
    /// Makes the directory, with an output directory of the given name for each run.
    pub fn with<const N: usize>(runs: [(&str, FixtureRun); N]) -> Self {
        let directory = Self(tempfile::tempdir().unwrap());
        for (name, FixtureRun { anchor, rows, members }) in runs {
            std::fs::create_dir(directory.join(name)).unwrap();
            let mut writer = Writer::new(File::create(directory.join(name).join(convention::PROFILE_FILE)).unwrap());
            for (&(metric, cnode), row) in &rows {
                writer.row(&anchor, metric, cnode, row).unwrap();
            }
            for (name, text) in &members {
                writer.text(name, text.len() as u64, text).unwrap();
            }
            writer.finish(&anchor).unwrap();
        }
        directory
    }

    /// Adds a copy of the run in `cli/tests/traced`, under the name `traced`.
    pub fn and_traced(self) -> Self {
        std::fs::create_dir(self.join("traced")).unwrap();
        for name in [convention::PROFILE_FILE, popmeter_trace::TRACE_FILE] {
            let original = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/traced").join(name);
            std::fs::copy(original, self.join("traced").join(name)).unwrap();
        }
        self
    }

    pub fn join(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn files(&self) -> Vec<String> {
        let entries = std::fs::read_dir(self.0.path()).unwrap();
        let mut names: Vec<_> = entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
        names.sort();
        names
    }

    pub fn command(&self, line: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_popmeter"));
        command.args(line.split(' ')).current_dir(self.0.path()).env_remove("COLUMNS");
        command
    }

    /// Runs popmeter with the words of `line`, asserts its exit status, and returns standard output and standard error.
    #[track_caller]
    pub fn ends_with(&self, status: i32, line: &str) -> [String; 2] {
        let Output { status: actual, stdout, stderr } = self.command(line).output().unwrap();
        let texts = [stdout, stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        assert_eq!(actual.code(), Some(status), "{line}: {texts:?}");
        texts
    }

    /// Asserts that the command succeeds, and returns its standard output.
    #[track_caller]
    pub fn run(&self, line: &str) -> String {
        let [stdout, _] = self.ends_with(0, line);
        stdout
    }

    /// Asserts that the command ends with status 1, and returns its standard error.
    #[track_caller]
    pub fn fails(&self, line: &str) -> String {
        let [_, stderr] = self.ends_with(1, line);
        stderr
    }

    #[track_caller]
    pub fn report(&self, arguments: &str) -> Value {
        serde_json::from_str(&self.run(&format!("report --json {arguments}"))).unwrap()
    }

    /// Runs `popmeter tree --csv`, and returns these `columns` of each line with `|` between them.
    #[track_caller]
    pub fn columns(&self, arguments: &str, columns: &[&str]) -> Vec<String> {
        let text = self.run(&format!("tree --csv {arguments}"));
        let records = csv::Reader::from_reader(text.as_bytes()).into_deserialize::<BTreeMap<String, String>>();
        records
            .map(Result::unwrap)
            .map(|record| Vec::from_iter(columns.iter().map(|&column| &*record[column])).join("|"))
            .collect()
    }
}

/// Resolves `path` from the root of the repository. If nothing is there, this says that `test` is skipped for want of
/// `what`, and returns `None`.
pub fn needed(test: &str, path: &str, what: &str) -> Option<PathBuf> {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(path);
    if path.exists() {
        return Some(path);
    }
    // The test harness captures `eprintln`, but not this.
    std::io::stderr().write_all(format!("SKIPPED: {test}: needs {what}, but {path:?} is absent\n").as_bytes()).unwrap();
    None
}
