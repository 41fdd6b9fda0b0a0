//! A run's result, held whole for easy questions.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::path::Path;

use popmeter_cube::{Anchor, Reader};
use serde_json::Value;

pub struct Profile {
    pub anchor: Anchor,
    pub summary: Value,
    /// By cnode, the names below the root, joined by `/`.
    pub paths: Vec<String>,
    /// By metric and cnode, the rows that are stored.
    pub rows: BTreeMap<(usize, usize), Vec<f64>>,
}

#[track_caller]
pub fn assert_near(actual: f64, expected: f64, tolerance: f64) {
    assert!((actual - expected).abs() <= tolerance, "{actual} is not within {tolerance} of {expected}");
}

impl Profile {
    /// Reads an output directory, and checks what must hold in every profile.
    pub fn read(directory: &Path) -> Self {
        let (anchor, mut reader) = Reader::open(File::open(directory.join("profile.cubex")).unwrap()).unwrap();
        let mut rows = BTreeMap::new();
        for metric in 0..anchor.metrics.len() {
            reader.rows(&anchor, metric, |cnode, row| _ = rows.insert((metric, cnode), row.reals().collect())).unwrap();
        }
        let path = |cnode| {
            anchor.path(cnode)[1..].iter().map(|&cnode| &*anchor.region_of(cnode).name).collect::<Vec<_>>().join("/")
        };
        let paths = (0..anchor.cnodes.len()).map(path).collect();
        let summary = serde_json::from_slice(&fs::read(directory.join("summary.json")).unwrap()).unwrap();
        let profile = Self { anchor, summary, paths, rows };
        profile.check();
        profile
    }

    fn check(&self) {
        for &(metric, cnode) in self.rows.keys() {
            let name = &self.anchor.metrics[metric].name;
            let is_sum = ["time", "execution"].contains(&&**name);
            for own in self.own(metric, cnode) {
                assert!(own > -1e-9 && (!is_sum || own < 1e-9), "{name} at {} leaves {own}", self.paths[cnode]);
            }
        }
        if self.summary["complete"] == true {
            let classes = self.summary["time"].as_object().unwrap().values().filter_map(Value::as_f64);
            let missing = self.number("/locations") * self.number("/runtime") - classes.sum::<f64>();
            // Each rank leaves out a pause of its own length.
            let has_pause = self.paths.iter().any(|path| path.contains("[measurement off]"));
            assert!(missing >= -1e-6 && (has_pause || missing <= 1e-6), "{missing} s are in no class");
            self.check_slices();
        }
        if self.summary["replay"]["clock_uncertainty"] == 0.0 {
            assert_eq!(self.number("/replay/clock_violations"), 0.0, "one host has one clock");
        }
        if self.anchor.metric("popmeter_ideal_time").and(self.anchor.metric("critical_path")).is_some() {
            // The ranks' windows start at slightly different times.
            let measured = self.select("critical_path", |path| !path.contains("[measurement off]"));
            assert_near(measured.iter().sum(), self.number("/runtime"), 0.03);
        }
    }

    /// They add up to the whole run in each class.
    fn check_slices(&self) {
        let slices = self.summary["over_time"].as_array().unwrap();
        for (class, whole) in
            self.summary["time"].as_object().unwrap().iter().filter_map(|(class, time)| Some((class, time.as_f64()?)))
        {
            let sliced: f64 = slices.iter().filter_map(|slice| slice["time"][class].as_f64()).sum();
            assert!((sliced - whole).abs() < 1e-4, "the slices have {sliced} s of {whole} s in {class}");
        }
    }

    #[track_caller]
    pub fn assert_all_matched(&self) {
        let doubts = ["unmatched", "left_out", "foreign"].map(|key| self.number(&format!("/replay/{key}")));
        assert_eq!((self.number("/replay/coverage"), doubts), (1.0, [0.0; 3]));
    }

    /// Locations are in the order of their hosts. This is for runs without threads.
    pub fn in_rank_order(mut self) -> Self {
        for row in self.rows.values_mut() {
            let by_host = row.clone();
            self.anchor.groups.iter().zip(by_host).for_each(|(group, value)| row[group.rank as usize] = value);
        }
        self
    }

    /// A metric's values without those of its child metrics.
    pub fn own(&self, metric: usize, cnode: usize) -> Vec<f64> {
        self.without(metric, cnode, |_| true)
    }

    pub fn without(&self, metric: usize, cnode: usize, is_taken_out: impl Fn(usize) -> bool) -> Vec<f64> {
        let mut own = self.rows.get(&(metric, cnode)).cloned().unwrap_or_default();
        let children =
            (0..self.anchor.metrics.len()).filter(|&child| self.anchor.metrics[child].parent == Some(metric));
        for row in children.filter(|&child| is_taken_out(child)).filter_map(|child| self.rows.get(&(child, cnode))) {
            own.iter_mut().zip(row).for_each(|(own, part)| *own -= part);
        }
        own
    }

    /// By location, the sum over the call paths that `selected` accepts.
    #[track_caller]
    pub fn select(&self, metric: &str, selected: impl Fn(&str) -> bool) -> Vec<f64> {
        let metric = self.anchor.metric(metric).expect("the metric is declared");
        let mut sums = vec![0.0; self.anchor.locations.len()];
        for (_, row) in
            self.rows.range((metric, 0)..(metric + 1, 0)).filter(|((_, cnode), _)| selected(&self.paths[*cnode]))
        {
            sums.iter_mut().zip(row).for_each(|(sum, value)| *sum += value);
        }
        sums
    }

    /// By location, the sum over the call paths that end in `end`.
    #[track_caller]
    pub fn at(&self, metric: &str, end: &str) -> Vec<f64> {
        self.select(metric, |path| path.strip_suffix(end).is_some_and(|start| start.is_empty() || start.ends_with('/')))
    }

    #[track_caller]
    pub fn total(&self, metric: &str) -> f64 {
        self.select(metric, |_| true).iter().sum()
    }

    /// The visits of each call path that has any, summed over locations.
    pub fn visits(&self) -> BTreeMap<&str, u64> {
        let metric = self.anchor.metric("visits").unwrap();
        let mut visits = BTreeMap::new();
        for ((_, cnode), row) in self.rows.range((metric, 0)..(metric + 1, 0)) {
            *visits.entry(&*self.paths[*cnode]).or_default() += row.iter().sum::<f64>() as u64;
        }
        visits
    }

    /// A number in the summary, by its JSON pointer.
    #[track_caller]
    pub fn number(&self, pointer: &str) -> f64 {
        self.summary
            .pointer(pointer)
            .and_then(Value::as_f64)
            .unwrap_or_else(|| panic!("no {pointer} in {}", self.summary))
    }

    pub fn has_note(&self, text: &str) -> bool {
        self.summary["notes"].as_array().unwrap().iter().any(|note| note.as_str().unwrap().contains(text))
    }
}
