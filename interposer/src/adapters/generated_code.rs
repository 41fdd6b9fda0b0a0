//! Code that a JIT compiler has generated. This adapter names it from the files that such compilers write for `perf`.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fs::File;
use std::io::BufReader;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::{Duration, SystemTime};

use popmeter_callpath::loader::memory_map::{mappings, read_memory_map};
use popmeter_recording::{KnownFunction, ModuleKind, Recording};
use popmeter_reduce::ProcessMeasurement;
use popmeter_settings::Settings;
use popmeter_symbols::GeneratedNames;

use crate::host::identity::process_age;
use crate::lifecycle::adapter::Adapter;

pub struct GeneratedCodeAdapter;

impl Adapter for GeneratedCodeAdapter {
    fn add_results(&self, _: &Settings, results: &mut ProcessMeasurement) {
        let Recording { modules, nodes, known_functions, .. } = &mut results.recording;
        let Some(module) = modules.iter().position(|module| module.kind == ModuleKind::Generated) else { return };
        let module = module as u32;
        let addresses = nodes.iter().filter_map(|node| node.frame.address()).filter(|address| address.module == module);
        let mut names = GeneratedNames::of(addresses.map(|address| address.function));
        // A compiler maps its jitdump file, so that a profiler can find it wherever it is.
        let (maps, dump) = (read_memory_map().unwrap_or_default(), format!("/jit-{}.dump", std::process::id()));
        let paths = mappings(&maps).filter_map(|(_, path)| path.filter(|path| path.ends_with(dump.as_bytes())));
        for file in BTreeSet::from_iter(paths).into_iter().filter_map(|path| open_own(OsStr::from_bytes(path).as_ref()))
        {
            names.read_jitdump(file);
        }
        if let Some(file) = open_own(format!("/tmp/perf-{}.map", std::process::id()).as_ref()) {
            names.read_perf_map(file);
        }
        let known = |(function, name)| KnownFunction { module, function, name, first_line: 0, lacks_scope: false };
        known_functions.extend(names.into_names().map(known));
    }
}

/// Opens a file if this process may have written it. One in `/tmp` may be left from an earlier process with the same id.
fn open_own(path: &Path) -> Option<BufReader<File>> {
    /// The precision of the times of files.
    const SLACK: Duration = Duration::from_secs(2);
    let status = std::fs::metadata(path).ok()?;
    let is_recent = status.modified().ok()? + process_age() + SLACK >= SystemTime::now();
    // SAFETY: the call takes nothing and cannot fail.
    let is_own = status.is_file() && is_recent && status.uid() == unsafe { libc::geteuid() };
    is_own.then(|| File::open(path).ok().map(BufReader::new))?
}
