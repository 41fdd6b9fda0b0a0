//! Predictions as text for a terminal.

use popmeter_cube::Anchor;
use popmeter_pop::names::without_arguments;
use popmeter_pop::terminal_width;
use popmeter_pop::units::{count, percent, seconds};
use popmeter_whatif::{Efficiencies, Prediction, SPEED_UP, Survey, TOLERATED_SLOWDOWN, TracedRun};

/// The first line, and the measured seconds.
pub struct Title(String, f64);

pub fn title(anchor: &Anchor, run: &TracedRun<'_>) -> Title {
    let (program, ranks) = (&anchor.region_of(0).name, count(run.description.ranks.into(), "rank"));
    Title(
        format!("popmeter: {program}, {ranks}, {}. Predictions from its trace:\n\n", seconds(run.runtime())),
        run.runtime(),
    )
}

fn paragraph(text: &str, indent: &str) -> String {
    let hanging = format!("{indent}  ");
    let options = textwrap::Options::new(terminal_width()).initial_indent(indent).subsequent_indent(&hanging);
    textwrap::fill(text, options.break_words(false).word_splitter(textwrap::WordSplitter::NoHyphenation)) + "\n"
}

fn caveats(warnings: &[String], assumptions: &[String]) -> String {
    let mut text = String::from_iter(warnings.iter().map(|warning| paragraph(&format!("Warning: {warning}"), "  ")));
    if !warnings.is_empty() {
        text += "\n";
    }
    if !assumptions.is_empty() {
        text += "  Assumptions\n";
        text.extend(assumptions.iter().map(|assumption| paragraph(assumption, "    ")));
    }
    text
}

/// `changes` are clauses that follow "If".
pub fn prediction(Title(title, _): &Title, changes: &[String], prediction: &Prediction) -> String {
    let Prediction { measured, predicted, error, .. } = *prediction;
    let change = (predicted - measured).abs();
    let verdict = match change <= error.max(0.001 * measured) {
        true => "That cannot be told from the measured time.".to_owned(),
        false if predicted < measured => format!("It gains {} ({}).", seconds(change), percent(change / measured)),
        false => format!("It loses {} ({}).", seconds(change), percent(change / measured)),
    };
    let sentence = format!(
        "If {}, the run takes {}, give or take {}. {verdict}",
        changes.join(" and "),
        seconds(predicted),
        seconds(error)
    );
    let mut text =
        format!("{title}{}\n  {:<22}{:>10}{:>11}\n", paragraph(&sentence, "  "), "", "measured", "predicted");
    text += &format!("  {:<22}{:>10}{:>11}\n", "Runtime", seconds(measured), seconds(predicted));
    let figures = |of: Efficiencies| {
        [of.parallel, of.load_balance, of.communication]
            .map(|value| value.map_or("n/a".into(), |value| format!("{value:.3}")))
    };
    let (before, after) = (figures(prediction.measured_efficiencies), figures(prediction.predicted_efficiencies));
    for (row, name) in ["Parallel Efficiency", "|- Load Balance", "`- Communication"].into_iter().enumerate() {
        text += &format!("  {name:<22}{:>10}{:>11}\n", before[row], after[row]);
    }
    text + "\n" + &caveats(&prediction.warnings, &prediction.assumptions)
}

pub fn survey(&Title(ref title, runtime): &Title, survey: &Survey) -> String {
    let mut text = title.clone();
    if survey.functions.is_empty() {
        text += &paragraph(
            "No function has 1% of the run. The samples tell where the time is, so leave POPMETER_SAMPLE on.",
            "  ",
        );
    } else {
        text += &paragraph(
            &format!("What the run gains if a function takes {:.0}% less time of its own:", SPEED_UP * 100.0),
            "  ",
        );
        text += &format!(
            "\n  {:>9} {:>7} {:>9}  {:>11}  {:>14}  function\n",
            "gain", "of run", "error", "mean thread", "busiest thread"
        );
    }
    for function in &survey.functions {
        let gain = function.gain.max(0.0);
        let [gained, error, mean, most] = [gain, function.error, function.time, function.most].map(seconds);
        let (share, name) = (percent(gain / runtime), without_arguments(&function.name));
        text += &format!("  {gained:>9} {share:>7} {error:>9}  {mean:>11}  {most:>14}  {name}\n");
    }
    let tolerance = survey.latency_tolerance.as_ref().map(|tolerance| {
        format!(
            "The run tolerates {} more latency, give or take {}, before it takes {:.0}% longer.",
            seconds(tolerance.added),
            seconds(tolerance.error),
            TOLERATED_SLOWDOWN * 100.0
        )
    });
    text += "\n";
    text += &paragraph(tolerance.as_deref().unwrap_or("The runtime does not depend on the network's latency."), "  ");
    text + "\n" + &caveats(&survey.warnings, &survey.assumptions)
}
