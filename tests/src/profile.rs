//! A run's profile and summary, held in memory so that tests can ask for any value.
//!
//! The terms are Cube's: a *cnode* is a node of the call tree, a *location* is a thread of a rank, and a *row* holds
//! one metric's values at one cnode for all locations. A metric's value includes those of its child metrics.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::path::Path;

use popmeter_cube::{Anchor, Reader};
use popmeter_trace::{TRACE_FILE, Trace};
use popmeter_whatif::{Predictor, TracedRun};
use serde_json::Value;

/// A profile that has passed the checks that must hold for every run.
pub struct CheckedProfile {
    /// The definitions of metrics, cnodes and locations.
    pub anchor: Anchor,
    /// The contents of `summary.json`.
    pub summary: Value,
    /// The call path of each cnode: the names below the root, joined by `/`.
    pub paths: Vec<String>,
    /// The rows that the file stores, by the indices of metric and cnode. All others are zero.
    pub rows: BTreeMap<(usize, usize), Vec<f64>>,
}

#[track_caller]
pub fn assert_near(actual: f64, expected: f64, tolerance: f64) {
    assert!((actual - expected).abs() <= tolerance, "{actual} is not within {tolerance} of {expected}");
}

impl CheckedProfile {
    /// Reads an output directory, and checks what must hold in every profile.
    pub fn read(directory: &Path) -> Self {
        let (anchor, mut reader) = Reader::open(File::open(directory.join("profile.cubex")).unwrap()).unwrap();
        let mut rows = BTreeMap::new();
        for metric in 0..anchor.metrics.len() {
            reader
                .rows(&anchor, metric, |cnode, row| {
                    rows.insert((metric, cnode), row.reals().collect());
                })
                .unwrap();
        }
        let path = |cnode| {
            anchor.path(cnode)[1..].iter().map(|&cnode| &*anchor.region_of(cnode).name).collect::<Vec<_>>().join("/")
        };
        let paths = (0..anchor.cnodes.len()).map(path).collect();
        let summary = serde_json::from_slice(&fs::read(directory.join("summary.json")).unwrap()).unwrap();
        let profile = Self { anchor, summary, paths, rows };
        profile.check();
        if let Ok(bytes) = fs::read(directory.join(TRACE_FILE)) {
            profile.check_trace(&bytes);
        }
        profile
    }

    /// Requires that no child metrics exceed their parent, that the time classes cover the run, and that the critical
    /// path is as long as the run.
    fn check(&self) {
        for &(metric, cnode) in self.rows.keys() {
            let name = &self.anchor.metrics[metric].name;
            // These two metrics have no time of their own, only that of their children.
            let is_sum = ["time", "execution"].contains(&&**name);
            for own in self.own(metric, cnode) {
                assert!(own > -1e-9 && (!is_sum || own < 1e-9), "{name} at {} leaves {own}", self.paths[cnode]);
            }
        }
        if self.summary["complete"] == true {
            let classes = self.summary["time"].as_object().unwrap().values().filter_map(Value::as_f64);
            let missing = self.number("/locations") * self.number("/runtime") - classes.sum::<f64>();
            // The time classes leave out a pause of the measurement, whose length differs from rank to rank.
            let has_pause = self.paths.iter().any(|path| path.contains("[measurement off]"));
            assert!(missing >= -1e-6 && (has_pause || missing <= 1e-6), "{missing} s are in no class");
            self.check_slices();
        }
        if self.summary["replay"]["clock_uncertainty"] == 0.0 {
            assert_eq!(self.number("/replay/clock_violations"), 0.0, "one host has one clock");
        }
        if self.anchor.metric("popmeter_ideal_time").is_some() && self.anchor.metric("critical_path").is_some() {
            // The ranks' windows start at slightly different times.
            let measured = self.select("critical_path", |path| !path.contains("[measurement off]"));
            assert_near(measured.iter().sum(), self.number("/runtime"), 0.03);
        }
    }

    /// Requires that the trace can be read, and that on one host its replay gives the measured runtime.
    fn check_trace(&self, bytes: &[u8]) {
        let run = TracedRun::new(Trace::read(bytes).unwrap(), &self.anchor).unwrap();
        if self.summary["replay"]["clock_uncertainty"] == 0.0 && self.summary["replay"]["left_out"] == 0 {
            Predictor::new(&run).unwrap();
        }
    }

