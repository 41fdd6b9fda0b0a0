//! One planted wait of each kind, through each way of matching.

use popmeter_tests::{Case, Mpi, Profile, assert_near};

const UNIT: f64 = 0.3;

/// The scenario and the call in it, the rank, and the wait states of which one or another holds a unit there.
type Planted = (&'static str, usize, &'static [&'static str]);

const LATE_SENDER: &[&str] = &["mpi_latesender"];

const MESSAGES: &[Planted] = &[
    ("late_sender/MPI_Recv", 1, LATE_SENDER),
    ("same_source/MPI_Recv", 1, &["mpi_lswo_same"]),
    ("different_source/MPI_Recv", 1, &["mpi_lswo_different"]),
    ("late_receiver/MPI_Send", 1, &["mpi_latereceiver"]),
    ("probe/MPI_Probe", 1, &["popmeter_mpi_wait_probe"]),
    ("matched_probe/MPI_Mprobe", 1, &["popmeter_mpi_wait_probe"]),
    ("wildcard/MPI_Recv", 1, &["mpi_lswo_same"]),
    ("persistent/MPI_Waitall", 1, LATE_SENDER),
    ("cancelled/MPI_Recv", 1, LATE_SENDER),
    ("duplicated/MPI_Recv", 1, LATE_SENDER),
    ("across/MPI_Recv", 1, LATE_SENDER),
    ("across/MPI_Allreduce", 0, &["mpi_wait_nxn"]),
    ("from_callback/MPI_Recv", 1, LATE_SENDER),
];

const COLLECTIVES: &[Planted] = &[
    ("barrier/MPI_Barrier", 0, &["mpi_barrier_wait"]),
    ("barrier/MPI_Barrier", 0, &["mpi_barrier_completion"]),
    ("allreduce/MPI_Allreduce", 0, &["mpi_wait_nxn"]),
    ("allreduce/MPI_Allreduce", 0, &["mpi_nxn_completion"]),
    ("broadcast/MPI_Bcast", 1, &["mpi_latebroadcast"]),
    ("reduce/MPI_Reduce", 1, &["mpi_earlyreduce"]),
    ("scan/MPI_Scan", 0, &["mpi_earlyscan"]),
    ("alltoallv/MPI_Alltoallv", 1, &["popmeter_mpi_wait_alltoallv"]),
    ("nonblocking/MPI_Wait", 1, &["popmeter_mpi_wait_nonblocking"]),
    ("neighbours/MPI_Cart_create", 0, &["popmeter_mpi_wait_communicator"]),
    ("neighbours/MPI_Neighbor_allgather", 1, &["popmeter_mpi_wait_neighbours"]),
];

/// Libraries differ in which call of an epoch blocks.
const ONE_SIDED: &[Planted] = &[
    ("window_life/MPI_Win_create", 1, &["mpi_rma_wait_at_create"]),
    ("window_life/MPI_Win_free", 0, &["mpi_rma_wait_at_free"]),
    ("fence/MPI_Win_fence", 1, &["mpi_rma_wait_at_fence"]),
    ("fence/MPI_Win_fence", 1, &["mpi_rma_early_fence"]),
    ("late_post/", 0, &["mpi_rma_sync_late_post", "mpi_rma_comm_late_post"]),
    ("early_wait/MPI_Win_wait", 1, &["mpi_rma_early_wait"]),
    ("early_wait/MPI_Win_wait", 1, &["mpi_rma_late_complete"]),
    ("lock/", 1, &["mpi_rma_sync_lock_competition", "mpi_rma_comm_lock_competition"]),
    ("progress/", 1, &["mpi_rma_sync_wait_for_progress", "mpi_rma_comm_wait_for_progress"]),
];

fn scenario(planted: &Planted) -> &'static str {
    planted.0.split('/').next().unwrap()
}

fn scenarios(planted: &[Planted]) -> Vec<&'static str> {
    let mut scenarios: Vec<_> = planted.iter().map(scenario).collect();
    scenarios.dedup();
    scenarios
}

/// Each planted wait is within 5%, and in its scenario nothing else comes to 5% of a unit.
fn assert_planted(profile: &Profile, planted: &[Planted]) {
    let metrics = &profile.anchor.metrics;
    let is_wait = |name: &str| {
        ["wait", "late", "early", "completion", "lswo", "competition"].iter().any(|part| name.contains(part))
    };
    let is_time =
        |metric| std::iter::successors(Some(metric), |&metric: &usize| metrics[metric].parent).last() == Some(0);
    let mut found = vec![0.0; planted.len()];
    for &(metric, cnode) in
        profile.rows.keys().filter(|&&(metric, _)| is_time(metric) && is_wait(&metrics[metric].name))
    {
        let (name, path) = (&*metrics[metric].name, &profile.paths[cnode]);
        let is_in = |planted: &Planted| path.starts_with(&format!("main/{}/", scenario(planted)));
        for (rank, time) in profile.own(metric, cnode).into_iter().enumerate().filter(|_| planted.iter().any(is_in)) {
            let is_it = |planted: &Planted| {
                is_in(planted)
                    && path.ends_with(planted.0.split_once('/').unwrap().1)
                    && planted.1 == rank
                    && planted.2.contains(&name)
            };
            match planted.iter().position(is_it) {
                Some(index) => found[index] += time,
                None => assert!(time < 0.05 * UNIT, "rank {rank} has {time} s of {name} in {path}"),
            }
        }
    }
    for (planted, time) in planted.iter().zip(found) {
        assert!((time - UNIT).abs() <= 0.05 * UNIT, "{planted:?} is {time} s");
    }
    let at_finalize = profile.at("mpi_finalize_wait", "main/MPI_Finalize");
    at_finalize.iter().zip([0.0, UNIT, 0.0]).for_each(|(&time, expected)| assert_near(time, expected, 0.05 * UNIT));
    profile.assert_all_matched();
}

