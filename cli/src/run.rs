//! `popmeter run`: sets the preload and the settings, and becomes the command.

use std::collections::BTreeMap;
use std::env;
use std::ffi::{OsStr, OsString};
use std::io::ErrorKind;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

use popmeter_settings::{Filter, PREFIX, Settings};

use crate::library::{self, LIBRARY, Reach};
use crate::settings::Flags;
use crate::{Failure, launcher, program};

pub type Variables = BTreeMap<OsString, OsString>;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    flags: Flags,
    /// The program or launcher, and its arguments
    #[arg(required = true, trailing_var_arg = true)]
    command: Vec<OsString>,
}

/// Returns only if the command cannot be started.
pub fn run(Arguments { flags, mut command }: Arguments) -> Failure {
    let reach = if launcher::is_known(&command[0].to_string_lossy()) { Reach::AllHosts } else { Reach::ThisHost };
    let mut variables = match variables(flags, reach) {
        Ok(variables) => variables,
        Err(failure) => return failure,
    };
    let library = variables[OsStr::new("LD_PRELOAD")].as_bytes().split(|&byte| byte == b':').next().unwrap_or_default();
    launcher::keep_preload(&mut command, OsStr::from_bytes(library));
    if let Some(file) = program::locate(&command[0]) {
        if launcher::is_open_mpi(&file) {
            launcher::forward(&file, &mut command, &mut variables);
        } else if let Some(obstacle) = program::obstacle(&file).filter(|_| popmeter_settings::is_first_rank()) {
            crate::say(&format!("{file:?} {obstacle}"));
        }
    }
    let error = Command::new(&command[0]).args(&command[1..]).envs(variables).exec();
    // The statuses are the shell's.
    let (status, cure) = match error.kind() {
        ErrorKind::NotFound if Path::new(&command[0]).is_file() && !command[0].as_bytes().contains(&b'/') => {
            (127, " For the file in this directory, put ./ before its name.")
        }
        ErrorKind::NotFound => (127, ""),
        _ => (126, ""),
    };
    Failure::new(status, format!("cannot run {:?}: {error}.{cure}", command[0]))
}

/// All that the ranks need in their environment.
fn variables(Flags(flags): Flags, reach: Reach) -> Result<Variables, Failure> {
    let inherited = env::vars_os().filter(|(name, _)| name.as_bytes().starts_with(PREFIX.as_bytes()));
    let mut variables: Variables = inherited.chain(flags).collect();
    let (settings, problems) = Settings::read(variables.clone());
    if !problems.is_empty() {
        let problems: Vec<_> = problems.iter().map(ToString::to_string).collect();
        let message = format!("{} Nothing was started; \"popmeter settings\" lists all settings.", problems.join(" "));
        return Err(Failure::new(Failure::USAGE, message));
    }
    if let Some(Err(error)) = settings.filter.as_deref().map(Filter::load) {
        return Err(Failure::new(Failure::USAGE, format!("{error} Nothing was started.")));
    }
    // A launcher may start the ranks in another directory.
    let paths = [
        ("POPMETER_OUTPUT", settings.output),
        ("POPMETER_SPILL", settings.spill),
        ("POPMETER_FILTER", settings.filter),
    ];
    for (name, path) in paths {
        variables.extend(path.and_then(|path| std::path::absolute(path).ok()).map(|path| (name.into(), path.into())));
    }
    preload(&library::find(reach)?, &mut variables)?;
    Ok(variables)
}

fn preload(library: &Path, variables: &mut Variables) -> Result<(), Failure> {
    let mut prepend = |name: &str, entry: &OsStr| {
        let old = env::var_os(name).unwrap_or_default();
        // Of two copies, both would measure.
        let is_kept = |old: &&[u8]| !old.is_empty() && !old.ends_with(LIBRARY.as_bytes());
        let separators: &[u8] = if name == "LD_PRELOAD" { b": " } else { b":" };
        let kept = old.as_bytes().split(|byte| separators.contains(byte)).filter(is_kept).map(OsStr::from_bytes);
        variables.insert(name.into(), [entry].into_iter().chain(kept).collect::<Vec<_>>().join(":".as_ref()));
    };
    let path = library.as_os_str();
    if path.as_bytes().contains(&b':') {
        let message = format!("{library:?} cannot be preloaded, as its path has a colon. Move popmeter elsewhere.");
        return Err(Failure::new(1, message));
    }
    // The loader splits LD_PRELOAD at spaces too, but not its search path.
    if let Some(directory) = library.parent().filter(|_| path.as_bytes().contains(&b' ')) {
        prepend("LD_LIBRARY_PATH", directory.as_os_str());
        prepend("LD_PRELOAD", LIBRARY.as_ref());
    } else {
        prepend("LD_PRELOAD", path);
    }
    Ok(())
}
