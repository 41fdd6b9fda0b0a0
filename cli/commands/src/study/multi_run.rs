//! Reads Scalasca's multi-run files, which list the environment variables of several runs.
//!
//! A line that starts with `--` opens the global section, and one that starts with `-` the section of a run. The rest
//! of such a line is a remark. All other lines are `NAME=VALUE` or comments.

/// One `NAME=VALUE`.
#[derive(Clone, Debug, PartialEq)]
pub struct VariableAssignment {
    pub name: String,
    pub value: String,
    /// Where it was given, such as a file and a line, worded as the start of a message.
    pub origin: String,
}

/// The content of a multi-run file. Of two assignments to one name, the later counts.
#[derive(Debug, Default)]
pub struct MultiRun {
    pub global: Vec<VariableAssignment>,
    pub runs: Vec<Vec<VariableAssignment>>,
    /// Messages for the user on lines that have no effect, or another than they seem to have.
    pub notes: Vec<String>,
}

/// A value without its quotes, and without a comment after it.
fn unquoted(value: &str) -> Result<&str, &'static str> {
    let bare = value.trim();
    if let Some(quote) = bare.chars().next().filter(|&first| first == '"' || first == '\'') {
        let (inside, rest) = bare[1..].split_once(quote).ok_or("opens a quote that it does not close")?;
        if rest.is_empty() || rest.trim_start().starts_with('#') {
            return Ok(inside);
        }
    }
    let comment = value.match_indices('#').find(|&(at, _)| value[..at].ends_with(char::is_whitespace));
    Ok(comment.map_or(value, |(at, _)| &value[..at]).trim())
}

/// Splits a line into name and value. The error is the rest of a sentence that starts with the line.
fn assignment(line: &str) -> Result<(&str, &str), &'static str> {
    let line = line.strip_prefix("export").filter(|rest| rest.starts_with(char::is_whitespace)).unwrap_or(line);
    let (name, value) = line.split_once('=').ok_or("is not NAME=VALUE, \"-\", \"--\" or a # comment")?;
    let (name, value) = (name.trim(), unquoted(value)?);
    if !name.starts_with(|c: char| !c.is_ascii_digit()) || !name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
    {
        return Err("does not start with the name of a variable, which has only letters, digits and _");
    }
    let capitals = name.to_ascii_uppercase();
    if name != capitals && ["POPMETER_", "SCOREP_", "OMP_"].iter().any(|start| capitals.starts_with(start)) {
        return Err("would have no effect; write the name in capitals");
    }
    if value.contains(|c: char| c == char::REPLACEMENT_CHARACTER || (c.is_control() && c != '\t')) {
        return Err("has a character that is not text; save the file as UTF-8");
    }
    if value.starts_with(['\u{2018}', '\u{201c}', '\u{201e}']) {
        return Err("has typographic quotes; use plain ones");
    }
    Ok((name, value))
}

impl MultiRun {
    /// Parses a file, which `source` names in messages.
    pub fn parse(source: &str, bytes: &[u8]) -> Result<Self, String> {
        // A byte order mark makes this decode UTF-16 too, as some editors on Windows save it.
        let text = encoding_rs::UTF_8.decode(bytes).0;
        let mut file = Self::default();
        let lines = text.split('\n').flat_map(|line| line.trim_end_matches('\r').split('\r'));
        for (line, number) in
            lines.map(str::trim).zip(1..).filter(|(line, _)| !line.is_empty() && !line.starts_with('#'))
        {
            let origin = format!("{source}, line {number}");
            if line.starts_with("--") && !file.runs.is_empty() {
                return Err(format!(
                    "{origin}: the global section must come before the runs. A run starts with one dash."
                ));
            }
            if line.starts_with('-') {
                if !line.starts_with("--") {
                    file.runs.push(Vec::new());
                }
                if let Ok((name, _)) = assignment(line.trim_start_matches('-').trim()) {
                    file.notes.push(format!("{origin}: text after a dash is ignored. Give {name} a line of its own."));
                }
                continue;
            }
            let start = || line.chars().take(60).collect::<String>();
            let (name, value) = assignment(line).map_err(|why| format!("{origin}: {:?} {why}.", start()))?;
            let section = file.runs.last_mut().unwrap_or(&mut file.global);
            if section.iter().any(|earlier| earlier.name == name && earlier.value != value) {
                file.notes.push(format!("{origin}: {name} is set again in its section, and this value counts."));
            }
            section.push(VariableAssignment { name: name.to_owned(), value: value.to_owned(), origin });
        }
        if file.global.is_empty() && file.runs.is_empty() {
            return Err(format!("{source} has no settings and no runs. Start each run with a line that has a \"-\"."));
        }
        Ok(file)
    }

