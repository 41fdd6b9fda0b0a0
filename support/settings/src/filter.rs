//! Reads filter files in Score-P's syntax, which say which instrumented functions and marked regions to leave out.
//!
//! A file has blocks of rules on source files and on region names. A rule is `EXCLUDE` or `INCLUDE`, followed by any
//! number of wildcard patterns:
//!
//! ```text
//! SCOREP_REGION_NAMES_BEGIN
//!     EXCLUDE *
//!     INCLUDE main solve_*
//! SCOREP_REGION_NAMES_END
//! ```

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

/// The largest filter file that is read, in bytes. Real ones are far smaller, even if they are generated.
const LARGEST_FILE: u64 = 16 << 20;

/// One of the two kinds of block in a filter file: its keywords, and what its patterns are matched against at first.
struct FilterBlock {
    begin: &'static str,
    end: &'static str,
    subject: FilterSubject,
}

const FILES: FilterBlock =
    FilterBlock { begin: "SCOREP_FILE_NAMES_BEGIN", end: "SCOREP_FILE_NAMES_END", subject: FilterSubject::File };
const REGIONS: FilterBlock =
    FilterBlock { begin: "SCOREP_REGION_NAMES_BEGIN", end: "SCOREP_REGION_NAMES_END", subject: FilterSubject::Name };
const BLOCKS: [FilterBlock; 2] = [FILES, REGIONS];

/// What a pattern is matched against.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FilterSubject {
    /// The path of the function's source file.
    File,
    /// The demangled name of a function, or the name of a marked region.
    Name,
    /// The function's linker symbol.
    MangledName,
}

/// One pattern of an `EXCLUDE` or `INCLUDE` rule.
#[derive(Clone, Debug, PartialEq, Eq)]
struct FilterRule {
    excludes: bool,
    subject: FilterSubject,
    /// A pattern for `fnmatch`, with the shell's wildcards and backslash escapes.
    pattern: String,
}

/// The rules of a filter file, in the order of the file.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Filter {
    rules: Vec<FilterRule>,
}

/// Splits a line into words, up to the `#` that starts a comment. A space or a `#` after a backslash is part of its
/// word, and the backslash is kept.
fn words(line: &str) -> Vec<String> {
    let mut words = Vec::new();
    let mut word = String::new();
    let mut is_escaped = false;
    for c in line.chars() {
        match c {
            '#' if !is_escaped => break,
            _ if c.is_whitespace() && !is_escaped => words.push(std::mem::take(&mut word)),
            _ => word.push(c),
        }
        is_escaped = c == '\\' && !is_escaped;
    }
    words.push(word);
    words.retain(|word| !word.is_empty());
    words
}

fn read_limited(path: &Path) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    File::open(path)?.take(LARGEST_FILE + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > LARGEST_FILE { Err(io::ErrorKind::FileTooLarge.into()) } else { Ok(bytes) }
}

impl Filter {
    /// Reads and parses a filter file. The error is a sentence for the user that names the file.
    pub fn load(path: &Path) -> Result<Self, String> {
        let parsed = read_limited(path).map_err(|error| error.to_string()).and_then(|bytes| Self::parse(&bytes));
        parsed.map_err(|error| format!("The filter file {path:?} cannot be used: {error}."))
    }

    fn parse(bytes: &[u8]) -> Result<Self, String> {
        if bytes.contains(&0) {
            return Err("it is not plain text. Save it as UTF-8".into());
        }
        let text = String::from_utf8_lossy(bytes).replace("\r\n", "\n");
        let mut rules = Vec::new();
        // Inside a block, this is the subject of the next pattern and the keyword that ends the block.
        let mut block = None;
        // Whether the block's latest keyword was EXCLUDE or INCLUDE, once it has had one.
        let mut excludes = None;
        for (line, number) in text.trim_start_matches('\u{feff}').split(['\n', '\r']).zip(1..) {
            for word in words(line) {
                let unexpected = |expected: &str| Err(format!("line {number} has {word:?} where {expected} belongs"));
                let Some((subject, end)) = &mut block else {
                    let Some(opened) = BLOCKS.iter().find(|block| block.begin == word) else {
                        return unexpected(&format!("{} or {}", REGIONS.begin, FILES.begin));
                    };
                    block = Some((opened.subject, opened.end));
                    excludes = None;
                    continue;
                };
                match (&*word, excludes) {
                    _ if word == *end => block = None,
                    _ if BLOCKS.iter().any(|block| word == block.begin || word == block.end) => return unexpected(end),
                    ("EXCLUDE" | "INCLUDE", _) => {
                        excludes = Some(word == "EXCLUDE");
                        if *subject == FilterSubject::MangledName {
                            *subject = FilterSubject::Name;
                        }
                    }
                    (_, None) => return unexpected("EXCLUDE or INCLUDE"),
                    ("MANGLED" | "DEMANGLED", _) if *subject == FilterSubject::File => {
                        return unexpected("a file's name");
                    }
                    ("MANGLED", _) => *subject = FilterSubject::MangledName,
                    ("DEMANGLED", _) => *subject = FilterSubject::Name,
                    _ if word.chars().rev().take_while(|&c| c == '\\').count() % 2 == 1 => {
                        return Err(format!(
                            "line {number} ends in a backslash. Remove it: a rule goes on over lines anyway"
                        ));
                    }
                    (_, Some(excludes)) => rules.push(FilterRule { excludes, subject: *subject, pattern: word }),
                }
            }
        }
        // A missing end of the last block is no error, since Score-P accepts such a file too.
        Ok(Self { rules })
    }

    /// Whether any rule is on source files. If not, the caller need not read debug information to find a function's
    /// file.
    pub fn looks_at_files(&self) -> bool {
        self.rules.iter().any(|rule| rule.subject == FilterSubject::File)
    }

    /// Whether the filter excludes a function or region. `matches` says whether a pattern matches its file, name or
    /// symbol. Among the rules on files, the last one that matches decides, and likewise among the rules on names. It
    /// is excluded if either decision says so.
    pub fn excludes(&self, matches: impl Fn(FilterSubject, &str) -> bool) -> bool {
        [true, false].into_iter().any(|on_files| {
            let mut rules = self.rules.iter().filter(|rule| (rule.subject == FilterSubject::File) == on_files);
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
