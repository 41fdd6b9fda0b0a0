//! Gets the preload and the settings through Open MPI's launcher, which passes no variable to other hosts unasked.
//! MPICH's and Slurm's pass on the whole environment. Also sets a launcher's number of ranks.

use std::ffi::{OsStr, OsString};
use std::path::Path;

use crate::program;
use crate::run::Variables;

const LIST_PARAMETER: &str = "mca_base_env_list";
const LIST_VARIABLE: &str = "OMPI_MCA_mca_base_env_list";

pub fn is_known(command: &str) -> bool {
    let name = command.rsplit('/').next().unwrap_or_default();
    ["mpirun", "mpiexec", "orterun", "prterun", "srun", "aprun"].iter().any(|known| name.starts_with(known))
}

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

/// Where the number of ranks starts in the word at `index`, if it is there.
fn rank_count_in(command: &[String], index: usize) -> Option<usize> {
    let attached = ["--ntasks=", "--np=", "-n"].into_iter().find(|option| {
        command[index]
            .strip_prefix(option)
            .is_some_and(|rest| rest.starts_with(|c: char| c.is_ascii_digit() || c == '{'))
    });
    ["-n", "-np", "--n", "--np", "--ntasks"].contains(&&*command[index - 1]).then_some(0).or(attached.map(str::len))
}

/// Gives a launcher that takes `-n` this text as its number of ranks. It leaves other commands as they are, and also
/// those with several programs, or with a `{placeholder}` among the launcher's options.
pub fn set_ranks(command: &mut Vec<String>, ranks: &str) -> Result<(), String> {
    // The program's arguments may have a -n too.
    let is_program = |word: &String| program::locate(word.as_ref()).is_some_and(|file| program::is_executable(&file));
    let end = (1..command.len()).find(|&index| is_program(&command[index])).unwrap_or(command.len());
    let count = (1..command.len()).find_map(|index| Some((index, rank_count_in(command, index)?)));
    if !is_known(&command[0]) || command.iter().any(|word| word == ":") {
        return Ok(());
    }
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
