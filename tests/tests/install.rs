//! Installs popmeter in each supported way, outside the checkout, and then measures with nothing but what was
//! installed.

use std::os::unix::fs::MetadataExt;
use std::path::Path;

use popmeter_tests::{Case, MpiFamily, TestJob, in_repository};

/// Returns the absolute path of a file in the case's directory, as a word for a command.
fn at(case: &Case, path: &str) -> String {
    case.path(path).display().to_string()
}

/// Runs a job of `ranks` ranks, requires a summary and a profile of all of them, and removes the profile.
fn assert_measures(case: &Case, job: TestJob<'_>, ranks: usize) {
    let output = job.env("POPMETER_OUTPUT", "out").run();
    assert_eq!(output.count_in_stderr("Parallel Efficiency"), 1);
    assert_eq!(case.profile().at("visits", "MPI_Finalize"), vec![1.0; ranks]);
    std::fs::remove_dir_all(case.path("out")).unwrap();
}

#[test]
fn cargo_install_from_git_needs_nothing_else_even_when_all_ranks_start_at_once() {
    let mut case = Case::new(MpiFamily::OpenMpi);
    case.timeout_seconds = 900;
    // The repository to install from has the files of the working tree, whether they are committed or not.
    let commit =
        r#"git init -q . && git --work-tree="$0" add -A && git -c user.name=test -c user.email= commit -qm test"#;
    std::fs::create_dir(case.path("source")).unwrap();
    case.command(&["sh", "-c", &format!("cd source && {commit}"), &in_repository("")]).run();
    let url = format!("file://{}", at(&case, "source"));
    // Nothing in this build is optimised, since that would take a fifth of the time that the tests have.
    case.cargo_environment(&[
        env!("CARGO"),
        "install",
        "--locked",
        "--git",
        &url,
        "popmeter",
        "--root",
        "prefix",
        "--debug",
    ])
    .envs([("CARGO_PROFILE_DEV_DEBUG", "false"), ("CARGO_INCREMENTAL", "0"), ("RUSTFLAGS", "-Copt-level=0")])
    .run();
    std::fs::remove_dir_all(case.path("source")).unwrap();
    assert_eq!(case.list("prefix/bin"), ["popmeter"]);

    let (popmeter, home) = (at(&case, "prefix/bin/popmeter"), at(&case, "home"));
    let at_home = |job| TestJob::envs(job, [("HOME", &*home), ("XDG_CACHE_HOME", ""), ("TMPDIR", &at(&case, ""))]);
    case.build("analysis/imbalance.c", &[]);
    assert_measures(&case, at_home(case.bare(8, &[&popmeter, "run", "./app"])), 8);
    let library = at_home(case.command(&[&popmeter, "library"])).run().stdout;
    let library = Path::new(library.trim_end());
    assert!(library.starts_with(case.path("home/.cache/popmeter")));
    assert_eq!(case.list(library.parent().unwrap().to_str().unwrap()), ["libpopmeter.so"]);
    let preload = format!("LD_PRELOAD={}", library.display());
    assert_measures(&case, case.bare(2, &["env", &preload, "./app"]), 2);

    // A library beside the command counts only if it is the same build.
    let beside = case.path("prefix/bin/libpopmeter.so");
    let found = || at_home(case.command(&[&popmeter, "library"])).run().stdout;
    std::fs::write(&beside, "another version").unwrap();
    assert_eq!(Path::new(found().trim_end()), library);
    std::fs::copy(library, &beside).unwrap();
    assert_eq!(Path::new(found().trim_end()), beside);
    std::fs::remove_file(beside).unwrap();

    let homeless = |job| at_home(job).env("HOME", "/dev/null");
    assert_measures(&case, homeless(case.bare(2, &[&popmeter, "run", "./app"])), 2);
    let warnings = [&["library"][..], &["run", "mpiexec.openmpi", "--version"], &["run", "true"]].map(|words| {
        homeless(case.command(&[&popmeter]).args(words)).run().count_in_stderr("which other hosts may lack")
    });
    assert_eq!(warnings, [1, 1, 0]);
    let output = homeless(case.command(&[&popmeter, "run", "./app"])).env("TMPDIR", "/dev/null").attempt();
    assert_eq!((output.status, output.count_in_stderr("Set XDG_CACHE_HOME")), (Some(1), 1));
}

