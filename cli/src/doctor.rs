//! `popmeter doctor`: what can be measured on this machine and in a program, and the cure for each gap.

mod binary;
mod machine;

use std::ffi::OsString;

use clap::builder::styling::{AnsiColor, Style};
use popmeter_cube::storable;

use crate::{Failure, print};

const EXAMPLES: &str = "\
The exit status is 1 if something keeps popmeter from measuring at all. On a cluster, ask a compute node.

Examples:
  popmeter doctor                          this machine
  popmeter doctor ./app                    and this program
  srun -n 1 popmeter doctor ./app          on a compute node";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Arguments {
    /// The program to look at; it is not run
    program: Option<OsString>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    Fine,
    /// Some figures will be missing.
    Gap,
    /// There will be no profile.
    Stop,
}

/// A topic, its state, and the fact with its consequence and cure.
struct Line(&'static str, State, String);

fn section(title: &str, lines: &[Line]) -> String {
    let bold = Style::new().bold();
    let mut text = format!("{bold}{}{bold:#}\n", storable(title));
    for Line(topic, state, fact) in lines {
        let (word, style) = match state {
            State::Fine => ("ok", AnsiColor::Green.on_default()),
            State::Gap => ("gap", AnsiColor::Yellow.on_default().bold()),
            State::Stop => ("stop", AnsiColor::Red.on_default().bold()),
        };
        let fact = textwrap::fill(&storable(fact), textwrap::Options::new(82).break_words(false));
        text += &format!("  {style}{word:<4}{style:#}  {topic:<8}  {}\n", fact.replace('\n', &format!("\n{:18}", "")));
    }
    text
}

pub fn doctor(Arguments { program }: Arguments) -> Result<(), Failure> {
    let of_program = program.as_deref().map(binary::examine).transpose()?;
    let of_machine = machine::examine();
    let mut text = section("This machine", &of_machine) + "\n";
    text += &match program.zip(of_program.as_ref()) {
        Some((name, lines)) => section(&name.to_string_lossy(), lines),
        None => "For a program's MPI, OpenMP runtime, linking and symbols: popmeter doctor PROGRAM\n".to_owned(),
    };
    print(&text)?;
    match of_machine.iter().chain(of_program.iter().flatten()).any(|line| line.1 == State::Stop) {
        true => Err(Failure::new(1, "a run would leave no profile until what is marked \"stop\" is cured.".to_owned())),
        false => Ok(()),
    }
}
