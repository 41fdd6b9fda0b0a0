//! A directory with its own copy of the command, a library that measures nothing, and generated profiles.
#![allow(dead_code, reason = "each test binary uses a part")]

use std::fs::{self, File};
use std::path::PathBuf;
use std::process::{Command, Stdio};

use popmeter_cube::{Anchor, Cnode, Group, Location, Metric, Region, Row, SystemNode, Writer};
use popmeter_pop::convention::attribute;

pub struct Bench(tempfile::TempDir);

pub struct Ran {
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Ran {
    /// A row of the table that was printed as JSON.
    #[track_caller]
    pub fn row(&self, key: &str) -> Vec<Option<f64>> {
        let table: serde_json::Value = serde_json::from_str(&self.stdout).expect(&self.stderr);
        let row = table["rows"].as_array().unwrap().iter().find(|row| row["key"] == key).unwrap();
        row["cells"].as_array().unwrap().iter().map(|cell| cell["value"].as_f64()).collect()
    }

    /// Lines may be broken anywhere.
    #[track_caller]
    pub fn expect(self, status: i32, text: &str) -> Self {
        let all = [&*self.stdout, &self.stderr].join(" ").split_whitespace().collect::<Vec<_>>().join(" ");
        assert!(self.status == status && all.contains(text), "{}\n{}{}", self.status, self.stdout, self.stderr);
        self
    }
}

impl Bench {
    pub fn new() -> Self {
        let bench = Self(tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap());
        fs::hard_link(env!("CARGO_BIN_EXE_popmeter"), bench.path("popmeter")).unwrap();
        bench.compile("libpopmeter.so", "", &["-shared"]);
        bench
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

    pub fn compile(&self, output: &str, source: &str, flags: &[&str]) {
        self.write("source.c", source);
        assert!(self.command("cc").args(["source.c", "-o", output]).args(flags).status().unwrap().success());
    }

    pub fn command(&self, program: impl AsRef<std::ffi::OsStr>) -> Command {
        let mut command = Command::new(program);
        command.current_dir(&self.0).env_clear().env("PATH", std::env::var_os("PATH").unwrap()).stdin(Stdio::null());
        command
    }

    pub fn popmeter(&self, line: &str) -> Ran {
        self.popmeter_with(line, |_| {})
    }

    pub fn popmeter_with(&self, line: &str, prepare: impl FnOnce(&mut Command)) -> Ran {
        let mut command = self.command(self.path("popmeter"));
        prepare(command.args(line.split(' ')));
        let output = command.output().unwrap();
        let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        Ran { status: output.status.code().unwrap(), stdout, stderr }
    }

    /// Each rank computes for `useful` seconds in `solve`, and spends one in MPI. `events` are per rank.
    pub fn profile(&self, file: &str, program: &str, ranks: usize, useful: f64, events: &[(&str, f64)]) {
        let mut rows = vec![("time", 1, useful), ("time", 2, 1.0), ("comp", 1, useful), ("mpi", 2, 1.0)];
        rows.extend(events.iter().map(|&(name, count)| (name, 1, count)));
        let metric = |name: &str| Metric {
            name: name.into(),
            unit: if name.starts_with("PAPI_") { "occ" } else { "sec" }.into(),
            ..Metric::default()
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
