//! Finds where each row of one metric lies in the file, from the metric's index member and the start of its data
//! member.

use std::io::{Read, Seek};

use super::archive::{self, Member};
use crate::error::{Error, damaged};
use crate::model::{Anchor, ByteOrder, MetricDefinition};

/// The first bytes of an index member, of a data member, and of a data member whose rows are compressed with zlib.
pub const INDEX_MARKER: &[u8] = b"CUBEX.INDEX";
pub const DATA_MARKER: &[u8] = b"CUBEX.DATA";
pub const COMPRESSED_MARKER: &[u8] = b"ZCUBEX.DATA";
/// The type of an index that lists the cnodes with a row.
pub const SPARSE_INDEX: u8 = 1;
/// The type of an index that lists nothing, because every cnode has a row.
pub const DENSE_INDEX: u8 = 3;
/// The bytes of a sparse index before its list: the marker, the byte order, the version, the type and the count.
const INDEX_HEAD: u64 = 22;

/// The position in the file of each row of one metric.
pub struct Layout {
    pub order: ByteOrder,
    /// The bytes of one row, after any decompression.
    pub row_size: u64,
    pub compressed: bool,
    /// Each cnode that has a row, and the bytes of that row, sorted by cnode.
    rows: Vec<(usize, Member)>,
}

impl Layout {
    pub const EMPTY: Self = Self { order: ByteOrder::Little, row_size: 0, compressed: false, rows: Vec::new() };

    /// `cnode_at` turns a number in the index into a cnode. The two differ for inclusive metrics: see [`wide_order`].
    pub fn read(
        file: &mut (impl Read + Seek),
        anchor: &Anchor,
        metric: &MetricDefinition,
        [index, data]: [Member; 2],
        cnode_at: impl Fn(usize) -> usize,
    ) -> Result<Self, Error> {
        let longest_index = INDEX_HEAD + 4 * anchor.cnodes.len() as u64;
        let index = archive::read(file, Member { size: index.size.min(longest_index), ..index })?;
        let (order, positions) =
            parse_index(&index, anchor.cnodes.len()).ok_or_else(|| fault(metric, "has a bad index"))?;
        let row_size = (metric.value_type.width() * anchor.locations.len()) as u64;
        let marker = archive::read(file, Member { size: data.size.min(11), ..data })?;
        let compressed = marker == COMPRESSED_MARKER;
        let places = match compressed {
            true => compressed_places(file, data, positions.len() as u64, order)?,
            false => plain_places(data, positions.len() as u64, row_size).filter(|_| marker.starts_with(DATA_MARKER)),
        };
        // zlib never makes a row much longer than it was, so a larger size is damage, and must not be allocated.
        let places = places.filter(|places| places.iter().all(|place| place.size <= 2 * row_size + 1024));
        let places = places.ok_or_else(|| fault(metric, "has data that does not fit its index"))?;
        let mut rows: Vec<_> = positions.into_iter().map(cnode_at).zip(places).filter(|row| row.1.size > 0).collect();
        rows.sort_unstable_by_key(|&(cnode, _)| cnode);
        Ok(Self { order, row_size, compressed, rows })
    }

    /// The cnodes that have a row, in ascending order.
    pub fn cnodes(&self) -> impl Iterator<Item = usize> + '_ {
        self.rows.iter().map(|&(cnode, _)| cnode)
    }

    pub fn place(&self, cnode: usize) -> Option<Member> {
        self.rows.binary_search_by_key(&cnode, |&(cnode, _)| cnode).ok().map(|found| self.rows[found].1)
    }
}

/// The error for damage in the members of `metric`.
pub fn fault(metric: &MetricDefinition, what: &str) -> Error {
    damaged(format!("metric {:?} {what}", metric.name.chars().take(100).collect::<String>()))
}

fn parse_index(index: &[u8], cnodes: usize) -> Option<(ByteOrder, Vec<usize>)> {
    let (order, rest) = match index.strip_prefix(INDEX_MARKER)? {
        [1, 0, 0, 0, _, _, rest @ ..] => (ByteOrder::Little, rest),
        [0, 0, 0, 1, _, _, rest @ ..] => (ByteOrder::Big, rest),
        _ => return None,
    };
    let positions = match rest {
        [DENSE_INDEX, ..] => (0..cnodes).collect(),
        [SPARSE_INDEX] => Vec::new(),
        [SPARSE_INDEX, rest @ ..] => {
            let mut numbers = rest.chunks_exact(4).map(|bytes| order.unsigned(bytes) as usize);
            let count = numbers.next()?;
            let positions: Vec<_> = numbers.take(count).collect();
            let valid = positions.is_sorted_by(|a, b| a < b) && positions.last().is_none_or(|&last| last < cnodes);
            if !valid || positions.len() != count {
                return None;
            }
            positions
        }
        _ => return None,
    };
    Some((order, positions))
}

fn plain_places(data: Member, rows: u64, row_size: u64) -> Option<Vec<Member>> {
    let marker = DATA_MARKER.len() as u64;
    let place = |row| Member { offset: data.offset + marker + row * row_size, size: row_size };
    (data.size.checked_sub(marker)? == rows.checked_mul(row_size)?).then(|| (0..rows).map(place).collect())
}

/// Compressed data starts with a table of three 8-byte numbers for each row, of which the last two are the offset and
/// the size of its zlib stream. Gives `None` if the table does not fit the member.
fn compressed_places(
    file: &mut (impl Read + Seek),
    data: Member,
    rows: u64,
    order: ByteOrder,
) -> Result<Option<Vec<Member>>, Error> {
    let table = Member { offset: data.offset + COMPRESSED_MARKER.len() as u64 + 8, size: 24 * rows };
    let streams = table.offset + table.size;
    let Some(room) = (data.offset + data.size).checked_sub(streams) else { return Ok(None) };
    let place = |entry: &[u8]| {
        let (start, size) = (order.unsigned(&entry[8..16]), order.unsigned(&entry[16..]));
        (start.checked_add(size)? <= room).then(|| Member { offset: streams + start, size })
    };
    let places: Option<Vec<_>> = archive::read(file, table)?.chunks_exact(24).map(place).collect();
    // Rows that share a stream would let a small file expand without end.
    Ok(places.filter(|places| places.iter().try_fold(room, |room, place| room.checked_sub(place.size)).is_some()))
}

/// The cnodes in the order in which Cube stores the rows of inclusive metrics: a root, all of its children, and then
/// the descendants of each child in the same way.
pub fn wide_order(anchor: &Anchor, children: &[Vec<usize>]) -> Vec<usize> {
    let mut order = Vec::with_capacity(children.len());
    for (index, (cnode, children)) in anchor.cnodes.iter().zip(children).enumerate() {
        if cnode.parent.is_none() {
            order.push(index);
        }
        order.extend(children);
    }
    order
}
