//! Where the rows of one metric lie, by its index and the head of its data.

use std::io::{Read, Seek};

use crate::archive::{self, Member};
use crate::row::ByteOrder;
use crate::{Anchor, DATA_MARKER, Error, INDEX_MARKER, Metric, SPARSE_INDEX, damaged};

pub const DENSE_INDEX: u8 = 3;
pub const COMPRESSED_MARKER: &[u8] = b"ZCUBEX.DATA";
const INDEX_HEAD: u64 = 22;

pub struct Layout {
    pub order: ByteOrder,
    pub row_size: u64,
    pub compressed: bool,
    /// In the order of their cnodes.
    rows: Vec<(usize, Member)>,
}

impl Layout {
    pub const EMPTY: Self = Self { order: ByteOrder::Little, row_size: 0, compressed: false, rows: Vec::new() };

    /// `cnode_at` gives the cnode of a position in the index.
    pub fn read(
        file: &mut (impl Read + Seek),
        anchor: &Anchor,
        metric: &Metric,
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
        // No stream is much longer than what it holds.
        let places = places.filter(|places| places.iter().all(|place| place.size <= 2 * row_size + 1024));
        let places = places.ok_or_else(|| fault(metric, "has data that does not fit its index"))?;
        let mut rows: Vec<_> = positions.into_iter().map(cnode_at).zip(places).filter(|row| row.1.size > 0).collect();
        rows.sort_unstable_by_key(|&(cnode, _)| cnode);
        Ok(Self { order, row_size, compressed, rows })
    }

    /// Those that have a row, in order.
    pub fn cnodes(&self) -> impl Iterator<Item = usize> + '_ {
        self.rows.iter().map(|&(cnode, _)| cnode)
    }

    pub fn place(&self, cnode: usize) -> Option<Member> {
        self.rows.binary_search_by_key(&cnode, |&(cnode, _)| cnode).ok().map(|found| self.rows[found].1)
    }
}

pub fn fault(metric: &Metric, what: &str) -> Error {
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
            (valid && positions.len() == count).then_some(positions)?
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

/// The row order of inclusive metrics: all children of a node, then each child's descendants in the same way.
pub fn wide_order(anchor: &Anchor, children: &[Vec<usize>]) -> Vec<usize> {
    let mut order = Vec::with_capacity(children.len());
    for (index, (cnode, children)) in anchor.cnodes.iter().zip(children).enumerate() {
        order.extend(cnode.parent.is_none().then_some(index));
        order.extend(children);
    }
    order
}
