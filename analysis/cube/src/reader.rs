//! Reads a profile one row at a time.

use std::collections::HashMap;
use std::io::{self, Read, Seek};
use std::sync::Arc;

use flate2::read::{GzDecoder, ZlibDecoder};

use crate::error::{Error, damaged};
use crate::format::archive::{self, Member};
use crate::format::layout::{Layout, fault, wide_order};
use crate::format::{ANCHOR_MEMBER, anchor_reader};
use crate::limits;
use crate::model::{Anchor, MetricDefinition, Row, Storage};

/// The number of metrics whose layouts are cached. A caller that sums all wait states at one cnode after another reads
/// from some 30 metrics in turn, and must not read their indexes anew each time.
const HELD_LAYOUTS: usize = 48;

/// Reads the values of a profile. Its methods take the anchor that [`Reader::open`] has returned.
pub struct Reader<R> {
    file: R,
    members: HashMap<String, Member>,
    /// For each metric, the name of its members without the suffix.
    stems: Vec<String>,
    /// For inclusive metrics: the children of each cnode, and the cnode of each row.
    children: Vec<Vec<usize>>,
    wide_order: Vec<usize>,
    /// The cached layouts, each with the index of its metric, oldest first.
    layouts: Vec<(usize, Arc<Layout>)>,
    /// The buffer into which each row is read.
    buffer: Vec<u8>,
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
        let mut xml = read_whole(&mut file, ANCHOR_MEMBER, anchor)?;
        if xml.starts_with(&[0x1f, 0x8b]) {
            xml = inflate_anchor(&xml)?;
        }
        let (anchor, stems) = anchor_reader::parse(&String::from_utf8_lossy(&xml))?;
        let has_inclusive = anchor.metrics.iter().any(|metric| metric.storage == Storage::Inclusive);
        let children = if has_inclusive { anchor.children() } else { Vec::new() };
        let wide_order = wide_order(&anchor, &children);
        Ok((anchor, Self { file, members, stems, children, wide_order, layouts: Vec::new(), buffer: Vec::new() }))
    }

    /// The content of the archive member with this name, if there is one. Tools keep their own data in such members.
    pub fn member(&mut self, name: &str) -> Result<Option<Vec<u8>>, Error> {
        self.members.get(name).map(|&member| read_whole(&mut self.file, name, member)).transpose()
    }

    /// Calls `visit` with each cnode that has values for `metric`, in order. The values are the cnode's own, without
    /// its descendants', however they are stored.
    pub fn rows(&mut self, anchor: &Anchor, metric: usize, mut visit: impl FnMut(usize, &Row)) -> Result<(), Error> {
        for cnode in self.layout(anchor, metric)?.cnodes() {
            if let Some(row) = self.row(anchor, metric, cnode)? {
                visit(cnode, &row);
            }
        }
        Ok(())
    }

    /// The cnodes that have values for `metric`, in order.
    pub fn cnodes(&mut self, anchor: &Anchor, metric: usize) -> Result<Vec<usize>, Error> {
        Ok(self.layout(anchor, metric)?.cnodes().collect())
    }

    /// A cnode's own values, if it has any. Rows may be read in any order, at the same cost.
    pub fn row(&mut self, anchor: &Anchor, metric: usize, cnode: usize) -> Result<Option<Row>, Error> {
        let (layout, metric) = (self.layout(anchor, metric)?, &anchor.metrics[metric]);
        let Some(mut row) = self.stored_row(metric, &layout, cnode)? else { return Ok(None) };
        if metric.storage == Storage::Inclusive {
            for child in 0..self.children[cnode].len() {
                if let Some(below) = self.stored_row(metric, &layout, self.children[cnode][child])? {
                    row.subtract(&below);
                }
            }
        }
        Ok(Some(row))
    }

    fn stored_row(&mut self, metric: &MetricDefinition, layout: &Layout, cnode: usize) -> Result<Option<Row>, Error> {
        let Some(place) = layout.place(cnode) else { return Ok(None) };
        archive::read_into(&mut self.file, place, &mut self.buffer)?;
        if layout.compressed {
            let (mut bytes, mut stream) = (Vec::new(), ZlibDecoder::new(&self.buffer[..]).take(layout.row_size + 1));
            let size =
                stream.read_to_end(&mut bytes).map_err(|_| fault(metric, "has a row that cannot be unpacked"))?;
            if size as u64 != layout.row_size {
                return Err(fault(
                    metric,
                    &format!("has a compressed row that does not expand to {} bytes", layout.row_size),
                ));
            }
            self.buffer = bytes;
        }
        let mut row = metric.value_type.decode(&self.buffer, layout.order);
        row.check(metric.value_type).map_err(|value| fault(metric, &format!("has the value {value:e}")))?;
        Ok(Some(row))
    }

    fn layout(&mut self, anchor: &Anchor, metric: usize) -> Result<Arc<Layout>, Error> {
        if let Some((_, layout)) = self.layouts.iter().rfind(|(known, _)| *known == metric) {
            return Ok(layout.clone());
        }
        let (stem, definition) = (&self.stems[metric], &anchor.metrics[metric]);
        let member = |suffix| self.members.get(&format!("{stem}.{suffix}")).copied();
        let cnode_at = |position: usize| match definition.storage {
            Storage::Inclusive => self.wide_order[position],
            _ => position,
        };
        let layout = Arc::new(match (definition.storage, member("index"), member("data")) {
            (Storage::Absent, ..) | (_, None, None) => Layout::EMPTY,
            (_, Some(index), Some(data)) => Layout::read(&mut self.file, anchor, definition, [index, data], cnode_at)?,
            _ => return Err(fault(definition, "lacks its index or its data")),
        });
        if self.layouts.len() == HELD_LAYOUTS {
            self.layouts.remove(0);
        }
        self.layouts.push((metric, layout.clone()));
        Ok(layout)
    }
}

fn read_whole(file: &mut (impl Read + Seek), name: &str, member: Member) -> Result<Vec<u8>, Error> {
    limits::at_most(member.size as usize, limits::MEMBER as usize, &format!("bytes in {name}"))?;
    Ok(archive::read(file, member)?)
}

/// Unpacks a gzipped anchor. A first pass only counts the bytes, so that a compression bomb costs no memory.
fn inflate_anchor(packed: &[u8]) -> Result<Vec<u8>, Error> {
    let limit = (packed.len() as u64 * limits::EXPANSION).min(limits::EXPANDED_ANCHOR);
    let broken = |error| damaged(format!("anchor.xml cannot be unpacked: {error}"));
    let size = io::copy(&mut GzDecoder::new(packed).take(limit + 1), &mut io::sink()).map_err(broken)?;
    if size > limit {
        return Err(Error::TooLarge(format!("its compressed anchor.xml expands past {limit} bytes")));
    }
    let mut xml = Vec::with_capacity(size as usize);
    GzDecoder::new(packed).read_to_end(&mut xml).map_err(broken)?;
    Ok(xml)
}

#[cfg(test)]
mod tests {
    use std::io::{Cursor, Write};

    use flate2::Compression;
    use flate2::write::{GzEncoder, ZlibEncoder};

    use super::*;
    use crate::format::layout::{COMPRESSED_MARKER, DENSE_INDEX, INDEX_MARKER};

    /// The call tree is A(B(C), D), so the rows of the inclusive metric are in the order A, B, D, C.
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
