//! The encoding of the page's data blocks: gzip, which browsers can unpack by themselves, and then Base64.

use std::io::Write;

use flate2::Compression;
use flate2::write::GzEncoder;

pub fn packed(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::new(4));
    encoder.write_all(bytes).and_then(|()| encoder.finish()).expect("memory takes any bytes")
}

pub fn packed_json(value: &impl serde::Serialize) -> Vec<u8> {
    packed(&serde_json::to_vec(value).expect("the page's data has only strings as keys"))
}

/// The number of characters that Base64 turns this many bytes into.
pub fn encoded_size(bytes: usize) -> usize {
    bytes.div_ceil(3) * 4
}

/// The number of bytes that fit in this many characters of Base64.
pub fn decoded_size(characters: usize) -> usize {
    characters / 4 * 3
}
