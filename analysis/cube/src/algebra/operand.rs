//! Where the algebra reads the values of its operands from.

use std::io::{Read, Seek};

use crate::error::Error;
use crate::model::{Anchor, Row};
use crate::reader::Reader;

/// Gives the values of an operand.
pub trait RowSource {
    /// The cnodes that may have values for `metric`.
    fn cnodes(&mut self, metric: usize) -> Result<Vec<usize>, Error>;
    /// A cnode's own values, if it has any.
    fn row(&mut self, metric: usize, cnode: usize) -> Result<Option<Row>, Error>;
}

/// An operand whose values are those in its file, with no remapping.
pub struct Operand<R> {
    pub anchor: Anchor,
    pub reader: Reader<R>,
}

impl<R: Read + Seek> Operand<R> {
    pub fn open(file: R) -> Result<Self, Error> {
        Reader::open(file).map(|(anchor, reader)| Self { anchor, reader })
    }
}

impl<R: Read + Seek> RowSource for Operand<R> {
    fn cnodes(&mut self, metric: usize) -> Result<Vec<usize>, Error> {
        self.reader.cnodes(&self.anchor, metric)
    }

    fn row(&mut self, metric: usize, cnode: usize) -> Result<Option<Row>, Error> {
        self.reader.row(&self.anchor, metric, cnode)
    }
}
