//! An open profile of popmeter, Score-P or Scalasca, which gives its rows in one common form.

use std::cell::RefCell;
use std::fs::File;
use std::io::{Read, Seek};
use std::path::{Path, PathBuf};

use popmeter_cube::{Anchor, Reader, Row};
use popmeter_metrics::Metric;

use super::metrics::KnownMetrics;
use super::remapping::evaluate::FormulaEvaluator;
use super::remapping::formula::RowFormula;
use super::remapping::plan::remapped;
use super::stored_rows::StoredRows;
use crate::convention::{PROFILE_FILE, attribute, is_own};
use crate::error::Error;

/// The profiles that a directory may hold, the most informative first: Scalasca's trace analysis after and before
/// remapping, then a remapped summary, then the plain profile of Score-P or popmeter.
const FILES: [&str; 4] = ["trace.cubex", "scout.cubex", "summary.cubex", PROFILE_FILE];

/// A `.cubex` file that is open for reading.
///
/// popmeter's own profiles appear as they are stored. Those of other tools appear with Scalasca's metric tree, whether
/// or not Cube's remapper has been run on them, and as popmeter would have written them: file I/O and GPU kernels are
/// no part of computation, and hardware counters cover useful time only.
pub struct Profile<R = File> {
    /// The definitions as this type presents them. Its metrics may differ from those of the file.
    anchor: Anchor,
    known_metrics: KnownMetrics,
    /// For each metric of `anchor`, how its rows are computed from those of the file.
    formulas: Vec<RowFormula>,
    evaluator: FormulaEvaluator,
    /// Reading moves the file's position, yet callers share the profile, hence the `RefCell`.
    stored: RefCell<StoredRows<R>>,
}

impl Profile {
    /// The file that `path` stands for: itself, or the best profile in that directory.
    pub fn locate(path: &Path) -> PathBuf {
        if !path.is_dir() {
            return path.to_owned();
        }
        FILES.iter().map(|name| path.join(name)).find(|file| file.is_file()).unwrap_or_else(|| path.join(PROFILE_FILE))
    }

    /// Opens a `.cubex` file, an output directory of popmeter, or an experiment directory of Score-P or Scalasca.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, Error> {
        Self::read(File::open(Self::locate(path.as_ref())).map_err(popmeter_cube::Error::from)?)
    }
}

impl<R: Read + Seek> Profile<R> {
    /// Reads the definitions of a `.cubex` file. Rows are read later, when they are asked for.
    pub fn read(file: R) -> Result<Self, Error> {
        let (anchor, reader) = Reader::open(file)?;
        let mut stored = StoredRows { anchor: anchor.clone(), reader };
        let evaluator = FormulaEvaluator::new(&anchor);
        let (metrics, formulas) = if is_own(&anchor) {
            (anchor.metrics.clone(), (0..anchor.metrics.len()).map(RowFormula::Stored).collect())
        } else {
            let known = KnownMetrics::new(&anchor);
            // In a cut, a worker may lack time because its call paths were cut out, so idle time must not be derived.
            let has_idle = anchor.attributes.contains_key(attribute::PARTIAL)
                || known.index_of(Metric::OmpIdleThreads).map_or(Ok(false), |idle| stored.has_values(idle))?;
            remapped(&anchor, &known, has_idle)
        };
        let anchor = Anchor { metrics, ..anchor };
        Ok(Self {
            known_metrics: KnownMetrics::new(&anchor),
            anchor,
            formulas,
            evaluator,
            stored: RefCell::new(stored),
        })
    }

    pub(crate) fn known_metrics(&self) -> &KnownMetrics {
        &self.known_metrics
    }

    /// The profile's metrics, call tree and locations.
    pub fn anchor(&self) -> &Anchor {
        &self.anchor
    }

    /// Calls `visit`, in pre-order, with each cnode that has values for the metric at this index, and with its
    /// exclusive values (those without its callees). `visit` must not read from this profile.
    pub fn rows(&self, metric: usize, mut visit: impl FnMut(usize, &Row)) -> Result<(), Error> {
        if let RowFormula::Stored(metric) = self.formulas[metric] {
            return Ok(self.stored.borrow_mut().rows(metric, visit)?);
        }
        for cnode in 0..self.anchor.cnodes.len() {
            if let Some(row) = self.row(metric, cnode)? {
                visit(cnode, &row);
            }
        }
        Ok(())
    }

    /// The exclusive values of one cnode for the metric at this index, or `None` if it has none.
    pub fn row(&self, metric: usize, cnode: usize) -> Result<Option<Row>, Error> {
        Ok(self.evaluator.row(&self.formulas[metric], cnode, &mut self.stored.borrow_mut())?)
    }

    /// The content of an extra file in the `.cubex` archive, if there is one of that name.
    pub fn member(&self, name: &str) -> Result<Option<Vec<u8>>, Error> {
        Ok(self.stored.borrow_mut().reader.member(name)?)
    }
}
