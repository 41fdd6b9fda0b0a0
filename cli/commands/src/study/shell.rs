//! Quotes commands for the shell, so that the user can repeat them.

use popmeter_cube::storable;

/// Joins words into a command line, with single quotes around those that the shell would change.
pub fn shell_line(words: &[String]) -> String {
    let quoted = |word: &String| {
        let is_plain = !word.is_empty() && word.chars().all(|c| c.is_alphanumeric() || "_-+=/.,:@%".contains(c));
        if is_plain { word.clone() } else { format!("'{}'", storable(word).replace('\'', r"'\''")) }
    };
    words.iter().map(quoted).collect::<Vec<_>>().join(" ")
}
