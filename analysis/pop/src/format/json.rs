//! JSON that is safe to print on a terminal.

use popmeter_cube::is_unprintable;
use serde::Serialize;

/// Indented JSON with a final newline, in which all unprintable characters are escaped.
///
/// JSON itself escapes only the controls below U+0020. The other unprintable characters can occur only inside strings,
/// so it is safe to replace them anywhere in the text.
pub(crate) fn pretty_json(value: &impl Serialize) -> String {
    let plain = serde_json::to_string_pretty(value).expect("only strings are keys");
    let mut text = String::with_capacity(plain.len() + 1);
    for c in plain.chars() {
        match c != '\n' && is_unprintable(c) {
            true => text += &format!("\\u{:04x}", u32::from(c)),
            false => text.push(c),
        }
    }
    text + "\n"
}

#[cfg(test)]
mod tests {
    #[test]
    fn controls_are_escaped_and_read_back() {
        let name = "é\n\u{7f}\u{9b}\u{202e}\u{2066}";
        assert_eq!(super::pretty_json(&name), "\"é\\n\\u007f\\u009b\\u202e\\u2066\"\n");
        assert_eq!(serde_json::from_str::<String>(&super::pretty_json(&name)).unwrap(), name);
    }
}
