//! Preloads a second PMPI tool that wraps every call, before and after popmeter. A tool that jumped straight to `PMPI_`
//! functions would hide the calls from the other.

use popmeter_tests::{Case, MpiFamily, build_output};

use super::random_programs;
use super::tally::{self, CallTally};

/// Builds `tool.so` for all the calls that popmeter measures and `program`'s MPI has.
fn build_tool(case: &Case, program: &str, flags: &[&str]) {
    let listing = |words: &[&str]| case.command(words).run().stdout;
    let defined = |library: &str| listing(&["nm", "-D", "--defined-only", "--format=just-symbols", library]);
    let libraries = listing(&["ldd", program]);
    let libraries = libraries.split_whitespace().filter(|word| word.contains("/libmpi"));
    let theirs: String = libraries.map(defined).collect();
    let ours = defined(&build_output("libpopmeter.so"));
    let calls = ours.lines().filter(|name| name.starts_with("MPI") && theirs.contains(&format!("\nP{name}\n")));
    // popmeter exports these two only to see them coming, and does not count them.
    let calls = calls.filter(|name| !["MPI_Type_free", "MPI_Group_free"].contains(name));
    let calls: Vec<_> = calls.map(|name| format!("X({name})")).collect();
    assert!(calls.len() > 180, "{calls:?}");
    let calls = format!("-DCALLS={}", calls.join(" "));
    case.compile("gcc", "tool.so", "mpi/counting_tool.c", &[&["-O0", "-shared", "-fPIC", &calls], flags].concat());
}

/// Returns the settings of `LD_PRELOAD` that put the tool before and after popmeter.
fn both_orders() -> [String; 2] {
    let ours = build_output("libpopmeter.so");
    [format!("LD_PRELOAD=./tool.so:{ours}"), format!("LD_PRELOAD={ours}:./tool.so")]
}

/// Returns what popmeter has counted, and what the tool has seen.
fn run(case: &Case, ranks: u32, preload: &str, words: &[&str]) -> (CallTally, CallTally) {
    let profile = case.measured(ranks, &["env", preload]).yielding().args(words).profile();
    profile.assert_all_matched();
    (tally::measured(&profile), tally::stated(case, "seen", ranks))
}

/// Requires in both orders that the tool, popmeter and the program's own tally agree.
fn check(case: &Case, words: &[&str]) {
    for preload in both_orders() {
        let (measured, seen) = run(case, 3, &preload, words);
        tally::assert_same(&seen, &tally::mpi_visits(measured.clone()));
        tally::assert_same(&tally::without_life_cycle(measured), &tally::stated(case, "expected", 3));
    }
}

#[test]
fn both_see_all_messages_collectives_windows_and_files() {
    Case::on_both(|case| {
        random_programs::build(case, "gcc");
        build_tool(case, "gcc", &[]);
        check(case, &["./gcc", "0", "6", "multiple"]);
        let large = if case.mpi == MpiFamily::Mpich { "-DLARGE" } else { "-ULARGE" };
        let flags = ["-O0", "-rdynamic", large, &Case::source("common/yielding.c")];
        check(case.build("mpi/windows_and_files.c", &flags), &["./app"]);
    });
}

#[test]
fn a_tool_may_go_on_to_the_next_definition_and_calls_may_be_persistent() {
    Case::on_both(|case| {
        case.build("mpi/collectives.c", &["-O0", "-rdynamic", &Case::source("common/yielding.c")]);
        build_tool(case, "app", &["-DCHAINED"]);
        check(case, &["./app"]);
    });
}

/// Which Fortran calls a tool for C sees depends on the library's binding. popmeter must not change that.
#[test]
fn each_sees_of_fortran_what_it_sees_alone() {
    Case::on_both(|case| {
        for binding in ["-DMPIF_H", "-DUSE_MPI_F08"] {
            case.build("languages/bindings.F90", &[binding, "-fallow-argument-mismatch", "-O0"]);
            if !case.path("tool.so").exists() {
                build_tool(case, "app", &[]);
            }
            case.bare(2, &["env", "LD_PRELOAD=./tool.so", "./app"]).run();
            let alone = tally::stated(case, "seen", 2);
            for preload in both_orders() {
                let (measured, seen) = run(case, 2, &preload, &["./app"]);
                let total = |wanted: &str| -> i64 {
                    measured.iter().filter(|((_, _, metric), _)| metric == wanted).map(|(_, value)| value).sum()
                };
                assert_eq!(["visits", "bytes_sent", "bytes_rcvd", "bytes_cout"].map(total), [48, 120, 120, 16]);
                assert_eq!(seen, alone, "{binding} with {preload}");
            }
        }
    });
}
