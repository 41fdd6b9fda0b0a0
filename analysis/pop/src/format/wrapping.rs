//! Breaks sentences into lines.

use popmeter_cube::storable;

/// The width of a report that goes to no terminal, in characters. Sentences are never set wider.
pub(crate) const WIDTH: usize = 100;
/// On a narrower terminal than this, tables overflow.
const NARROWEST: usize = 60;

/// The width for a report: `COLUMNS` if that is set, and else that of the terminal if there is one.
pub fn terminal_width() -> usize {
    let stated = std::env::var("COLUMNS").ok().and_then(|columns| columns.parse().ok());
    let of_terminal = || terminal_size::terminal_size_of(std::io::stdout()).map(|(width, _)| width.0.into());
    stated.or_else(of_terminal).unwrap_or(WIDTH).max(NARROWEST)
}

/// Breaks the text at spaces into lines of at most [`WIDTH`], and replaces its control characters. The first line
/// starts with `first_indent`, and each other with `indent`.
pub(crate) fn wrapped(text: &str, first_indent: &str, indent: &str) -> String {
    wrapped_to(WIDTH, text, first_indent, indent)
}

/// As [`wrapped`], for a terminal that may be narrower.
pub(crate) fn wrapped_to(width: usize, text: &str, first_indent: &str, indent: &str) -> String {
    let layout = textwrap::Options::new(width.min(WIDTH)).initial_indent(first_indent).subsequent_indent(indent);
    textwrap::fill(&storable(text), layout.break_words(false).word_splitter(textwrap::WordSplitter::NoHyphenation))
}
