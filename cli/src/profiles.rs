//! The commands that look into profiles and combine them.

use crate::Failure;

#[derive(clap::Subcommand)]
pub enum Command {}

pub fn execute(command: Command) -> Result<(), Failure> {
    match command {}
}
