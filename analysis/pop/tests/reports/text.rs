//! Names and widths in the text, the table of MPI functions, and the assessment in Markdown.

use popmeter_metrics::{Metric, SizeClass};
use popmeter_pop::convention::setup;
use popmeter_pop::{Error, Layout, MessageSizes, MpiFunction, View};
use pulldown_cmark::{Event, Options, Parser, Tag};

use crate::focus::focus;
use crate::generated::GeneratedProfile;

const SOLVE: &str = "miniFE::cg_solve<miniFE::CSRMatrix<double, int, int>, miniFE::Vector<double, int, int> >";
const WAXPBY: &str = "miniFE::waxpby<miniFE::Vector<double, int, int> >";

fn templated() -> GeneratedProfile {
    GeneratedProfile::own(&[1]).sampled(&format!("a_driver_with_a_very_long_name/{SOLVE}/{WAXPBY}"), &[1.0])
}

#[test]
fn names_are_shortened_to_the_width_unless_full_paths_are_asked_for() {
    let report = templated().report();
    let text = |layout| report.view(View::Full, report.usual_model(), layout).to_string();
    assert!(text(Layout::default()).contains("  a_driver_with_a_very_long_name > cg_solve > waxpby\n"));
    let narrow = text(Layout { width: 60, ..Layout::default() });
    assert!(narrow.contains("  ... cg_solve > waxpby\n") && narrow.lines().all(|line| line.len() <= 60), "{narrow}");
    assert!(text(Layout { full_paths: true, ..Layout::default() }).contains(&format!("{SOLVE} > {WAXPBY}\n")));
}

#[test]
fn a_focus_needs_no_template_arguments_and_takes_a_path_as_it_is_printed() {
    for pattern in [
        "cg_solve",
        "miniFE::cg_solve",
        "*_solve",
        "a_driver_with_a_very_long_name > ... > waxpby",
        "... cg_solve > waxpby",
        SOLVE,
    ] {
        assert_eq!(templated().analyse(&focus(&[pattern], &[])).runtime, 1.0, "{pattern}");
    }
    let Err(Error::NoSuchFocus { nearest, .. }) = templated().open().analyse(&focus(&["cg_slove"], &[])) else {
        panic!()
    };
    assert_eq!(nearest[0], "\"miniFE::cg_solve\"");
}

#[test]
fn the_call_paths_of_one_function_are_one_hot_function() {
    let run = GeneratedProfile::own(&[1]).sampled("main/a/norm/dot", &[2.0]).sampled("main/b/norm/dot", &[2.0]);
    let hot = run.sampled("main/c", &[3.0]).report().hot_functions.unwrap();
    let rows = Vec::from_iter(hot.iter().map(|row| (row.path.join("/"), row.time, row.samples)));
    assert_eq!(rows, [("norm/dot".into(), 4.0, 400), ("main/c".into(), 3.0, 300)]);
}

#[test]
fn the_table_of_mpi_functions_sums_call_paths_and_follows_the_focus() {
    let send = |run: GeneratedProfile, caller: &str, size: u64| {
        let path = format!("main/{caller}/MPI_Send");
        let run = run.in_mpi(&path, &[1.0, 2.0]).add(&path, "mpi_latereceiver", &[0.5, 0.0]).add(
            &path,
            "visits",
            &[3.0, 4.0],
        );
        let sizes = format!("{} {}", Metric::Messages.name(), SizeClass::of(size).metric().name());
        run.add(&path, "bytes", &[7.0 * size as f64, 0.0]).add(&path, &sizes, &[3.0, 4.0])
    };
    let run = send(send(GeneratedProfile::own(&[1, 1]), "halo", 8000), "norm", 8);
    let sizes = vec![
        MessageSizes { from: 8, below: Some(64), messages: 7 },
        MessageSizes { from: 4096, below: Some(32768), messages: 7 },
    ];
    let all = MpiFunction {
        name: "MPI_Send".into(),
        time: 6.0,
        waiting: Some(1.0),
        calls: 14,
        bytes: 56_056,
        sizes: Some(sizes),
    };
    assert_eq!(run.report().mpi_functions, [all]);
    let halo = run.analyse(&focus(&["halo"], &[]));
    let text = halo.view(View::Full, halo.usual_model(), Layout::default()).to_string();
    assert!(text.contains("3.00 s   500 ms      7  56.0 kB  4-32 KiB (100%)  MPI_Send"), "{text}");
    assert_eq!(GeneratedProfile::own(&[1]).in_mpi("MPI_Send", &[1.0]).report().mpi_functions[0].sizes, None);
}

#[test]
fn a_markdown_reader_finds_all_sections_and_the_users_text_unchanged() {
    let name = "_x_ *a* `b` [c](d) <script> |e &amp; \\# ~~f~~";
    let run = GeneratedProfile::own(&[1, 1]).computing(&format!("main/{name}"), &[1.0, 3.0]);
    let report = run.in_mpi("main/MPI_Barrier", &[2.0, 0.0]).attribute(setup::COMMAND, name).report();
    let markdown = report.markdown(report.usual_model(), Layout { full_paths: true, ..Layout::default() }).to_string();
    let (mut text, mut tables) = (String::new(), 0);
    for event in Parser::new_ext(&markdown, Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH) {
        match event {
            Event::Text(part) => text += &part,
            Event::Start(Tag::Table(_)) => tables += 1,
            Event::Start(Tag::Link { .. } | Tag::Emphasis | Tag::Strikethrough)
            | Event::Code(_)
            | Event::Html(_)
            | Event::InlineHtml(_) => {
                panic!("{event:?} in {markdown}")
            }
            _ => {}
        }
    }
    assert_eq!((text.matches(name).count(), tables), (2, 5), "{markdown}");
    for heading in
        ["## Set-up", "## Efficiencies", "## Where the time goes", "### 1. Load imbalance", "## MPI functions"]
    {
        assert!(markdown.contains(heading), "{heading}");
    }
}
