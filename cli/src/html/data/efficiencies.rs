//! The efficiencies of each call path, and the shape of each model's tree. The page has no formula of POP's, so all
//! that it may show is computed here.

use std::collections::BTreeMap;

use popmeter_pop::scaling::ScalingTable;
use popmeter_pop::{Analysis, Error, Model, Profile};
use serde::Serialize;
use serde_json::{Value, json};

use super::number_store::NumberStore;

/// For each model, the key, the name and the depth of Parallel Efficiency and of each factor below it.
pub fn trees(tables: &BTreeMap<&str, ScalingTable>) -> Value {
    let tree = |table: &ScalingTable| {
        let mut rows = table.rows.iter().skip_while(|row| row.key != "parallel").peekable();
        let top = rows.peek().map_or(0, |row| row.depth);
        let rows = rows.take_while(|row| row.key == "parallel" || row.depth > top);
        Value::from_iter(rows.map(|row| json!({"key": row.key, "name": row.name, "depth": row.depth - top})))
    };
    tables.iter().map(|(&model, table)| (model, tree(table))).collect()
}

/// Where to find the efficiencies of each call path, with all that it calls.
#[derive(Serialize)]
pub struct ByCallPath {
    /// The names of the figures in each call path's list, as in `popmeter report --json`: `runtime`,
    /// `standard.parallel`.
    keys: Vec<String>,
    /// For each cnode, where its list starts in the run's numbers. NaN in the list is a figure that is not available. A
    /// cnode outside the measured window, as in start-up, has no list.
    pub starts: Vec<Option<usize>>,
}

/// Flattens the JSON of one call path's efficiencies into keys and values.
fn figures(efficiencies: &Value) -> impl Iterator<Item = (String, f64)> {
    let of_model = |(model, _)| {
        let values = efficiencies[model].as_object().into_iter().flatten();
        values.map(move |(key, value)| (format!("{model}.{key}"), value))
    };
    let plain = ["runtime", "ipc", "samples"].map(|key| (key.to_owned(), &efficiencies[key]));
    let all = plain.into_iter().chain(Model::NAMES.into_iter().flat_map(of_model));
    all.map(|(key, value)| (key, value.as_f64().unwrap_or(f64::NAN)))
}

/// Computes the efficiencies of every call path, and adds them to `store`.
pub fn by_call_path(profile: &Profile, store: &mut NumberStore) -> Result<ByCallPath, Error> {
    let mut all = ByCallPath { keys: Vec::new(), starts: vec![None; profile.anchor().cnodes.len()] };
    profile.efficiencies_by_call_path(&Analysis::default(), |cnode, efficiencies| {
        let (keys, values): (Vec<_>, Vec<_>) = figures(&json!(efficiencies)).unzip();
        all.keys = keys;
        all.starts[cnode] = Some(store.add(&values));
    })?;
    Ok(all)
}
