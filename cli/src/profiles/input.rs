//! Opens what the user has named.

use std::fs::File;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use popmeter_cube::Error;
use popmeter_cube::algebra::Operand;
use popmeter_pop::convention::PROFILE_FILE;

use crate::Failure;

/// Profiles, each with the name that the user gave it.
pub struct Inputs {
    pub paths: Vec<PathBuf>,
    pub operands: Vec<Operand<File>>,
}

impl Inputs {
    pub fn open(paths: &[PathBuf]) -> Result<Self, Failure> {
        let open = |path: &PathBuf| {
            let file = if path.is_dir() { path.join(PROFILE_FILE) } else { path.clone() };
            File::open(&file).map_err(Error::from).and_then(Operand::open).map_err(|error| unreadable(&file, &error))
        };
        Ok(Self { paths: paths.to_vec(), operands: paths.iter().map(open).collect::<Result<_, _>>()? })
    }

    pub fn anchors(&self) -> Vec<&popmeter_cube::Anchor> {
        self.operands.iter().map(|operand| &operand.anchor).collect()
    }

    /// Moves one to the front.
    pub fn lead_with(&mut self, input: usize) {
        self.paths[..=input].rotate_right(1);
        self.operands[..=input].rotate_right(1);
    }

    pub fn member(&mut self, input: usize, name: &str) -> Result<Option<Vec<u8>>, Failure> {
        self.operands[input].reader.member(name).map_err(|error| unreadable(&self.paths[input], &error))
    }
}

pub fn unreadable(path: &Path, error: &Error) -> Failure {
    let cure = match error {
        Error::Io(error) if error.kind() == ErrorKind::NotFound => " Give the directory of a run, or a .cubex file.",
        Error::Cut(_) | Error::Damaged(_) => " If it is a copy, copy it again.",
        _ => "",
    };
    Failure::new(1, format!("cannot read {path:?}: {error}.{cure}"))
}
