//! Shorter forms of the names of C++, Fortran and Rust functions. None of them cuts inside an identifier.

const SCOPE: &str = "::";

/// The length of the operator's name at the start of `text`, as in `operator<<`. Its symbols are no brackets.
fn operator_length(text: &str) -> Option<usize> {
    const SYMBOLS: [&str; 14] = ["()", "[]", "<=>", "<<=", ">>=", "->*", "<<", ">>", "<=", ">=", "->", "<", ">", ""];
    let rest = text.strip_prefix("operator")?;
    SYMBOLS.iter().find(|&symbol| rest.starts_with(symbol)).map(|symbol| "operator".len() + symbol.len())
}

/// The name without template arguments, parameters and ABI tags, or for a function that is known only by its offset in
/// a shared library, without that library's suffixes. A name that is no function's, such as that of an
/// OpenMP construct or `[start-up]`, and one whose brackets do not pair up, stays as it is.
pub fn without_arguments(name: &str) -> String {
    if name.starts_with(['!', '[']) {
        return name.to_owned();
    }
    if let Some((library, offset)) = name.rsplit_once("+0x").filter(|(module, _)| module.contains(".so")) {
        return format!("{}+0x{offset}", library.split('.').next().unwrap_or(library));
    }
    // Python has names such as `<module>` and `step.<locals>.<lambda>`.
    if name.contains(".<") && !name.contains(SCOPE) {
        return name.replace(".<locals>", "");
    }
    // Rust writes a method of a trait as `<Type as Trait>::method`.
    if let Some((implementor, method)) = name.strip_prefix('<').and_then(|rest| rest.rsplit_once(">::")) {
        let implementor = implementor.split(" as ").next().unwrap_or(implementor);
        return without_arguments(&format!("{implementor}{SCOPE}{method}"));
    }
    let name_in_scope = name.replace("(anonymous namespace)::", "");
    let (mut plain, mut depth, mut rest) = (String::new(), 0usize, &*name_in_scope);
    while let Some(first) = rest.chars().next() {
        let (token, after) = rest.split_at(operator_length(rest).unwrap_or(first.len_utf8()));
        match first {
            '<' | '(' | '[' => depth += 1,
            '>' | ')' | ']' if depth == 0 => return name.to_owned(),
            '>' | ')' | ']' => depth -= 1,
            _ if depth == 0 => plain += token,
            _ => {}
        }
        rest = after;
    }
    let plain = plain.replace(" const::", SCOPE);
    let plain = plain.trim_end().trim_end_matches(" const");
    if depth > 0 || plain.is_empty() { name } else { plain }.to_owned()
}

/// The name without its arguments and outer scopes. The innermost scope stays if it seems to be a class: `waxpby` for
/// `miniFE::waxpby<double>`, but `GAMGSolver::solve` for `Foam::GAMGSolver::solve`.
pub fn short(name: &str) -> String {
    let plain = without_arguments(name);
    let parts = Vec::from_iter(plain.split(SCOPE));
    // The body of a lambda or a closure has no name but that of the function around it.
    let function = parts.iter().rposition(|part| !part.starts_with('{') && *part != "operator()").unwrap_or(0);
    let is_class = |scope: usize| scope > 0 || parts[scope].starts_with(char::is_uppercase);
    let is_method = function + 1 == parts.len() && function.checked_sub(1).is_some_and(is_class);
    if name.starts_with(['!', '[']) { plain } else { parts[function - usize::from(is_method)..].join(SCOPE) }
}

/// Whether the name is only a module and an offset, as in `pw.x+0x4a10`, since no symbol covers that address.
pub(crate) fn module_without_symbols(name: &str) -> Option<&str> {
    let (module, offset) = name.rsplit_once("+0x")?;
    // The name of an OpenMP construct may have its function's, and a colon, before the module.
    let module = module.rsplit('@').next().filter(|module| !module.contains(':'))?;
    offset.chars().all(|digit| digit.is_ascii_hexdigit()).then_some(module)
}

/// The last part of a source file's path.
pub fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn arguments_and_outer_scopes_are_dropped() {
        for (name, expected) in [
            ("miniFE::waxpby<miniFE::Vector<double, int, int> >", "waxpby"),
            ("Foam::fvMatrix<Foam::Vector<double> >::solve", "fvMatrix::solve"),
            ("Domain::x(int) const", "Domain::x"),
            ("_umath.cpython-311-x86_64-linux-gnu.so+0x639", "_umath+0x639"),
            ("Solver.step.<locals>.<lambda>", "Solver.step.<lambda>"),
            ("<module>", "<module>"),
            ("visit_module::visit", "visit"),
            ("(anonymous namespace)::pack[abi:cxx11]", "pack"),
            ("std::basic_ostream<char>::operator<<", "basic_ostream::operator<<"),
            ("Foam::operator< <double>", "Foam::operator<"),
            ("a::Grid::operator->", "Grid::operator->"),
            ("a::b::step(int)::{lambda(int)#1}::operator()", "step::{lambda#1}::operator()"),
            ("<solver::grid::Grid<T> as core::ops::Drop>::drop", "Grid::drop"),
        ] {
            assert_eq!(short(name), expected);
        }
    }

    #[test]
    fn other_names_stay_whole() {
        for name in ["!$omp parallel @a::b(1).c:7", "[start-up]", "pw.x+0x4a10", "t > 0", "a<b", "(x)", "é", ""] {
            assert_eq!(short(name), name);
        }
    }
}
