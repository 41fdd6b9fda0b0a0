//! Turns linker symbols back into the names that programmers wrote, for C++, Fortran, Rust, Cython and Julia.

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
    if let Some(name) = cython(symbol) {
        // A function and the wrapper through which Python calls it are one function in the source.
        return Demangled { symbol: name.clone(), name, signature: None };
    }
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

/// Demangles `__pyx_pw_3pkg_6Solver_1step` to `pkg.Solver.step`. Each scope has its length in front, and the function may
/// have a running number.
fn cython(symbol: &str) -> Option<String> {
    let mut rest = ["__pyx_pw_", "__pyx_pf_", "__pyx_f_"].iter().find_map(|start| symbol.strip_prefix(start))?;
    let mut name = String::new();
    loop {
        let text = rest.trim_start_matches(|c: char| c.is_ascii_digit());
        let parts = rest[..rest.len() - text.len()].parse().ok().and_then(|length| text.split_at_checked(length));
        match parts.and_then(|(scope, after)| Some((scope, after.strip_prefix('_')?))) {
            Some((scope, after)) if !scope.is_empty() && after.len() > 1 => {
                name += &format!("{scope}.");
                rest = after;
            }
            _ => return Some(name + text),
        }
    }
}

/// Demangles `julia_step!_1234` to `step!`. The other prefixes are those of further calling conventions.
pub fn julia(symbol: &str) -> Option<&str> {
    let rest = ["julia_", "japi1_", "japi3_"].iter().find_map(|start| symbol.strip_prefix(start))?;
    let (name, number) = rest.rsplit_once('_')?;
    number.starts_with(|c: char| c.is_ascii_digit()).then_some(name)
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
            ("__pyx_pw_8petsc4py_5PETSc_3KSP_123solve", "petsc4py.PETSc.KSP.solve"),
            ("__pyx_f_4grid_apply_stencil", "grid.apply_stencil"),
            ("i", "i"),
            ("_start", "_start"),
        ] {
            assert_eq!(demangle(symbol).name, name);
        }
    }

    #[test]
    fn julias_functions_lose_their_prefix_and_number() {
        assert_eq!(["julia_time_step!_42", "julia_main", "f_1"].map(julia), [Some("time_step!"), None, None]);
    }

    #[test]
    fn overloads_differ_in_symbol_and_signature() {
        let expected = Demangled { symbol: "_Z1fi".into(), name: "f".into(), signature: Some("f(int)".into()) };
        assert_eq!(demangle("_Z1fi.cold"), expected);
    }
}
