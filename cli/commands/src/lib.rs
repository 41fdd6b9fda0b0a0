//! The subcommands of `popmeter`.
//!
//! Each command, or group of commands, has a folder with its options and its work:
//!
//! - `run` starts a program with the library preloaded. The commands `popmeter library` and `popmeter settings` are
//!   in that folder too.
//! - `report`, `tree` and `scaling` print what profiles hold, and `html` writes the explorer's page.
//! - `whatif` and `timeline` read a run's trace.
//! - `algebra` makes new profiles from others: `diff`, `mean`, `merge` and `cut`.
//! - `study` makes a series of runs, and uses `algebra` to average and merge them.
//! - `peaks` measures the node.
//! - `doctor` says what can be measured, and `manual` prints the man page and shell completions.
//!
//! `common` has what several commands need. No formula is in this crate: efficiencies come from `popmeter_pop`, and the
//! file format from `popmeter_cube`. The doc comments on clap's arguments are the text of `--help` and of the man page.
#![forbid(unsafe_code)]

mod algebra;
mod common;
mod doctor;
mod html;
mod manual;
mod peaks;
mod report;
mod run;
mod scaling;
mod study;
mod timeline;
mod tree;
mod whatif;

use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};

use crate::common::input::pieces;
use crate::common::terminal::{print, say};
pub use crate::run::library::EmbeddedLibrary;

const EXAMPLES: &str = "\
Examples:
  mpirun -n 64 popmeter run ./app          measure a run
  popmeter run mpirun -n 64 ./app          the same, around the launcher
  popmeter report DIR                      its efficiencies, and advice on what to change
  popmeter report --waits DIR              who waited where, and why
  popmeter report --lines DIR              which libraries, loops and lines compute most
  popmeter report --focus solve DIR        efficiencies of one function and all it calls
  popmeter report --by-region DIR          efficiencies of each phase
  popmeter report --require 'parallel>=0.8' DIR
                                           fail a CI job unless that holds
  popmeter html DIR                        one page to explore it in a browser
  popmeter whatif DIR                      which functions are worth making faster
  popmeter whatif --balance solve DIR      what that change would gain
  popmeter timeline -o run.pftrace DIR     the calls around the longest wait, for Perfetto
  popmeter scaling DIR1 DIR2 DIR3          how runs of different sizes scale
  popmeter study -n 4,16,64 mpirun ./app   make such runs, and compare them
  popmeter tree --metric mpi DIR           any metric over the call tree
  popmeter diff OLD NEW                    what has changed between two runs
  popmeter cut --root solve DIR            a profile of one function and all it calls
  popmeter mean DIR1 DIR2                  one profile from repeated runs
  popmeter merge DIR1 DIR2                 one profile from runs with different counters
  popmeter peaks                           this node's memory bandwidth and floating-point rate
  popmeter doctor ./app                    what can be measured here, and in this program";

/// Measure how efficiently an unmodified MPI or OpenMP program runs, and where it loses time.
#[derive(Parser)]
#[command(name = "popmeter", version, after_help = EXAMPLES, max_term_width = 100)]
struct CommandLine {
    #[command(subcommand)]
    command: TopLevelCommand,
}

#[derive(Subcommand)]
enum TopLevelCommand {
    /// Run a program with popmeter preloaded, inside a launcher or around one
    Run(run::RunArgs),
    /// Print the report on a profile
    Report(report::ReportArgs),
    /// Write one HTML page to explore profiles in, which needs no server and no other file
    Html(html::HtmlArgs),
    /// Predict from a run's trace what a change would gain
    Whatif(whatif::WhatIfArgs),
    /// Write an excerpt of a run's trace for the timeline viewer Perfetto
    Timeline(timeline::TimelineArgs),
    /// Compare runs of different sizes in POP's scaling table
    Scaling(scaling::ScalingArgs),
    /// Make a series of runs over ranks, threads, settings and repeats, and compare them
    Study(study::StudyArgs),
    /// Show a metric over the call tree, the regions or the system
    Tree(tree::TreeArgs),
    /// Say what has changed between two runs, and write their difference
    Diff(algebra::DiffArgs),
    /// Average the profiles of repeated runs into one
    #[command(after_help = algebra::MEAN_EXAMPLES)]
    Mean(algebra::CombineArgs),
    /// Make one profile from the pieces of a run that has written none, or from runs with different counters
    #[command(after_help = algebra::MERGE_EXAMPLES)]
    Merge(algebra::CombineArgs),
    /// Write a profile with a part of the call tree
    Cut(algebra::CutArgs),
    /// Measure this node's memory bandwidth and floating-point rate, for reports to compare with
    Peaks(peaks::PeaksArgs),
    /// Print the path of the library, for LD_PRELOAD
    #[command(after_help = run::library::EXAMPLES)]
    Library,
    /// List every setting with its default and meaning
    Settings,
    /// Say what can be measured on this machine and in a program, and how to close each gap
    Doctor(doctor::DoctorArgs),
    /// Print the completions for a shell
    #[command(after_help = manual::COMPLETIONS_EXAMPLES)]
    Completions {
        /// The shell that is to read them
        shell: clap_complete::Shell,
    },
    /// Print the man page
    #[command(after_help = manual::MAN_EXAMPLES)]
    Man,
}

/// Carries out the process's command line. `embedded` is the copy of the library that the executable carries, if any.
pub fn main(embedded: Option<EmbeddedLibrary<'static>>) -> ExitCode {
    run::library::EMBEDDED.get_or_init(|| embedded);
    let result = match CommandLine::parse().command {
        TopLevelCommand::Run(arguments) => Err(run::run(arguments)),
        TopLevelCommand::Report(arguments) => report::report(arguments).and_then(|text| print(&text)),
        TopLevelCommand::Html(arguments) => html::html(arguments),
        TopLevelCommand::Whatif(arguments) => whatif::whatif(&arguments).and_then(|text| print(&text)),
        TopLevelCommand::Timeline(arguments) => timeline::timeline(&arguments),
        TopLevelCommand::Scaling(arguments) => scaling::scaling(arguments),
        TopLevelCommand::Study(arguments) => study::study(arguments),
        TopLevelCommand::Doctor(arguments) => doctor::doctor(arguments),
        TopLevelCommand::Completions { shell } => print(&manual::completions(shell, CommandLine::command())),
        TopLevelCommand::Man => print(&manual::man_page(CommandLine::command())),
        TopLevelCommand::Tree(arguments) => tree::tree(&arguments),
        TopLevelCommand::Diff(arguments) => algebra::diff(arguments),
        TopLevelCommand::Mean(arguments) => algebra::mean(arguments),
        TopLevelCommand::Merge(arguments) => algebra::merge(arguments),
        TopLevelCommand::Cut(arguments) => algebra::cut(arguments),
        TopLevelCommand::Peaks(arguments) => peaks::peaks(&arguments),
        TopLevelCommand::Library => run::library::for_preloading().and_then(|line| print(&line)),
        TopLevelCommand::Settings => print(&run::settings::listing()),
    };
    pieces::remove_temporary_profiles();
    match result {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            say(&error.message);
            error.status.into()
        }
    }
}
