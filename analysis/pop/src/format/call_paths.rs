//! Labels for the call paths of one table, which fit its width and tell its rows apart.
//!
//! Names are shortened first, and then frames are left out. A label always has the path's innermost name and the frames
//! in which it differs from the other rows, even if it then overflows, since a name is never cut.

use std::collections::BTreeSet;

use super::names::{short, without_arguments};

/// A call path that needs a label.
#[derive(Clone, Debug, Default)]
pub(crate) struct PathToLabel<'a> {
    pub path: &'a [String],
    /// The name of a frame that must be shown, such as the program's function above a library's.
    pub keep: Option<&'a str>,
    /// What follows the names, such as the file and line of the call.
    pub suffix: String,
}

impl<'a> PathToLabel<'a> {
    pub fn of(path: &'a [String]) -> Self {
        Self { path, ..Self::default() }
    }
}

/// A label while it is being made. Frames are numbered from the inner end of the path.
struct Label<'a> {
    row: &'a PathToLabel<'a>,
    names: Vec<String>,
    shown: BTreeSet<usize>,
}

impl<'a> Label<'a> {
    fn new(row: &'a PathToLabel<'a>) -> Self {
        let frames = || row.path.iter().rev();
        let kept = frames().position(|name| Some(&**name) == row.keep);
        let shown = [0].into_iter().chain(kept).filter(|&frame| frame < row.path.len()).collect();
        Self { row, names: frames().map(|name| short(name)).collect(), shown }
    }

    fn full_name(&self, frame: usize) -> Option<&'a String> {
        self.row.path.iter().rev().nth(frame)
    }

    /// The names that are shown, with "..." wherever frames are left out.
    fn names(&self) -> String {
        let mut text = String::new();
        let mut previous = self.names.len();
        for &frame in self.shown.iter().rev() {
            text += match (text.is_empty(), frame + 1 == previous) {
                (true, true) => "",
                (true, false) => "... ",
                (false, true) => " > ",
                (false, false) => " > ... > ",
            };
            text += &self.names[frame];
            previous = frame;
        }
        text
    }

    fn text(&self) -> String {
        self.names() + &self.row.suffix
    }

    /// Shows the innermost frame in which this path differs from `other`, with as much of its name as that takes.
    fn tell_from(&mut self, other: &[String]) {
        let theirs = |frame: usize| other.iter().rev().nth(frame);
        let frames = 0..self.names.len();
        let differs_in = |form: fn(&str) -> String| {
            frames.clone().find_map(|frame| {
                let own = form(self.full_name(frame)?);
                (Some(&own) != theirs(frame).map(|name| form(name)).as_ref()).then_some((frame, own))
            })
        };
        let forms: [fn(&str) -> String; 3] = [short, without_arguments, str::to_owned];
        match forms.into_iter().find_map(differs_in) {
            Some((frame, name)) => {
                self.shown.insert(frame);
                if name.len() > self.names[frame].len() {
                    self.names[frame] = name;
                }
            }
            None => self.shown.extend(frames.last().filter(|_| other.len() > self.names.len())),
        }
    }

    /// Adds callers, from the inner end outwards, for as long as the label fits into `width`.
    fn fill(&mut self, width: usize) {
        for frame in 0..self.names.len() {
            if self.shown.insert(frame) && self.text().chars().count() > width {
                // The last few frames may be shorter than the dots that stand for them.
                let without = self.shown.iter().copied().filter(|&shown| shown != frame).collect();
                self.shown = (0..self.names.len()).collect();
                if self.text().chars().count() > width {
                    self.shown = without;
                }
                return;
            }
        }
    }
}

/// A label for each row, of which no two are the same. Without a `width`, they have all frames with their whole names.
pub(crate) fn labels(rows: &[PathToLabel<'_>], width: Option<usize>) -> Vec<String> {
    let mut texts = match width {
        None => Vec::from_iter(rows.iter().map(|row| row.path.join(" > ") + &row.suffix)),
        Some(width) => {
            let mut labels = Vec::from_iter(rows.iter().map(Label::new));
            for second in 0..labels.len() {
                for first in 0..second {
                    // A call site alone would tell two rows apart, but says less than the name of a caller.
                    if labels[first].names.first() == labels[second].names.first() {
                        labels[first].tell_from(rows[second].path);
                        labels[second].tell_from(rows[first].path);
                    }
                }
            }
            labels.iter_mut().for_each(|label| label.fill(width));
            labels.iter().map(Label::text).collect()
        }
    };
    // Functions of one name in different files, or names that look like paths, leave nothing else to tell rows apart.
    for row in 0..texts.len() {
        let plain = texts[row].clone();
        for number in 2.. {
            if !texts[..row].contains(&texts[row]) {
                break;
            }
            texts[row] = format!("{plain} #{number}");
        }
    }
    texts
}

/// A label for each of the call paths of one table, of which no two are the same. They fit into `width` characters if
/// that needs no name to be cut. Without a width, they have all frames with their whole names.
pub fn distinct_labels(paths: &[&[String]], width: Option<usize>) -> Vec<String> {
    labels(&Vec::from_iter(paths.iter().map(|path| PathToLabel::of(path))), width)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn labelled(paths: &[&str], width: usize) -> Vec<String> {
        let paths = Vec::from_iter(paths.iter().map(|path| Vec::from_iter(path.split('/').map(String::from))));
        distinct_labels(&Vec::from_iter(paths.iter().map(Vec::as_slice)), Some(width))
    }

    #[test]
    fn a_long_path_keeps_its_inner_end_and_whole_names() {
        let path = ["program/solve/exchange/MPI_Send"];
        assert_eq!(labelled(&path, 37), ["program > solve > exchange > MPI_Send"]);
        assert_eq!(labelled(&path, 36), ["... solve > exchange > MPI_Send"]);
        assert_eq!(labelled(&path, 3), ["... MPI_Send"]);
        assert_eq!(labelled(&["fe::cg_solve<fe::Matrix<int> >/fe::waxpby<double>"], 99), ["cg_solve > waxpby"]);
    }

    #[test]
    fn rows_keep_the_frames_and_the_parts_of_names_in_which_they_differ() {
        let paths = ["main/smooth/update_interfaces/wait/MPI_Waitall", "main/scale/update_interfaces/wait/MPI_Waitall"];
        assert_eq!(
            labelled(&paths, 40),
            ["... smooth > ... > wait > MPI_Waitall", "... scale > ... > wait > MPI_Waitall"]
        );
        assert_eq!(labelled(&["a::f<int>", "b::f<int>"], 40), ["a::f", "b::f"]);
        assert_eq!(labelled(&["f<int>", "f<long>"], 40), ["f<int>", "f<long>"]);
        assert_eq!(labelled(&["f", "f"], 40), ["f", "f #2"]);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..ProptestConfig::default() })]
        #[test]
        fn no_two_labels_are_the_same(
            paths in prop::collection::vec(prop::collection::vec("([ab]::)?[fg](<[xy]>)?( #2)?", 1..6), 1..10),
            width in prop::option::of(0..60usize),
        ) {
            let labels = distinct_labels(&Vec::from_iter(paths.iter().map(Vec::as_slice)), width);
            prop_assert_eq!(BTreeSet::from_iter(&labels).len(), paths.len(), "{:?}", &labels);
        }
    }
}
