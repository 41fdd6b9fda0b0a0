//! Edits the command lines of MPI launchers.
//!
//! Open MPI's launcher passes no environment variable to other hosts unless it is asked to, so [`forward`] asks it.
//! MPICH's and Slurm's launchers pass on the whole environment. [`set_ranks`] sets the number of ranks for a study.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::path::Path;

use super::program;
use crate::common::special_files;

/// Environment variables, by name.
pub type EnvironmentVariables = BTreeMap<OsString, OsString>;

/// Open MPI's MCA parameter that lists the variables to pass on, separated by semicolons.
const LIST_PARAMETER: &str = "mca_base_env_list";
/// The environment variable that sets [`LIST_PARAMETER`].
const LIST_VARIABLE: &str = "OMPI_MCA_mca_base_env_list";

/// Whether `command` has the name of an MPI launcher, with or without a suffix as in `mpirun.mpich`.
pub fn is_known(command: &str) -> bool {
    let name = command.rsplit('/').next().unwrap_or_default();
    ["mpirun", "mpiexec", "orterun", "prterun", "srun", "aprun"].iter().any(|known| name.starts_with(known))
}

/// Whether this file is Open MPI's launcher, judged by the name of the file that its links lead to.
pub fn is_open_mpi(launcher: &Path) -> bool {
    let Ok(file) = launcher.canonicalize() else { return false };
    let is_named = |names: &[&str]| file.file_name().is_some_and(|own| names.iter().any(|&name| own == name));
    // In Open MPI 5, mpirun is no longer a link to one of these, so it is known by the `ompi_info` beside it.
    is_named(&["orterun", "prterun", "prte"]) || (is_named(&["mpirun"]) && file.with_file_name("ompi_info").exists())
}

/// The value of [`LIST_PARAMETER`] in the user's MCA parameter file, or else in the site's.
fn configured_list(launcher: &Path) -> Option<OsString> {
    let user = std::env::home_dir().map(|home| home.join(".openmpi/mca-params.conf"));
    let prefix = launcher.canonicalize().ok().and_then(|file| Some(file.parent()?.parent()?.to_owned()));
    let site = prefix.map(|prefix| prefix.join(if prefix == Path::new("/usr") { "/etc/openmpi" } else { "etc" }));
    let files = user.into_iter().chain(site.map(|directory| directory.join("openmpi-mca-params.conf")));
    files.filter_map(|file| String::from_utf8(special_files::read(&file).ok()?).ok()).find_map(|text| {
        let value =
            text.lines().filter_map(|line| line.split_once('=')).rfind(|(name, _)| name.trim() == LIST_PARAMETER);
        value.map(|(_, list)| list.trim().into())
    })
}

/// Adds the library to each `-x LD_PRELOAD=...` or the like on a launcher's command line, which would otherwise replace
/// the `LD_PRELOAD` that popmeter sets.
pub fn keep_preload(command: &mut [OsString], library: &OsStr) {
    for option in 1..command.len() {
        let is_setting = ["-x", "--x", "-genv", "-env"].iter().any(|&flag| command[option - 1] == flag);
        if is_setting && command[option].as_encoded_bytes().starts_with(b"LD_PRELOAD=") {
            command[option].extend([":".as_ref(), library]);
        }
    }
}

/// Changes the `command` of Open MPI's launcher, or its environment, so that all of `variables` reach every rank.
pub fn forward(launcher: &Path, command: &mut Vec<OsString>, variables: &mut EnvironmentVariables) {
    let names: Vec<_> = variables.keys().cloned().collect();
    let extended = |list: &OsStr| {
        let entries = [list].into_iter().filter(|list| !list.is_empty()).chain(names.iter().map(OsString::as_os_str));
        entries.collect::<Vec<_>>().join(";".as_ref())
    };
    let has = |options: [&str; 2]| command.iter().any(|word| options.iter().any(|option| word == option));
    // Open MPI refuses the list parameter together with -x options, so use whichever of the two the user has chosen.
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

/// If the word at `index` holds the number of ranks, as in `-n 4` or `--ntasks=4`, the byte at which that number
/// starts.
fn rank_count_in(command: &[String], index: usize) -> Option<usize> {
    let attached = ["--ntasks=", "--np=", "-n"].into_iter().find(|option| {
        command[index]
            .strip_prefix(option)
            .is_some_and(|rest| rest.starts_with(|c: char| c.is_ascii_digit() || c == '{'))
    });
    ["-n", "-np", "--n", "--np", "--ntasks"].contains(&&*command[index - 1]).then_some(0).or(attached.map(str::len))
}

/// Makes the text `ranks` the number of ranks in the command of a launcher that takes `-n`.
///
/// Other commands stay as they are. So do MPMD commands, and those that already have a `{placeholder}` among the
/// launcher's options. It is an error if an `-n` could belong to either the launcher or the program.
pub fn set_ranks(command: &mut Vec<String>, ranks: &str) -> Result<(), String> {
    // The program's arguments may have an -n too, so find where the launcher's options end: at the first executable.
    let is_program = |word: &String| program::locate(word.as_ref()).is_some_and(|file| program::is_executable(&file));
    let end = (1..command.len()).find(|&index| is_program(&command[index])).unwrap_or(command.len());
    let count = (1..command.len()).find_map(|index| Some((index, rank_count_in(command, index)?)));
    if !is_known(&command[0]) || command.iter().any(|word| word == ":") {
        return Ok(());
    }
    // What looks like the program may be the value of an option, such as `test` in `srun -p test`.
    let may_be_a_value = |index: usize| command[index - 1].starts_with('-') && !command[index].contains('/');
    match count {
        Some((index, _)) if command[index].contains('{') && (index <= end || may_be_a_value(end)) => {}
        Some((index, start)) if index <= end => command[index].replace_range(start.., ranks),
        _ if command[1..end].iter().any(|word| word.contains(ranks)) => {}
        Some(_) if may_be_a_value(end) => {
            return Err(format!(
                "the -n after {:?} may be the launcher's or the program's. Write {ranks} where the number of ranks goes.",
                command[end]
            ));
        }
        _ => _ = command.splice(1..1, ["-n".to_owned(), ranks.to_owned()]),
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_launchers_number_of_ranks_is_set() {
        let set = |line: &str| {
            let mut command = line.split(' ').map(str::to_owned).collect();
            set_ranks(&mut command, "{ranks}").map(|()| command.join(" "))
        };
        for (given, expected) in [
            ("mpirun /bin/sh -n 5", "mpirun -n {ranks} /bin/sh -n 5"),
            ("mpirun sh in.{ranks}", "mpirun -n {ranks} sh in.{ranks}"),
            (
                "/opt/mpiexec.mpich --mca btl self -np 4 sh -n 5",
                "/opt/mpiexec.mpich --mca btl self -np {ranks} sh -n 5",
            ),
            ("srun --ntasks=4 sh", "srun --ntasks={ranks} sh"),
            ("srun -n4 sh", "srun -n{ranks} sh"),
        ] {
            assert_eq!(set(given).unwrap(), expected);
        }
        for kept in ["./job -n 4", "mpirun -n 1 sh : -n 3 sh", "srun -N {ranks} sh", "srun -p test -n {ranks} sh"] {
            assert_eq!(set(kept).unwrap(), kept);
        }
        assert!(set("srun -p test -n 4 sh").unwrap_err().contains("may be the launcher's or the program's"));
    }
}
