//! A temporary directory with its own copy of the command, a `libpopmeter.so` that measures nothing, and synthetic
//! profiles. The tests of `doctor`, `scaling` and `study` work in one, and so need a C compiler but no MPI.
#![allow(dead_code, reason = "each test binary uses a part")]

use std::fs::{self, File};
use std::path::PathBuf;
use std::process::{Command, Stdio};

use popmeter_cube::{Anchor, Cnode, Group, Location, MetricDefinition, Region, Row, SystemNode, Writer};
use popmeter_pop::convention::attribute;

pub struct CommandSandbox(tempfile::TempDir);

/// How a command has ended, and what it has printed.
pub struct SandboxOutput {
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
}

impl SandboxOutput {
    /// The values in one row of the scaling table, which the command must have printed as JSON.
    #[track_caller]
    pub fn row(&self, key: &str) -> Vec<Option<f64>> {
        let table: serde_json::Value = serde_json::from_str(&self.stdout).expect(&self.stderr);
        let row = table["rows"].as_array().unwrap().iter().find(|row| row["key"] == key).unwrap();
        row["cells"].as_array().unwrap().iter().map(|cell| cell["value"].as_f64()).collect()
    }

    /// Asserts the exit status, and that standard output or standard error has `text`, however its lines are broken.
    #[track_caller]
    pub fn expect(self, status: i32, text: &str) -> Self {
        let all = [&*self.stdout, &self.stderr].join(" ").split_whitespace().collect::<Vec<_>>().join(" ");
        assert!(self.status == status && all.contains(text), "{}\n{}{}", self.status, self.stdout, self.stderr);
        self
    }
}

impl CommandSandbox {
    pub fn new() -> Self {
        let sandbox = Self(tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap());
        fs::hard_link(env!("CARGO_BIN_EXE_popmeter"), sandbox.path("popmeter")).unwrap();
        sandbox.compile("libpopmeter.so", "", &["-shared"]);
        sandbox
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::write(self.path(name), content).unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    /// Compiles C `source` to the file `output` in the directory.
    pub fn compile(&self, output: &str, source: &str, flags: &[&str]) {
        self.write("source.c", source);
        assert!(self.command("cc").args(["source.c", "-o", output]).args(flags).status().unwrap().success());
    }

    /// A command that runs in the directory, with no variable but `PATH`.
    pub fn command(&self, program: impl AsRef<std::ffi::OsStr>) -> Command {
        let mut command = Command::new(program);
        command.current_dir(&self.0).env_clear().env("PATH", std::env::var_os("PATH").unwrap()).stdin(Stdio::null());
        command
    }

    /// Runs popmeter with the words of `line` as its arguments.
    pub fn popmeter(&self, line: &str) -> SandboxOutput {
        self.popmeter_with(line, |_| {})
    }

    /// Like [`Self::popmeter`], but `prepare` may change the command first.
    pub fn popmeter_with(&self, line: &str, prepare: impl FnOnce(&mut Command)) -> SandboxOutput {
        let mut command = self.command(self.path("popmeter"));
        prepare(command.args(line.split(' ')));
        let output = command.output().unwrap();
        let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        SandboxOutput { status: output.status.code().unwrap(), stdout, stderr }
    }

    /// Writes a profile in which each rank computes for `useful` seconds in `solve`, and spends one second in MPI.
    /// `events` are the names of hardware events, each with its count on every rank.
    pub fn profile(&self, file: &str, program: &str, ranks: usize, useful: f64, events: &[(&str, f64)]) {
        let mut rows = vec![("time", 1, useful), ("time", 2, 1.0), ("comp", 1, useful), ("mpi", 2, 1.0)];
        rows.extend(events.iter().map(|&(name, count)| (name, 1, count)));
        let metric = |name: &str| MetricDefinition {
            name: name.into(),
            unit: if name.starts_with("PAPI_") { "occ" } else { "sec" }.into(),
            ..MetricDefinition::default()
        };
        let anchor = Anchor {
            attributes: [(attribute::FORMAT.to_owned(), "1".to_owned())].into(),
            metrics: rows[1..].iter().map(|row| metric(row.0)).collect(),
            regions: [program, "solve", "MPI_Barrier"]
                .map(|name| Region { name: name.into(), ..Region::default() })
                .into(),
            cnodes: (0..3).map(|region| Cnode { parent: (region > 0).then_some(0), region, site: None }).collect(),
            system: vec![SystemNode::default()],
            groups: (0..ranks as u32).map(|rank| Group { rank, kind: "process".into(), ..Group::default() }).collect(),
            locations: (0..ranks)
                .map(|group| Location { group, kind: "thread".into(), ..Location::default() })
                .collect(),
            topologies: Vec::new(),
        };
        let mut writer = Writer::new(File::create(self.path(file)).unwrap());
        for (name, cnode, value) in rows {
            writer.row(&anchor, anchor.metric(name).unwrap(), cnode, &Row::Real(vec![value; ranks])).unwrap();
        }
        writer.finish(&anchor).unwrap();
    }
}
