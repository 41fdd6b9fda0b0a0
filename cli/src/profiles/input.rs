//! Opens what the user has named.

use std::fs::File;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use popmeter_cube::algebra::{Operand, Source};
use popmeter_cube::{Anchor, Error, Row, Storage};
use popmeter_pop::Profile;
use popmeter_pop::convention::is_own;

use super::pieces;
use crate::Failure;

pub enum Input {
    Stored(Box<Operand<File>>),
    /// With the metrics that a report has.
    Remapped(Box<Profile>),
}

impl Input {
    fn anchor(&self) -> &Anchor {
        match self {
            Self::Stored(operand) => &operand.anchor,
            Self::Remapped(profile) => profile.anchor(),
        }
    }
}

fn of_file(error: popmeter_pop::Error) -> Error {
    match error {
        popmeter_pop::Error::Cube(error) => error,
        error => Error::Unsupported(error.to_string()),
    }
}

impl Source for Input {
    fn cnodes(&mut self, metric: usize) -> Result<Vec<usize>, Error> {
        match self {
            Self::Stored(operand) => operand.cnodes(metric),
            Self::Remapped(profile) => Ok((0..profile.anchor().cnodes.len()).collect()),
        }
    }

    fn row(&mut self, metric: usize, cnode: usize) -> Result<Option<Row>, Error> {
        match self {
            Self::Stored(operand) => operand.row(metric, cnode),
            Self::Remapped(profile) => profile.row(metric, cnode).map_err(of_file),
        }
    }
}

/// Profiles, each with the name that the user gave it.
pub struct Inputs {
    pub paths: Vec<PathBuf>,
    pub operands: Vec<Input>,
}

impl Inputs {
    /// As they are stored if all are raw or all are remapped by one tool, since `time` differs between those forms.
    pub fn in_one_form(paths: &[PathBuf]) -> Result<Self, Failure> {
        let inputs = Self::stored(paths)?;
        let form = |anchor: &&Anchor| {
            (
                is_own(anchor),
                anchor.metric("execution").is_some_and(|metric| anchor.metrics[metric].storage != Storage::Absent),
            )
        };
        let forms: Vec<_> = inputs.anchors().iter().map(form).collect();
        if forms.iter().all(|&form| form == forms[0]) { Ok(inputs) } else { inputs.remapped() }
    }

    pub fn stored(paths: &[PathBuf]) -> Result<Self, Failure> {
        let open = |path: &PathBuf| {
            let operand = File::open(pieces::locate(path)?).map_err(Error::from).and_then(Operand::open);
            operand.map(|operand| Input::Stored(operand.into())).map_err(|error| unreadable(path, &error))
        };
        Ok(Self { paths: paths.to_vec(), operands: paths.iter().map(open).collect::<Result<_, _>>()? })
    }

    pub fn remapped(mut self) -> Result<Self, Failure> {
        for (input, path) in self.operands.iter_mut().zip(&self.paths).filter(|(input, _)| !is_own(input.anchor())) {
            *input = Input::Remapped(open(path)?.into());
        }
        Ok(self)
    }

    pub fn anchors(&self) -> Vec<&Anchor> {
        self.operands.iter().map(Input::anchor).collect()
    }

    /// Moves one to the front.
    pub fn lead_with(&mut self, input: usize) {
        self.paths[..=input].rotate_right(1);
        self.operands[..=input].rotate_right(1);
    }

    pub fn member(&mut self, input: usize, name: &str) -> Result<Option<Vec<u8>>, Failure> {
        match &mut self.operands[input] {
            Input::Stored(operand) => {
                operand.reader.member(name).map_err(|error| unreadable(&self.paths[input], &error))
            }
            // Its members are about the form that it had.
            Input::Remapped(_) => Ok(None),
        }
    }
}

pub fn open(path: &Path) -> Result<Profile, Failure> {
    Profile::open(&pieces::locate(path)?).map_err(failure_of(path))
}

pub fn failure_of(path: &Path) -> impl Fn(popmeter_pop::Error) -> Failure {
    move |error| unreadable(path, &of_file(error))
}

pub fn unreadable(path: &Path, error: &Error) -> Failure {
    let of_study = crate::study::profiles_in(path);
    let cure = match error {
        Error::Io(error) if error.kind() == ErrorKind::NotFound => {
            of_study.as_deref().unwrap_or(" Give the directory of a run, or a .cubex file.")
        }
        Error::Cut(_) | Error::Damaged(_) => " If it is a copy, copy it again.",
        _ => "",
    };
    Failure::new(1, format!("cannot read {:?}: {error}.{cure}", Profile::locate(path)))
}
