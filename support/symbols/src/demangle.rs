//! Turns linker symbols back into the names that programmers wrote, for C++, Fortran and Rust.

use cpp_demangle::DemangleOptions;

#[derive(Debug, PartialEq, Eq)]
pub struct Demangled {
    /// The symbol without a version, and without the suffixes of the compiler's copies (`.cold`, `.isra.0`). So all
    /// copies of one source function have the same.
    pub symbol: String,
    /// The name with its scope, but without parameters.
    pub name: String,
    /// The name with its parameter types, if the symbol encodes them.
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
    // Rust's legacy mangling is C++'s with a hash at the end, so a symbol without that hash is left to the C++
    // demangler.
    (symbol.starts_with("_R") || without_hash != name.to_string()).then_some(without_hash)
}

/// The name and the signature of a C++ symbol.
fn cpp(symbol: &str) -> Option<(String, String)> {
    let parsed = cpp_demangle::Symbol::new(symbol).ok().filter(|_| symbol.starts_with("_Z"))?;
    let name = parsed.demangle_with_options(&DemangleOptions::new().no_params().no_return_type()).ok()?;
    Some((name, parsed.demangle().ok()?))
}

/// Demangles the symbols of gfortran (`__module_MOD_name`), Flang (`_QMmodulePname`) and Intel (`module_mp_name_`), and
/// external procedures (`name_`). Compilers put Fortran names in lower case, so capitals in a symbol are separators.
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
