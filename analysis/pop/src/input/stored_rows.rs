//! Access to a file's rows as they are stored, before any remapping.

use std::io::{Read, Seek};

use popmeter_cube::{Anchor, Reader, Row};

/// A reader, with the definitions of its file. Metric indexes here are the file's, which differ from those of a
/// [`super::profile::Profile`] if that is remapped.
pub(crate) struct StoredRows<R> {
    pub anchor: Anchor,
    pub reader: Reader<R>,
}

impl<R: Read + Seek> StoredRows<R> {
    pub fn rows(&mut self, metric: usize, visit: impl FnMut(usize, &Row)) -> Result<(), popmeter_cube::Error> {
        self.reader.rows(&self.anchor, metric, visit)
    }

    pub fn row(&mut self, metric: usize, cnode: usize) -> Result<Option<Row>, popmeter_cube::Error> {
        self.reader.row(&self.anchor, metric, cnode)
    }

    /// Whether the metric at this index has any value other than zero.
    pub fn has_values(&mut self, metric: usize) -> Result<bool, popmeter_cube::Error> {
        for cnode in self.reader.cnodes(&self.anchor, metric)? {
            if self.row(metric, cnode)?.is_some_and(|row| row.reals().any(|value| value != 0.0)) {
                return Ok(true);
            }
        }
        Ok(false)
    }
}