/// Uses every part of the installation in `prefix`: the module file, the command, its completions and manual page, and
/// the files for CMake and pkg-config.
fn assert_complete(case: &Case, prefix: &str) {
    let prefix = at(case, prefix);
    let script =
        format!("source /usr/share/modules/init/bash && module use {prefix}/share/modulefiles && module load popmeter");
    let loaded = |line: &str| case.command(&["bash", "-c", &format!("{script} && {line}")]);
    case.build("analysis/imbalance.c", &[]);
    assert_measures(case, loaded("mpiexec.mpich -n 2 popmeter run ./app"), 2);
    assert_eq!(loaded("popmeter library").run().stdout, format!("{prefix}/lib/libpopmeter.so\n"));
    let completes = format!("source {prefix}/share/bash-completion/completions/popmeter && complete -p popmeter");
    assert!(loaded(&completes).run().stdout.contains("_popmeter"));
    let page = loaded(r#"cat "${MANPATH%%:*}/man1/popmeter.1""#).run().stdout;
    assert!(page.contains("POPMETER LIBRARY"));

    let (fortran, c) = (in_repository("examples/fortran"), in_repository("examples/c/pi.c"));
    let options = "-DMPI_Fortran_COMPILER=mpifort.mpich -DPOPMETER_TARGET=popmeter::popmeter";
    loaded(&format!("cmake -S '{fortran}' -B build {options} && cmake --build build")).run();
    loaded(&format!("mpicc.mpich -fopenmp '{c}' -o pi $(pkg-config --cflags --libs popmeter)")).run();
    for program in ["build/pi", "./pi"] {
        assert!(case.command(&["ldd", program]).run().stdout.contains(&format!("libpopmeter.so => {prefix}/")));
        assert_measures(case, case.bare(2, &[program]).env("OMP_NUM_THREADS", "1"), 2);
    }
}

#[test]
fn the_tarball_works_wherever_it_is_unpacked() {
    let case = Case::new(MpiFamily::Mpich);
    let tarball = case.cargo_environment(&[&in_repository("scripts/package"), "--native", "dist"]).run().stdout;
    std::fs::create_dir(case.path("elsewhere")).unwrap();
    case.command(&["tar", "-xf", tarball.trim_end(), "-C", "elsewhere", "--strip-components=1"]).run();
    assert_complete(&case, "elsewhere");
    // The program is linked with the tarball's library, and `popmeter run` preloads another copy. Calls must count
    // once.
    let profile = case.measured(2, &["./pi"]).env("OMP_NUM_THREADS", "1").profile();
    assert_eq!((profile.at("visits", "MPI_Reduce"), case.list("out").len()), (vec![1.0; 2], 3));
}

/// The environment is not in `PATH`, as in a batch script that names its interpreter.
#[test]
fn the_wheel_gives_a_virtual_environment_the_command_the_library_and_the_module() {
    let case = Case::new(MpiFamily::OpenMpi);
    case.cargo_environment(&[&in_repository("scripts/package"), "--native", "dist"]).run();
    case.command(&["/usr/bin/python3", "-m", "venv", "--system-site-packages", "env"]).run();
    case.command(&["env/bin/pip", "install", "--no-index", "--find-links=dist", "popmeter"]).run();
    let library = case.command(&["env/bin/popmeter", "library"]).run().stdout;
    assert_eq!(library.trim_end(), at(&case, "env/lib/libpopmeter.so"));
    let marked = Case::source("languages/marked.py");
    let unmeasured = case.bare(2, &["env/bin/python", &marked]).run();
    assert_eq!(unmeasured.stderr, "");
    assert_eq!(case.list(""), ["dist", "env"]);
    case.bare(2, &["env/bin/popmeter", "run", "--output", "out", "env/bin/python", &marked]).run();
    let barriers = case.command(&["env/bin/python", &Case::source("languages/read_marked.py")]).run().stdout;
    assert_eq!(barriers, "2\n4\n6\n22\n30\nrefused\n");
}

#[test]
fn the_script_installs_into_a_prefix_and_over_an_earlier_version() {
    let case = Case::new(MpiFamily::Mpich);
    let install = |prefix| case.cargo_environment(&[&in_repository("scripts/install"), prefix]);
    install("prefix").run();
    // A running job may have the old library mapped, so that file must be kept under another name and not be written
    // to.
    std::fs::write(case.path("prefix/lib/libpopmeter.so"), "earlier").unwrap();
    let inode = |path: &str| std::fs::metadata(case.path(path)).unwrap().ino();
    let (library, command) = (inode("prefix/lib/libpopmeter.so"), inode("prefix/bin/popmeter"));
    install("prefix").run();
    assert_eq!(case.list("prefix/lib/popmeter-old"), [format!("libpopmeter.so.{library}")]);
    let kept = format!("prefix/lib/popmeter-old/libpopmeter.so.{library}");
    assert_eq!((inode(&kept), inode("prefix/bin/popmeter")), (library, command));
    assert_eq!(std::fs::read(case.path(&kept)).unwrap(), b"earlier");
    assert_complete(&case, "prefix");
    // Computing centres link module files into a directory of their own.
    case.command(&["cp", "--recursive", "--symbolic-link", &at(&case, "prefix/share/modulefiles"), "site"]).run();
    let load =
        "source /usr/share/modules/init/bash && module use $PWD/site && module load popmeter && type -p popmeter";
    assert_eq!(case.command(&["bash", "-c", load]).run().stdout.trim_end(), at(&case, "prefix/bin/popmeter"));
    let output = install("/dev/null/prefix").attempt();
    assert_eq!((output.status, output.count_in_stderr("nothing was installed")), (Some(1), 1));
}
