//! Names generated code from the two kinds of file that JIT compilers write for `perf`. The Linux kernel describes them in
//! `tools/perf/Documentation/jit-interface.txt` and `jitdump-specification.txt`.
//!
//! The compiler may still be writing, so a file can end anywhere. Of several functions at one address, the last counts.

use std::collections::BTreeMap;
use std::io::{self, BufRead, Read};

/// A longer name in a jitdump file is cut.
const MAX_NAME_BYTES: u64 = 4096;

/// Some addresses of generated code, with the names that have been found for them.
pub struct GeneratedNames(BTreeMap<u64, Option<String>>);

/// Reads `N` numbers of `SIZE` bytes each.
fn numbers<const N: usize, const SIZE: usize>(file: &mut impl Read) -> Option<[[u8; SIZE]; N]> {
    let mut numbers = [[0; SIZE]; N];
    file.read_exact(numbers.as_flattened_mut()).ok().map(|()| numbers)
}

fn skip(file: impl Read) -> Option<u64> {
    io::copy(&mut { file }, &mut io::sink()).ok()
}

impl GeneratedNames {
    pub fn of(addresses: impl Iterator<Item = u64>) -> Self {
        Self(addresses.map(|address| (address, None)).collect())
    }

    fn add(&mut self, start: u64, size: u64, name: &[u8]) {
        for (_, known) in self.0.range_mut(start..start.saturating_add(size)) {
            *known = Some(String::from_utf8_lossy(name).into_owned());
        }
    }

    /// Reads a `perf-PID.map`. Each line has the start and the size of a function in hexadecimal, and its name.
    pub fn read_perf_map(&mut self, file: impl BufRead) {
        let number = |word: &[u8]| u64::from_str_radix(str::from_utf8(word).ok()?.trim_start_matches("0x"), 16).ok();
        for line in file.split(b'\n').map_while(Result::ok) {
            let mut words = line.trim_ascii().splitn(3, |&byte| byte == b' ');
            if let (Some(start), Some(size), Some(name)) =
                (words.next().and_then(number), words.next().and_then(number), words.next())
            {
                self.add(start, size, name);
            }
        }
    }

    /// Reads a `jit-PID.dump`, as far as it is in order.
    pub fn read_jitdump(&mut self, mut file: impl BufRead) -> Option<()> {
        const MAGIC: u32 = 0x4a69_5444;
        const CODE_LOAD: u32 = 0;
        let [magic, _version, header_bytes] = numbers(&mut file)?.map(u32::from_ne_bytes);
        skip(file.by_ref().take(header_bytes.checked_sub(12).filter(|_| magic == MAGIC)?.into()))?;
        loop {
            let [kind, bytes] = numbers(&mut file)?.map(u32::from_ne_bytes);
            let mut record = file.by_ref().take(bytes.checked_sub(8)?.into());
            if kind == CODE_LOAD {
                let [_time, _thread, _, start, size, _index] = numbers(&mut record)?.map(u64::from_ne_bytes);
                let mut name = Vec::new();
                record.by_ref().take(MAX_NAME_BYTES).read_until(0, &mut name).ok()?;
                self.add(start, size, name.strip_suffix(b"\0").unwrap_or(&name));
            }
            skip(record)?;
        }
    }

    /// The addresses that have got a name, each with that name.
    pub fn into_names(self) -> impl Iterator<Item = (u64, String)> {
        self.0.into_iter().filter_map(|(address, name)| Some((address, name?)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn names(read: impl Fn(&mut GeneratedNames)) -> Vec<(u64, String)> {
        let mut names = GeneratedNames::of([0x1000, 0x1010, 0x2000].into_iter());
        read(&mut names);
        names.into_names().collect()
    }

    #[test]
    fn a_map_may_have_spaces_in_names_and_lines_that_mean_nothing() {
        let map = b"1000 10 old\r\nrubbish\n\n0x1000 0x10 int f(a, b)\r\nffffffffffffffff 2 end\n2000 8";
        assert_eq!(names(|names| names.read_perf_map(&map[..])), [(0x1000, "int f(a, b)".to_owned())]);
    }

    #[test]
    fn a_dump_may_have_other_records_and_end_anywhere() {
        let words = |words: &[u32]| Vec::from_iter(words.iter().flat_map(|word| word.to_ne_bytes()));
        let dump = [
            words(&[0x4a69_5444, 1, 40, 62, 0, 7, 0, 0, 0, 0]),
            words(&[2, 20, 0, 0, 9]),
            words(&[0, 56 + 2 + 0x11, 0, 0, 7, 7, 0x1000, 0, 0x1000, 0, 0x11, 0, 1, 0]),
            [&b"f\0"[..], &[0x90; 0x11]].concat(),
        ]
        .concat();
        let read = |length| names(|names| _ = names.read_jitdump(&dump[..length]));
        assert_eq!(read(dump.len()), [0x1000, 0x1010].map(|address| (address, "f".to_owned())));
        assert!((0..116).all(|length| read(length).is_empty()));
    }
}
