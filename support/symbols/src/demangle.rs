//! From linker symbols to the names that programmers wrote.

use cpp_demangle::DemangleOptions;

#[derive(Debug, PartialEq, Eq)]
pub struct Demangled {
    /// The symbol without the marks of the compiler's copies (`.cold`, `.isra.0`): one per source function.
    pub symbol: String,
    pub name: String,
    /// The name with its parameters, where the symbol holds them.
    pub signature: Option<String>,
}

pub fn demangle(symbol: &str) -> Demangled {
    if let Some(name) = rust(symbol) {
        return Demangled { symbol: symbol.to_owned(), name, signature: None };
    }
    let symbol = symbol.split(['.', '@']).next().filter(|stem| !stem.is_empty()).unwrap_or(symbol);
    let (name, signature) = match cpp(symbol) {
        Some((name, signature)) => (name, Some(signature)),
        None => (fortran(symbol).unwrap_or_else(|| symbol.to_owned()), None),
    };
    Demangled { symbol: symbol.to_owned(), name, signature }
}

fn rust(symbol: &str) -> Option<String> {
    let name = rustc_demangle::try_demangle(symbol).ok()?;
    let without_hash = format!("{name:#}");
    // Rust's older scheme differs from C++'s only by the hash.
    (symbol.starts_with("_R") || without_hash != name.to_string()).then_some(without_hash)
}

fn cpp(symbol: &str) -> Option<(String, String)> {
    let parsed = cpp_demangle::Symbol::new(symbol).ok().filter(|_| symbol.starts_with("_Z"))?;
    let name = parsed.demangle_with_options(&DemangleOptions::new().no_params().no_return_type()).ok()?;
    Some((name, parsed.demangle().ok()?))
}

/// The schemes of gfortran, Intel and Flang. Fortran names reach the linker in lower case.
fn fortran(symbol: &str) -> Option<String> {
    if matches!(symbol, "MAIN__" | "_QQmain") {
        return Some("MAIN".to_owned());
    }
    if let Some((module, procedure)) = symbol.strip_prefix("__").and_then(|rest| rest.split_once("_MOD_")) {
        return Some(format!("{module}::{procedure}"));
    }
    if let Some(scopes) = symbol.strip_prefix("_Q").filter(|rest| rest.starts_with(['M', 'F', 'P'])) {
        return Some(scopes[1..].split(['S', 'F', 'P']).collect::<Vec<_>>().join("::"));
    }
    let external = symbol.strip_suffix('_')?;
    let lower_case = external.starts_with(|c: char| c.is_ascii_lowercase()) && !external.contains(char::is_uppercase);
    lower_case.then(|| external.replacen("_mp_", "::", 1))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_read_as_in_the_source() {
        for (symbol, name) in [
            ("_ZN9LAMMPS_NS6Verlet3runEi", "LAMMPS_NS::Verlet::run"),
            ("_Z4haloIdEvPT_.constprop.0.cold", "halo<double>"),
            ("_ZN3app6solver4step17h0123456789abcdefE", "app::solver::step"),
            ("_RNvNtCs1234_3app6solver4step", "app::solver::step"),
            ("__solver_MOD_step", "solver::step"),
            ("solver_mp_step_", "solver::step"),
            ("_QMsolverPstep", "solver::step"),
            ("exchange_", "exchange"),
            ("MAIN__", "MAIN"),
            ("exchange.isra.0", "exchange"),
            ("pthread_create@@GLIBC_2.34", "pthread_create"),
            ("i", "i"),
            ("_start", "_start"),
        ] {
            assert_eq!(demangle(symbol).name, name);
        }
    }

    #[test]
    fn overloads_differ_in_symbol_and_signature() {
        let expected = Demangled { symbol: "_Z1fi".into(), name: "f".into(), signature: Some("f(int)".into()) };
        assert_eq!(demangle("_Z1fi.cold"), expected);
    }
}
