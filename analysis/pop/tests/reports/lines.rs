//! Source lines, libraries, the instruction mix and the findings from those, on generated tables of lines.

use popmeter_pop::convention::{LINES_MEMBER, attribute, setup};
use popmeter_pop::{Analysis, IssuePattern, Layout, LineTableBuilder, Model, SampledPosition, Selection, View};
use popmeter_recording::{FloatWidth, InstructionClass, LoopArithmetic};

use crate::assert_same;
use crate::generated::GeneratedProfile;

/// A call path, a line of `a.c` in a loop at line 1, the instruction there, and the seconds of two ranks.
type Row = (&'static str, u32, InstructionClass, [f64; 2]);

/// A profile of two ranks on a processor with vectors of 256 bits.
fn profile(rows: &[Row]) -> GeneratedProfile {
    let mut run =
        GeneratedProfile::own(&[1, 1]).attribute(attribute::LIBRARIES, "true").attribute(setup::VECTOR_BITS, "256");
    let mut tables = [(); 2].map(|()| LineTableBuilder::default());
    for &(path, line, class, seconds) in rows {
        run = run.sampled(path, &seconds);
        let (path, line) = (run.cnode(path) as u32, Some(("/src/a.c", line)));
        let at = SampledPosition { path, line, in_loop: Some(("/src/a.c", 1)), outer_loop: None, class: Some(class) };
        for (table, seconds) in tables.iter_mut().zip(seconds) {
            table.add(at, (seconds * 1e9) as u64, (seconds * 100.0) as u64);
        }
    }
    let tables = tables.into_iter().zip(0..).map(|(table, rank)| table.finish().of_rank(rank, 2));
    run.members.push((LINES_MEMBER, LineTableBuilder::from_iter(tables).finish().json()));
    run
}

/// Arithmetic of this width, in a regular loop of a build for the first processors.
fn arithmetic(width: FloatWidth) -> InstructionClass {
    let of_loop = LoopArithmetic { width, is_baseline: true, is_regular: true };
    InstructionClass { float: Some(width), of_loop: Some(of_loop), ..InstructionClass::default() }
}

fn mixed() -> GeneratedProfile {
    let none = InstructionClass::default();
    profile(&[
        ("main/solve", 2, arithmetic(FloatWidth::Scalar), [1.0, 3.0]),
        ("main/solve", 3, InstructionClass { is_memory: true, ..arithmetic(FloatWidth::Vector(256)) }, [0.5, 0.5]),
        ("main/solve", 3, InstructionClass { is_memory: true, ..none }, [2.5, 0.5]),
        ("main/solve/getrandom in libc.so.6", 2, InstructionClass { is_system_call: true, ..none }, [0.25, 0.25]),
        ("main/solve/getrandom in libc.so.6", 2, none, [0.125, 0.125]),
        ("main/check", 9, none, [0.5, 0.5]),
    ])
}

#[test]
fn lines_libraries_and_the_mix_are_sums_over_the_focus() {
    let report = mixed().report();
    let lines = report.hot_lines.unwrap();
    assert_eq!(
        Vec::from_iter(lines.iter().map(|at| (at.line, &*at.function))),
        [(2, "solve"), (3, "solve"), (9, "check")]
    );
    assert_same([Some(lines[0].time), lines[0].balance, report.line_coverage], [4.75, 2.375 / 3.375, 1.0]);
    let libraries = Vec::from_iter(report.libraries.iter().flatten().map(|library| (&*library.name, library.time)));
    assert_eq!(libraries, [("app", 9.0), ("[kernel]", 0.5), ("libc.so.6", 0.25)]);
    let solve = &report.computation.unwrap()[0];
    let mix = solve.mix.unwrap();
    assert_same([mix.scalar, mix.vector_256, mix.memory, solve.vector_share.unwrap()], [0.5, 0.125, 0.5, 0.2]);

    let selection = Selection { focus: vec!["solve".into()], whole: false };
    let part = mixed().analyse(&Analysis { ranks: Some("0".parse().unwrap()), ..selection.into() });
    assert_eq!(Vec::from_iter(part.hot_lines.iter().flatten().map(|at| (at.line, at.time))), [(3, 3.0), (2, 1.375)]);
    assert_same([part.hot_loops.unwrap()[0].at.time], [4.375]);
}

#[test]
fn each_kind_of_code_gets_its_finding_with_a_bound_from_the_busiest_rank() {
    let (scalar, narrow) = (arithmetic(FloatWidth::Scalar), arithmetic(FloatWidth::Vector(128)));
    let irregular =
        InstructionClass { of_loop: scalar.of_loop.map(|it| LoopArithmetic { is_regular: false, ..it }), ..scalar };
    for (path, class, expected) in [
        ("main/solve", scalar, Some((IssuePattern::ScalarCode, 1.0))),
        ("main/solve", narrow, Some((IssuePattern::NarrowVectors, 3.0 / 4.0))),
        (
            "main/solve",
            InstructionClass { is_unoptimised: true, ..scalar },
            Some((IssuePattern::UnoptimisedBuild, 1.0)),
        ),
        ("main/solve", InstructionClass { is_division: true, ..irregular }, Some((IssuePattern::Divisions, 1.0))),
        ("main/solve/dgemm_ in libblas.so.3", scalar, Some((IssuePattern::ReferenceBlas, 1.0))),
        ("main/solve/exp in libm.so.6", scalar, Some((IssuePattern::MathsLibrary, 1.0))),
        ("main/solve", irregular, None),
        ("main/solve/daxpy", InstructionClass { of_loop: irregular.of_loop, ..narrow }, None),
        ("main/solve", arithmetic(FloatWidth::Vector(256)), None),
        ("main/solve/n1_16 in libfftw3.so.3", scalar, None),
    ] {
        let report =
            profile(&[(path, 7, class, [2.0, 4.0]), ("main/rest", 9, InstructionClass::default(), [8.0, 6.0])])
                .report();
        let found = Vec::from_iter(report.advice.findings.iter().map(|it| (it.pattern, it.loss.unwrap() / 4.0)));
        assert_eq!(found, Vec::from_iter(expected), "{path}");
        assert!(report.advice.findings.iter().all(|it| it.is_bound && it.call_paths[0].function == "solve"));
    }
}

#[test]
fn a_bound_comes_after_a_smaller_loss_that_was_measured() {
    let run = profile(&[("main/solve", 7, arithmetic(FloatWidth::Scalar), [8.0, 10.0])])
        .in_mpi("main/MPI_Barrier", &[2.0, 0.0]);
    let patterns = Vec::from_iter(run.report().advice.findings.iter().map(|finding| finding.pattern));
    assert_eq!(patterns, [IssuePattern::LoadImbalance, IssuePattern::ScalarCode]);
}

#[test]
fn a_file_name_cannot_control_the_terminal_and_a_damaged_table_is_an_error() {
    let mut run = mixed();
    run.members[0].1 = run.members[0].1.replace("a.c", "a\\u001b[2J.c");
    let report = run.report();
    for view in [View::Lines, View::Full] {
        let text = report.view(view, Model::Standard, Layout::default()).to_string();
        assert!(text.contains("[2J.c:") && !text.contains('\u{1b}'), "{text}");
    }
    run.members[0].1.truncate(50);
    assert!(run.open().report(&Selection::default()).unwrap_err().to_string().contains(LINES_MEMBER));
}
