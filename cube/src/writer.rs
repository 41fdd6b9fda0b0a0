//! Writes a profile as a stream: metric after metric, the anchor last.

use std::io::{self, Seek, SeekFrom, Write};
use std::time::SystemTime;

use crate::anchor_writer::Xml;
use crate::{ANCHOR_MEMBER, Anchor, DATA_MARKER, INDEX_MARKER, Row, SPARSE_INDEX, archive};

/// Writes exclusive values with sparse indexes, the form that every reader takes.
pub struct Writer<W> {
    out: W,
    modified: u64,
    open: Option<OpenMetric>,
    scratch: Vec<u8>,
}

struct OpenMetric {
    metric: usize,
    /// Where the header of its data member goes, once the size is known.
    header_at: u64,
    /// Whether room was left for the long header of a huge member.
    long_header: bool,
    size: u64,
    cnodes: Vec<u32>,
}

impl<W: Write + Seek> Writer<W> {
    pub fn new(out: W) -> Self {
        let modified = SystemTime::UNIX_EPOCH.elapsed().map_or(0, |time| time.as_secs());
        Self { out, modified, open: None, scratch: Vec::new() }
    }

    /// Adds a row. Rows come in order of metric, then cnode; those left out are zero.
    pub fn row(&mut self, anchor: &Anchor, metric: usize, cnode: usize, row: &Row) -> io::Result<()> {
        let last = self.open.as_ref().map(|open| (open.metric, open.cnodes.last().map(|&cnode| cnode as usize)));
        assert!(last < Some((metric, Some(cnode))), "rows come in order");
        if last.is_none_or(|(open, _)| open != metric) {
            self.close_metric()?;
            self.open_metric(anchor, metric)?;
        }
        self.scratch.clear();
        row.encode(&mut self.scratch);
        assert_eq!(self.scratch.len(), 8 * anchor.locations.len(), "a row has one value per location");
        let open = self.open.as_mut().expect("just opened");
        open.size += self.scratch.len() as u64;
        open.cnodes.push(cnode as u32);
        self.out.write_all(&self.scratch)
    }

    fn open_metric(&mut self, anchor: &Anchor, metric: usize) -> io::Result<()> {
        let size = DATA_MARKER.len() as u64;
        let largest = size + 8 * anchor.cnodes.len() as u64 * anchor.locations.len() as u64;
        let (header_at, long_header) = (self.out.stream_position()?, archive::needs_long_header(largest));
        self.open = Some(OpenMetric { metric, header_at, long_header, size, cnodes: Vec::new() });
        self.out.write_all(&archive::header("", 0, long_header, 0))?;
        self.out.write_all(DATA_MARKER)
    }

    fn close_metric(&mut self) -> io::Result<()> {
        let Some(OpenMetric { metric, header_at, long_header, size, cnodes }) = self.open.take() else { return Ok(()) };
        self.out.write_all(archive::padding(size))?;
        let end = self.out.stream_position()?;
        self.out.seek(SeekFrom::Start(header_at))?;
        self.out.write_all(&archive::header(&format!("{metric}.data"), size, long_header, self.modified))?;
        self.out.seek(SeekFrom::Start(end))?;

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
        self.close_metric()?;
        let mut xml = Xml(anchor).to_string();
        // CubeLib and tar disagree on the padding of a member that fills its last block.
        if archive::padding(xml.len() as u64).is_empty() {
            xml.push('\n');
        }
        self.member(ANCHOR_MEMBER, xml.as_bytes())?;
        self.out.write_all(&[0; 2 * archive::BLOCK as usize])?;
        self.out.flush()?;
        Ok(self.out)
    }
}
