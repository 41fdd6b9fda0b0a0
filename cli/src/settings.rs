//! The settings as flags of `run`, and as the listing of `popmeter settings`.

use std::ffi::OsString;

use clap::{Arg, ArgMatches, Args, Command, FromArgMatches, value_parser};
use popmeter_settings::{DECLARATIONS, Declaration};

/// The flags that were given, as the variables that they stand for.
pub struct Flags(pub Vec<(OsString, OsString)>);

impl Args for Flags {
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

impl FromArgMatches for Flags {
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

pub fn listing() -> String {
    let layout = textwrap::Options::new(100).initial_indent("    ").subsequent_indent("    ");
    let describe = |setting: &Declaration| {
        let Declaration { variable, placeholder, meaning, accepts, default, .. } = setting;
        let default = if default.is_empty() { "unset" } else { default };
        let now = std::env::var_os(variable).map(|value| format!(" Now: {value:?}.")).unwrap_or_default();
        let values = textwrap::fill(&format!("Takes {accepts}. Default: {default}.{now}"), &layout);
        format!("{variable}  (--{} {placeholder})\n{}\n{values}\n", setting.flag(), textwrap::fill(meaning, &layout))
    };
    DECLARATIONS.iter().map(describe).collect::<Vec<_>>().join("\n")
}
