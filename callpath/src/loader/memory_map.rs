//! The kernel's list of this process's mappings.

use std::ops::Range;

/// The text of `/proc/self/maps`, for [`mappings`].
pub fn read_memory_map() -> Option<Vec<u8>> {
    std::fs::read("/proc/self/maps").ok()
}

/// The addresses of each mapping, and the path of its file if it has one.
pub fn mappings(memory_map: &[u8]) -> impl Iterator<Item = (Range<usize>, Option<&[u8]>)> {
    // A line reads "start-end permissions offset device inode path", with the addresses in hexadecimal.
    memory_map.split(|&byte| byte == b'\n').filter_map(|line| {
        let (start, end) = str::from_utf8(line.split(|&byte| byte == b' ').next()?).ok()?.split_once('-')?;
        let range = usize::from_str_radix(start, 16).ok()?..usize::from_str_radix(end, 16).ok()?;
        Some((range, line.iter().position(|&byte| byte == b'/').map(|start| &line[start..])))
    })
}
