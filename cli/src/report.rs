//! `popmeter report`.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use clap::builder::{PossibleValuesParser, TypedValueParser};
use popmeter_cube::Error as CubeError;
use popmeter_pop::convention::PROFILE_FILE;
use popmeter_pop::{Error, Model, Profile, Selection};

use crate::Failure;

#[derive(clap::Args)]
pub struct Arguments {
    /// Print what summary.json holds
    #[arg(long)]
    json: bool,
    /// Count only this function and all it calls; may be repeated
    #[arg(long, value_name = "NAME")]
    focus: Vec<String>,
    /// The efficiency tree to show [default: additive with threads, else standard]
    #[arg(long, value_parser = model_parser())]
    model: Option<Model>,
    /// Include start-up and the time with the measurement stopped, as selecting the root in Cube does
    #[arg(long)]
    whole: bool,
    /// List each wait state with its longest instances, their causes, and the critical path
    #[arg(long, conflicts_with = "json")]
    waits: bool,
    /// Print the messages, bytes and waiting time of each pair of ranks, as CSV
    #[arg(long, conflicts_with_all = ["json", "focus", "model", "whole", "waits"])]
    pairs: bool,
    /// An output directory or a .cubex file
    path: PathBuf,
}

fn model_parser() -> impl TypedValueParser<Value = Model> {
    let model = |name: String| Model::NAMES.iter().find(|(known, _)| *known == name).expect("clap has checked it").1;
    PossibleValuesParser::new(Model::NAMES.map(|(name, _)| name)).map(model)
}

pub fn report(Arguments { json, focus, model, whole, waits, pairs, path }: Arguments) -> Result<String, Failure> {
    let file = Profile::locate(&path);
    let print = || {
        let profile = Profile::open(&file)?;
        if pairs {
            return profile.pairs();
        }
        let report = profile.report(&Selection { focus, whole })?;
        let model = model.unwrap_or(report.usual_model());
        Ok(match report.wait_states {
            _ if json => report.json(),
            None if waits => return Err(Error::NoReplay),
            _ if waits => format!("{}  From {file:?}\n", report.text_on_waits(model, true)),
            _ => format!("{}  From {file:?}\n", report.text(model, true)),
        })
    };
    print().map_err(|error| Failure::new(1, format!("cannot report on {file:?}: {error}.{}", cure(&error, &path))))
}

fn cure(error: &Error, path: &Path) -> String {
    match error {
        Error::Cube(CubeError::Io(error)) if error.kind() == ErrorKind::NotFound => {
            let entries = std::fs::read_dir(path).into_iter().flatten().flatten();
            match entries.map(|entry| entry.path()).filter(|inner| inner.join(PROFILE_FILE).is_file()).max() {
                Some(inner) => format!(" There is a profile in {inner:?}."),
                None => " Give the directory that the run's summary names, or a .cubex file.".to_owned(),
            }
        }
        Error::Cube(CubeError::Cut(_) | CubeError::Damaged(_)) => " If it is a copy, copy it again.".to_owned(),
        _ => String::new(),
    }
}
