//! `popmeter doctor`: what can be measured on this machine and in a program, and the cure for each gap.
//!
//! `machine` checks the installation, the launchers, sampling and counters. `binary` checks the program's file and its
//! libraries, without running it. Each check gives a [`Diagnosis`].

mod binary;
mod diagnosis;
mod machine;

use std::ffi::OsString;

use clap::builder::styling::{AnsiColor, Style};
use popmeter_cube::storable;

use self::diagnosis::{CheckStatus, Diagnosis};
use crate::common::error::CommandError;
use crate::common::terminal::print;

const EXAMPLES: &str = "\
The exit status is 1 if something keeps popmeter from measuring at all. On a cluster, ask a compute node.

Examples:
  popmeter doctor                          this machine
  popmeter doctor ./app                    and this program
  srun -n 1 popmeter doctor ./app          on a compute node";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct DoctorArgs {
    /// The program to look at; it is not run
    program: Option<OsString>,
}

/// Lays out diagnoses in columns under a title.
fn section(title: &str, lines: &[Diagnosis]) -> String {
    let bold = Style::new().bold();
    let mut text = format!("{bold}{}{bold:#}\n", storable(title));
    for Diagnosis { topic, status, text: fact } in lines {
        let (word, style) = match status {
            CheckStatus::Fine => ("ok", AnsiColor::Green.on_default()),
            CheckStatus::Gap => ("gap", AnsiColor::Yellow.on_default().bold()),
            CheckStatus::Stop => ("stop", AnsiColor::Red.on_default().bold()),
        };
        let fact = textwrap::fill(&storable(fact), textwrap::Options::new(82).break_words(false));
        text += &format!("  {style}{word:<4}{style:#}  {topic:<8}  {}\n", fact.replace('\n', &format!("\n{:18}", "")));
    }
    text
}

pub fn doctor(DoctorArgs { program }: DoctorArgs) -> Result<(), CommandError> {
    let of_program = program.as_deref().map(binary::examine).transpose()?;
    let of_machine = machine::examine();
    let mut text = section("This machine", &of_machine) + "\n";
    text += &match program.zip(of_program.as_ref()) {
        Some((name, lines)) => section(&name.to_string_lossy(), lines),
        None => "For a program's MPI, OpenMP runtime, linking and symbols: popmeter doctor PROGRAM\n".to_owned(),
    };
    print(&text)?;
    match of_machine.iter().chain(of_program.iter().flatten()).any(|line| line.status == CheckStatus::Stop) {
        true => {
            Err(CommandError::new(1, "a run would leave no profile until what is marked \"stop\" is cured.".to_owned()))
        }
        false => Ok(()),
    }
}
