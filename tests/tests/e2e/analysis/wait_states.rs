//! Plants one wait of each kind, through each way in which MPI matches operations, and checks that the replay finds it
//! at the right call on the right rank, and finds no other.

use popmeter_tests::{Case, CheckedProfile, MpiFamily, assert_near, build_output, skip};

/// The length of each planted wait in seconds, as in `wait_states.c`.
const UNIT: f64 = 0.3;

/// A wait of one [`UNIT`] that `wait_states.c` plants.
#[derive(Clone, Copy, Debug)]
struct PlantedWait {
    /// The function of `wait_states.c`.
    scenario: &'static str,
    /// The MPI call that waits. It is empty if the library may choose which call of the scenario blocks.
    call: &'static str,
    /// The rank that waits.
    rank: usize,
    /// The wait-state metrics that together must hold the wait.
    metrics: &'static [&'static str],
}

const fn wait(
    scenario: &'static str,
    call: &'static str,
    rank: usize,
    metrics: &'static [&'static str],
) -> PlantedWait {
    PlantedWait { scenario, call, rank, metrics }
}

const LATE_SENDER: &[&str] = &["mpi_latesender"];

const MESSAGES: &[PlantedWait] = &[
    wait("late_sender", "MPI_Recv", 1, LATE_SENDER),
    wait("same_source", "MPI_Recv", 1, &["mpi_lswo_same"]),
    wait("different_source", "MPI_Recv", 1, &["mpi_lswo_different"]),
    wait("late_receiver", "MPI_Send", 1, &["mpi_latereceiver"]),
    wait("probe", "MPI_Probe", 1, &["popmeter_mpi_wait_probe"]),
    wait("matched_probe", "MPI_Mprobe", 1, &["popmeter_mpi_wait_probe"]),
    wait("wildcard", "MPI_Recv", 1, &["mpi_lswo_same"]),
    wait("persistent", "MPI_Waitall", 1, LATE_SENDER),
    wait("cancelled", "MPI_Recv", 1, LATE_SENDER),
    wait("duplicated", "MPI_Recv", 1, LATE_SENDER),
    wait("across", "MPI_Recv", 1, LATE_SENDER),
    wait("across", "MPI_Allreduce", 0, &["mpi_wait_nxn"]),
    wait("from_callback", "MPI_Recv", 1, LATE_SENDER),
];

const COLLECTIVES: &[PlantedWait] = &[
    wait("barrier", "MPI_Barrier", 0, &["mpi_barrier_wait"]),
    wait("barrier", "MPI_Barrier", 0, &["mpi_barrier_completion"]),
    wait("allreduce", "MPI_Allreduce", 0, &["mpi_wait_nxn"]),
    wait("allreduce", "MPI_Allreduce", 0, &["mpi_nxn_completion"]),
    wait("broadcast", "MPI_Bcast", 1, &["mpi_latebroadcast"]),
    wait("reduce", "MPI_Reduce", 1, &["mpi_earlyreduce"]),
    wait("scan", "MPI_Scan", 0, &["mpi_earlyscan"]),
    wait("alltoallv", "MPI_Alltoallv", 1, &["popmeter_mpi_wait_alltoallv"]),
    wait("nonblocking", "MPI_Wait", 1, &["popmeter_mpi_wait_nonblocking"]),
    wait("neighbours", "MPI_Cart_create", 0, &["popmeter_mpi_wait_communicator"]),
    wait("neighbours", "MPI_Neighbor_allgather", 1, &["popmeter_mpi_wait_neighbours"]),
];

/// The waits in one-sided communication. Libraries differ in which call of an epoch blocks.
const ONE_SIDED: &[PlantedWait] = &[
    wait("window_life", "MPI_Win_create", 1, &["mpi_rma_wait_at_create"]),
    wait("window_life", "MPI_Win_free", 0, &["mpi_rma_wait_at_free"]),
    wait("fence", "MPI_Win_fence", 1, &["mpi_rma_wait_at_fence"]),
    wait("fence", "MPI_Win_fence", 1, &["mpi_rma_early_fence"]),
    wait("late_post", "", 0, &["mpi_rma_sync_late_post", "mpi_rma_comm_late_post"]),
    wait("early_wait", "MPI_Win_wait", 1, &["mpi_rma_early_wait"]),
    wait("early_wait", "MPI_Win_wait", 1, &["mpi_rma_late_complete"]),
    wait("lock", "", 1, &["mpi_rma_sync_lock_competition", "mpi_rma_comm_lock_competition"]),
    wait("progress", "", 1, &["mpi_rma_sync_wait_for_progress", "mpi_rma_comm_wait_for_progress"]),
];

/// Returns the names of the scenarios that plant these waits.
fn scenarios(planted: &[PlantedWait]) -> Vec<&'static str> {
    let mut scenarios: Vec<_> = planted.iter().map(|planted| planted.scenario).collect();
    scenarios.dedup();
    scenarios
}

