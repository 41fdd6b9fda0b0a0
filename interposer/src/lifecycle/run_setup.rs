//! Finds out how this process was started, so that the profile can say what run it is of.

use std::fs::File;
use std::time::{SystemTime, UNIX_EPOCH};

use popmeter_counters::topology;
use popmeter_pop::convention::setup::VARIABLES;
use popmeter_reduce::{RunSetup, shell_command};

use crate::host::identity::process_age;
use crate::lifecycle::adapter::InitCall;

/// To be called when a measurement starts. The OpenMP runtimes are left to their adapter, since one may be loaded
/// later.
pub fn read(init: Option<InitCall>) -> RunSetup {
    let since_1970 = SystemTime::now().duration_since(UNIX_EPOCH).ok();
    let variable = |name: &str| Some((name.to_owned(), std::env::var_os(name)?.to_string_lossy().into_owned()));
    RunSetup {
        // Unlike `argv`, this file stays the same when `getopt` or `MPI_Init` reorders or removes arguments.
        command: File::open("/proc/self/cmdline").ok().and_then(shell_command),
        start: since_1970.map(|now| now.saturating_sub(process_age()).as_secs() as i64),
        mpi_version: init.and_then(|init| init.runtime.version_text()),
        openmp_runtimes: Vec::new(),
        processor: popmeter_arch::model_name(),
        vector_bits: Some(popmeter_arch::vector_bits()),
        cpus: Some(topology::online_cpus("/sys".as_ref()).len()).filter(|&cpus| cpus > 0),
        variables: VARIABLES.into_iter().filter_map(variable).collect(),
    }
}
