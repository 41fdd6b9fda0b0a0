//! The `popmeter` command.
#![forbid(unsafe_code)]

mod launcher;
mod profiles;
mod program;
mod report;
mod run;
mod settings;

use std::io::{ErrorKind, Write};
use std::process::ExitCode;

use clap::{Parser, Subcommand};

const EXAMPLES: &str = "\
Examples:
  mpirun -n 64 popmeter run ./app          measure a run
  popmeter run mpirun -n 64 ./app          the same, around the launcher
  popmeter report popmeter_app_64x1_*      show its summary again
  popmeter report --waits DIR              who waited where, and why
  popmeter report --focus solve DIR        efficiencies of one function and all it calls";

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
    #[command(flatten)]
    Profiles(profiles::Command),
    /// List every setting with its default and meaning
    Settings,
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
        Command::Profiles(command) => profiles::execute(command),
        Command::Settings => print(&settings::listing()),
    };
    result.map_or_else(
        |failure| {
            say(&failure.message);
            failure.status.into()
        },
        |()| ExitCode::SUCCESS,
    )
}
