//! Checks what a profile says of how its run was set up.

use std::collections::BTreeMap;

use popmeter_tests::{Case, CheckedProfile, MpiFamily};

/// The attributes of the set-up, without the common start of their keys.
fn setup(profile: &CheckedProfile) -> BTreeMap<&str, &str> {
    let attributes = profile.anchor.attributes.iter();
    attributes.filter_map(|(key, value)| Some((key.strip_prefix("popmeter.setup.")?, &**value))).collect()
}

/// What follows `name` and a colon in the first line of `text` that starts with `name`.
fn field<'a>(text: &'a str, name: &str) -> &'a str {
    text.lines().find_map(|line| line.trim().strip_prefix(name)?.split_once(':')).unwrap().1.trim()
}

/// The library's name and version, as its own command tells them.
fn mpi_name(case: &Case) -> String {
    let text = case.command(&[&case.mpi.command("mpiexec"), "--version"]).run().stdout;
    match case.mpi {
        MpiFamily::OpenMpi => format!("Open MPI v{}", text.lines().next().unwrap().rsplit(' ').next().unwrap()),
        MpiFamily::Mpich if text.starts_with("Intel") => {
            let version = text.split(' ').skip_while(|&word| word != "Version").nth(1).unwrap();
            format!("Intel(R) MPI Library {version} for Linux* OS")
        }
        MpiFamily::Mpich => format!("MPICH {}", field(&text, "Version")),
    }
}

#[test]
fn the_profile_has_the_set_up_and_no_other_part_of_the_environment() {
    let [cpuinfo, status] = ["/proc/cpuinfo", "/proc/self/status"].map(|file| std::fs::read_to_string(file).unwrap());
    let core = field(&status, "Cpus_allowed_list").rsplit([',', '-']).next().unwrap();
    for mpi in MpiFamily::BOTH {
        let case = Case::new(mpi);
        case.build("computation/sampled.cpp", &["-fopenmp"]);
        let now = || case.command(&["date", "--utc", "+%FT%TZ"]).run().stdout.trim().to_owned();
        let (before, places) = (now(), format!("{{{core}}}"));
        let variables = [("OMP_PLACES", &*places), ("OMP_PROC_BIND", "true"), ("TOKEN", "hush"), ("TZ", "JST-9")];
        let job = case.measured(2, &["./app", "team", "it's <a>", ""]).envs(variables);
        let profile = job.env("OMP_WAIT_POLICY", "passive").profile();

        let mut actual = setup(&profile);
        assert!((&*before..=&*now()).contains(&actual.remove("start").unwrap()));
        let (binding, mpi_name) = (format!("{core} (2 threads)"), mpi_name(&case));
        let has_flag = |flag| field(&cpuinfo, "flags").split(' ').any(|other| other == flag);
        let vector_bits =
            [("avx512f", "512"), ("avx", "256"), ("sse2", "128")].into_iter().find(|&(flag, _)| has_flag(flag));
        let cpus = cpuinfo.lines().filter(|line| line.starts_with("processor")).count().to_string();
        let expected = [
            ("cpus", &*cpus),
            ("vector_bits", vector_bits.unwrap().1),
            ("binding.0", &*binding),
            ("binding.1", &*binding),
            ("command", r"./app team 'it'\''s <a>' ''"),
            ("mpi", &*mpi_name),
            ("openmp", "libgomp.so.1"),
            ("processor", field(&cpuinfo, "model name")),
            ("variable.OMP_PLACES", &*places),
            ("variable.OMP_PROC_BIND", "true"),
            ("variable.OMP_WAIT_POLICY", "passive"),
        ];
        assert_eq!(actual, expected.into());
        assert!(profile.anchor.attributes.values().all(|value| !value.contains("hush")));
    }
}

#[test]
fn the_pieces_of_a_run_that_ends_early_have_it_too() {
    let case = Case::new(MpiFamily::Mpich);
    case.build("robustness/endings.c", &[]).measured(1, &["./app", "exits"]).attempt();
    let profile = case.merged_profile();
    let setup = setup(&profile);
    assert_eq!(
        Vec::from_iter(setup.keys().copied()),
        ["binding.0", "command", "cpus", "mpi", "processor", "start", "vector_bits"]
    );
    assert_eq!(setup["command"], "./app exits");
}
