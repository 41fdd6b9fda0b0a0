//! `popmeter report`, which prints the efficiencies of one profile and the advice that follows from them.
//!
//! `popmeter_pop` does the analysis and writes the text. This folder turns options into an [`Analysis`], and `condition`
//! checks `--require`.

mod condition;

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use clap::builder::{PossibleValuesParser, TypedValueParser};
use popmeter_cube::Error as CubeError;
use popmeter_pop::{
    Analysis, Error, Layout, Model, Peaks, Period, PeriodBound, Profile, RankSet, Report, Selection, View,
    terminal_width,
};

use self::condition::FigureCondition;
use crate::common::error::CommandError;
use crate::common::input::{pieces, trace};
use crate::common::study::directory::profiles_in;
use crate::common::terminal::{print, say};
use crate::common::{quantities, stored_peaks};

/// The exit status if a condition of `--require` is not met.
const UNMET: u8 = 3;
/// Headings in `--help`.
const FOCUS: &str = "Focus of analysis";
const PEAKS: &str = "What the machine can do, for the advice";
/// The options that need values by call path, which the time slices and the table of pairs do not have.
const CALL_PATH_OPTIONS: [&str; 7] = ["focus", "exclude", "whole", "waits", "lines", "by_region", "by_executable"];

const EXAMPLES: &str = "\
Examples:
  popmeter report DIR                              efficiencies, and advice on what to change
  popmeter report scorep_app_64_sum                the same for a run of Score-P or Scalasca
  popmeter report --markdown DIR > audit.md        an assessment to hand on
  popmeter report --by-region DIR                  efficiencies of each phase
  popmeter report --lines --focus solve DIR        the hot loops and source lines of one function
  popmeter report --exclude 'write_*' DIR          without the output routines
  popmeter report --from 10% --ranks 1-63 DIR      without the first steps, and without rank 0
  popmeter report --require 'parallel>=0.8' DIR    exit with status 3 unless that holds";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct ReportArgs {
    /// Print what summary.json holds
    #[arg(long)]
    json: bool,
    /// Print an assessment to hand on, in Markdown: the run's set-up, efficiencies, budget and findings
    #[arg(long, conflicts_with_all = ["json", "waits", "pairs", "by_region", "by_executable", "over_time"])]
    markdown: bool,
    /// Print call paths with all frames and whole names, however long they are
    #[arg(long)]
    full_paths: bool,
    /// The efficiency tree to show [default: additive with threads, else standard]
    #[arg(long, value_parser = model_parser())]
    model: Option<Model>,
    /// List each wait state with its longest instances, their causes, and the critical path
    #[arg(long, conflicts_with_all = ["json", "by_region", "by_executable", "over_time"])]
    waits: bool,
    /// List the libraries, loops and source lines that compute most, and the kinds of instruction in each function
    #[arg(long, conflicts_with_all = ["markdown", "waits", "by_region", "by_executable", "over_time"])]
    lines: bool,
    /// Print the messages, bytes and waiting time of each pair of ranks, as CSV
    #[arg(long, conflicts_with_all = CALL_PATH_OPTIONS)]
    #[arg(conflicts_with_all = ["json", "model", "over_time", "require", "ranks", "from", "to"])]
    pairs: bool,
    /// List the efficiencies of each marked region, and of the longest functions and parallel regions
    #[arg(long)]
    by_region: bool,
    /// List the efficiencies of each executable's ranks
    #[arg(long)]
    by_executable: bool,
    /// List the efficiencies of each time slice
    #[arg(long, conflicts_with_all = ["focus", "exclude", "whole"])]
    over_time: bool,
    /// Exit with status 3 unless a figure of --json meets this, as in 'parallel>=0.8'; may be repeated
    #[arg(long, value_name = "CONDITION")]
    require: Vec<FigureCondition>,

    /// Count only this name, glob or path, with all it calls; may be repeated
    #[arg(long, value_name = "NAME", help_heading = FOCUS)]
    focus: Vec<String>,
    /// Leave out this name, glob or path, with all it calls; may be repeated
    #[arg(long, value_name = "NAME", help_heading = FOCUS)]
    exclude: Vec<String>,
    /// Include start-up and the time with the measurement stopped, as selecting the root in Cube does
    #[arg(long, help_heading = FOCUS)]
    whole: bool,
    /// Count only these ranks, as in 0-15,32 or 0-63:2
    #[arg(long, value_name = "LIST", help_heading = FOCUS)]
    ranks: Option<RankSet>,
    /// Count only the time slices from here on, as in 30s, 2min or 10%
    #[arg(long, value_name = "TIME", value_parser = quantities::moment, help_heading = FOCUS)]
    #[arg(conflicts_with_all = CALL_PATH_OPTIONS)]
    from: Option<PeriodBound>,
    /// Count only the time slices up to here
    #[arg(long, value_name = "TIME", value_parser = quantities::moment, help_heading = FOCUS)]
    #[arg(conflicts_with_all = CALL_PATH_OPTIONS)]
    to: Option<PeriodBound>,

    /// A node's memory bandwidth, as in 200GB/s [default: from popmeter peaks]
    #[arg(long, value_name = "RATE", value_parser = quantities::bandwidth, help_heading = PEAKS)]
    peak_bandwidth: Option<f64>,
    /// A node's floating-point rate, as in 2.5Tflop/s [default: from popmeter peaks]
    #[arg(long, value_name = "RATE", value_parser = quantities::flops, help_heading = PEAKS)]
    peak_flops: Option<f64>,
    /// The most instructions that a core finishes in a cycle
    #[arg(long, value_name = "IPC", value_parser = quantities::positive, help_heading = PEAKS)]
    peak_ipc: Option<f64>,
    /// The file system's bandwidth for a job of this size, as in 5GB/s
    #[arg(long, value_name = "RATE", value_parser = quantities::bandwidth, help_heading = PEAKS)]
    peak_io: Option<f64>,

    /// An output directory, an experiment directory of Score-P or Scalasca, or a .cubex file
    path: PathBuf,
}

