use popmeter_cube::storable;

pub(crate) const WIDTH: usize = 100;

pub(crate) fn wrapped(text: &str, first_indent: &str, indent: &str) -> String {
    let layout = textwrap::Options::new(WIDTH).initial_indent(first_indent).subsequent_indent(indent);
    textwrap::fill(&storable(text), layout.break_words(false))
}
