//! Finds the source line of an instruction. CPython describes the formats in `Objects/lnotab_notes.txt` and
//! `InternalDocs/code_objects.md`.

use crate::python::layout::LineTableFormat;

/// How many lines after the function's first the instruction at the offset of `instruction` bytes lies.
pub(super) fn lines_after_first(table: &[u8], format: LineTableFormat, instruction: usize) -> i64 {
    let (mut end, mut line) = (0, 0i64);
    let pairs = table.as_chunks().0.iter().map(|&[bytes, lines]| (usize::from(bytes), i64::from(lines as i8)));
    match format {
        LineTableFormat::Increments => {
            for (bytes, lines) in pairs {
                end += bytes;
                if end > instruction {
                    break;
                }
                line += lines;
            }
        }
        LineTableFormat::Ranges => {
            /// Marks a range of instructions that has no line.
            const NO_LINE: i64 = -128;
            for (bytes, lines) in pairs {
                end += bytes;
                line += if lines == NO_LINE { 0 } else { lines };
                if end > instruction {
                    break;
                }
            }
        }
        // Only the first byte of an entry has its highest bit set. It holds the entry's form, and the number of
        // two-byte code units that it covers, less one.
        LineTableFormat::Locations => {
            for entry in table.chunk_by(|_, next| next & 0x80 == 0) {
                end += 2 * usize::from((entry[0] & 7) + 1);
                line += match entry[0] >> 3 & 15 {
                    form @ 10..=12 => i64::from(form - 10),
                    13 | 14 => signed_varint(&entry[1..]),
                    _ => 0,
                };
                if end > instruction {
                    break;
                }
            }
        }
    }
    line
}

/// Each byte holds six bits, the lowest first, and has bit 6 set if another follows. The lowest bit is the sign.
fn signed_varint(bytes: &[u8]) -> i64 {
    let length = bytes.iter().position(|byte| byte & 0x40 == 0).map_or(0, |last| last + 1);
    let value = bytes[..length.min(6)].iter().rev().fold(0, |value, byte| value << 6 | i64::from(byte & 0x3f));
    if value & 1 == 1 { -(value >> 1) } else { value >> 1 }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn lines(table: &[u8], format: LineTableFormat) -> [i64; 4] {
        [0, 2, 6, 8].map(|instruction| lines_after_first(table, format, instruction))
    }

    /// In each table, the instructions at 0, 2 to 7, and 8 lie 1, 201 and 199 lines after the first.
    #[test]
    fn long_and_backward_steps_are_decoded_in_all_formats() {
        let expected = [1, 201, 201, 199];
        assert_eq!(lines(&[0, 1, 2, 127, 0, 73, 6, 0xfe], LineTableFormat::Increments), expected);
        assert_eq!(lines(&[2, 1, 0, 127, 4, 73, 2, 0x80, 2, 0xfe], LineTableFormat::Ranges), expected);
        let table = [0x80 | 11 << 3, 4, 9, 0x80 | 13 << 3 | 1, 0x50, 6, 0x80 | 15 << 3, 0x80 | 14 << 3, 5, 0, 1, 2];
        assert_eq!(lines(&table, LineTableFormat::Locations), expected);
    }
}
