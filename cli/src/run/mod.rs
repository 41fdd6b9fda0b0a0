//! `popmeter run`, which puts the preload and the settings into the environment and then replaces itself with the
//! program or the launcher.
//!
//! `library` finds the file to preload, and prints its path for `popmeter library`. `settings` is `popmeter settings`.

pub mod library;
pub mod settings;

use std::env;
use std::ffi::{OsStr, OsString};
use std::io::ErrorKind;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

use popmeter_settings::{Filter, PREFIX, Settings};

use self::library::{LIBRARY, LoadedOn};
use crate::common::error::CommandError;
use crate::common::launch::flags::SettingFlags;
use crate::common::launch::launcher::{self, EnvironmentVariables};
use crate::common::launch::program;
use crate::common::terminal::say;

#[derive(clap::Args)]
pub struct RunArgs {
    #[command(flatten)]
    flags: SettingFlags,
    /// The program or launcher, and its arguments
    #[arg(required = true, trailing_var_arg = true)]
    command: Vec<OsString>,
}

/// Replaces this process with the command. It returns only if the command cannot be started.
pub fn run(RunArgs { flags, mut command }: RunArgs) -> CommandError {
    let loaded_on =
        if launcher::is_known(&command[0].to_string_lossy()) { LoadedOn::AllHosts } else { LoadedOn::ThisHost };
    let mut variables = match variables(flags, loaded_on) {
        Ok(variables) => variables,
        Err(error) => return error,
    };
    let library = variables[OsStr::new("LD_PRELOAD")].as_bytes().split(|&byte| byte == b':').next().unwrap_or_default();
    launcher::keep_preload(&mut command, OsStr::from_bytes(library));
    if let Some(file) = program::locate(&command[0]) {
        if launcher::is_open_mpi(&file) {
            launcher::forward(&file, &mut command, &mut variables);
        } else if let Some(obstacle) = program::obstacle(&file).filter(|_| popmeter_settings::is_first_rank()) {
            say(&format!("{file:?} {obstacle}"));
        }
    }
    let error = Command::new(&command[0]).args(&command[1..]).envs(variables).exec();
    // As in the shell, 127 means that the command was not found, and 126 that it could not be run.
    let (status, cure) = match error.kind() {
        ErrorKind::NotFound if Path::new(&command[0]).is_file() && !command[0].as_bytes().contains(&b'/') => {
            (127, " For the file in this directory, put ./ before its name.")
        }
        ErrorKind::NotFound => (127, ""),
        _ => (126, ""),
    };
    CommandError::new(status, format!("cannot run {:?}: {error}.{cure}", command[0]))
}

/// The variables that the ranks need: the settings, once they have been checked, and the preload.
fn variables(SettingFlags(flags): SettingFlags, loaded_on: LoadedOn) -> Result<EnvironmentVariables, CommandError> {
    let inherited = env::vars_os().filter(|(name, _)| name.as_bytes().starts_with(PREFIX.as_bytes()));
    let mut variables: EnvironmentVariables = inherited.chain(flags).collect();
    let (settings, problems) = Settings::read(variables.clone());
    if !problems.is_empty() {
        let problems: Vec<_> = problems.iter().map(ToString::to_string).collect();
        let message = format!("{} Nothing was started; \"popmeter settings\" lists all settings.", problems.join(" "));
        return Err(CommandError::new(CommandError::USAGE, message));
    }
    if let Some(Err(error)) = settings.filter.as_deref().map(Filter::load) {
        return Err(CommandError::new(CommandError::USAGE, format!("{error} Nothing was started.")));
    }
    // Paths are made absolute, as a launcher may start the ranks in another directory.
    let paths = [
        ("POPMETER_OUTPUT", settings.output),
        ("POPMETER_SPILL", settings.spill),
        ("POPMETER_FILTER", settings.filter),
    ];
    for (name, path) in paths {
        if let Some(Ok(path)) = path.map(std::path::absolute) {
            variables.insert(name.into(), path.into());
        }
    }
    preload(&library::find(loaded_on)?, &mut variables)?;
    Ok(variables)
}

/// Puts `library` first in `LD_PRELOAD`, before whatever the user preloads.
fn preload(library: &Path, variables: &mut EnvironmentVariables) -> Result<(), CommandError> {
    let mut prepend = |name: &str, entry: &OsStr| {
        let old = env::var_os(name).unwrap_or_default();
        // Another copy of popmeter's library is dropped, since both would measure.
        let is_kept = |old: &&[u8]| !old.is_empty() && !old.ends_with(LIBRARY.as_bytes());
        let separators: &[u8] = if name == "LD_PRELOAD" { b": " } else { b":" };
        let kept = old.as_bytes().split(|byte| separators.contains(byte)).filter(is_kept).map(OsStr::from_bytes);
        variables.insert(name.into(), [entry].into_iter().chain(kept).collect::<Vec<_>>().join(":".as_ref()));
    };
    let path = library.as_os_str();
    if path.as_bytes().contains(&b':') {
        let message = format!("{library:?} cannot be preloaded, as its path has a colon. Move popmeter elsewhere.");
        return Err(CommandError::new(1, message));
    }
    // The loader splits LD_PRELOAD at spaces, but not LD_LIBRARY_PATH, so a directory with a space goes there.
    if let Some(directory) = library.parent().filter(|_| path.as_bytes().contains(&b' ')) {
        prepend("LD_LIBRARY_PATH", directory.as_os_str());
        prepend("LD_PRELOAD", LIBRARY.as_ref());
    } else {
        prepend("LD_PRELOAD", path);
    }
    Ok(())
}
