//! Plain text inside Markdown.

use popmeter_cube::storable;

/// The text in a form that a Markdown reader shows as it is, in a paragraph, a heading or a cell of a table.
pub(crate) fn escaped(text: &str) -> String {
    let characters = Vec::from_iter(storable(text).chars());
    let is_alphanumeric = |at: usize| characters.get(at).is_some_and(|character| character.is_alphanumeric());
    let mut escaped = String::new();
    for (at, &character) in characters.iter().enumerate() {
        let is_markup = match character {
            // An underscore inside a word starts no emphasis.
            '_' => !(is_alphanumeric(at.wrapping_sub(1)) && is_alphanumeric(at + 1)),
            '>' | '-' | '+' | '=' => at == 0 && characters.len() > 1,
            _ => "\\`*[]<|#&~$@".contains(character),
        };
        escaped.extend(is_markup.then_some('\\'));
        escaped.push(character);
    }
    escaped
}

/// A table of plain texts. `alignment` has an `l` or an `r` for each column.
pub(crate) fn table<const N: usize>(
    headings: [&str; N],
    alignment: &str,
    rows: impl Iterator<Item = [String; N]>,
) -> String {
    let line = |cells: [String; N]| format!("| {} |\n", cells.map(|cell| escaped(&cell)).join(" | "));
    let rule = String::from_iter(alignment.chars().map(|side| if side == 'r' { "---:|" } else { "---|" }));
    format!("{}|{rule}\n{}", line(headings.map(String::from)), String::from_iter(rows.map(line)))
}
