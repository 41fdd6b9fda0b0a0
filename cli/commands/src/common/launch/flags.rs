//! A command-line flag for each of popmeter's settings, generated from their declarations in `popmeter_settings`.

use std::ffi::OsString;
use std::path::Path;

use clap::{Arg, ArgMatches, Args, Command, FromArgMatches, value_parser};
use popmeter_settings::{DECLARATIONS, Declaration, Filter};

use crate::common::special_files;

/// The flags that were given, each as the name and the value of the environment variable that it stands for.
pub struct SettingFlags(pub Vec<(OsString, OsString)>);

impl Args for SettingFlags {
    fn augment_args(command: Command) -> Command {
        let flag = |setting: &Declaration| {
            let default =
                if setting.default.is_empty() { String::new() } else { format!(" [default: {}]", setting.default) };
            Arg::new(setting.variable)
                .long(setting.flag())
                .short((setting.flag() == "output").then_some('o'))
                .value_name(setting.placeholder)
                .value_parser(value_parser!(OsString))
                .help(format!("{}{default}", setting.meaning))
        };
        command.args(DECLARATIONS.iter().map(flag))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl FromArgMatches for SettingFlags {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let given = |setting: &Declaration| {
            Some((setting.variable.into(), matches.get_one::<OsString>(setting.variable)?.clone()))
        };
        Ok(Self(DECLARATIONS.iter().filter_map(given).collect()))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|flags| *self = flags)
    }
}

/// Checks that the ranks will be able to read the filter file. The error is a sentence for the user.
pub fn check_filter(path: &Path) -> Result<(), String> {
    special_files::refuse_unless_null(path)
        .map_err(|error| format!("The filter file {path:?} cannot be used: {error}."))?;
    Filter::load(path).map(drop)
}
