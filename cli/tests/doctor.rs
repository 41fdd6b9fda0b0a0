//! `popmeter doctor` on programs with known gaps, and the completions and the man page.

mod sandbox;

use sandbox::CommandSandbox;

const MAIN: &str = "int main(void) { return 0; }";

#[test]
fn symbols_and_static_linking_are_told_apart() {
    let sandbox = CommandSandbox::new();
    for (flag, status, finding) in [
        ("-g", 0, "ok Symbols Function names, source lines"),
        ("-g0", 0, "gap Symbols It has function names, but no source lines"),
        ("-s", 0, "gap Symbols It is stripped"),
        ("-static", 1, "stop Linking It is linked statically"),
    ] {
        sandbox.compile("app", MAIN, &[flag]);
        sandbox.popmeter("doctor ./app").expect(status, finding);
    }
    sandbox.compile("app", MAIN, &["-g"]);
    let split = "objcopy --only-keep-debug app app.debug && objcopy --strip-all --add-gnu-debuglink=app.debug app";
    assert!(sandbox.command("sh").args(["-c", split]).status().unwrap().success());
    sandbox.popmeter("doctor ./app").expect(0, "ok Symbols");
}

#[test]
fn the_mpi_library_is_identified() {
    let sandbox = CommandSandbox::new();
    for (mark, status, finding) in [
        ("int ompi_mpi_comm_world;", 0, "ok MPI libfakempi.so, of Open MPI"),
        ("const char version[] = \"MVAPICH 3\";", 0, "ok MPI libfakempi.so, of the MPICH family"),
        ("", 1, "stop MPI libfakempi.so has an unknown ABI"),
    ] {
        sandbox.compile("libfakempi.so", &format!("{mark} void PMPI_Init(void) {{}}"), &["-shared", "-fPIC"]);
        sandbox.compile("app", MAIN, &["-Wl,--no-as-needed,-rpath,$ORIGIN", "-L.", "-lfakempi"]);
        sandbox.popmeter("doctor ./app").expect(status, finding);
    }
    std::fs::remove_file(sandbox.path("libfakempi.so")).unwrap();
    sandbox.popmeter("doctor ./app").expect(1, "stop Linking The loader cannot find libfakempi.so");
}

#[test]
fn the_openmp_runtime_is_identified() {
    let sandbox = CommandSandbox::new();
    let region = "int main(void) {\n#pragma omp parallel\n__asm__ volatile(\"\");\n}";
    sandbox.compile("app", region, &["-fopenmp"]);
    sandbox.popmeter("doctor ./app").expect(0, "ok OpenMP libgomp.so.1");
    sandbox.compile("app", region, &["-fopenmp", "-l:libgomp.a", "-s"]);
    sandbox.popmeter("doctor ./app").expect(0, "gap OpenMP It has a static libgomp");
    sandbox.compile("libomp.so", "", &["-shared"]);
    sandbox.compile("app", MAIN, &["-Wl,--no-as-needed,-rpath,$ORIGIN", "-L.", "-lomp"]);
    sandbox.popmeter("doctor ./app").expect(0, "ok OpenMP libomp.so");
    sandbox
        .popmeter_with("doctor ./app", |command| _ = command.env("OMP_TOOL", "disabled"))
        .expect(0, "gap OpenMP OMP_TOOL");
}

#[test]
fn a_sanitizer_is_named_with_its_cure() {
    let sandbox = CommandSandbox::new();
    sandbox.write("source.c", MAIN);
    for (compiler, kind, flag, name) in [
        ("gcc", "address", "-g", "AddressSanitizer"),
        ("gcc", "address", "-static-libasan", "AddressSanitizer"),
        ("gcc", "thread", "-g", "ThreadSanitizer"),
        ("gcc", "leak", "-static-liblsan", "LeakSanitizer"),
        ("clang", "address", "-g", "AddressSanitizer"),
        ("clang", "thread", "-g", "ThreadSanitizer"),
        ("clang", "memory", "-g", "MemorySanitizer"),
        ("clang", "leak", "-g", "LeakSanitizer"),
    ] {
        let build = ["-s", "source.c", "-o", "app", &format!("-fsanitize={kind}"), flag];
        assert!(sandbox.command(compiler).args(build).status().unwrap().success());
        let finding = format!("stop Checking It is built with {name}, so popmeter steps aside and measures nothing.");
        sandbox.popmeter("doctor ./app").expect(1, &finding).expect(1, &format!("fsanitize={kind}."));
    }
    sandbox.compile("app", MAIN, &["-fsanitize=undefined"]);
    sandbox.popmeter("doctor ./app").expect(0, "ok Linking");
}

#[test]
fn other_files_and_a_broken_installation_are_named() {
    let sandbox = CommandSandbox::new();
    sandbox.write("script", "#!/bin/sh\n");
    sandbox.popmeter("doctor ./script").expect(0, "It is a script").expect(0, "ok Library");
    sandbox.popmeter("doctor ./source.c").expect(1, "not a whole 64-bit Linux program");
    sandbox.popmeter("doctor ./none").expect(1, "cannot look at \"./none\"");
    sandbox
        .popmeter_with("doctor", |command| _ = command.env("POPMETER_MEMORY", "lots"))
        .expect(1, "POPMETER_MEMORY is");
    sandbox.write("libpopmeter.so", "");
    sandbox.popmeter("doctor").expect(1, "stop Library It cannot be preloaded");
}

#[test]
fn counters_follow_their_setting() {
    let sandbox = CommandSandbox::new();
    for (events, finding) in [("off", "gap Counters POPMETER_COUNTERS is off"), ("no_such_event", "no_such_event")] {
        sandbox.popmeter_with("doctor", |command| _ = command.env("POPMETER_COUNTERS", events)).expect(0, finding);
    }
}

#[test]
fn bash_completes_commands_and_their_options() {
    let sandbox = CommandSandbox::new();
    sandbox.write("completions", sandbox.popmeter("completions bash").stdout);
    let complete = |words: &str| {
        let script = format!(
            ". ./completions; COMP_WORDS=(popmeter {words}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1)); \
             _popmeter popmeter \"${{COMP_WORDS[-1]}}\" \"${{COMP_WORDS[-2]}}\"; echo ${{COMPREPLY[@]}}"
        );
        String::from_utf8(sandbox.command("bash").args(["-c", &script]).output().unwrap().stdout).unwrap()
    };
    assert_eq!(["sca", "study --dry", "study --preset p"].map(complete), ["scaling\n", "--dry-run\n", "pop\n"]);
}

#[test]
fn the_man_page_covers_every_command() {
    let sandbox = CommandSandbox::new();
    let (help, page) = (sandbox.popmeter("--help").stdout, sandbox.popmeter("man").stdout);
    let listed = help.lines().skip_while(|&line| line != "Commands:").skip(1).take_while(|line| !line.is_empty());
    let commands: Vec<_> =
        listed.filter_map(|line| line[2..].split(' ').next()).filter(|name| !["", "help"].contains(name)).collect();
    assert!(commands.contains(&"study"), "{help}");
    for command in commands {
        assert!(page.contains(&format!(".SH \"POPMETER {}\"", command.to_uppercase())), "{command}");
    }
    assert!(page.contains(r"\-\-dry\-run") && page.contains("POPMETER_REPLAY"));
}
