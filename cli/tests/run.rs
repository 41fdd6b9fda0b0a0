//! `popmeter run` in unusual places and on unusual programs, and all commands on files that are not regular ones.

mod sandbox;

use std::io::Write;
use std::os::unix::net::UnixListener;

use sandbox::CommandSandbox;

/// A program that prints its preload.
const PRINTS_PRELOAD: &str = r#"
#include <stdio.h>
#include <stdlib.h>
int main(void) { return printf("preload=[%s]\n", getenv("LD_PRELOAD") ?: "") < 0; }"#;

const LOADER: &str = "/lib64/ld-linux-x86-64.so.2";

#[test]
fn the_commands_that_start_programs_need_no_proc() {
    let sandbox = CommandSandbox::new();
    sandbox.compile("app", PRINTS_PRELOAD, &["-g"]);
    let without_proc = |script: &str| {
        let script = format!("mount -t tmpfs none /proc && {script}");
        sandbox.command("unshare").args(["--map-root-user", "--mount", "sh", "-c", &script]).output().unwrap()
    };
    if !without_proc("true").status.success() {
        // The test harness captures `eprintln`, but not this.
        let line = "SKIPPED: the_commands_that_start_programs_need_no_proc: this user cannot make a mount namespace\n";
        return std::io::stderr().write_all(line.as_bytes()).unwrap();
    }
    let library = sandbox.path("libpopmeter.so").canonicalize().unwrap();
    for script in ["./popmeter run ./app", "PATH=$PWD:$PATH popmeter run ./app"] {
        assert_eq!(
            String::from_utf8(without_proc(script).stdout).unwrap(),
            format!("preload=[{}]\n", library.display())
        );
    }
    assert!(without_proc("./popmeter doctor ./app").status.success());
    let refusal = without_proc("./popmeter study -- ./app < source.c").stderr;
    assert!(String::from_utf8(refusal).unwrap().contains("without /proc, the file that is standard input"));
}

#[test]
fn the_loader_is_not_taken_for_a_static_program() {
    let sandbox = CommandSandbox::new();
    sandbox.compile("app", PRINTS_PRELOAD, &[]);
    sandbox.compile("static", PRINTS_PRELOAD, &["-static"]);
    for options in ["", "--inhibit-cache --library-path ./static "] {
        assert_eq!(sandbox.popmeter(&format!("run {LOADER} {options}./app")).expect(0, "libpopmeter.so]").stderr, "");
    }
    // An older loader may crash on a static program, so its status is not looked at.
    let said = sandbox.command(sandbox.path("popmeter")).args(["run", LOADER, "./static"]).output().unwrap().stderr;
    assert!(String::from_utf8(said).unwrap().contains("\"./static\" is linked statically"));
    sandbox.popmeter(&format!("doctor {LOADER}")).expect(0, "It is the dynamic loader");
}

#[test]
fn a_program_that_would_not_start_with_the_preload_runs_without_it() {
    let sandbox = CommandSandbox::new();
    let options = "const char *__asan_default_options(void) { return \"detect_leaks=0\"; }";
    sandbox.compile("app", &format!("{PRINTS_PRELOAD}\n{options}"), &["-fsanitize=address"]);
    sandbox.write("mpirun", "#!/bin/sh\nshift 2; exec ./$1\n");
    assert!(sandbox.command("chmod").args(["+x", "mpirun"]).status().unwrap().success());
    let inherited = sandbox.path("libpopmeter.so");
    for line in ["run ./app", "run env ./app", "run ./mpirun -n 1 app", &format!("run {LOADER} ./app")] {
        let output = sandbox.popmeter_with(line, |command| _ = command.env("LD_PRELOAD", &inherited));
        assert_eq!(output.expect(0, "preload=[]").stderr.matches("runs without, and nothing is measured").count(), 1);
    }
    let other_rank = sandbox.popmeter_with("run ./app", |command| _ = command.env("PMI_RANK", "1"));
    assert_eq!(other_rank.expect(0, "preload=[]").stderr, "");
    // Without the shared runtime, the function is in nobody's way.
    sandbox.compile("app", &format!("{PRINTS_PRELOAD}\n{options}"), &["-rdynamic"]);
    sandbox.popmeter("run ./app").expect(0, "libpopmeter.so]");
}

/// Runs popmeter under a time limit that only a blocked command reaches, and requires a refusal that has `text`.
#[track_caller]
fn assert_refused(sandbox: &CommandSandbox, line: &str, text: &str) {
    let output = sandbox.command("timeout").args(["20", "./popmeter"]).args(line.split(' ')).output().unwrap();
    let said = String::from_utf8(output.stderr).unwrap().split_whitespace().collect::<Vec<_>>().join(" ");
    assert!(
        matches!(output.status.code(), Some(1 | 2 | 126)) && said.contains(text),
        "{line}: {} {said}",
        output.status
    );
}

#[test]
fn no_command_waits_for_a_fifo_a_device_or_a_socket() {
    let sandbox = CommandSandbox::new();
    sandbox.profile("good.cubex", "app", 2, 1.0, &[]);
    let make = "mkdir result killed killed/job.pieces study; \
                mkfifo fifo result/profile.cubex killed/job.pieces/0.piece.json study/study.json";
    assert!(sandbox.command("sh").args(["-c", make]).status().unwrap().success());
    // The path of a socket must be short, which the sandbox's need not be.
    let elsewhere = tempfile::tempdir().unwrap();
    let _listener = UnixListener::bind(elsewhere.path().join("socket")).unwrap();
    std::os::unix::fs::symlink(elsewhere.path().join("socket"), sandbox.path("socket")).unwrap();

    let inputs = [("fifo", "a FIFO"), ("result", "a FIFO"), ("socket", "a socket"), ("/dev/zero", "a device")];
    for command in ["report", "tree", "html", "scaling", "diff good.cubex", "mean good.cubex", "merge", "cut -p solve"]
    {
        for (input, kind) in inputs {
            assert_refused(&sandbox, &format!("{command} {input}"), &format!("it is {kind}"));
        }
        let reason = if command == "scaling" { "only the pieces" } else { "0.piece.json\": it is a FIFO" };
        assert_refused(&sandbox, &format!("{command} killed"), reason);
    }
    for line in [
        "scaling study",
        "study --resume study",
        "study --config fifo -- true",
        "study --filter fifo -- true",
        "run --filter fifo true",
    ] {
        assert_refused(&sandbox, line, "it is a FIFO");
    }
    assert_refused(&sandbox, "run ./fifo", "cannot run");
    assert_refused(&sandbox, "doctor ./fifo", "it is not a file");

    // These end by themselves.
    sandbox.popmeter("run --filter /dev/null true").expect(0, "");
    let piped = "echo A=1 | ./popmeter study --dry-run --config /dev/stdin -- true";
    assert!(sandbox.command("sh").args(["-c", piped]).output().unwrap().status.success());
}
