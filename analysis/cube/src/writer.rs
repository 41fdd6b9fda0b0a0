//! Writes a profile as a stream: metric after metric, the anchor last.

use std::io::{self, Seek, SeekFrom, Write};
use std::time::SystemTime;

use crate::format::anchor_writer::Xml;
use crate::format::layout::{DATA_MARKER, INDEX_MARKER, SPARSE_INDEX};
use crate::format::{ANCHOR_MEMBER, archive};
use crate::model::{Anchor, Row};

/// Writes exclusive values with sparse indexes, the form that every reader takes.
pub struct Writer<W> {
    out: W,
    /// The modification time of all members, in seconds since 1970.
    modified: u64,
    open: Option<OpenMember>,
    scratch: Vec<u8>,
}

/// The member of the tar archive that is being written.
struct OpenMember {
    name: String,
    /// The offset of the member's header, which is written again once the size is known.
    header_at: u64,
    /// Whether room was left for the long header of a huge member.
    long_header: bool,
    size: u64,
    /// For a metric's data: that metric, and its cnodes so far.
    index: Option<(usize, Vec<u32>)>,
}

impl<W: Write + Seek> Writer<W> {
    pub fn new(out: W) -> Self {
        let modified = SystemTime::UNIX_EPOCH.elapsed().map_or(0, |time| time.as_secs());
        Self { out, modified, open: None, scratch: Vec::new() }
    }

    /// Adds a row. Rows come in order of metric, then cnode; those left out are zero.
    pub fn row(&mut self, anchor: &Anchor, metric: usize, cnode: usize, row: &Row) -> io::Result<()> {
        let index = self.open.as_ref().and_then(|open| open.index.as_ref());
        let last = index.map(|(metric, cnodes)| (*metric, cnodes.last().map(|&cnode| cnode as usize)));
        assert!(last < Some((metric, Some(cnode))), "rows come in order");
        let mut bytes = std::mem::take(&mut self.scratch);
        bytes.clear();
        row.encode(&mut bytes);
        assert_eq!(bytes.len(), 8 * anchor.locations.len(), "a row has one value per location");
        if last.is_none_or(|(open, _)| open != metric) {
            let largest = DATA_MARKER.len() as u64 + anchor.cnodes.len() as u64 * bytes.len() as u64;
            self.open(format!("{metric}.data"), largest, Some((metric, Vec::new())))?;
            self.append(DATA_MARKER)?;
        }
        if let Some(OpenMember { index: Some((_, cnodes)), .. }) = &mut self.open {
            cnodes.push(cnode as u32);
        }
        self.append(&bytes)?;
        self.scratch = bytes;
        Ok(())
    }

    /// Appends `text` to an extra member of the archive, which other tools' readers skip. Extra members must come after
    /// all rows, and one after the other. `largest` bounds the member's final size, which decides the form of its
    /// header. The writer may add a newline at the member's end.
    pub fn text(&mut self, name: &str, largest: u64, text: &str) -> io::Result<()> {
        if self.open.as_ref().is_none_or(|open| open.name != name) {
            self.open(name.to_owned(), largest + 1, None)?;
        }
        self.append(text.as_bytes())
    }

    fn open(&mut self, name: String, largest: u64, index: Option<(usize, Vec<u32>)>) -> io::Result<()> {
        self.close()?;
        let (header_at, long_header) = (self.out.stream_position()?, archive::needs_long_header(largest));
        self.open = Some(OpenMember { name, header_at, long_header, size: 0, index });
        self.out.write_all(&archive::header("", 0, long_header, 0))
    }

    fn append(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.open.as_mut().expect("a member is open").size += bytes.len() as u64;
        self.out.write_all(bytes)
    }

    fn close(&mut self) -> io::Result<()> {
        // CubeLib and tar disagree on the padding of a member that exactly fills its last block, so such a member gets
        // one more byte. That happens only to text: the size of a data member is never a multiple of the block size.
        if self.open.as_ref().is_some_and(|open| archive::padding(open.size).is_empty()) {
            self.append(b"\n")?;
        }
        let Some(OpenMember { name, header_at, long_header, size, index }) = self.open.take() else { return Ok(()) };
        self.out.write_all(archive::padding(size))?;
        let end = self.out.stream_position()?;
        self.out.seek(SeekFrom::Start(header_at))?;
        self.out.write_all(&archive::header(&name, size, long_header, self.modified))?;
        self.out.seek(SeekFrom::Start(end))?;

        let Some((metric, cnodes)) = index else { return Ok(()) };
        let (byte_order, version, count) = (1u32.to_le_bytes(), [0, 0], (cnodes.len() as u32).to_le_bytes());
        let mut index = [INDEX_MARKER, &byte_order, &version, &[SPARSE_INDEX], &count].concat();
        index.extend(cnodes.iter().flat_map(|cnode| cnode.to_le_bytes()));
        self.member(&format!("{metric}.index"), &index)
    }

    fn member(&mut self, name: &str, content: &[u8]) -> io::Result<()> {
        let size = content.len() as u64;
        self.out.write_all(&archive::header(name, size, false, self.modified))?;
        self.out.write_all(content)?;
        self.out.write_all(archive::padding(size))
    }

    /// Ends the file with `anchor`, whose attributes may have changed since the rows were written.
    pub fn finish(mut self, anchor: &Anchor) -> io::Result<W> {
        let xml = Xml(anchor).to_string();
        self.text(ANCHOR_MEMBER, xml.len() as u64, &xml)?;
        self.close()?;
        self.out.write_all(&[0; 2 * archive::BLOCK as usize])?;
        self.out.flush()?;
        Ok(self.out)
    }
}
