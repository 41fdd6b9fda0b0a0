//! The rows of a file as they are stored, in any order.

use std::io::{Read, Seek};

use popmeter_cube::{Anchor, Error, Reader, Row};

/// A reader with the anchor that its file has, whose metrics the profile may show otherwise.
pub struct Stored<R> {
    pub anchor: Anchor,
    pub reader: Reader<R>,
}

impl<R: Read + Seek> Stored<R> {
    pub fn rows(&mut self, metric: usize, visit: impl FnMut(usize, &Row)) -> Result<(), Error> {
        self.reader.rows(&self.anchor, metric, visit)
    }

    pub fn row(&mut self, metric: usize, cnode: usize) -> Result<Option<Row>, Error> {
        self.reader.row(&self.anchor, metric, cnode)
    }

    /// Whether there is a metric of this name that is not zero everywhere.
    pub fn has_values(&mut self, name: &str) -> Result<bool, Error> {
        let Some(metric) = self.anchor.metric(name) else { return Ok(false) };
        for cnode in self.reader.cnodes(&self.anchor, metric)? {
            if self.row(metric, cnode)?.is_some_and(|row| row.reals().any(|value| value != 0.0)) {
                return Ok(true);
            }
        }
        Ok(false)
    }
}
