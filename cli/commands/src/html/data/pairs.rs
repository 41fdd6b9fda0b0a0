//! The rank-to-rank communication matrix. If it has too many cells to draw, each cell is a block of neighbouring ranks.

use std::collections::BTreeMap;

use popmeter_pop::convention::PAIRS_MEMBER;
use serde::Serialize;

/// Blocks are made large enough for the matrix to have at most this many rows and columns.
const MAX_SIDE: u64 = 512;
/// Blocks are also made large enough for at most this many cells to have values.
const MAX_CELLS: usize = 128 * 128;

/// The matrix as the page takes it. Each array of three is for messages, bytes and seconds waited, in that order.
#[derive(Debug, PartialEq, Serialize)]
pub struct CommunicationMatrix {
    ranks: u64,
    /// The number of ranks along each side of a cell.
    block: u64,
    /// The row, the column and the sums of each cell that has values.
    cells: Vec<(u64, u64, [f64; 3])>,
    /// For each of the three measures, the single pair with the most: its value, its rank and its partner.
    largest: [(f64, u32, u32); 3],
}

/// The sums of the cells, by row and column.
type MatrixCells = BTreeMap<(u64, u64), [f64; 3]>;

fn add(cells: &mut MatrixCells, cell: (u64, u64), values: [f64; 3]) {
    for (sum, value) in cells.entry(cell).or_default().iter_mut().zip(values) {
        *sum += value;
    }
}

/// Makes the matrix of a run with this many `ranks` from the CSV that `popmeter report --pairs` prints.
pub fn matrix(text: &str, ranks: u64) -> Result<CommunicationMatrix, popmeter_cube::Error> {
    let mut reader = csv::ReaderBuilder::new().trim(csv::Trim::All).from_reader(text.as_bytes());
    let mut pairs = Vec::new();
    for (record, line) in reader.deserialize::<(u32, u32, [f64; 3])>().zip(2..) {
        let is_sound = |value: &f64| (0.0..=popmeter_cube::limits::VALUE).contains(value);
        let damaged = || popmeter_cube::Error::Damaged(format!("line {line} of {PAIRS_MEMBER} cannot be read"));
        pairs.push(record.ok().filter(|(.., values)| values.iter().all(is_sound)).ok_or_else(damaged)?);
    }
    // The pairs may name higher ranks than the profile has, if it is incomplete.
    let ranks = pairs.iter().map(|&(rank, partner, _)| u64::from(rank.max(partner)) + 1).fold(ranks.max(1), u64::max);
    let mut block = ranks.div_ceil(MAX_SIDE);
    let mut cells = MatrixCells::new();
    let mut largest = [(0.0, 0, 0); 3];
    for (rank, partner, values) in pairs {
        add(&mut cells, (u64::from(rank) / block, u64::from(partner) / block), values);
        for (largest, value) in largest.iter_mut().zip(values).filter(|(largest, value)| *value > largest.0) {
            *largest = (value, rank, partner);
        }
    }
    while cells.len() > MAX_CELLS {
        block *= 2;
        for ((row, column), sums) in std::mem::take(&mut cells) {
            add(&mut cells, (row / 2, column / 2), sums);
        }
    }
    let cells = cells.into_iter().map(|((row, column), sums)| (row, column, sums)).collect();
    Ok(CommunicationMatrix { ranks, block, cells, largest })
}

#[cfg(test)]
mod tests {
    use popmeter_pop::convention::PAIRS_HEADER;

    use super::*;

    #[test]
    fn blocks_keep_the_sums_and_the_largest_pair() {
        let text = format!("{PAIRS_HEADER}0,1,5,40,0.5\n1,0,6,8,0.25\n1023,2,1,80,0\n");
        let cells = vec![(0, 0, [11.0, 48.0, 0.75]), (511, 1, [1.0, 80.0, 0.0])];
        let largest = [(6.0, 1, 0), (80.0, 1023, 2), (0.5, 0, 1)];
        assert_eq!(matrix(&text, 1000).unwrap(), CommunicationMatrix { ranks: 1024, block: 2, cells, largest });
    }

    #[test]
    fn a_byte_order_mark_spaces_and_windows_line_ends_change_nothing() {
        let clean = format!("{PAIRS_HEADER}0,1,5,40,0.5\n");
        let saved = format!("\u{feff}{}", clean.replace(',', ", ").replace('\n', "\r\n"));
        assert_eq!(matrix(&saved, 2).unwrap(), matrix(&clean, 2).unwrap());
    }

    #[test]
    fn a_dense_matrix_gets_larger_blocks() {
        let lines = (0..130 * 130).map(|cell| format!("{},{},1,0,0\n", cell / 130, cell % 130));
        let CommunicationMatrix { block, cells, .. } =
            matrix(&(PAIRS_HEADER.to_owned() + &String::from_iter(lines)), 130).unwrap();
        assert_eq!((block, cells.len(), cells[0].2), (2, 65 * 65, [4.0, 0.0, 0.0]));
    }

    #[test]
    fn a_damaged_line_is_named() {
        for line in ["0,1,5", "0,-1,5,40,0", "0,1,5,40,NaN"] {
            let error = matrix(&format!("{PAIRS_HEADER}0,1,1,1,1\n{line}\n"), 2).unwrap_err();
            assert_eq!(error.to_string(), "it is damaged (line 3 of popmeter.pairs.csv cannot be read)");
        }
    }
}
