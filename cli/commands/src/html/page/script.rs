//! Joins the explorer's ES modules into one script, in which each keeps a scope of its own. No bundler is needed, so
//! the command builds with cargo alone.
//!
//! Only two forms are understood: `import { a, b } from "./relative.js"`, and `export` before the declaration of a
//! function, a class or a constant.

macro_rules! modules {
    ($($name:literal)*) => {
        &[$((concat!($name, ".js"), include_str!(concat!("../../../../explorer/", $name, ".js"))),)*]
    };
}

/// The path and the source of each module. A module comes after those that it imports, and those of one folder stand
/// together, so neither modules nor folders can import each other in a cycle. No two may have the same file name.
const MODULES: &[(&str, &str)] = modules! {
    "base/dom" "base/format" "base/names" "base/colours" "base/state" "base/history" "base/tooltip"
    "data/blocks" "data/metric-names" "data/forest" "data/spread" "data/system" "data/formula" "data/values" "data/run"
    "data/metric-selection" "data/call-selection" "data/system-selection" "data/modes" "data/carry"
    "help/derived" "help/efficiencies" "help/metrics"
    "charts/parts" "charts/saving" "charts/figure" "charts/grid" "charts/flame" "charts/box" "charts/heat"
    "charts/ranks" "charts/timeline" "charts/lines" "charts/roofline" "charts/curves" "charts/tracks"
    "views/links" "views/header" "views/efficiency-tree" "views/findings" "views/budget" "views/mpi-table"
    "views/excerpt" "views/predictions"
    "views/source" "views/computation" "views/overview" "views/matrix" "views/verdict" "views/scaling"
    "panes/tree-view" "panes/footer" "panes/search" "panes/pane" "panes/metric-pane" "panes/call-pane"
    "panes/path-efficiencies" "panes/system-pane" "panes/splitter" "panes/threshold" "panes/derive" "panes/explorer"
    "main"
};

fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

/// Rewrites a module as a function that is called at once, and whose exports are stored in `modules` under its file
/// name.
fn scoped(path: &str, source: &str) -> String {
    let mut body = String::new();
    let mut exports = Vec::new();
    for line in source.lines() {
        let mut line = line.to_owned();
        if let Some(declaration) = line.strip_prefix("export ") {
            let name = declaration.trim_start_matches("async ").split([' ', '(']).nth(1);
            exports.push(name.expect("an export is a declaration").to_owned());
            line = declaration.to_owned();
        } else if let Some(names) = line.strip_prefix("import {") {
            line = format!("const {{{names}");
        }
        // This is checked for every line, as an import of many names ends on a later line than it starts.
        if let Some((names, from)) = line.split_once("} from \".").filter(|_| line.ends_with(".js\";")) {
            line = format!("{names}}} = modules[{:?}];", file_name(from.trim_end_matches("\";")));
        }
        body.extend([&line, "\n"]);
    }
    format!("modules[{:?}] = (() => {{\n{body}return {{ {} }};\n}})();\n", file_name(path), exports.join(", "))
}

/// The script of the page.
pub fn joined() -> String {
    "const modules = {};\n".to_owned() + &String::from_iter(MODULES.iter().map(|(path, source)| scoped(path, source)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn imports_and_exports_become_those_of_a_scope() {
        let source = "import { a } from \"../x/a.js\";\nimport {\n  b,\n} from \"./b.js\";\n\
                      export async function c() {}\nexport const d = 1;\nexport class E {}\n";
        let expected = "modules[\"m.js\"] = (() => {\nconst { a } = modules[\"a.js\"];\nconst {\n  b,\n\
                        } = modules[\"b.js\"];\nasync function c() {}\nconst d = 1;\nclass E {}\n\
                        return { c, d, E };\n})();\n";
        assert_eq!(scoped("y/m.js", source), expected);
    }

    #[test]
    fn each_module_is_defined_once_and_before_its_use() {
        let script = joined();
        let mut defined = Vec::new();
        for mention in script.split("modules[\"").skip(1) {
            let (name, rest) = mention.split_once("\"]").unwrap();
            assert_eq!(defined.contains(&name), rest.starts_with(';'), "{name}");
            defined.push(name);
        }
    }

    #[test]
    fn the_modules_of_a_folder_stand_together() {
        let mut folders: Vec<_> = MODULES.iter().map(|(path, _)| path.split('/').next()).collect();
        folders.dedup();
        assert_eq!(folders.len(), std::collections::HashSet::<_>::from_iter(&folders).len(), "{folders:?}");
    }

    #[test]
    fn nothing_in_the_script_ends_its_element() {
        let script = joined().to_lowercase();
        assert!(!script.contains("</script") && !script.contains("<!--"));
    }
}
