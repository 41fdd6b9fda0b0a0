//! `popmeter html`, which writes the explorer: one HTML file that holds its own script, style and data.
//!
//! `inputs` reads the runs, with `trace` for their traces. `data` packs each into the bytes that `--max-size` leaves for it, `page` puts those
//! together with the sources in `cli/explorer`, and `output` writes the file. The page has two data blocks for each
//! run, and an index with what concerns all runs. `cli/explorer/data/types.js` describes their fields.

mod compression;
mod data;
mod inputs;
mod output;
mod page;
mod trace;

use std::collections::BTreeMap;
use std::path::PathBuf;

use popmeter_metrics::TimeClass;
use popmeter_pop::scaling::{self, ProblemGrowth, ScalingTable};
use popmeter_pop::units::scaled;
use popmeter_pop::{Model, Profile, Report};
use serde_json::json;

use self::compression::{decoded_size, encoded_size, packed_json};
use self::data::source_files::SourceOptions;
use self::data::{run, values};
use self::inputs::{PageRun, error_for};
use self::output::PageOutput;
use self::page::HtmlPage;
use crate::common::error::CommandError;
use crate::common::input::pieces;
use crate::common::scaling_table::ScalingOptions;
use crate::common::terminal::say;

const EXAMPLES: &str = "\
Examples:
  popmeter html popmeter_app_64x1_*            one page to open in a browser, or to mail
  popmeter html -o app.html scorep-20260105    from an experiment of Score-P or Scalasca
  popmeter html --weak run_8 run_32 run_128    with the scaling table and its plots
  popmeter html --focus solve DIR              efficiencies and advice for one function
  popmeter html --sources DIR                  with the source text around the hot lines
  popmeter html --against before after         values in percent of another run's";

/// The bytes that are set aside for each run's entry in the index, and for the tags around its data.
const RESERVED_BYTES_PER_RUN: usize = 8_000;

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct HtmlArgs {
    /// The file to write, or - for standard output. Only an earlier page is replaced [default: named after the run]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Another profile, so that values can be shown in percent of its totals; may be repeated
    #[arg(long, value_name = "PROFILE")]
    against: Vec<PathBuf>,
    /// Count only this name, glob or path, with all it calls, in the overview and the scaling table; may be repeated
    #[arg(long, value_name = "NAME")]
    focus: Vec<String>,
    /// Keep the page within this size, by summing neighbouring threads and ranks into groups if need be
    #[arg(long, value_name = "MEGABYTES", default_value = "20", value_parser = bytes)]
    max_size: usize,
    #[command(flatten)]
    sources: SourceOptions,
    #[command(flatten)]
    options: ScalingOptions,
    /// Output directories, .cubex files, experiment directories, or the directory of a study
    #[arg(required = true, value_name = "RUN")]
    paths: Vec<PathBuf>,
}

/// Parses `--max-size`, and returns it in bytes.
fn bytes(megabytes: &str) -> Result<usize, &'static str> {
    let number = megabytes.trim().trim_end_matches(['M', 'B', 'm', 'b']).trim_end().parse::<f64>().ok();
    // The upper limit is there because browsers cannot hold a string much longer than 500 MB.
    let number = number.filter(|number| (0.1..=400.0).contains(number));
    number.map(|number| (number * 1e6) as usize).ok_or("give a number of megabytes from 0.1 to 400")
}

/// The scaling table in each of POP's models, by the model's name, and the model that the page opens with: the one that
/// the user has asked for, or else the one that suits the runs.
fn scaling_tables(
    runs: &[scaling::ScalingRun],
    options: &ScalingOptions,
) -> Result<(BTreeMap<&'static str, ScalingTable>, Model), CommandError> {
    let chosen = options.table(runs)?;
    let problem = match chosen.scaling {
        "weak" => ProblemGrowth::Weak,
        "stated" => ProblemGrowth::Stated(options.work.clone()),
        _ => ProblemGrowth::Strong,
    };
    let table = |(name, model)| Some((name, ScalingTable::new(runs, &problem, Some(model)).ok()?));
    Ok((Model::NAMES.into_iter().filter_map(table).collect(), chosen.model))
}

