//! Breaks sentences into lines.

use popmeter_cube::storable;

/// The width of all reports, in characters.
pub(crate) const WIDTH: usize = 100;

/// Breaks the text at spaces into lines of at most [`WIDTH`], and replaces its control characters. The first line
/// starts with `first_indent`, and each other with `indent`.
pub(crate) fn wrapped(text: &str, first_indent: &str, indent: &str) -> String {
    let layout = textwrap::Options::new(WIDTH).initial_indent(first_indent).subsequent_indent(indent);
    textwrap::fill(&storable(text), layout.break_words(false))
}
