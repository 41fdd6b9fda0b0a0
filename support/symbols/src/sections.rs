//! Gives the sections of an ELF file as bytes that the system can reclaim.
//!
//! A plain section is a part of the mapped file. A large compressed one is unpacked into a file without a name, which is
//! mapped in turn.

use std::fs::{File, OpenOptions};
use std::io::{self, Read};
use std::ops::Deref;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use gimli::{EndianReader, NativeEndian};
use memmap2::{Mmap, MmapMut};
use object::read::elf::ElfFile64;
use object::{CompressedData, CompressionFormat, Object, ObjectSection};

/// A compressed section of up to this many bytes is unpacked into memory.
const MAX_IN_MEMORY: u64 = 8 << 20;

#[derive(Clone, Debug)]
pub(crate) struct SharedMap(Arc<Mmap>);

impl Deref for SharedMap {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.0
    }
}

// SAFETY: the mapping stays at its address for as long as any clone lives.
unsafe impl gimli::StableDeref for SharedMap {}
// SAFETY: likewise.
unsafe impl gimli::CloneStableDeref for SharedMap {}

pub(crate) type SectionBytes = EndianReader<NativeEndian, SharedMap>;

fn whole(map: Mmap) -> SectionBytes {
    EndianReader::new(SharedMap(Arc::new(map)), NativeEndian)
}

/// An ELF file that is mapped into memory.
pub(crate) struct MappedElf(SectionBytes);

impl MappedElf {
    pub fn open(path: &Path) -> Option<Self> {
        // Opening a FIFO would wait for ever.
        let file = File::open(Some(path).filter(|path| path.is_file())?).ok()?;
        // SAFETY: linkers and installers replace such a file with a new one, and do not write into it.
        Some(Self(whole(unsafe { Mmap::map(&file) }.ok()?)))
    }

    pub fn bytes(&self) -> &[u8] {
        self.0.bytes()
    }

    pub fn parse(&self) -> Option<ElfFile64<'_>> {
        ElfFile64::parse(self.bytes()).ok()
    }

    pub fn has_source_lines(&self) -> bool {
        let has =
            |elf: ElfFile64<'_>| [".debug_line", ".zdebug_line"].iter().any(|it| elf.section_by_name(it).is_some());
        self.parse().is_some_and(has)
    }

    pub fn empty(&self) -> SectionBytes {
        self.0.range(0..0)
    }

    /// The contents of the debug section `name`. They are empty if there is none, or if it cannot be unpacked.
    pub fn section(&self, name: Option<&str>) -> SectionBytes {
        let find = || {
            let (elf, name) = (self.parse()?, name?);
            // GNU's older form of compression renames the section.
            let section = elf.section_by_name(name).or_else(|| elf.section_by_name(&name.replacen('.', ".z", 1)))?;
            let range = section.compressed_file_range().ok()?;
            let data = range.data(self.bytes()).ok().filter(|data| !data.data.is_empty())?;
            match data.format {
                CompressionFormat::None => Some(self.0.range_from(range.offset as usize..).range_to(..data.data.len())),
                _ => unpack(data).ok().map(whole),
            }
        };
        find().unwrap_or_else(|| self.empty())
    }
}

fn decompress(
    CompressedData { format, mut data, uncompressed_size }: CompressedData<'_>,
    to: &mut impl io::Write,
) -> io::Result<()> {
    let mut left = uncompressed_size;
    // Linkers that compress in parallel write several frames of zstd.
    while left > 0 && !data.is_empty() {
        left -= match format {
            CompressionFormat::Zlib => io::copy(&mut flate2::bufread::ZlibDecoder::new(&mut data).take(left), to)?,
            _ => io::copy(
                &mut ruzstd::decoding::StreamingDecoder::new(&mut data).map_err(io::Error::other)?.take(left),
                to,
            )?,
        };
    }
    Ok(())
}

fn unpack(data: CompressedData<'_>) -> io::Result<Mmap> {
    if data.uncompressed_size <= MAX_IN_MEMORY {
        let mut memory = MmapMut::map_anon(data.uncompressed_size as usize)?;
        decompress(data, &mut &mut memory[..])?;
        return memory.make_read_only();
    }
    let unpack_in = |directory: PathBuf| {
        let mut file = OpenOptions::new().read(true).write(true).custom_flags(libc::O_TMPFILE).open(directory)?;
        decompress(data, &mut file)?;
        // SAFETY: the file has no name, so nothing else can change it.
        unsafe { Mmap::map(&file) }
    };
    // `/var/tmp` is the more likely of the two to be on a disk.
    unpack_in("/var/tmp".into()).or_else(|_| unpack_in(std::env::temp_dir()))
}
