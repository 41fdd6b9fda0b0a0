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
use std::path::{Path, PathBuf};
use std::process::Command;

use popmeter_settings::{PREFIX, Settings};

use self::library::{LIBRARY, LoadedOn};
use crate::common::error::CommandError;
use crate::common::launch::flags::{SettingFlags, check_filter};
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
    let say_once = |message: String| {
        if popmeter_settings::is_first_rank() {
            say(&message);
        }
    };
    if let Some(file) = program_that_refuses_preload(&command, loaded_on) {
        say_once(format!(
            "{file:?} has AddressSanitizer and its own __asan_default_options, and would not start with the preload. \
             So it runs without, and nothing is measured. To measure it, build it without -fsanitize=address."
        ));
        let others = inherited_entries("LD_PRELOAD");
        let mut bare = Command::new(&command[0]);
        if others.is_empty() {
            bare.env_remove("LD_PRELOAD");
        } else {
            bare.env("LD_PRELOAD", others.join(":".as_ref()));
        }
        return cannot_run(&command, &bare.args(&command[1..]).exec());
    }
    let library = variables[OsStr::new("LD_PRELOAD")].as_bytes().split(|&byte| byte == b':').next().unwrap_or_default();
    launcher::keep_preload(&mut command, OsStr::from_bytes(library));
    if let Some(file) = program::locate(&command[0]) {
        if launcher::is_open_mpi(&file) {
            launcher::forward(&file, &mut command, &mut variables);
        } else if let Some(file) = program::behind_loader(file, &command[1..])
            && let Some(obstacle) = program::with_elf(&file, program::obstacle).flatten()
        {
            say_once(format!("{file:?} {obstacle}"));
        }
    }
    cannot_run(&command, &Command::new(&command[0]).args(&command[1..]).envs(variables).exec())
}

/// The first program in `command` that would not start with the preload. It may come after a launcher, or after a
/// wrapper such as `numactl`. Only a launcher's arguments are looked for on the `PATH`, since every rank would search
/// it for each of its own.
fn program_that_refuses_preload(command: &[OsString], loaded_on: LoadedOn) -> Option<PathBuf> {
    let file = |(index, word): (usize, &OsString)| match loaded_on {
        // Launchers also look in the working directory.
        LoadedOn::AllHosts => program::locate(word).or_else(|| Some(word.into())),
        LoadedOn::ThisHost if index == 0 || word.as_bytes().contains(&b'/') => program::locate(word),
        LoadedOn::ThisHost => None,
    };
    let mut programs = command.iter().enumerate().filter_map(file).filter(|file| program::is_executable(file));
    programs.find(|file| program::with_elf(file, program::refuses_preload) == Some(true))
}

fn cannot_run(command: &[OsString], error: &std::io::Error) -> CommandError {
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
    if let Some(Err(error)) = settings.filter.as_deref().map(check_filter) {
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

/// The entries of one of the loader's lists in the environment. Any copy of popmeter's library is dropped, since two
/// would both measure.
fn inherited_entries(name: &str) -> Vec<OsString> {
    let list = env::var_os(name).unwrap_or_default();
    let is_kept = |entry: &&[u8]| !entry.is_empty() && !entry.ends_with(LIBRARY.as_bytes());
    let separators: &[u8] = if name == "LD_PRELOAD" { b": " } else { b":" };
    let entries = list.as_bytes().split(|byte| separators.contains(byte)).filter(is_kept);
    entries.map(|entry| OsStr::from_bytes(entry).into()).collect()
}

/// Puts `library` first in `LD_PRELOAD`, before whatever the user preloads.
fn preload(library: &Path, variables: &mut EnvironmentVariables) -> Result<(), CommandError> {
    let mut prepend = |name: &str, entry: &OsStr| {
        variables.insert(name.into(), [vec![entry.into()], inherited_entries(name)].concat().join(":".as_ref()));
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
