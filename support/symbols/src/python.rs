//! Finds the qualified name of a Python function from its source, for the versions that do not keep it with their code.

/// The words with which a line that opens a block can begin.
const BLOCK_KEYWORDS: [&str; 13] =
    ["def", "class", "if", "elif", "else", "for", "while", "try", "except", "finally", "with", "match", "case"];

fn indentation(line: &str) -> usize {
    line.len() - line.trim_start().len()
}

/// The name that Python would give as `__qualname__` to the function `name`, which begins at `first_line` of `source`.
pub(crate) fn qualified_name(source: &str, name: &str, first_line: u32) -> String {
    let lines = Vec::from_iter(source.trim_start_matches('\u{feff}').lines().take(first_line as usize));
    let mut qualified = name.to_owned();
    let Some((own, before)) = lines.split_last().filter(|_| name != "<module>") else { return qualified };
    let mut inner = indentation(own);
    for line in before.iter().rev() {
        let statement = line.trim_start().trim_start_matches("async ");
        let mut words = statement.split(|c: char| !c.is_alphanumeric() && c != '_');
        // Other lines with less indentation are parts of strings, of comments or of long expressions.
        let Some(keyword) = words.next().filter(|word| BLOCK_KEYWORDS.contains(word) && indentation(line) < inner)
        else {
            continue;
        };
        inner = indentation(line);
        match (keyword, words.find(|word| !word.is_empty())) {
            ("class", Some(class)) => qualified = format!("{class}.{qualified}"),
            ("def", Some(function)) => qualified = format!("{function}.<locals>.{qualified}"),
            _ => {}
        }
    }
    qualified
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_function_gets_the_classes_and_functions_around_it() {
        let lines = [
            "class Solver(Base):",
            "    text = \"\"\"",
            "Text\"\"\"",
            "# remark",
            "    @cached",
            "    async def step(self):",
            "        def inner(): pass",
            "if True:",
            "    def plain(): pass",
        ];
        for source in [lines.join("\n"), format!("\u{feff}{}", lines.join("\r\n"))] {
            let names = [("step", 5), ("inner", 7), ("plain", 9), ("<module>", 1)]
                .map(|(name, line)| qualified_name(&source, name, line));
            assert_eq!(names, ["Solver.step", "Solver.step.<locals>.inner", "plain", "<module>"]);
        }
    }
}