/// Requires that each planted wait is found within 5%, and that no other wait in its scenario comes to 5% of a unit.
fn assert_planted(profile: &CheckedProfile, planted: &[PlantedWait]) {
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
        let is_in = |planted: &PlantedWait| path.starts_with(&format!("main/{}/", planted.scenario));
        for (rank, time) in profile.own(metric, cnode).into_iter().enumerate().filter(|_| planted.iter().any(is_in)) {
            let is_this_wait = |planted: &PlantedWait| {
                is_in(planted)
                    && path.ends_with(planted.call)
                    && planted.rank == rank
                    && planted.metrics.contains(&name)
            };
            match planted.iter().position(is_this_wait) {
                Some(index) => found[index] += time,
                None => assert!(time < 0.05 * UNIT, "rank {rank} has {time} s of {name} in {path}"),
            }
        }
    }
    for (planted, time) in planted.iter().zip(found) {
        assert!((time - UNIT).abs() <= 0.05 * UNIT, "{planted:?} is {time} s");
    }
    let at_finalize = profile.at("mpi_finalize_wait", "main/MPI_Finalize");
    for (time, expected) in at_finalize.into_iter().zip([0.0, UNIT, 0.0]) {
        assert_near(time, expected, 0.05 * UNIT);
    }
    profile.assert_all_matched();
}

/// Returns the one-sided component for Open MPI. Only with `pt2pt` does an origin wait for its target's progress on one
/// host. Open MPI 5 lacks it, so `scripts/matrix` names another.
fn one_sided_component() -> String {
    std::env::var("MATRIX_OSC").unwrap_or("pt2pt".into())
}

fn run_scenarios(case: &Case, scenarios: &[&str]) -> CheckedProfile {
    let job =
        case.build("analysis/wait_states.c", &[]).measured(3, &["./app"]).env("OMPI_MCA_osc", one_sided_component());
    job.args(scenarios).profile()
}

/// Runs the scenarios of these waits, and requires that exactly these waits are found.
fn run_and_assert(case: &Case, planted: &[PlantedWait]) -> CheckedProfile {
    let profile = run_scenarios(case, &scenarios(planted));
    assert_planted(&profile, planted);
    profile
}

#[test]
fn waits_for_messages_however_they_are_matched() {
    Case::on_both(|case| {
        let mut planted = MESSAGES.to_vec();
        // Partitioned communication came with MPI 4, which Debian's Open MPI does not implement.
        if case.mpi == MpiFamily::Mpich {
            planted.push(wait("partitioned", "MPI_Wait", 1, &["mpi_lswo_same"]));
        }
        let profile = run_and_assert(case, &planted);
        assert_eq!(profile.at("mpi_cls_count", "persistent/MPI_Waitall"), [0.0, 2.0, 0.0]);
        assert_eq!(profile.at("mpi_clswo_count", "same_source/MPI_Recv"), [0.0, 1.0, 0.0]);
        assert_eq!(profile.at("mpi_clr_count", "late_receiver/MPI_Send"), [0.0, 1.0, 0.0]);
        let costs = profile.select("delay_latereceiver", |_| true);
        assert!(costs[0] > 0.9 * UNIT && costs[1] + costs[2] < 0.1 * UNIT, "{costs:?}");
    });
}

#[test]
fn waits_in_collective_calls() {
    Case::on_both(|case| {
        run_and_assert(case, COLLECTIVES);
    });
}

#[test]
fn persistent_collectives_match_in_the_order_of_their_making() {
    run_and_assert(
        &Case::new(MpiFamily::Mpich),
        &[wait("persistent_collectives", "MPI_Wait", 1, &["popmeter_mpi_wait_nonblocking"])],
    );
}

#[test]
fn waits_in_one_sided_calls() {
    Case::on_both(|case| {
        run_and_assert(case, ONE_SIDED);
    });
}

#[test]
fn a_fence_needs_only_the_pairs_with_an_access_between_them() {
    Case::on_both(|case| {
        let profile = run_scenarios(case, &["fence_of_three"]);
        assert_eq!(profile.at("mpi_rma_pairsync_unneeded_count", "fence_of_three/MPI_Win_fence"), [3.0, 2.0, 3.0]);
    });
}

/// Hosts share no clock, so the replay must correct their timestamps. Rank 1 runs in namespaces with another host name
/// and clock.
#[test]
fn a_host_whose_clock_is_a_thousand_seconds_ahead_gives_the_same_waits() {
    let planted = ["late_sender", "late_receiver", "broadcast", "scan"]
        .map(|name| *MESSAGES.iter().chain(COLLECTIVES).find(|planted| planted.scenario == name).unwrap());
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
            skip(&format!("this machine allows no time namespaces, so {:?} was not tried", case.mpi));
            return;
        }

        let run = format!("{} run -o out ./app {}", build_output("popmeter"), scenarios(&planted).join(" "));
        let script = format!(
            "case ${{PMI_RANK:-$OMPI_COMM_WORLD_RANK}} in 1) exec {} sh -c 'hostname far; exec {run}';; *) exec {run};; esac",
            elsewhere.join(" ")
        );
        let job = case.build("analysis/wait_states.c", &[]).bare(3, &["sh", "-c", &script]);
        let profile = job.envs(transports).profile();
        assert_eq!(profile.anchor.system.len(), 3, "the machine and two hosts");
        assert!((1e-9..1e-3).contains(&profile.number("/replay/clock_uncertainty")));
        assert_planted(&profile.in_rank_order(), &planted);
    });
}
