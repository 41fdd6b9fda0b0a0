//! Writes the profiles that the browser tests open, and runs those tests with Node.js.

use std::process::{Command, Stdio};

use crate::runs::{awkward, branched, sampled, serialised, wide};
use crate::support::{FixtureRun, ProfileDirectory, needed};

/// The browser that `cli/tests/explorer/support.js` starts.
const BROWSER: &str = "/usr/bin/chromium-headless-shell";
/// Real profiles of Score-P and Scalasca, which are too large for the repository.
const SAMPLES: [&str; 3] = ["bt-mz_2x4", "scalasca_scout", "kripke_8"];

#[test]
fn the_page_shows_in_a_browser_what_the_commands_print() {
    let test = "the_page_shows_in_a_browser_what_the_commands_print";
    if needed(test, "cli/node_modules/playwright-core", "the browser's driver that scripts/test installs").is_none()
        || needed(test, BROWSER, "the browser that scripts/test installs").is_none()
    {
        return;
    }
    let directory = ProfileDirectory::with([
        ("small", FixtureRun::new(1.0)),
        ("slow", FixtureRun::new(2.0)),
        ("unreplayed", FixtureRun::new(1.0).without_replay()),
        ("awkward", awkward()),
        ("serialised", serialised()),
        ("wide", wide()),
        ("branched", branched(false)),
        ("sampled", sampled()),
        ("shifted", branched(true)),
    ])
    .and_traced();
    let python = std::path::Path::new(env!("CARGO_TARGET_TMPDIR")).with_file_name("python");
    let files = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/explorer")).unwrap();
    let files = files.map(|entry| entry.unwrap().path());
    let sample = |name| needed(&format!("{test} ({name})"), &format!("../shared/data/{name}.cubex"), "a real profile");
    let samples = std::env::join_paths(SAMPLES.into_iter().filter_map(sample)).unwrap();
    // The test files run side by side, which Node's own runner does not do on a machine with two cores.
    let start = |file| {
        Command::new("node")
            .arg(file)
            .env("EXPLORER_TEST_COMMAND", env!("CARGO_BIN_EXE_popmeter"))
            .env("EXPLORER_TEST_SAMPLES", &samples)
            .env("EXPLORER_TEST_PYTHON", python.join("bin/python"))
            .current_dir(directory.join(""))
            .stdout(Stdio::piped())
            .spawn()
            .expect("scripts/test installs Node.js")
    };
    let running: Vec<_> = files.filter(|file| file.to_string_lossy().ends_with(".test.js")).map(start).collect();
    let outputs: Vec<_> = running.into_iter().map(|node| node.wait_with_output().unwrap()).collect();
    for output in &outputs {
        println!("{}", String::from_utf8_lossy(&output.stdout));
    }
    assert!(!outputs.is_empty() && outputs.iter().all(|output| output.status.success()));
}
