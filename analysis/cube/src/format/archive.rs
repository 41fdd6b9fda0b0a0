//! Cube's dialect of tar.
//!
//! A general tar library does not serve: Cube's own writers store wrong checksums and pad some members with a whole
//! zero block, which others take for the end of the archive.

use std::collections::HashMap;
use std::io::{self, Read, Seek, SeekFrom};

use crate::error::{Error, damaged};
use crate::limits;

/// A tar archive is made of blocks of this many bytes.
pub const BLOCK: u64 = 512;

/// A range of bytes in the archive: the content of a member, or a part of that.
#[derive(Clone, Copy, Debug)]
pub struct Member {
    pub offset: u64,
    pub size: u64,
}

/// The zeros that fill up the last block of a member.
pub fn padding(size: u64) -> &'static [u8] {
    &[0; BLOCK as usize][..(size.next_multiple_of(BLOCK) - size) as usize]
}

/// One header block in the POSIX ustar format. `kind` is its type flag, and `modified` is in seconds since 1970.
fn block(name: &str, size: u64, kind: u8, modified: u64) -> Vec<u8> {
    let mut block = vec![0; BLOCK as usize];
    let mut put = |at: usize, text: &str| block[at..at + text.len()].copy_from_slice(text.as_bytes());
    put(0, name);
    put(100, "0000644\x000000000\x000000000");
    put(124, &format!("{size:011o}\0{modified:011o}\0        "));
    put(257, "ustar\x0000");
    block[156] = kind;
    let checksum = format!("{:06o}\0", block.iter().map(|&byte| u32::from(byte)).sum::<u32>());
    block[148..155].copy_from_slice(checksum.as_bytes());
    block
}

/// Whether `size` is too large for a header's size field, which has eleven octal digits and so ends at 8 GiB.
pub fn needs_long_header(size: u64) -> bool {
    size >= 1 << 33
}

/// The header blocks that precede a member's content. The `long` form gives the size in a pax extended header.
pub fn header(name: &str, size: u64, long: bool, modified: u64) -> Vec<u8> {
    if !long {
        return block(name, size, b'0', modified);
    }
    let record = format!(" size={size}\n");
    let record = format!("{}{record}", record.len() + 2);
    let length = record.len() as u64;
    let pax = block(&format!("PaxHeader/{name}"), length, b'x', modified);
    [&pax, record.as_bytes(), padding(length), &block(name, 0, b'0', modified)].concat()
}

fn text(field: &[u8]) -> String {
    String::from_utf8_lossy(field.split(|&byte| byte == 0).next().unwrap_or_default()).into_owned()
}

/// Reads all headers of the archive, and gives the members by name.
pub fn scan(file: &mut (impl Read + Seek)) -> Result<HashMap<String, Member>, Error> {
    let length = file.seek(SeekFrom::End(0)).map_err(|error| match error.kind() {
        io::ErrorKind::NotSeekable => Error::Unsupported("it is a pipe; save it as a file first".into()),
        _ => error.into(),
    })?;
    let mut members = HashMap::new();
    let mut pax_size = None;
    let mut offset = 0;
    let mut previous: Option<Member> = None;
    loop {
        let header = read(file, Member { offset, size: BLOCK.min(length.saturating_sub(offset)) })?;
        let is_header = header.len() as u64 == BLOCK && &header[257..262] == b"ustar";
        match (is_header, previous) {
            (true, _) => {}
            (false, None) => return Err(Error::Foreign(describe_foreign(&header))),
            (false, _) if header.is_empty() => return Ok(members),
            (false, Some(previous)) if header.iter().all(|&byte| byte == 0) => {
                offset += BLOCK;
                if offset - previous.offset - previous.size > limits::GAP {
                    return Ok(members);
                }
                continue;
            }
            (false, _) if (header.len() as u64) < BLOCK => return Err(Error::Cut("inside a member's header".into())),
            (false, Some(previous)) => {
                return Err(match read(file, Member { size: previous.size.min(7), ..previous })? == b"ZCUBEX." {
                    true => damaged("CubeW 4.6 wrote wrong sizes; measure again without CUBEW_ZLIB_COMPRESSION"),
                    false => damaged(format!("no member starts at byte {offset}")),
                });
            }
        }
        let name = text(&header[..100]).trim_start_matches("./").to_owned();
        let size = pax_size.take().or_else(|| u64::from_str_radix(text(&header[124..136]).trim(), 8).ok());
        let size = size.ok_or_else(|| damaged(format!("member {name:?} has no size")))?;
        let member = Member { offset: offset + BLOCK, size };
        let present = length - member.offset;
        if size > present {
            return Err(Error::Cut(format!("member {name:?} has {present} of its {size} bytes")));
        }
        if header[156] == b'x' {
            let records = text(&read(file, Member { size: size.min(4096), ..member })?);
            pax_size = records.lines().find_map(|line| line.split_once(" size=")?.1.parse().ok());
        } else {
            members.insert(name, member);
        }
        previous = Some(member);
        offset = member.offset + size.next_multiple_of(BLOCK);
    }
}

fn describe_foreign(start: &[u8]) -> &'static str {
    match start {
        [] => "it is empty",
        [0x1f, 0x8b, ..] => "it is gzip data; unpack it, or convert a Cube 3 file with cube3to4",
        [b'<', ..] => "it is XML; a Cube 3 file can be converted with cube3to4",
        [b'{', ..] => "it looks like JSON; the profile is the .cubex file beside it",
        _ => "it does not start with a whole tar header",
    }
}

pub fn read(file: &mut (impl Read + Seek), member: Member) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    read_into(file, member, &mut bytes).map(|()| bytes)
}

pub fn read_into(file: &mut (impl Read + Seek), member: Member, bytes: &mut Vec<u8>) -> io::Result<()> {
    bytes.try_reserve_exact((member.size as usize).saturating_sub(bytes.len()))?;
    bytes.resize(member.size as usize, 0);
    file.seek(SeekFrom::Start(member.offset))?;
    file.read_exact(bytes)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_member_past_8_gib_gets_its_size_from_a_pax_record() {
        let size = (1 << 33) + 10;
        let header = header("7.data", size, needs_long_header(size), 0);
        assert_eq!(text(&header[512..1024]), "19 size=8589934602\n");
        let error = scan(&mut io::Cursor::new(header)).unwrap_err();
        assert_eq!(error.to_string(), "it is cut short (member \"7.data\" has 0 of its 8589934602 bytes)");
    }

    #[test]
    fn zero_blocks_between_members_are_stepped_over() {
        let archive =
            [header("a", 512, false, 0), vec![1; 512], vec![0; 512], header("b", 1, false, 0), vec![2]].concat();
        let members = scan(&mut io::Cursor::new(archive)).unwrap();
        assert_eq!((members["b"].offset, members["b"].size), (2048, 1));
    }
}
