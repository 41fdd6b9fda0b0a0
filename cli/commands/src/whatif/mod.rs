//! `popmeter whatif`, which predicts from a run's trace what a change would gain.
//!
//! `popmeter_whatif` does the replay. Here, `arguments` turns the options into changes, and `text` prints the results.

mod arguments;
mod text;

use popmeter_whatif::{Predictor, SPEED_UP, TOLERATED_SLOWDOWN};
use serde_json::json;

pub use self::arguments::WhatIfArgs;
use crate::common::error::CommandError;
use crate::common::input::{profile, trace};

/// Returns the text to print.
pub fn whatif(arguments: &WhatIfArgs) -> Result<String, CommandError> {
    let path = trace::run_path(&arguments.path);
    let profile = profile::open(path)?;
    let run = trace::open(path, profile.anchor())?;
    let (words, changes): (Vec<_>, Vec<_>) = arguments.changes(profile.anchor())?.into_iter().unzip();
    let predictor = Predictor::new(&run).map_err(|why| CommandError::new(1, trace::declined(why)))?;
    let prediction = predictor.predict(&changes);
    let survey = changes.is_empty().then(|| predictor.survey(false));
    if !arguments.json {
        let title = text::title(profile.anchor(), &run);
        return Ok(match &survey {
            Some(survey) => text::survey(&title, survey),
            None => text::prediction(&title, &words, &prediction),
        });
    }
    let mut json = json!(prediction);
    let more = json!({
        "format": 1,
        "changes": words,
        "replayed": predictor.replayed,
        "sampled": run.is_sampled(),
        "network": run.network,
    });
    let of_survey = survey.map(|survey| [json!(survey), json!({"speed_up": SPEED_UP, "slowdown": TOLERATED_SLOWDOWN})]);
    for part in [more].into_iter().chain(of_survey.into_iter().flatten()) {
        part.as_object().into_iter().flatten().for_each(|(key, value)| json[key] = value.clone());
    }
    Ok(format!("{json:#}\n"))
}
