//! Reads a profile one row at a time.

use std::collections::HashMap;
use std::io::{Read, Seek};

use flate2::read::{GzDecoder, ZlibDecoder};

use crate::archive::{self, Member};
use crate::row::ByteOrder;
use crate::{ANCHOR_MEMBER, Anchor, DATA_MARKER, Error, INDEX_MARKER, Row, SPARSE_INDEX, Storage, ValueType};
use crate::{anchor_reader, damaged};

const DENSE_INDEX: u8 = 3;
const COMPRESSED_MARKER: &[u8] = b"ZCUBEX.DATA";
/// Real anchors shrink some twentyfold.
const LARGEST_EXPANSION: u64 = 200;

pub struct Reader<R> {
    file: R,
    members: HashMap<String, Member>,
    stems: Vec<String>,
}

/// Where the rows of one metric lie.
struct Layout {
    value_type: ValueType,
    order: ByteOrder,
    row_size: u64,
    compressed: bool,
    /// By cnode.
    rows: Vec<Option<Member>>,
}

impl<R: Read + Seek> Reader<R> {
    pub fn open(mut file: R) -> Result<(Anchor, Self), Error> {
        let members = archive::scan(&mut file)?;
        let Some(&anchor) = members.get(ANCHOR_MEMBER) else {
            return Err(match members.keys().any(|name| name.ends_with(".data")) {
                true => Error::Cut("its last member, anchor.xml, is missing".into()),
                false => Error::Foreign("it is an archive without an anchor.xml"),
            });
        };
        let mut xml = archive::read(&mut file, anchor)?;
        if xml.starts_with(&[0x1f, 0x8b]) {
            xml = inflate(GzDecoder::new(&xml[..]), anchor.size.saturating_mul(LARGEST_EXPANSION))?;
        }
        let (anchor, stems) = anchor_reader::parse(&String::from_utf8_lossy(&xml))?;
        Ok((anchor, Self { file, members, stems }))
    }

    /// Calls `visit` with each cnode that has values for `metric`, in order. The values are the cnode's own, without
    /// its descendants', however they are stored.
    pub fn rows(&mut self, anchor: &Anchor, metric: usize, mut visit: impl FnMut(usize, &Row)) -> Result<(), Error> {
        let storage = anchor.metrics[metric].storage;
        let children = if storage == Storage::Inclusive { anchor.children() } else { Vec::new() };
        let Some(layout) = self.layout(anchor, metric, &children)? else { return Ok(()) };
        for cnode in 0..anchor.cnodes.len() {
            let Some(mut row) = self.row(&layout, cnode)? else { continue };
            for &child in children.get(cnode).into_iter().flatten() {
                if let Some(below) = self.row(&layout, child)? {
                    row.subtract(&below);
                }
            }
            visit(cnode, &row);
        }
        Ok(())
    }

    fn row(&mut self, layout: &Layout, cnode: usize) -> Result<Option<Row>, Error> {
        let Some(place) = layout.rows[cnode] else { return Ok(None) };
        let mut bytes = archive::read(&mut self.file, place)?;
        if layout.compressed {
            bytes = inflate(ZlibDecoder::new(&bytes[..]), layout.row_size)?;
            if bytes.len() as u64 != layout.row_size {
                return Err(damaged("a compressed row is too short"));
            }
        }
        Ok(Some(layout.value_type.decode(&bytes, layout.order)))
    }

    fn layout(&mut self, anchor: &Anchor, metric: usize, children: &[Vec<usize>]) -> Result<Option<Layout>, Error> {
        let (stem, definition) = (&self.stems[metric], &anchor.metrics[metric]);
        let fault = |what: &str| damaged(format!("metric {:?} {what}", definition.name));
        let member = |suffix| self.members.get(&format!("{stem}.{suffix}")).copied();
        let (index, data) = match (definition.storage, member("index"), member("data")) {
            (Storage::Absent, ..) | (_, None, None) => return Ok(None),
            (_, Some(index), Some(data)) => (index, data),
            _ => return Err(fault("lacks its index or its data")),
        };
        let index = archive::read(&mut self.file, index)?;
        let (order, positions) = parse_index(&index, anchor.cnodes.len()).ok_or_else(|| fault("has a bad index"))?;
        let row_size = (definition.value_type.width() * anchor.locations.len()) as u64;
        let marker = archive::read(&mut self.file, Member { size: data.size.min(11), ..data })?;
        let compressed = marker == COMPRESSED_MARKER;
        let places = match compressed {
            true => compressed_places(&mut self.file, data, positions.len() as u64, order)?,
            false => plain_places(data, positions.len() as u64, row_size).filter(|_| marker.starts_with(DATA_MARKER)),
        };
        let places = places.ok_or_else(|| fault("has data that does not fit its index"))?;

        let cnode_at = match definition.storage {
            Storage::Inclusive => wide_order(anchor, children),
            _ => (0..anchor.cnodes.len()).collect(),
        };
        let mut rows = vec![None; anchor.cnodes.len()];
        for (position, place) in positions.into_iter().zip(places) {
            rows[cnode_at[position]] = (place.size > 0).then_some(place);
        }
        Ok(Some(Layout { value_type: definition.value_type, order, row_size, compressed, rows }))
    }
}

fn inflate(stream: impl Read, limit: u64) -> Result<Vec<u8>, Error> {
    let mut bytes = Vec::new();
    stream.take(limit.saturating_add(1)).read_to_end(&mut bytes).map_err(damaged)?;
    if bytes.len() as u64 > limit {
        return Err(damaged(format!("compressed data expands past {limit} bytes")));
    }
    Ok(bytes)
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
    Ok(archive::read(file, table)?.chunks_exact(24).map(place).collect())
}

/// The row order of inclusive metrics: all children of a node, then each child's descendants in the same way.
fn wide_order(anchor: &Anchor, children: &[Vec<usize>]) -> Vec<usize> {
    let mut order = Vec::with_capacity(children.len());
    for (index, cnode) in anchor.cnodes.iter().enumerate() {
        order.extend(cnode.parent.is_none().then_some(index));
        order.extend(&children[index]);
    }
    order
}