    /// Joins this preset with the user's `file`, whose assignments win. Only one of the two may have runs.
    pub fn joined_with(mut self, file: Self) -> Result<Self, String> {
        if !self.runs.is_empty() && !file.runs.is_empty() {
            return Err("the preset and the multi-run file both have runs. Keep only the file's global section.".into());
        }
        self.global.extend(file.global);
        self.runs.extend(file.runs);
        self.notes.extend(file.notes);
        Ok(self)
    }
}

/// A line that reads back as this assignment, with quotes only where they are needed.
pub fn line(name: &str, value: &str) -> String {
    let forms = [value.to_owned(), format!("'{value}'"), format!("\"{value}\"")];
    let form = forms.iter().find(|form| unquoted(form) == Ok(value)).unwrap_or(&forms[0]);
    format!("{name}={}\n", popmeter_cube::storable(form))
}

#[cfg(test)]
mod tests {
    use super::*;

    const CLEAN: &str = "# two runs\n-- all\nA=1\n\n- first\nB=x=y,z#1\n-\n";

    fn sections(bytes: &[u8]) -> Vec<Vec<String>> {
        let file = MultiRun::parse("f", bytes).unwrap();
        let texts = |section: Vec<VariableAssignment>| {
            section.iter().map(|set| format!("{}={}", set.name, set.value)).collect()
        };
        [file.global].into_iter().chain(file.runs).map(texts).collect()
    }

    #[test]
    fn a_file_as_people_save_it_reads_like_a_clean_one() {
        let expected = [vec!["A=1"], vec!["B=x=y,z#1"], vec![]];
        let windows = format!("\u{feff}{}", CLEAN.replace('\n', "\r\n"));
        for bytes in [
            CLEAN.into(),
            windows.encode_utf16().flat_map(u16::to_le_bytes).collect(),
            windows.into_bytes(),
            CLEAN.replace('\n', "\r").into_bytes(),
            CLEAN.replace('\n', " \u{a0}\n\t ").replace("A=", "A = ").into_bytes(),
            b"# caf\xe9\nexport A='1'  # one\n-\nB=x=y,z#1 # more\n-".to_vec(),
        ] {
            assert_eq!(sections(&bytes), expected, "{bytes:?}");
        }
    }

    #[test]
    fn an_error_names_its_line() {
        for (text, start) in [
            (&b"--\r\n\r\nA 1"[..], "f, line 3: \"A 1\" is not NAME=VALUE"),
            (b"-\n--", "f, line 2: the global section must come before"),
            (b"-\nA B=1", "f, line 2: \"A B=1\" does not start with the name"),
            (b"-\n=1", "f, line 2: \"=1\" does not start with the name"),
            (b"A=\"1", "f, line 1: \"A=\\\"1\" opens a quote"),
            (b"A=\x1b[2J", "f, line 1: \"A=\\u{1b}[2J\" has a character that is not text"),
            (b"scorep_x=1", "f, line 1: \"scorep_x=1\" would have no effect"),
            (b"# nothing", "f has no settings and no runs"),
        ] {
            let error = MultiRun::parse("f", text).unwrap_err();
            assert!(error.starts_with(start), "{error}");
        }
    }

    #[test]
    fn a_setting_that_has_no_effect_gets_a_note() {
        let notes = MultiRun::parse("f", b"- A=1\nB=1\nB=2").unwrap().notes;
        assert!(
            notes[0].starts_with("f, line 1: text after a dash") && notes[1].starts_with("f, line 3: B is set again")
        );
    }

    #[test]
    fn a_written_line_reads_back() {
        for value in ["", "a b", " a ", "a #b", "'a'", "\"a", "'a','b'"] {
            assert_eq!(MultiRun::parse("f", line("A", value).as_bytes()).unwrap().global[0].value, value);
        }
    }
}
