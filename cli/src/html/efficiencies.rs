//! What `pop` says of each call path, and the shape of each model's tree.

use std::collections::BTreeMap;

use popmeter_pop::scaling::Table;
use popmeter_pop::{Analysis, Error, Model, Profile};
use serde::Serialize;
use serde_json::{Value, json};

use super::pool::Pool;

/// For each model, Parallel Efficiency and what is below it.
pub fn trees(tables: &BTreeMap<&str, Table>) -> Value {
    let tree = |table: &Table| {
        let mut rows = table.rows.iter().skip_while(|row| row.key != "parallel").peekable();
        let top = rows.peek().map_or(0, |row| row.depth);
        let rows = rows.take_while(|row| row.key == "parallel" || row.depth > top);
        Value::from_iter(rows.map(|row| json!({"key": row.key, "name": row.name, "depth": row.depth - top})))
    };
    tables.iter().map(|(&model, table)| (model, tree(table))).collect()
}

#[derive(Serialize)]
pub struct ByCallPath {
    /// The figures in each list, named as in `popmeter report --json`: `runtime`, `standard.parallel`.
    keys: Vec<String>,
    /// By cnode, where its list starts. In that, NaN is a figure that is not available. `None` outside the window.
    pub starts: Vec<Option<usize>>,
}

fn figures(efficiencies: &Value) -> impl Iterator<Item = (String, f64)> {
    let of_model = |(model, _)| {
        let values = efficiencies[model].as_object().into_iter().flatten();
        values.map(move |(key, value)| (format!("{model}.{key}"), value))
    };
    let plain = ["runtime", "ipc", "samples"].map(|key| (key.to_owned(), &efficiencies[key]));
    let all = plain.into_iter().chain(Model::NAMES.into_iter().flat_map(of_model));
    all.map(|(key, value)| (key, value.as_f64().unwrap_or(f64::NAN)))
}

pub fn by_call_path(profile: &Profile, pool: &mut Pool) -> Result<ByCallPath, Error> {
    let mut all = ByCallPath { keys: Vec::new(), starts: vec![None; profile.anchor().cnodes.len()] };
    profile.efficiencies_by_call_path(&Analysis::default(), |cnode, efficiencies| {
        let (keys, values): (Vec<_>, Vec<_>) = figures(&json!(efficiencies)).unzip();
        (all.keys, all.starts[cnode]) = (keys, Some(pool.add(&values)));
    })?;
    Ok(all)
}
