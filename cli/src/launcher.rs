//! Gets the preload and the settings through Open MPI's launcher, which passes no variable to other hosts unasked.
//! MPICH's and Slurm's pass on the whole environment.

use std::ffi::{OsStr, OsString};
use std::path::Path;

use crate::run::Variables;

const LIST_PARAMETER: &str = "mca_base_env_list";
const LIST_VARIABLE: &str = "OMPI_MCA_mca_base_env_list";

pub fn is_open_mpi(launcher: &Path) -> bool {
    let Ok(file) = launcher.canonicalize() else { return false };
    let is_named = |names: &[&str]| file.file_name().is_some_and(|own| names.iter().any(|&name| own == name));
    // In Open MPI 5, mpirun is a program of its own.
    is_named(&["orterun", "prterun", "prte"]) || (is_named(&["mpirun"]) && file.with_file_name("ompi_info").exists())
}

/// The list that the user's or the site's parameter file sets.
fn configured_list(launcher: &Path) -> Option<OsString> {
    let user = std::env::home_dir().map(|home| home.join(".openmpi/mca-params.conf"));
    let prefix = launcher.canonicalize().ok().and_then(|file| Some(file.parent()?.parent()?.to_owned()));
    let site = prefix.map(|prefix| prefix.join(if prefix == Path::new("/usr") { "/etc/openmpi" } else { "etc" }));
    let files = user.into_iter().chain(site.map(|directory| directory.join("openmpi-mca-params.conf")));
    files.filter_map(|file| std::fs::read_to_string(file).ok()).find_map(|text| {
        let value =
            text.lines().filter_map(|line| line.split_once('=')).rfind(|(name, _)| name.trim() == LIST_PARAMETER);
        value.map(|(_, list)| list.trim().into())
    })
}

/// Adds the library to each `LD_PRELOAD=...` on the command line, which would otherwise replace ours.
pub fn keep_preload(command: &mut [OsString], library: &OsStr) {
    for option in 1..command.len() {
        let is_setting = ["-x", "--x", "-genv", "-env"].iter().any(|&flag| command[option - 1] == flag);
        if is_setting && command[option].as_encoded_bytes().starts_with(b"LD_PRELOAD=") {
            command[option].extend([":".as_ref(), library]);
        }
    }
}

/// Changes the launcher's `command`, or its environment, so that all of `variables` reach every rank.
pub fn forward(launcher: &Path, command: &mut Vec<OsString>, variables: &mut Variables) {
    let names: Vec<_> = variables.keys().cloned().collect();
    let extended = |list: &OsStr| {
        let entries = [list].into_iter().filter(|list| !list.is_empty()).chain(names.iter().map(OsString::as_os_str));
        entries.collect::<Vec<_>>().join(";".as_ref())
    };
    let has = |options: [&str; 2]| command.iter().any(|word| options.iter().any(|option| word == option));
    // The launcher refuses a list together with -x, so follow whichever the user has chosen.
    let inherited = std::env::var_os(LIST_VARIABLE).or_else(|| configured_list(launcher));
    if let Some(list) = command.windows(2).position(|words| words[0] == LIST_PARAMETER) {
        command[list + 1] = extended(&command[list + 1]);
    } else if inherited.is_some() || (has(["--app", "-app"]) && !has(["-x", "--x"])) {
        variables.insert(LIST_VARIABLE.into(), extended(&inherited.unwrap_or_default()));
    } else {
        // Each program of an MPMD job has its own options.
        let options = names.iter().flat_map(|name| ["-x".into(), name.clone()]);
        let starts: Vec<_> = (0..command.len()).filter(|&index| index == 0 || command[index] == ":").collect();
        for start in starts.into_iter().rev() {
            command.splice(start + 1..start + 1, options.clone());
        }
    }
}
