//! A profile of popmeter, Score-P or Scalasca, in one form.

mod classes;
mod remapping;
mod stored;
mod tree;
mod values;

use std::cell::RefCell;
use std::fs::File;
use std::io::{Read, Seek};
use std::path::{Path, PathBuf};

use popmeter_cube::{Anchor, Reader, Row};

use self::remapping::Source;
use self::stored::Stored;
use self::values::Values;
use crate::Error;
use crate::convention::{PROFILE_FILE, attribute, is_own};

/// What a directory may hold, the most telling first: Scalasca's trace analysis, remapped and raw, then summaries.
const FILES: [&str; 4] = ["trace.cubex", "scout.cubex", "summary.cubex", PROFILE_FILE];

/// popmeter's own profiles appear as they are. Those of other tools appear remapped, whether they are or not, and as
/// popmeter would have written them: `io_time` and kernels are no part of `comp`, and counters hold useful time only.
pub struct Profile<R = File> {
    anchor: Anchor,
    /// By metric of `anchor`.
    sources: Vec<Source>,
    values: Values,
    stored: RefCell<Stored<R>>,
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
    pub fn read(file: R) -> Result<Self, Error> {
        let (anchor, reader) = Reader::open(file)?;
        let mut stored = Stored { anchor: anchor.clone(), reader };
        let values = Values::new(&anchor);
        let (metrics, sources) = match is_own(&anchor) {
            true => (anchor.metrics.clone(), (0..anchor.metrics.len()).map(Source::Stored).collect()),
            // In a part, a thread without time need not have been idle.
            false => remapping::remapped(
                &anchor,
                anchor.attributes.contains_key(attribute::PARTIAL) || stored.has_values("omp_idle_threads")?,
            ),
        };
        Ok(Self { anchor: Anchor { metrics, ..anchor }, sources, values, stored: RefCell::new(stored) })
    }

    pub fn anchor(&self) -> &Anchor {
        &self.anchor
    }

    /// Calls `visit` with each cnode that has values for `metric`, in order, and with its own values.
    /// `visit` must not read from this profile.
    pub fn rows(&self, metric: usize, mut visit: impl FnMut(usize, &Row)) -> Result<(), Error> {
        if let Source::Stored(metric) = self.sources[metric] {
            return Ok(self.stored.borrow_mut().rows(metric, visit)?);
        }
        for cnode in 0..self.anchor.cnodes.len() {
            self.row(metric, cnode)?.inspect(|row| visit(cnode, row));
        }
        Ok(())
    }

    /// A cnode's own values, or `None` if it has none.
    pub fn row(&self, metric: usize, cnode: usize) -> Result<Option<Row>, Error> {
        Ok(self.values.of(&self.sources[metric], cnode, &mut self.stored.borrow_mut())?)
    }

    /// The content of an extra member of the archive, if there is one of that name.
    pub fn member(&self, name: &str) -> Result<Option<Vec<u8>>, Error> {
        Ok(self.stored.borrow_mut().reader.member(name)?)
    }
}