fn model_parser() -> impl TypedValueParser<Value = Model> {
    let model = |name: String| Model::NAMES.iter().find(|(known, _)| *known == name).expect("clap has checked it").1;
    PossibleValuesParser::new(Model::NAMES.map(|(name, _)| name)).map(model)
}

impl ReportArgs {
    fn analysis(&self) -> Analysis {
        let period = Period {
            from: self.from.unwrap_or(PeriodBound::Share(0.0)),
            to: self.to.unwrap_or(PeriodBound::Share(1.0)),
        };
        Analysis {
            selection: Selection { focus: self.focus.clone(), whole: self.whole },
            exclude: self.exclude.clone(),
            ranks: self.ranks.clone(),
            period: self.from.or(self.to).map(|_| period),
            peaks: Peaks {
                memory_bandwidth: self.peak_bandwidth,
                flops: self.peak_flops,
                ipc: self.peak_ipc,
                io_bandwidth: self.peak_io,
            },
            by_region: self.by_region,
            by_executable: self.by_executable,
        }
    }

    /// The JSON is left out, so that it stays what `summary.json` holds.
    fn shows_findings_of_whole_run(&self) -> bool {
        let is_other_view =
            self.json || self.waits || self.lines || self.by_region || self.by_executable || self.over_time;
        let is_part = self.whole || self.ranks.is_some() || self.from.or(self.to).is_some();
        !is_other_view && !is_part && self.focus.is_empty() && self.exclude.is_empty()
    }

    /// The report in the view that the options ask for. `file` is named in its last line.
    fn text(&self, profile: &Profile, report: &Report, file: &Path) -> Result<String, Error> {
        let model = self.model.unwrap_or(report.usual_model());
        let layout = Layout { colour: true, width: terminal_width(), full_paths: self.full_paths };
        let view = match self {
            Self { markdown: true, .. } => {
                return Ok(report
                    .markdown(model, Layout { full_paths: self.full_paths, ..Layout::default() })
                    .to_string());
            }
            Self { over_time: true, .. } if report.over_time.is_none() => {
                return Err(Error::no_slices(profile.anchor()));
            }
            Self { lines: true, .. } if report.hot_lines.is_none() => return Err(Error::NoLines),
            Self { json: true, .. } => return Ok(report.json()),
            Self { waits: true, .. } if report.wait_states.is_none() => {
                return Err(if report.measured_by.is_some() { Error::NoTraceAnalysis } else { Error::NoReplay });
            }
            Self { waits: true, .. } => View::Waits,
            Self { lines: true, .. } => View::Lines,
            Self { by_region: false, by_executable: false, over_time: false, .. } => View::Full,
            _ => View::Tables { over_time: self.over_time },
        };
        Ok(format!("{}  From {file:?}\n", report.view(view, model, layout)))
    }
}

/// Returns the text to print. If a condition of `--require` is not met, this prints the text itself and then fails.
pub fn report(arguments: ReportArgs) -> Result<String, CommandError> {
    let located = pieces::locate(&arguments.path)?;
    let file = pieces::origin(&located);
    let fail =
        |error| CommandError::new(1, format!("cannot report on {file:?}: {error}.{}", cure(&error, &arguments.path)));
    let profile = Profile::open(&located).map_err(fail)?;
    if arguments.pairs {
        if let Some(note) = profile.note_on_pairs().map_err(fail)? {
            say(note);
        }
        return profile.pairs().map_err(fail);
    }
    let mut report = stored_peaks::analyse(&profile, arguments.analysis()).map_err(fail)?;
    if arguments.shows_findings_of_whole_run() && !report.advice.findings.is_empty() {
        trace::with_optional(&located, profile.anchor(), &mut report, |_, _, _| ());
    }
    let text = arguments.text(&profile, &report, &file).map_err(fail)?;
    let unmet =
        condition::unmet(&arguments.require, &report).map_err(|why| CommandError::new(CommandError::USAGE, why))?;
    if unmet.is_empty() {
        return Ok(text);
    }
    print(&text)?;
    Err(CommandError::new(UNMET, unmet.join(" ")))
}

/// A sentence, with a space before it, on what the user can do about `error`. It is empty if no cure is known.
fn cure(error: &Error, path: &Path) -> String {
    match error {
        Error::Cube(CubeError::Io(error)) if error.kind() == ErrorKind::NotFound => {
            if let Some(cure) = profiles_in(path) {
                return cure;
            }
            let entries = std::fs::read_dir(path).into_iter().flatten().flatten().map(|entry| entry.path());
            match entries.filter(|inner| inner.is_dir() && Profile::locate(inner).is_file()).max() {
                Some(inner) => format!(" There is a profile in {inner:?}."),
                None if path.join("traces.otf2").is_file() => {
                    " It holds a trace: analyse that with Scalasca first.".into()
                }
                None => " Give the directory that the run's summary names, or a .cubex file.".to_owned(),
            }
        }
        Error::Cube(CubeError::Cut(_) | CubeError::Damaged(_)) => " If it is a copy, copy it again.".to_owned(),
        _ => String::new(),
    }
}
