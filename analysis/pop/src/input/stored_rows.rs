//! The rows of a file as they are stored, in any order.

use std::io::{Read, Seek};

use popmeter_cube::{Anchor, Reader, Row};

/// A reader with the anchor that its file has, whose metrics the profile may show otherwise.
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

    /// Whether there is a metric of this name that is not zero everywhere.
    pub fn has_values(&mut self, metric: usize) -> Result<bool, popmeter_cube::Error> {
        for cnode in self.reader.cnodes(&self.anchor, metric)? {
            if self.row(metric, cnode)?.is_some_and(|row| row.reals().any(|value| value != 0.0)) {
                return Ok(true);
            }
        }
        Ok(false)
    }
}
