//! What `popmeter html` writes and where, and what it says of bad input.

use std::fs;

use popmeter_pop::convention::{PAIRS_HEADER, PAIRS_MEMBER};

use crate::support::{FixtureRun, ProfileDirectory};

#[test]
fn the_page_is_named_after_the_run_and_takes_no_other_files_place() {
    let directory = ProfileDirectory::with([("a", FixtureRun::new(1.0)), ("b", FixtureRun::new(2.0))]);
    assert!(directory.run("html a/").starts_with("Wrote \"a.html\" ("));
    assert!(directory.run("html a").starts_with("Wrote \"a_2.html\" ("));
    directory.run("html a/profile.cubex");
    directory.run("html a b");
    assert_eq!(directory.files(), ["a", "a.html", "a_2.html", "b", "popmeter.html", "profile.html"]);
    assert_eq!(directory.run("html -o - a"), fs::read_to_string(directory.join("a.html")).unwrap());
}

#[test]
fn only_an_earlier_page_is_replaced() {
    let directory = ProfileDirectory::with([("a", FixtureRun::new(1.0)), ("b", FixtureRun::new(2.0))]);
    directory.run("html -o page.html a");
    directory.run("html -o page.html b");
    assert_eq!(directory.run("html -o - b"), fs::read_to_string(directory.join("page.html")).unwrap());

    let profile = fs::read(directory.join("b/profile.cubex")).unwrap();
    for file in ["b/profile.cubex", "b"] {
        assert!(
            directory.fails(&format!("html -o {file} a")).contains("is no page of popmeter's, so it is left as it is")
        );
    }
    assert_eq!(fs::read(directory.join("b/profile.cubex")).unwrap(), profile);
    assert!(directory.fails("html -o none/page.html a").contains("its directory does not exist"));
}

#[test]
fn bad_input_is_named_and_leaves_no_file() {
    let mut damaged = FixtureRun::new(1.0);
    damaged.members.insert(PAIRS_MEMBER, format!("{PAIRS_HEADER}0,1,many,40,0\n"));
    let directory =
        ProfileDirectory::with([("a", FixtureRun::new(1.0)), ("cut", FixtureRun::new(1.0)), ("damaged", damaged)]);
    let profile = fs::read(directory.join("cut/profile.cubex")).unwrap();
    fs::write(directory.join("cut/profile.cubex"), &profile[..profile.len() / 2]).unwrap();
    for (arguments, said) in [
        ("a none", "cannot use \"none\""),
        ("--against none a", "cannot use \"none\""),
        ("a cut", "cannot use \"cut/profile.cubex\": it is cut short"),
        ("--focus slove a", "no call path in it is named \"slove\"; the nearest names are \"solve\""),
        ("damaged", "line 2 of popmeter.pairs.csv cannot be read"),
    ] {
        let message = directory.fails(&format!("html {arguments}"));
        assert!(message.contains(said), "{message}");
    }
    assert!(directory.ends_with(2, "html --max-size 0 a")[1].contains("megabytes from 0.1 to 400"));
    assert_eq!(directory.files(), ["a", "cut", "damaged"]);
}

#[test]
fn the_user_hears_of_a_repeated_run_and_of_a_size_that_cannot_be_kept() {
    let directory = ProfileDirectory::with([("a", FixtureRun::new(1.0))]);
    assert_eq!(directory.ends_with(0, "html a ./a")[1], "popmeter: \"./a\" is given twice, and counts once.\n");
    let [_, said] = directory.ends_with(0, "html --max-size 0.1 a");
    assert!(said.contains("exceed --max-size") && !said.contains("summarised"), "{said}");
}
