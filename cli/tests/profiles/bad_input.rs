//! Every command says what is wrong with a file, and no name in a file can act on a terminal or a spreadsheet.

use popmeter_pop::convention::{PAIRS_MEMBER, REPLAY_MEMBER};

use crate::support::{FixtureRun, ProfileDirectory};

const COMMANDS: [&str; 7] = ["report", "tree", "tree --metrics", "diff a", "mean a", "merge", "cut -p solve"];

#[test]
fn a_damaged_file_is_named_with_its_cause_and_leaves_no_result() {
    let mut not_a_number = FixtureRun::new(1.0);
    not_a_number.add("time", 8, [f64::NAN; 4]);
    let directory = ProfileDirectory::with([("a", FixtureRun::new(1.0)), ("nan", not_a_number)]);
    let whole = std::fs::read(directory.join("a/profile.cubex")).unwrap();
    std::fs::write(directory.join("half"), &whole[..whole.len() / 2]).unwrap();
    std::fs::write(directory.join("text"), "{}").unwrap();
    let causes =
        [("nan", "has the value NaN"), ("half", "cut short"), ("text", "looks like JSON"), ("none", "No such file")];
    for command in COMMANDS {
        for (file, cause) in causes {
            let message = directory.fails(&format!("{command} {file}"));
            assert!(message.contains(&format!("\"{file}")) && message.contains(cause), "{command}: {message}");
        }
    }
    assert_eq!(directory.files(), ["a", "half", "nan", "text"]);
}

#[test]
fn a_damaged_member_is_named() {
    for member in [REPLAY_MEMBER, PAIRS_MEMBER] {
        let mut run = FixtureRun::new(1.0);
        run.members.insert(member, "[\n\u{1b}[2J".into());
        let message = ProfileDirectory::with([("a", run)]).fails("mean a a");
        assert!(message.contains(member) && !message.contains('\u{1b}'), "{message}");
    }
}

#[test]
fn names_bring_no_escapes_or_formulas() {
    let run =
        || FixtureRun::new(1.0).renamed("app", "=cmd|#").renamed("output", " @x,\"y\";=1").renamed("MPI_Recv", "#[2J");
    let directory = ProfileDirectory::with([("a", run()), ("b", FixtureRun::new(2.0))]);
    // The writer stores no control characters, so each # is replaced by an escape character afterwards.
    let mut bytes = std::fs::read(directory.join("a/profile.cubex")).unwrap();
    for byte in bytes.iter_mut().rev().filter(|byte| **byte == b'#').take(2) {
        *byte = 0x1b;
    }
    std::fs::write(directory.join("a/profile.cubex"), bytes).unwrap();
    for line in ["tree a", "tree --flat a", "tree --csv a", "diff a b", "mean b a"] {
        let text = directory.ends_with(0, line).concat();
        assert!(text.contains("=cmd|") && !text.contains('\u{1b}'), "{line}: {text}");
    }
    assert!(directory.run("tree a").contains("\u{fffd}[2J"));
    let cells = directory.columns("a", &["name", "path"]);
    assert_eq!(cells[4], "' @x,\"y\";=1|'=cmd|\u{fffd} > main >  @x,\"y\";=1");
}