fn title(inputs: &[PageRun]) -> String {
    let program = inputs.iter().find_map(|input| input.report.as_ref().ok()).map(|report| &report.program);
    format!("{} · popmeter", program.unwrap_or(&inputs[0].name))
}

pub fn html(
    HtmlArgs { output, against, focus, max_size, sources, options, paths }: HtmlArgs,
) -> Result<(), CommandError> {
    PageOutput::new(output, &paths)?.write(|| page_text(&paths, &against, &focus, &sources, options, max_size))
}

/// The whole page for the runs at `paths`, in at most `max_size` bytes if that can be done. Of the profiles in
/// `against`, only the totals go in.
fn page_text(
    paths: &[PathBuf],
    against: &[PathBuf],
    focus: &[String],
    sources: &SourceOptions,
    options: ScalingOptions,
    max_size: usize,
) -> Result<String, CommandError> {
    let (inputs, options) = inputs::read(paths, focus, options)?;
    let reference = |path: &PathBuf| {
        let file = pieces::locate(path)?;
        let totals = Profile::open(&file).and_then(|profile| values::totals(&profile)).map_err(error_for(&file))?;
        Ok(json!({"name": inputs::short_name(path), "totals": totals}))
    };
    let references = against.iter().map(reference).collect::<Result<Vec<_>, CommandError>>()?;
    let measured: Vec<_> = inputs.iter().filter_map(PageRun::as_run).collect();
    let (tables, model) = if measured.is_empty() { None } else { Some(scaling_tables(&measured, &options)?) }.unzip();
    let time_classes =
        TimeClass::reported().map(|(class, labels)| json!({"key": class.key(), "name": labels.explorer}));
    let mut index = json!({
        "version": env!("CARGO_PKG_VERSION"),
        "model": Model::NAMES.iter().find(|(_, known)| Some(*known) == model).map(|(name, _)| name),
        "scaling": tables.as_ref().filter(|_| measured.len() > 1),
        "references": references,
        "focus": focus,
        "timeClasses": Vec::from_iter(time_classes),
    });

    let mut page = HtmlPage::new(&title(&inputs));
    let mut entries = vec![json!(null); inputs.len()];
    let reserved = encoded_size(packed_json(&index).len()) + RESERVED_BYTES_PER_RUN * inputs.len();
    // The smallest profiles are packed first, so that the room which they do not need is left to the larger ones.
    let mut order: Vec<_> = (0..inputs.len()).collect();
    order.sort_by_key(|&number| inputs[number].file.metadata().map_or(0, |file| file.len()));
    for (done, number) in order.into_iter().enumerate() {
        let input = &inputs[number];
        let room = decoded_size(max_size.saturating_sub(page.size() + reserved)) / (inputs.len() - done);
        let run = run::pack(input, sources, room).map_err(error_for(&input.file))?;
        if let Some(remark) = &run.remark {
            say(&format!("{:?}: {remark}", input.name));
        }
        page.add(&format!("run-{number}"), &run.description);
        page.add(&format!("numbers-{number}"), &run.numbers);
        let report: Option<&Report> = input.report.as_ref().ok();
        entries[number] = json!({
            "name": input.name,
            "label": report.map(scaling::label),
            "threads": report.map(|report| report.locations),
            "totals": run.totals,
        });
    }
    index["runs"] = entries.into();
    page.add("index", &packed_json(&index));

    let text = page.finish();
    if text.len() > max_size {
        let size = scaled(text.len() as f64, "B");
        say(&format!(
            "the page has {size}, as the trees with their totals and extremes alone exceed --max-size. \
             Give fewer runs, or make the call tree smaller with popmeter cut."
        ));
    }
    Ok(text)
}
