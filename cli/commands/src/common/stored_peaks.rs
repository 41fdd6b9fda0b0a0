//! The results of `popmeter peaks`, which are kept in one file for each kind of node. That is known by the name of
//! its processor and the number of its logical CPUs, since nodes with one socket and with two have the same processor.

use std::io::{self, ErrorKind, Write};
use std::path::PathBuf;

use popmeter_cube::Anchor;
use popmeter_pop::convention::setup;
use popmeter_pop::{Analysis, Error, Profile, Report};
use serde::{Deserialize, Serialize};

use super::atomic_file::{self, DEFAULT_MODE, Overwrite};
use super::special_files;
use super::terminal::say;

/// What one node can do. Rates are bytes and operations per second.
#[derive(Serialize, Deserialize)]
pub struct NodePeaks {
    pub processor: String,
    /// The node's logical CPUs, and the physical cores that were measured.
    pub cpus: usize,
    pub cores: usize,
    pub vector_bits: u16,
    pub flops: f64,
    pub memory_bandwidth: f64,
    /// The memory domains (NUMA nodes), each measured while the others are idle.
    pub domains: Vec<DomainPeak>,
}

#[derive(Serialize, Deserialize)]
pub struct DomainPeak {
    pub domain: u32,
    pub cores: usize,
    pub memory_bandwidth: f64,
}

fn file_for(processor: &str, cpus: usize) -> Option<PathBuf> {
    let directory = |name| std::env::var_os(name).map(PathBuf::from).filter(|path| path.is_absolute());
    let data = directory("XDG_DATA_HOME").or_else(|| Some(directory("HOME")?.join(".local/share")))?;
    let words = processor.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    Some(data.join(format!("popmeter/peaks/{}_{cpus}.json", Vec::from_iter(words).join("_"))))
}

impl NodePeaks {
    pub fn json(&self) -> String {
        serde_json::to_string_pretty(self).expect("the peaks have no map") + "\n"
    }

    /// Stores the peaks in place of any earlier ones for this kind of node, and returns the file.
    pub fn store(&self) -> io::Result<PathBuf> {
        let file = file_for(&self.processor, self.cpus)
            .ok_or_else(|| io::Error::other("neither HOME nor XDG_DATA_HOME is set"))?;
        std::fs::create_dir_all(atomic_file::directory_of(&file))?;
        atomic_file::write(
            &file,
            DEFAULT_MODE,
            Overwrite::Always,
            |error| error,
            |to| to.write_all(self.json().as_bytes()),
        )?;
        Ok(file)
    }

    /// The stored peaks of the kind of node on which a profile was measured.
    fn stored_for(anchor: &Anchor) -> Option<Self> {
        let file =
            file_for(anchor.attributes.get(setup::PROCESSOR)?, anchor.attributes.get(setup::CPUS)?.parse().ok()?)?;
        let parse = |bytes: Vec<u8>| Ok(serde_json::from_str::<Self>(&encoding_rs::UTF_8.decode(&bytes).0)?);
        let explain = |error: &io::Error| {
            if error.kind() != ErrorKind::NotFound {
                say(&format!("cannot read {file:?}: {error}. Its peaks are not used. Run popmeter peaks again."));
            }
        };
        special_files::read(&file).and_then(parse).inspect_err(explain).ok()
    }
}

/// The report that `analysis` asks for, with the stored peaks in place of those that it lacks.
pub fn analyse(profile: &Profile, mut analysis: Analysis) -> Result<Report, Error> {
    let peaks = &mut analysis.peaks;
    let is_needed = peaks.flops.is_none() || peaks.memory_bandwidth.is_none();
    let stored = is_needed.then(|| NodePeaks::stored_for(profile.anchor())).flatten();
    if let Some(stored) = &stored {
        peaks.flops.get_or_insert(stored.flops);
        peaks.memory_bandwidth.get_or_insert(stored.memory_bandwidth);
    }
    let mut report = profile.analyse(&analysis)?;
    // Only the checks on counted events use the peaks.
    if stored.is_some() && report.counters.is_some() {
        report
            .notes
            .push("Peaks that were not given are those that popmeter peaks has stored for this kind of node.".into());
    }
    Ok(report)
}
