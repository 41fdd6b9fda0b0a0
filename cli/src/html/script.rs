//! Joins the page's ES modules into one script, in which each keeps a scope of its own.
//!
//! A module may `import { a, b } from "./relative.js"`, and `export` functions, classes and constants as it declares them.

macro_rules! modules {
    ($($name:literal)*) => {
        &[$((concat!($name, ".js"), include_str!(concat!("../../explorer/", $name, ".js"))),)*]
    };
}

/// Each comes after those that it imports. No two have one file name.
const MODULES: &[(&str, &str)] = modules! {
    "base/dom" "base/format" "base/names" "base/colours" "base/state" "base/tooltip"
    "data/blocks" "data/forest" "data/spread" "data/system" "data/run" "data/selection" "data/modes"
    "words/efficiencies" "words/metrics"
    "charts/frame" "charts/grid" "charts/flame" "charts/box" "charts/heat" "charts/ranks" "charts/timeline" "charts/lines"
    "views/links" "views/efficiency-tree" "views/findings" "views/overview" "views/matrix" "views/scaling"
    "panes/tree-view" "panes/foot" "panes/pane" "panes/metric-pane" "panes/call-pane" "panes/system-pane"
    "panes/splitter" "panes/threshold" "panes/explorer"
    "views/header" "main"
};

fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

fn scoped(path: &str, source: &str) -> String {
    let (mut body, mut exports) = (String::new(), Vec::new());
    for line in source.lines() {
        let mut line = line.to_owned();
        if let Some(declaration) = line.strip_prefix("export ") {
            let name = declaration.trim_start_matches("async ").split([' ', '(']).nth(1);
            exports.push(name.expect("an export is a declaration").to_owned());
            line = declaration.to_owned();
        } else if let Some(names) = line.strip_prefix("import {") {
            line = format!("const {{{names}");
        }
        // A long import ends on a line of its own.
        if let Some((names, from)) = line.split_once("} from \".").filter(|_| line.ends_with(".js\";")) {
            line = format!("{names}}} = modules[{:?}];", file_name(from.trim_end_matches("\";")));
        }
        body.extend([&line, "\n"]);
    }
    format!("modules[{:?}] = (() => {{\n{body}return {{ {} }};\n}})();\n", file_name(path), exports.join(", "))
}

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
        let (script, mut defined) = (joined(), Vec::new());
        for mention in script.split("modules[\"").skip(1) {
            let (name, rest) = mention.split_once("\"]").unwrap();
            assert_eq!(defined.contains(&name), rest.starts_with(';'), "{name}");
            defined.push(name);
        }
    }

    #[test]
    fn nothing_in_the_script_ends_its_element() {
        let script = joined().to_lowercase();
        assert!(!script.contains("</script") && !script.contains("<!--"));
    }
}
