//! The rows of a file as they are stored, in any order.

use std::collections::HashMap;
use std::io::{Read, Seek};

use popmeter_cube::{Anchor, Error, Reader, Row};

/// How many values of each metric are held.
const HELD_VALUES: usize = 1 << 20;

pub struct Stored<R> {
    anchor: Anchor,
    reader: Reader<R>,
    /// By metric: a cnode, and the rows from that one on.
    held: HashMap<usize, (usize, Vec<Option<Row>>)>,
}

impl<R: Read + Seek> Stored<R> {
    pub fn new(anchor: Anchor, reader: Reader<R>) -> Self {
        Self { anchor, reader, held: HashMap::new() }
    }

    pub fn member(&mut self, name: &str) -> Result<Option<Vec<u8>>, Error> {
        self.reader.member(name)
    }

    pub fn rows(&mut self, metric: usize, visit: impl FnMut(usize, &Row)) -> Result<(), Error> {
        self.reader.rows(&self.anchor, metric, visit)
    }

    pub fn row(&mut self, metric: usize, cnode: usize) -> Result<Option<Row>, Error> {
        let length = (HELD_VALUES / self.anchor.locations.len()).clamp(1, self.anchor.cnodes.len());
        let first = cnode - cnode % length;
        if self.held.get(&metric).is_none_or(|(held, _)| *held != first) {
            let mut rows = vec![None; length];
            self.rows(metric, |cnode, row| {
                if (first..first + length).contains(&cnode) {
                    rows[cnode - first] = Some(row.clone());
                }
            })?;
            self.held.insert(metric, (first, rows));
        }
        Ok(self.held[&metric].1[cnode - first].clone())
    }

    /// Whether there is a metric of this name that is not zero everywhere.
    pub fn has_values(&mut self, name: &str) -> Result<bool, Error> {
        let mut found = false;
        if let Some(metric) = self.anchor.metric(name) {
            self.rows(metric, |_, row| found |= row.reals().any(|value| value != 0.0))?;
        }
        Ok(found)
    }
}
