//! Filter files in Score-P's syntax.

use std::path::Path;

/// Nothing that people write by hand or generate comes near this.
const LARGEST_FILE: u64 = 16 << 20;
const BLOCKS: [(&str, &str); 2] =
    [("SCOREP_FILE_NAMES_BEGIN", "SCOREP_FILE_NAMES_END"), ("SCOREP_REGION_NAMES_BEGIN", "SCOREP_REGION_NAMES_END")];

/// What a pattern is matched against.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Subject {
    File,
    Name,
    MangledName,
}

#[derive(Clone, Debug, PartialEq, Eq)]
struct Rule {
    excludes: bool,
    subject: Subject,
    /// With the shell's wildcards and backslashes.
    pattern: String,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Filter {
    rules: Vec<Rule>,
}

/// The words of a line up to its comment. A backslash takes a space or a `#` into its word.
fn words(line: &str) -> Vec<String> {
    let (mut words, mut is_escaped) = (vec![String::new()], false);
    for c in line.chars() {
        match c {
            '#' if !is_escaped => break,
            _ if c.is_whitespace() && !is_escaped => words.push(String::new()),
            _ => words.last_mut().into_iter().for_each(|word| word.push(c)),
        }
        is_escaped = c == '\\' && !is_escaped;
    }
    words.retain(|word| !word.is_empty());
    words
}

impl Filter {
    /// The error is a sentence that names the file.
    pub fn load(path: &Path) -> Result<Self, String> {
        let read = || {
            let mut bytes = Vec::new();
            std::io::Read::read_to_end(
                &mut std::io::Read::take(std::fs::File::open(path)?, LARGEST_FILE + 1),
                &mut bytes,
            )?;
            if bytes.len() as u64 > LARGEST_FILE { Err(std::io::ErrorKind::FileTooLarge.into()) } else { Ok(bytes) }
        };
        let parsed = read().map_err(|error: std::io::Error| error.to_string()).and_then(|bytes| Self::parse(&bytes));
        parsed.map_err(|error| format!("The filter file {path:?} cannot be used: {error}."))
    }

    fn parse(bytes: &[u8]) -> Result<Self, String> {
        if bytes.contains(&0) {
            return Err("it is not plain text. Save it as UTF-8".into());
        }
        let text = String::from_utf8_lossy(bytes).replace("\r\n", "\n");
        let (mut rules, mut block, mut excludes) = (Vec::new(), None, None);
        for (line, number) in text.trim_start_matches('\u{feff}').split(['\n', '\r']).zip(1..) {
            for word in words(line) {
                let unexpected = |expected: &str| Err(format!("line {number} has {word:?} where {expected} belongs"));
                let opened = BLOCKS.iter().position(|&(begin, _)| begin == word);
                let Some((subject, end)) = &mut block else {
                    let Some(kind) = opened else { return unexpected(&format!("{} or {}", BLOCKS[1].0, BLOCKS[0].0)) };
                    (block, excludes) = (Some(([Subject::File, Subject::Name][kind], BLOCKS[kind].1)), None);
                    continue;
                };
                match (&*word, excludes) {
                    _ if word == *end => block = None,
                    _ if BLOCKS.iter().any(|&(begin, end)| word == begin || word == end) => return unexpected(end),
                    ("EXCLUDE" | "INCLUDE", _) => {
                        excludes = Some(word == "EXCLUDE");
                        *subject = if *subject == Subject::File { Subject::File } else { Subject::Name };
                    }
                    (_, None) => return unexpected("EXCLUDE or INCLUDE"),
                    ("MANGLED" | "DEMANGLED", _) if *subject == Subject::File => return unexpected("a file's name"),
                    ("MANGLED", _) => *subject = Subject::MangledName,
                    ("DEMANGLED", _) => *subject = Subject::Name,
                    _ if word.chars().rev().take_while(|&c| c == '\\').count() % 2 == 1 => {
                        return Err(format!(
                            "line {number} ends in a backslash. Remove it: a rule goes on over lines anyway"
                        ));
                    }
                    (_, Some(excludes)) => rules.push(Rule { excludes, subject: *subject, pattern: word }),
                }
            }
        }
        // Score-P takes a file whose last block has no end.
        Ok(Self { rules })
    }

    pub fn looks_at_files(&self) -> bool {
        self.rules.iter().any(|rule| rule.subject == Subject::File)
    }

    /// The last rule that `matches` decides, among those on files and among those on names. Either may exclude.
    pub fn excludes(&self, matches: impl Fn(Subject, &str) -> bool) -> bool {
        [true, false].into_iter().any(|on_files| {
            let mut rules = self.rules.iter().filter(|rule| (rule.subject == Subject::File) == on_files);
            rules.rfind(|rule| matches(rule.subject, &rule.pattern)).is_some_and(|rule| rule.excludes)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const CLEAN: &str = "SCOREP_REGION_NAMES_BEGIN\nEXCLUDE * a\\ b\\#\nINCLUDE MANGLED _Z1f\nINCLUDE main\nSCOREP_REGION_NAMES_END\n\
        SCOREP_FILE_NAMES_BEGIN EXCLUDE x.c SCOREP_FILE_NAMES_END\n";

    #[test]
    fn the_last_rule_decides_and_an_excluded_file_excludes_all_its_functions() {
        let filter = Filter::parse(CLEAN.as_bytes()).unwrap();
        let excludes = |file, name, mangled| {
            filter.excludes(|subject, pattern| pattern == "*" || pattern == [file, name, mangled][subject as usize])
        };
        let functions = [("y.c", "main", ""), ("y.c", "f", "_Z1f"), ("y.c", "_Z1f", ""), ("x.c", "main", "")];
        assert_eq!(functions.map(|(file, name, mangled)| excludes(file, name, mangled)), [false, false, true, true]);
        assert_eq!(filter.rules[1].pattern, "a\\ b\\#");
    }

    #[test]
    fn a_file_from_windows_with_comments_reads_like_a_clean_one() {
        let saved = format!("\u{feff}# EXCLUDE \\\r\n\r\n\t{}", CLEAN.replace('\n', "  # why\r\n"));
        assert_eq!(Filter::parse(saved.as_bytes()), Filter::parse(CLEAN.as_bytes()));
    }

    #[test]
    fn an_error_names_its_line() {
        let error = |text: &str| Filter::parse(text.as_bytes()).unwrap_err();
        assert!(error("\r\nEXCLUDE f").starts_with("line 2 has \"EXCLUDE\" where SCOREP_REGION_NAMES_BEGIN or"));
        assert_eq!(
            error("SCOREP_REGION_NAMES_BEGIN\n\nexclude f"),
            "line 3 has \"exclude\" where EXCLUDE or INCLUDE belongs"
        );
        assert!(error("SCOREP_REGION_NAMES_BEGIN\nSCOREP_FILE_NAMES_END").ends_with("SCOREP_REGION_NAMES_END belongs"));
        assert!(error("SCOREP_REGION_NAMES_BEGIN\nEXCLUDE f \\\n g").starts_with("line 2 ends in a backslash"));
    }
}
