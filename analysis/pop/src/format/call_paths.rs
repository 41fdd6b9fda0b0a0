//! Shortens a call path to fit into a line of a given width.

/// The width of a text, counted in characters and not in bytes.
fn length(text: &str) -> usize {
    text.chars().count()
}

/// Replaces the middle of a text with "..." if the text is wider than `width`.
fn abridged(text: &str, width: usize) -> String {
    let kept = width.saturating_sub("...".len());
    let (start, end) = (text.chars().take(kept.div_ceil(2)), text.chars().skip(length(text).saturating_sub(kept / 2)));
    if length(text) <= width { text.to_owned() } else { start.chain("...".chars()).chain(end).collect() }
}

/// Joins the names with " > ". An outermost namespace that a function shares with its caller is written only once.
fn joined(path: &[String]) -> String {
    let namespace = |name: &str| {
        name.split_once("::").filter(|(_, rest)| rest.contains("::")).map(|(space, _)| format!("{space}::"))
    };
    let callees = path.windows(2).map(|pair| {
        namespace(&pair[1])
            .filter(|space| pair[0].starts_with(space))
            .map_or(&*pair[1], |space| &pair[1][space.len()..])
    });
    path.first().map(String::as_str).into_iter().chain(callees).collect::<Vec<_>>().join(" > ")
}

/// As much of the inner end of a path as fits into `width`, followed by the file and line of the call `site`. The
/// innermost caller is named, if only in part, whenever there is room for that.
pub fn shortened(path: &[String], site: Option<(&str, u32)>, width: usize) -> String {
    // An abridged name of fewer characters would say nothing.
    const MIN_NAME: usize = 7;
    let site =
        site.map(|(file, line)| format!(" ({}:{line})", file.rsplit('/').next().unwrap_or(file))).unwrap_or_default();
    let from = |start: usize| format!("{}{}{site}", if start > 0 { "... " } else { "" }, joined(&path[start..]));
    let Some((call, callers)) = path.split_last() else { return String::new() };
    (0..callers.len()).map(from).find(|text| length(text) <= width).unwrap_or_else(|| {
        let room = width.saturating_sub(length(&from(callers.len())) + " > ".len());
        match callers.last().filter(|_| room >= MIN_NAME) {
            Some(caller) => format!("... {} > {call}{site}", abridged(caller, room)),
            None => abridged(&from(callers.len()), width),
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn short(names: &[&str], width: usize) -> String {
        shortened(&names.iter().map(|&name| name.into()).collect::<Vec<_>>(), Some(("/src/a.c", 7)), width)
    }

    #[test]
    fn a_long_path_keeps_its_inner_end() {
        let long = ["main", "solve", "exchange", "MPI_Send"];
        assert_eq!(short(&long, 42), "main > solve > exchange > MPI_Send (a.c:7)");
        assert_eq!(short(&long, 41), "... solve > exchange > MPI_Send (a.c:7)");
        assert_eq!(short(&["main", &"é".repeat(99), "MPI_Send"], 30), "... éé...éé > MPI_Send (a.c:7)");
        assert_eq!(
            short(&["md::Verlet::run", "md::Comm::send", "MPI_Send"], 50),
            "md::Verlet::run > Comm::send > MPI_Send (a.c:7)"
        );
        assert_eq!(short(&["main", "!$omp parallel @very_long_name"], 23), "... !$omp ...me (a.c:7)");
    }
}
