//! The profiles that an operation reads.
//!
//! Score-P writes *raw* profiles, in which `time` is the only metric of time. *Remapping* derives Scalasca's metric
//! tree from that. popmeter's own profiles are stored remapped, and other tools' are remapped as they are read, where
//! an operation needs it.

use std::fs::File;
use std::path::PathBuf;

use popmeter_cube::algebra::{Operand, RowSource};
use popmeter_cube::{Anchor, Error, Row, Storage};
use popmeter_metrics::Metric;
use popmeter_pop::Profile;
use popmeter_pop::convention::is_own;

use crate::common::error::CommandError;
use crate::common::input::pieces;
use crate::common::input::profile::{as_cube_error, open, unreadable};

/// One input profile.
pub enum InputProfile {
    /// The profile with exactly the metrics that its file has.
    Stored(Box<Operand<File>>),
    /// Another tool's profile, with the metrics that `popmeter report` derives from it.
    Remapped(Box<Profile>),
}

impl InputProfile {
    fn anchor(&self) -> &Anchor {
        match self {
            Self::Stored(operand) => &operand.anchor,
            Self::Remapped(profile) => profile.anchor(),
        }
    }
}

impl RowSource for InputProfile {
    fn cnodes(&mut self, metric: usize) -> Result<Vec<usize>, Error> {
        match self {
            Self::Stored(operand) => operand.cnodes(metric),
            Self::Remapped(profile) => Ok((0..profile.anchor().cnodes.len()).collect()),
        }
    }

    fn row(&mut self, metric: usize, cnode: usize) -> Result<Option<Row>, Error> {
        match self {
            Self::Stored(operand) => operand.row(metric, cnode),
            Self::Remapped(profile) => profile.row(metric, cnode).map_err(as_cube_error),
        }
    }
}

/// All input profiles, each with the path that the user gave for it.
pub struct InputProfiles {
    pub paths: Vec<PathBuf>,
    pub operands: Vec<InputProfile>,
}

impl InputProfiles {
    /// Opens the profiles as they are stored if all are raw, or all were remapped by the same tool. Otherwise it remaps
    /// them, since `time` means something different in each of those forms.
    pub fn in_one_form(paths: &[PathBuf]) -> Result<Self, CommandError> {
        let inputs = Self::stored(paths)?;
        let form = |anchor: &&Anchor| {
            (
                is_own(anchor),
                anchor
                    .metric(Metric::Execution.name())
                    .is_some_and(|metric| anchor.metrics[metric].storage != Storage::Absent),
            )
        };
        let forms: Vec<_> = inputs.anchors().iter().map(form).collect();
        if forms.iter().all(|&form| form == forms[0]) { Ok(inputs) } else { inputs.remapped() }
    }

    /// Opens the profiles as they are stored.
    pub fn stored(paths: &[PathBuf]) -> Result<Self, CommandError> {
        let open = |path: &PathBuf| {
            let operand = File::open(pieces::locate(path)?).map_err(Error::from).and_then(Operand::open);
            operand.map(|operand| InputProfile::Stored(operand.into())).map_err(|error| unreadable(path, &error))
        };
        Ok(Self { paths: paths.to_vec(), operands: paths.iter().map(open).collect::<Result<_, _>>()? })
    }

    /// Remaps the profiles of other tools.
    pub fn remapped(mut self) -> Result<Self, CommandError> {
        for (input, path) in self.operands.iter_mut().zip(&self.paths).filter(|(input, _)| !is_own(input.anchor())) {
            *input = InputProfile::Remapped(open(path)?.into());
        }
        Ok(self)
    }

    pub fn anchors(&self) -> Vec<&Anchor> {
        self.operands.iter().map(InputProfile::anchor).collect()
    }

    /// Moves the input with this index to the front, and keeps the order of the others.
    pub fn lead_with(&mut self, input: usize) {
        self.paths[..=input].rotate_right(1);
        self.operands[..=input].rotate_right(1);
    }

    /// The content of the extra file `name` in an input's archive, if it has one.
    pub fn member(&mut self, input: usize, name: &str) -> Result<Option<Vec<u8>>, CommandError> {
        match &mut self.operands[input] {
            InputProfile::Stored(operand) => {
                operand.reader.member(name).map_err(|error| unreadable(&self.paths[input], &error))
            }
            // The members of a remapped profile describe its stored form, so none carries over.
            InputProfile::Remapped(_) => Ok(None),
        }
    }
}
