//! Short names for the lines of `popmeter tree`.

use std::collections::{HashMap, HashSet};

use popmeter_pop::names::{short, without_arguments};

use super::views::TreeLine;

/// For each line, the shortest form of its name that no sibling of another name shares: without template arguments,
/// parameters and outer scopes, or with the scopes, or whole.
pub fn short_names(lines: &[TreeLine]) -> Vec<String> {
    let mut names: Vec<_> = lines.iter().map(|line| short(&line.name)).collect();
    for longer in [without_arguments, str::to_owned] {
        let mut meanings = HashMap::<_, HashSet<_>>::new();
        for (line, name) in lines.iter().zip(&names) {
            meanings.entry((line.parent, name)).or_default().insert(&line.name);
        }
        let clear = |(line, name): (&TreeLine, &String)| match meanings[&(line.parent, name)].len() {
            1 => name.clone(),
            _ => longer(&line.name),
        };
        names = lines.iter().zip(&names).map(clear).collect();
    }
    names
}
