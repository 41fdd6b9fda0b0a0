//! The source files that have samples: the time of each line and, only if the user asks for it, the text around those lines.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use popmeter_pop::{HotLine, Report};
use serde::Serialize;

use crate::common::special_files;
use crate::common::terminal::say;

/// The page has the hottest so many lines.
const MAX_LINES: usize = 2000;
/// The text has so many lines before and after each of those.
const CONTEXT: u32 = 8;
/// A larger file is not read, and a longer line is cut.
const MAX_FILE_BYTES: u64 = 16 << 20;
const MAX_CHARACTERS: usize = 300;

#[derive(clap::Args)]
pub struct SourceOptions {
    /// Put the source text around each line with samples into the page
    #[arg(long)]
    sources: bool,
    /// The same, and look for the files below this directory, since they have moved; may be repeated
    #[arg(long, value_name = "DIR")]
    source_dir: Vec<PathBuf>,
}

/// What `explorer/data/types.js` calls a `SourceFile`.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct SourceFile<'a> {
    path: &'a str,
    lines: Vec<&'a HotLine>,
    /// By line number. It is empty unless the text was asked for and found.
    text: BTreeMap<u32, String>,
    /// Whether the file was changed after the run had started, so that its lines may have moved.
    is_newer: bool,
}

impl SourceOptions {
    /// The files of a report, the one with the most time first.
    pub fn files<'a>(&self, report: &'a Report) -> Vec<SourceFile<'a>> {
        let mut by_file = BTreeMap::<&str, Vec<&HotLine>>::new();
        for line in report.all_lines.iter().take(MAX_LINES) {
            by_file.entry(&line.file).or_default().push(line);
        }
        let describe = |(path, lines)| SourceFile { path, lines, text: BTreeMap::new(), is_newer: false };
        let mut files = Vec::from_iter(by_file.into_iter().map(describe));
        let time = |file: &SourceFile<'_>| file.lines.iter().map(|line| line.time).sum::<f64>();
        files.sort_by(|a, b| time(b).total_cmp(&time(a)));
        if self.sources || !self.source_dir.is_empty() {
            self.add_texts(&mut files, report);
        }
        files
    }

    fn add_texts(&self, files: &mut [SourceFile<'_>], report: &Report) {
        let started = report.setup.start.as_ref().and_then(|start| start.parse::<jiff::Timestamp>().ok());
        let mut missing = Vec::new();
        for file in files {
            let path = self.locate(file.path.as_ref());
            match file.read(&path, started) {
                Ok(()) => say(&format!("the page has {} lines of {path:?}.", file.text.len())),
                Err(error) if error.kind() == ErrorKind::NotFound => missing.push(file.path),
                Err(error) => say(&format!("cannot read {path:?}: {error}. The page has its times without its text.")),
            }
        }
        if let [first, others @ ..] = &missing[..] {
            let others = if others.is_empty() { String::new() } else { format!(" and {} more", others.len()) };
            say(&format!(
                "cannot find {first:?}{others}. The page has their times only. Give their place with --source-dir."
            ));
        }
    }

    /// The file that has the longest end of `path` below one of the given directories, or else `path` itself.
    fn locate(&self, path: &Path) -> PathBuf {
        let parts = Vec::from_iter(path.iter().filter(|&part| part != "/" && part != ".."));
        let ends = (0..parts.len()).map(|first| PathBuf::from_iter(&parts[first..]));
        let mut candidates = ends.flat_map(|end| self.source_dir.iter().map(move |directory| directory.join(&end)));
        candidates.find(|candidate| candidate.is_file()).unwrap_or_else(|| path.to_owned())
    }
}

impl SourceFile<'_> {
    fn read(&mut self, path: &Path, started: Option<jiff::Timestamp>) -> io::Result<()> {
        let status = path.metadata()?;
        if status.len() > MAX_FILE_BYTES {
            return Err(io::Error::other(format!("it has more than {} MiB", MAX_FILE_BYTES >> 20)));
        }
        let bytes = special_files::read(path)?;
        for (text, number) in encoding_rs::UTF_8.decode(&bytes).0.lines().zip(1u32..) {
            if self.lines.iter().any(|sampled| sampled.line.abs_diff(number) <= CONTEXT) {
                self.text.insert(number, text.chars().take(MAX_CHARACTERS).collect());
            }
        }
        let changed = jiff::Timestamp::try_from(status.modified()?).ok();
        self.is_newer =
            changed.zip(started).is_some_and(|(changed, started)| changed.as_second() > started.as_second());
        Ok(())
    }
}
