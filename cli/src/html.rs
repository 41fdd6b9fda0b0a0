//! `popmeter html`.

mod columns;
mod efficiencies;
mod inputs;
mod output;
mod page;
mod pairs;
mod pool;
mod ranks;
mod run;
mod script;
mod spread;
mod trees;
mod values;

use std::collections::BTreeMap;
use std::path::PathBuf;

use popmeter_pop::scaling::{self, Problem, Table};
use popmeter_pop::units::scaled;
use popmeter_pop::{Model, Profile, Report};
use serde_json::json;

use self::inputs::{Input, failure_of};
use self::output::Output;
use self::page::{Page, packed_json};
use crate::profiles::pieces;
use crate::scaling::Options;
use crate::{Failure, print, say};

const EXAMPLES: &str = "\
Examples:
  popmeter html popmeter_app_64x1_*            one page to open in a browser, or to mail
  popmeter html -o app.html scorep-20260105    from an experiment of Score-P or Scalasca
  popmeter html --weak run_8 run_32 run_128    with the scaling table and its plots
  popmeter html --against before after         values in percent of another run's";

/// The page's own entry in the index, and the tags around its data, stay below this for each run.
const BYTES_TO_SPARE: usize = 8_000;

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Arguments {
    /// The file to write, or - for standard output. Only an earlier page is replaced [default: named after the run]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Another profile whose totals values can be compared with; may be repeated
    #[arg(long, value_name = "PROFILE")]
    against: Vec<PathBuf>,
    /// Summarise locations as far as it takes to keep the page within this size
    #[arg(long, value_name = "MEGABYTES", default_value = "20", value_parser = bytes)]
    max_size: usize,
    #[command(flatten)]
    options: Options,
    /// Output directories, .cubex files, experiment directories, or the directory of a study
    #[arg(required = true, value_name = "RUN")]
    paths: Vec<PathBuf>,
}

fn bytes(megabytes: &str) -> Result<usize, &'static str> {
    let number = megabytes.trim().trim_end_matches(['M', 'B', 'm', 'b']).trim_end().parse::<f64>().ok();
    // Browsers hold no text much longer than 500 MB.
    let number = number.filter(|number| (0.1..=400.0).contains(number));
    number.map(|number| (number * 1e6) as usize).ok_or("give a number of megabytes from 0.1 to 400")
}

/// A table for each model, and the name of the model that the user wants or that suits the runs.
fn scaling_tables(runs: &[scaling::Run], options: &Options) -> Result<(BTreeMap<&'static str, Table>, Model), Failure> {
    let chosen = options.table(runs)?;
    let problem = match chosen.scaling {
        "weak" => Problem::Weak,
        "stated" => Problem::Stated(options.work.clone()),
        _ => Problem::Strong,
    };
    let table = |(name, model)| Some((name, Table::new(runs, &problem, Some(model)).ok()?));
    Ok((Model::NAMES.into_iter().filter_map(table).collect(), chosen.model))
}

fn title(inputs: &[Input]) -> String {
    let program = inputs.iter().find_map(|input| input.report.as_ref().ok()).map(|report| &report.program);
    format!("{} · popmeter", program.unwrap_or(&inputs[0].name))
}

pub fn html(Arguments { output, against, max_size, options, paths }: Arguments) -> Result<(), Failure> {
    let output = Output::new(output, &paths)?;
    let (inputs, options) = inputs::read(&paths, options)?;
    let reference = |path: &PathBuf| {
        let file = pieces::locate(path)?;
        let totals = Profile::open(&file).and_then(|profile| values::totals(&profile)).map_err(failure_of(&file))?;
        Ok(json!({"name": inputs::short_name(path), "totals": totals}))
    };
    let references = against.iter().map(reference).collect::<Result<Vec<_>, Failure>>()?;
    let measured: Vec<_> = inputs.iter().filter_map(Input::as_run).collect();
    let (tables, model) = (!measured.is_empty()).then(|| scaling_tables(&measured, &options)).transpose()?.unzip();
    let mut index = json!({
        "version": env!("CARGO_PKG_VERSION"),
        "model": Model::NAMES.iter().find(|(_, known)| Some(*known) == model).map(|(name, _)| name),
        "trees": tables.as_ref().map(efficiencies::trees),
        "scaling": tables.as_ref().filter(|_| measured.len() > 1),
        "references": references,
    });

    let mut page = Page::new(&title(&inputs));
    let mut entries = vec![json!(null); inputs.len()];
    let reserved = page::encoded_size(packed_json(&index).len()) + BYTES_TO_SPARE * inputs.len();
    // The smallest go first, and leave to the others the room that they do not need.
    let mut order: Vec<_> = (0..inputs.len()).collect();
    order.sort_by_key(|&number| inputs[number].file.metadata().map_or(0, |file| file.len()));
    for (done, number) in order.into_iter().enumerate() {
        let input = &inputs[number];
        let room = page::decoded_size(max_size.saturating_sub(page.size() + reserved)) / (inputs.len() - done);
        let run = run::pack(input, room).map_err(failure_of(&input.file))?;
        run.remark.iter().for_each(|remark| say(&format!("{:?}: {remark}", input.name)));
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
    let size = scaled(text.len() as f64, "B");
    if text.len() > max_size {
        say(&format!(
            "the page has {size}, as the trees with their totals and extremes alone exceed --max-size. \
             Give fewer runs, or make the call tree smaller with popmeter cut."
        ));
    }
    match output.write(&text)? {
        Some(file) => print(&format!("Wrote {file:?} ({size}). Open it in a browser; it needs no other file.\n")),
        None => print(&text),
    }
}
