//! Reads a profile one row at a time.

use std::collections::HashMap;
use std::io::{Read, Seek};

use flate2::read::{GzDecoder, ZlibDecoder};

use crate::archive::{self, Member};
use crate::row::ByteOrder;
use crate::{ANCHOR_MEMBER, Anchor, DATA_MARKER, Error, INDEX_MARKER, Row, SPARSE_INDEX, Storage};
use crate::{anchor_reader, damaged};

const DENSE_INDEX: u8 = 3;
const COMPRESSED_MARKER: &[u8] = b"ZCUBEX.DATA";
/// Real anchors shrink some twentyfold.
const LARGEST_EXPANSION: u64 = 200;

pub struct Reader<R> {
    file: R,
    members: HashMap<String, Member>,
    stems: Vec<String>,
    /// For inclusive metrics: the children of each cnode, and the cnode of each row.
    children: Vec<Vec<usize>>,
    wide_order: Vec<usize>,
    /// The bytes of the last row.
    buffer: Vec<u8>,
}

/// Where the rows of one metric lie.
pub(crate) struct Layout {
    metric: usize,
    order: ByteOrder,
    compressed: bool,
    /// In the order of their cnodes.
    rows: Vec<(usize, Member)>,
}

impl Layout {
    /// Those that have a row, in order.
    pub fn cnodes(&self) -> impl Iterator<Item = usize> + '_ {
        self.rows.iter().map(|&(cnode, _)| cnode)
    }

    fn place(&self, cnode: usize) -> Option<Member> {
        self.rows.binary_search_by_key(&cnode, |&(cnode, _)| cnode).ok().map(|found| self.rows[found].1)
    }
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
        let has_inclusive = anchor.metrics.iter().any(|metric| metric.storage == Storage::Inclusive);
        let children = if has_inclusive { anchor.children() } else { Vec::new() };
        let wide_order = wide_order(&anchor, &children);
        Ok((anchor, Self { file, members, stems, children, wide_order, buffer: Vec::new() }))
    }

    /// The content of an extra member, if the file has it.
    pub fn member(&mut self, name: &str) -> Result<Option<Vec<u8>>, Error> {
        Ok(self.members.get(name).map(|&member| archive::read(&mut self.file, member)).transpose()?)
    }

    /// Calls `visit` with each cnode that has values for `metric`, in order. The values are the cnode's own, without
    /// its descendants', however they are stored.
    pub fn rows(&mut self, anchor: &Anchor, metric: usize, mut visit: impl FnMut(usize, &Row)) -> Result<(), Error> {
        let Some(layout) = self.layout(anchor, metric)? else { return Ok(()) };
        for cnode in layout.cnodes() {
            if let Some(row) = self.own_row(anchor, &layout, cnode)? {
                visit(cnode, &row);
            }
        }
        Ok(())
    }

    /// A cnode's values without its descendants'.
    pub(crate) fn own_row(&mut self, anchor: &Anchor, layout: &Layout, cnode: usize) -> Result<Option<Row>, Error> {
        let Some(mut row) = self.stored_row(anchor, layout, cnode)? else { return Ok(None) };
        if anchor.metrics[layout.metric].storage == Storage::Inclusive {
            for child in 0..self.children[cnode].len() {
                if let Some(below) = self.stored_row(anchor, layout, self.children[cnode][child])? {
                    row.subtract(&below);
                }
            }
        }
        Ok(Some(row))
    }

    fn stored_row(&mut self, anchor: &Anchor, layout: &Layout, cnode: usize) -> Result<Option<Row>, Error> {
        let Some(place) = layout.place(cnode) else { return Ok(None) };
        let value_type = anchor.metrics[layout.metric].value_type;
        archive::read_into(&mut self.file, place, &mut self.buffer)?;
        if layout.compressed {
            let row_size = (value_type.width() * anchor.locations.len()) as u64;
            self.buffer = inflate(ZlibDecoder::new(&self.buffer[..]), row_size)?;
            if self.buffer.len() as u64 != row_size {
                return Err(damaged("a compressed row is too short"));
            }
        }
        Ok(Some(value_type.decode(&self.buffer, layout.order)))
    }

    pub(crate) fn layout(&mut self, anchor: &Anchor, metric: usize) -> Result<Option<Layout>, Error> {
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

        let cnode_at = |position: usize| match definition.storage {
            Storage::Inclusive => self.wide_order[position],
            _ => position,
        };
        let mut rows: Vec<_> = positions.into_iter().map(cnode_at).zip(places).filter(|row| row.1.size > 0).collect();
        rows.sort_unstable_by_key(|&(cnode, _)| cnode);
        Ok(Some(Layout { metric, order, compressed, rows }))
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
    for (index, (cnode, children)) in anchor.cnodes.iter().zip(children).enumerate() {
        order.extend(cnode.parent.is_none().then_some(index));
        order.extend(children);
    }
    order
}

#[cfg(test)]
mod tests {
    use std::io::{Cursor, Write};

    use flate2::Compression;
    use flate2::write::{GzEncoder, ZlibEncoder};

    use super::*;

    /// The tree A(B(C), D), whose wide order is A B D C.
    const ANCHOR: &str = r#"<cube version="4.4"><metrics>
        <metric id="3" type="INCLUSIVE"><uniq_name>m</uniq_name><dtype>UINT16</dtype></metric>
        <metric id="4" type="POSTDERIVED"><uniq_name>f</uniq_name><cubepl rowwise=false>1 < 2</cubepl></metric>
        </metrics><program><region id="0"><name>r</name></region>
        <cnode id="0" calleeId="0"><cnode id="3" calleeId="0"><cnode id="1" calleeId="0"/></cnode>
        <cnode id="2" calleeId="0"/></cnode></program>
        <system><systemtreenode Id="0"><locationgroup Id="0"><location Id="0"/></locationgroup></systemtreenode></system>
        </cube>"#;

    #[test]
    fn compressed_big_endian_inclusive_rows_with_a_dense_index() {
        let mut anchor = GzEncoder::new(Vec::new(), Compression::fast());
        anchor.write_all(ANCHOR.as_bytes()).unwrap();
        let (mut table, mut streams) = (4u64.to_be_bytes().to_vec(), Vec::new());
        for (row, value) in (0u64..).zip([1000u16, 300, 7, 20]) {
            let mut stream = ZlibEncoder::new(Vec::new(), Compression::fast());
            stream.write_all(&value.to_be_bytes()).unwrap();
            let stream = stream.finish().unwrap();
            table.extend(
                [2 * row, streams.len() as u64, stream.len() as u64].iter().flat_map(|word| word.to_be_bytes()),
            );
            streams.extend(stream);
        }
        let members = [
            ("3.data", [COMPRESSED_MARKER, &table, &streams].concat()),
            ("3.index", [INDEX_MARKER, &[0, 0, 0, 1, 0, 0, DENSE_INDEX]].concat()),
            (ANCHOR_MEMBER, anchor.finish().unwrap()),
        ];
        let stored = |(name, content): &(&str, Vec<u8>)| {
            let size = content.len() as u64;
            [&archive::header(name, size, false, 0), &content[..], archive::padding(size)].concat()
        };
        let (anchor, mut reader) =
            Reader::open(Cursor::new(members.iter().flat_map(stored).collect::<Vec<_>>())).unwrap();
        let mut own = Vec::new();
        reader.rows(&anchor, 0, |_, row| own.extend(row.reals())).unwrap();
        assert_eq!((own, anchor.metrics[1].storage), (vec![693.0, 280.0, 20.0, 7.0], Storage::Absent));
    }
}