/// Open MPI's other one-sided components need no progress on one host. Version 5 lacks this one.
fn one_sided_component() -> String {
    std::env::var("MATRIX_OSC").unwrap_or("pt2pt".into())
}

fn play(case: &Case, scenarios: &[&str]) -> Profile {
    let job = case.build("planted.c", &[]).measured(3, &["./app"]).env("OMPI_MCA_osc", one_sided_component());
    job.args(scenarios).profile()
}

fn plant(case: &Case, planted: &[Planted]) -> Profile {
    let profile = play(case, &scenarios(planted));
    assert_planted(&profile, planted);
    profile
}

#[test]
fn waits_for_messages_however_they_are_matched() {
    Case::on_both(|case| {
        let partitioned = (case.mpi == Mpi::Mpich).then_some(("partitioned/MPI_Wait", 1, &["mpi_lswo_same"][..]));
        let profile = plant(case, &MESSAGES.iter().copied().chain(partitioned).collect::<Vec<_>>());
        assert_eq!(profile.at("mpi_cls_count", "persistent/MPI_Waitall"), [0.0, 2.0, 0.0]);
        assert_eq!(profile.at("mpi_clswo_count", "same_source/MPI_Recv"), [0.0, 1.0, 0.0]);
        assert_eq!(profile.at("mpi_clr_count", "late_receiver/MPI_Send"), [0.0, 1.0, 0.0]);
        let costs = profile.select("delay_latereceiver", |_| true);
        assert!(costs[0] > 0.9 * UNIT && costs[1] + costs[2] < 0.1 * UNIT, "{costs:?}");
    });
}

#[test]
fn waits_in_collective_calls() {
    Case::on_both(|case| _ = plant(case, COLLECTIVES));
}

#[test]
fn persistent_collectives_match_in_the_order_of_their_making() {
    plant(&Case::new(Mpi::Mpich), &[("persistent_collectives/MPI_Wait", 1, &["popmeter_mpi_wait_nonblocking"])]);
}

#[test]
fn waits_in_one_sided_calls() {
    Case::on_both(|case| _ = plant(case, ONE_SIDED));
}

#[test]
fn a_fence_needs_only_the_pairs_with_an_access_between_them() {
    Case::on_both(|case| {
        let profile = play(case, &["fence_of_three"]);
        assert_eq!(profile.at("mpi_rma_pairsync_unneeded_count", "fence_of_three/MPI_Win_fence"), [3.0, 2.0, 3.0]);
    });
}

/// T2.
#[test]
fn a_host_whose_clock_is_a_thousand_seconds_ahead_gives_the_same_waits() {
    let planted = [MESSAGES[0], MESSAGES[3], COLLECTIVES[4], COLLECTIVES[6]];
    let elsewhere = ["unshare", "--map-current-user", "--keep-caps", "--uts", "--time", "--monotonic=1000", "--fork"];
    let transports = [
        ("OMPI_MCA_btl", "self,tcp"),
        ("OMPI_MCA_btl_tcp_if_include", "lo"),
        ("OMPI_MCA_osc", &one_sided_component()),
        // Over TCP, this MPICH often hangs in its own MPI_Finalize, with or without popmeter.
        ("UCX_TLS", "self,sysv"),
        ("MPIR_CVAR_NOLOCAL", "1"),
    ];
    Case::on_both(|case| {
        if case.command(&elsewhere).args(&["true"]).attempt().status != Some(0) {
            return popmeter_tests::skip("this machine allows no time namespaces");
        }

        let run = format!("{} run -o out ./app {}", popmeter_tests::release("popmeter"), scenarios(&planted).join(" "));
        let script = format!(
            "case ${{PMI_RANK:-$OMPI_COMM_WORLD_RANK}} in 1) exec {} sh -c 'hostname far; exec {run}';; *) exec {run};; esac",
            elsewhere.join(" ")
        );
        let job = case.build("planted.c", &[]).bare(3, &["sh", "-c", &script]);
        let profile = job.envs(transports).profile();
        assert_eq!(profile.anchor.system.len(), 3, "the machine and two hosts");
        assert!((1e-9..1e-3).contains(&profile.number("/replay/clock_uncertainty")));
        assert_planted(&profile.in_rank_order(), &planted);
    });
}
