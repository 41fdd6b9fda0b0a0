//! Quotes the end of a failed run's output, which usually says why it failed.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::Path;

use popmeter_cube::storable;
use popmeter_pop::convention::PROFILE_FILE;

/// How many lines are quoted from each side of popmeter's summary.
const SHOWN_LINES: usize = 3;
/// Quoted lines are cut after this many characters.
const MAX_LINE_LENGTH: usize = 300;
/// How many bytes are read from the end of the log: enough for popmeter's summary and for lines on both sides of it.
const TAIL_BYTES: u64 = 64 << 10;

/// The last lines of the log that have any text, each indented and with a line break before it.
pub fn quoted_end(log: &Path) -> io::Result<String> {
    let mut file = File::open(log)?;
    let mut bytes = Vec::new();
    file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(TAIL_BYTES)))?;
    file.take(TAIL_BYTES).read_to_end(&mut bytes)?;
    let quoted = |line: &str| {
        format!("\n    | {}", storable(&String::from_iter(line.chars().take(MAX_LINE_LENGTH)).replace('\t', " ")))
    };
    Ok(last_lines(&String::from_utf8_lossy(&bytes)).into_iter().map(quoted).collect())
}

/// The last lines before popmeter's summary and the last after it, as a program may fail on either side of
/// `MPI_Finalize`, where the summary is printed.
fn last_lines(log: &str) -> Vec<&str> {
    let lines: Vec<_> = log.lines().filter(|line| line.contains(char::is_alphanumeric)).collect();
    let is_title =
        |pair: &[&str]| pair[0].starts_with("popmeter: ") && pair[0].contains(" rank") && pair[1].starts_with("  ");
    let (before, after) = match lines.windows(2).rposition(is_title) {
        Some(title) => {
            let rest = &lines[title + 1..];
            let body = rest.iter().take_while(|line| line.starts_with("  ")).count();
            let last = rest[..body].iter().position(|line| line.starts_with(&format!("  Wrote {PROFILE_FILE}")));
            (&lines[..title], &rest[last.map_or(body, |last| last + 1)..])
        }
        None => (&lines[..], &[][..]),
    };
    [before, after].map(|part| &part[part.len().saturating_sub(SHOWN_LINES)..]).concat()
}

#[cfg(test)]
mod tests {
    use super::last_lines;

    #[test]
    fn the_programs_last_lines_are_not_those_of_the_summary() {
        let summary =
            "\npopmeter: app, 2 ranks, 1.00 s\n\n  Parallel Efficiency 0.8\n  Wrote profile.cubex and summary.json\n";
        assert_eq!(last_lines(&format!("a\nb\nc\ndiverged\n{summary}")), ["b", "c", "diverged"]);
        assert_eq!(last_lines(&format!("a\n{summary}  no result\n---\n")), ["a", "  no result"]);
        assert_eq!(last_lines("a\npopmeter: cannot start it.\n"), ["a", "popmeter: cannot start it."]);
    }
}