    /// Requires that the time slices add up to the whole run in each time class.
    fn check_slices(&self) {
        let slices = self.summary["over_time"].as_array().unwrap();
        for (class, whole) in
            self.summary["time"].as_object().unwrap().iter().filter_map(|(class, time)| Some((class, time.as_f64()?)))
        {
            let sliced: f64 = slices.iter().filter_map(|slice| slice["time"][class].as_f64()).sum();
            assert!((sliced - whole).abs() < 1e-4, "the slices have {sliced} s of {whole} s in {class}");
        }
    }

    /// Requires that the replay has covered the whole run, and has found the counterpart of every operation.
    #[track_caller]
    pub fn assert_all_matched(&self) {
        let failures = ["unmatched", "left_out", "foreign"].map(|key| self.number(&format!("/replay/{key}")));
        assert_eq!((self.number("/replay/coverage"), failures), (1.0, [0.0; 3]));
    }

    /// Reorders the rows by rank, as the file orders locations by host. Each rank must have a single location.
    pub fn in_rank_order(mut self) -> Self {
        for row in self.rows.values_mut() {
            let by_host = row.clone();
            for (group, value) in self.anchor.groups.iter().zip(by_host) {
                row[group.rank as usize] = value;
            }
        }
        self
    }

    /// Returns a metric's row at a cnode, less the rows of all its child metrics.
    pub fn own(&self, metric: usize, cnode: usize) -> Vec<f64> {
        self.without(metric, cnode, |_| true)
    }

    /// Returns a metric's row at a cnode, less the rows of the child metrics that `is_taken_out` accepts.
    pub fn without(&self, metric: usize, cnode: usize, is_taken_out: impl Fn(usize) -> bool) -> Vec<f64> {
        let mut own = self.rows.get(&(metric, cnode)).cloned().unwrap_or_default();
        let children =
            (0..self.anchor.metrics.len()).filter(|&child| self.anchor.metrics[child].parent == Some(metric));
        for row in children.filter(|&child| is_taken_out(child)).filter_map(|child| self.rows.get(&(child, cnode))) {
            for (own, part) in own.iter_mut().zip(row) {
                *own -= part;
            }
        }
        own
    }

    /// Returns each location's sum of a metric over the call paths that `selected` accepts.
    #[track_caller]
    pub fn select(&self, metric: &str, selected: impl Fn(&str) -> bool) -> Vec<f64> {
        let metric = self.anchor.metric(metric).expect("the metric is declared");
        let mut sums = vec![0.0; self.anchor.locations.len()];
        for (_, row) in
            self.rows.range((metric, 0)..(metric + 1, 0)).filter(|((_, cnode), _)| selected(&self.paths[*cnode]))
        {
            for (sum, value) in sums.iter_mut().zip(row) {
                *sum += value;
            }
        }
        sums
    }

    /// Returns each location's sum of a metric over the call paths whose last names are `end`.
    #[track_caller]
    pub fn at(&self, metric: &str, end: &str) -> Vec<f64> {
        self.select(metric, |path| path.strip_suffix(end).is_some_and(|start| start.is_empty() || start.ends_with('/')))
    }

    /// Returns a metric's sum over all call paths and locations.
    #[track_caller]
    pub fn total(&self, metric: &str) -> f64 {
        self.select(metric, |_| true).iter().sum()
    }

    /// Returns the visits of each call path that has any, summed over all locations.
    pub fn visits(&self) -> BTreeMap<&str, u64> {
        let metric = self.anchor.metric("visits").unwrap();
        let mut visits = BTreeMap::new();
        for ((_, cnode), row) in self.rows.range((metric, 0)..(metric + 1, 0)) {
            *visits.entry(&*self.paths[*cnode]).or_default() += row.iter().sum::<f64>() as u64;
        }
        visits
    }

    /// Returns the number at a JSON pointer in the summary.
    #[track_caller]
    pub fn number(&self, pointer: &str) -> f64 {
        self.summary
            .pointer(pointer)
            .and_then(Value::as_f64)
            .unwrap_or_else(|| panic!("no {pointer} in {}", self.summary))
    }

    /// Tells whether one of the summary's notes contains `text`.
    pub fn has_note(&self, text: &str) -> bool {
        self.summary["notes"].as_array().unwrap().iter().any(|note| note.as_str().unwrap().contains(text))
    }
}
