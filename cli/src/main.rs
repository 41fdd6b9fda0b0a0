//! The `popmeter` command.
#![forbid(unsafe_code)]

mod doctor;
mod html;
mod launcher;
mod library;
mod manual;
mod profiles;
mod program;
mod report;
mod run;
mod scaling;
mod settings;
mod study;

use std::io::{ErrorKind, Write};
use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};

const EXAMPLES: &str = "\
Examples:
  mpirun -n 64 popmeter run ./app          measure a run
  popmeter run mpirun -n 64 ./app          the same, around the launcher
  popmeter report DIR                      its efficiencies, and advice on what to change
  popmeter report --waits DIR              who waited where, and why
  popmeter report --focus solve DIR        efficiencies of one function and all it calls
  popmeter report --by-region DIR          efficiencies of each phase
  popmeter report --require 'parallel>=0.8' DIR
                                           fail a CI job unless that holds
  popmeter html DIR                        one page to explore it in a browser
  popmeter scaling DIR1 DIR2 DIR3          how runs of different sizes scale
  popmeter study -n 4,16,64 mpirun ./app   make such runs, and compare them
  popmeter tree --metric mpi DIR           any metric over the call tree
  popmeter diff OLD NEW                    what has changed between two runs
  popmeter cut --root solve DIR            a profile of one function and all it calls
  popmeter mean DIR1 DIR2                  one profile from repeated runs
  popmeter merge DIR1 DIR2                 one profile from runs with different counters
  popmeter doctor ./app                    what can be measured here, and in this program";

/// Measure how efficiently an unmodified MPI or OpenMP program runs, and where it loses time.
#[derive(Parser)]
#[command(name = "popmeter", version, after_help = EXAMPLES, max_term_width = 100)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run a program with popmeter preloaded, inside a launcher or around one
    Run(run::Arguments),
    /// Print the report on a profile
    Report(report::Arguments),
    /// Write one HTML page to explore profiles in, which needs no server and no other file
    Html(html::Arguments),
    /// Compare runs of different sizes in POP's scaling table
    Scaling(scaling::Arguments),
    /// Make a series of runs over ranks, threads, settings and repeats, and compare them
    Study(study::Arguments),
    #[command(flatten)]
    Profiles(profiles::Command),
    /// Print the path of the library, for LD_PRELOAD
    #[command(after_help = library::EXAMPLES)]
    Library,
    /// List every setting with its default and meaning
    Settings,
    /// Say what can be measured on this machine and in a program, and how to close each gap
    Doctor(doctor::Arguments),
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

/// Why the command cannot go on.
struct Failure {
    message: String,
    status: u8,
}

impl Failure {
    const USAGE: u8 = 2;

    fn new(status: u8, message: String) -> Self {
        Self { message, status }
    }
}

fn say(message: &str) {
    writeln!(std::io::stderr(), "popmeter: {message}").ok();
}

/// A reader that has seen enough, like `head`, is no error.
fn print(text: &str) -> Result<(), Failure> {
    let mut stdout = anstream::stdout();
    match stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => Err(Failure::new(1, format!("cannot print: {error}."))),
        _ => Ok(()),
    }
}

fn main() -> ExitCode {
    let result = match Arguments::parse().command {
        Command::Run(arguments) => Err(run::run(arguments)),
        Command::Report(arguments) => report::report(arguments).and_then(|text| print(&text)),
        Command::Html(arguments) => html::html(arguments),
        Command::Scaling(arguments) => scaling::scaling(arguments),
        Command::Study(arguments) => study::study(arguments),
        Command::Doctor(arguments) => doctor::doctor(arguments),
        Command::Completions { shell } => print(&manual::completions(shell, Arguments::command())),
        Command::Man => print(&manual::man_page(Arguments::command())),
        Command::Profiles(command) => profiles::execute(command),
        Command::Library => library::for_preloading().and_then(|line| print(&line)),
        Command::Settings => print(&settings::listing()),
    };
    profiles::pieces::clean_up();
    result.map_or_else(
        |failure| {
            say(&failure.message);
            failure.status.into()
        },
        |()| ExitCode::SUCCESS,
    )
}
