//! The metric tree. Names and nesting are Scalasca's, so that Cube and its advisor know them.

use popmeter_metrics::Count;
use popmeter_pop::convention::{
    EMPTY_POLLS_METRIC, IDEAL_METRICS, LONGEST_COMPUTATION_METRIC, SAMPLES_METRIC, TASK_MANAGEMENT_METRIC,
    WAITS_METRIC, counter, io, usage,
};

use crate::imbalance::Imbalance;

/// Where a metric's own part comes from. Its children's parts are added to that.
#[derive(Clone, Copy)]
pub enum Source {
    Time(Option<Count>),
    Occurrences(Option<Count>),
    Bytes(Option<Count>),
    /// Worked out from a whole row of `comp`, children's parts included.
    Derived(Imbalance),
    /// Worked out from a whole row of `critical_path`, and from the work in that call path.
    CriticalImbalance,
}

/// What a metric is measured by, beyond the recorder.
#[derive(Clone, Copy)]
pub enum Needs {
    Nothing,
    Samples,
    /// The operating system's counts, on all ranks.
    Usage,
    /// A run that was cut short.
    Ending,
    Io,
    Counters,
    Replay,
    /// A replay that covers the whole run.
    WholeRun,
    /// A replay with its backward pass.
    Path,
}

pub struct Definition {
    pub depth: u8,
    pub name: &'static str,
    pub source: Source,
    pub needs: Needs,
    pub title: &'static str,
    pub description: &'static str,
}

macro_rules! table {
    ($($($needs:ident)? $depth:literal $name:tt $source:expr, $title:literal $description:literal;)*) => {
        &[$(Definition {
            depth: $depth,
            name: $name,
            source: $source,
            needs: [$(Needs::$needs,)? Needs::Nothing][0],
            title: $title,
            description: $description,
        },)*]
    };
}

const fn events(count: Count) -> Source {
    Source::Occurrences(Some(count))
}

const fn bytes(count: Count) -> Source {
    Source::Bytes(Some(count))
}

pub const LAST_SEEN_METRIC: &str = "popmeter_last_seen";

const TIME: Source = Source::Time(None);
const EVENT_SUM: Source = Source::Occurrences(None);
const BYTE_SUM: Source = Source::Bytes(None);

const IDEAL: &str = IDEAL_METRICS[0];
const IDEAL_EAGER: &str = IDEAL_METRICS[1];
const IDEAL_OUTSIDE_REGIONS: &str = IDEAL_METRICS[2];

/// Stands for each of the job's events, which come after the table.
pub static EVENT: Definition =
    Definition { depth: 0, name: "", source: EVENT_SUM, needs: Needs::Counters, title: "", description: "" };

/// In pre-order: what it needs if anything, depth, unique name, source, title, description.
pub static TABLE: &[Definition] = table! {
    0 "time" TIME, "Time" "Wall-clock time for which threads were held.";
    1 "execution" TIME, "Execution" "Time spent running the program.";
    2 "comp" TIME, "Computation" "Time outside the parallel runtimes and file I/O: POP's useful time.";
    Io 2 {io::TIME} TIME, "File I/O" "POSIX and stdio calls on files, outside MPI.";
    Io 3 "io_meta_time" TIME, "Metadata" "Opening, closing, seeking, flushing and syncing.";
    Io 3 "io_reading_time" TIME, "Reading" "Calls that read.";
    Io 3 "io_writing_time" TIME, "Writing" "Calls that write.";
    2 "mpi" TIME, "MPI" "Time inside MPI calls, waiting included.";
    3 "mpi_management" TIME, "Management" "Starting and ending MPI, and handling its objects.";
    4 "mpi_init_exit" TIME, "Init/Exit" "Starting MPI, and waiting in MPI_Finalize for the last rank.";
    Replay 5 "mpi_init_completion" TIME, "Initialization Completion" "In MPI_Init, after the first rank has left it.";
    Replay 5 "mpi_finalize_wait" TIME, "Wait at Finalize" "Until the last rank enters MPI_Finalize.";
    4 "mpi_mgmt_comm" TIME, "Communicator" "Making and freeing communicators and topologies.";
    Replay 5 "popmeter_mpi_wait_communicator" TIME, "Wait for New Communicator"
        "Until the last member enters the call.";
    4 "mpi_mgmt_file" TIME, "File" "File calls that move no data.";
    4 "mpi_mgmt_win" TIME, "Window" "Making and freeing windows.";
    Replay 5 "mpi_rma_wait_at_create" TIME, "Wait at Window Create" "Until the last member enters the call.";
    Replay 5 "mpi_rma_wait_at_free" TIME, "Wait at Window Free" "Until the last member enters the call.";
    3 "mpi_synchronization" TIME, "Synchronization" "Calls that only synchronise.";
    4 "mpi_sync_collective" TIME, "Collective" "Barriers.";
    Replay 5 "mpi_barrier_wait" TIME, "Wait at Barrier" "Until the last member enters.";
    Replay 5 "mpi_barrier_completion" TIME, "Barrier Completion" "After the first member has left.";
    4 "mpi_rma_synchronization" TIME, "One-sided" "Synchronising windows.";
    5 "mpi_rma_sync_active" TIME, "Active Target" "Fence, post, start, complete, wait and test.";
    Replay 6 "mpi_rma_sync_late_post" TIME, "Late Post" "In start or complete, until the last target posts.";
    Replay 6 "mpi_rma_early_wait" TIME, "Early Wait" "Until the last origin enters MPI_Win_complete.";
    Replay 7 "mpi_rma_late_complete" TIME, "Late Complete" "The part after the last access.";
    Replay 6 "mpi_rma_wait_at_fence" TIME, "Wait at Fence" "Until the last member enters, if all are there together.";
    Replay 7 "mpi_rma_early_fence" TIME, "Early Fence" "The part until the last access to this rank ends.";
    5 "mpi_rma_sync_passive" TIME, "Passive Target" "Lock, unlock, flush and sync.";
    Replay 6 "mpi_rma_sync_lock_competition" TIME, "Lock Contention" "Until another origin releases the lock.";
    Replay 6 "mpi_rma_sync_wait_for_progress" TIME, "Wait for Progress" "Until the target enters an MPI call.";
    3 "mpi_communication" TIME, "Communication" "Calls that move data between ranks.";
    4 "mpi_point2point" TIME, "Point-to-point" "Sends, receives and probes; starting and completing any request.";
    Replay 5 "mpi_latesender" TIME, "Late Sender" "A receive waits for its send to start.";
    Replay 6 "mpi_latesender_wo" TIME, "Messages in Wrong Order" "A message that was sent earlier is received later.";
    Replay 7 "mpi_lswo_different" TIME, "From different sources" "The two messages come from two ranks.";
    Replay 7 "mpi_lswo_same" TIME, "From same source" "The two messages come from one rank.";
    Replay 5 "mpi_latereceiver" TIME, "Late Receiver" "A send waits for its receive to be posted.";
    Replay 5 "popmeter_mpi_wait_probe" TIME, "Wait at Probe" "A blocking probe waits for a send to start.";
    Replay 5 "popmeter_mpi_wait_nonblocking" TIME, "Wait for Non-blocking Collective"
        "The call that completes it waits for other members to start it.";
    4 "mpi_collective" TIME, "Collective" "Collective calls other than barriers.";
    Replay 5 "mpi_earlyreduce" TIME, "Early Reduce" "The root waits for the last sender.";
    Replay 5 "mpi_earlyscan" TIME, "Early Scan" "Until the last of the lower ranks enters.";
    Replay 5 "mpi_latebroadcast" TIME, "Late Broadcast" "Until the root enters.";
    Replay 5 "mpi_wait_nxn" TIME, "Wait at N x N" "Until the last member enters.";
    Replay 5 "mpi_nxn_completion" TIME, "N x N Completion" "After the first member has left.";
    Replay 5 "popmeter_mpi_wait_alltoallv" TIME, "Wait at Alltoallv"
        "In MPI_Alltoallv and MPI_Alltoallw, until the last member enters that does so before this one leaves.";
    Replay 5 "popmeter_mpi_wait_neighbours" TIME, "Wait for Neighbours" "Until the last source enters the call.";
    4 "mpi_rma_communication" TIME, "One-sided" "Puts, gets and atomic operations.";
    Replay 5 "mpi_rma_comm_late_post" TIME, "Early Transfer" "Until the last target posts.";
    Replay 5 "mpi_rma_comm_lock_competition" TIME, "Lock Contention in Transfer"
        "Until another origin releases the lock.";
    Replay 5 "mpi_rma_comm_wait_for_progress" TIME, "Wait for Progress in Transfer"
        "Until the target enters an MPI call.";
    3 "mpi_io" TIME, "File I/O" "Reading and writing files through MPI.";
    4 "mpi_io_individual" TIME, "Individual" "Reads and writes of one rank.";
    4 "mpi_io_collective" TIME, "Collective" "Reads and writes that all ranks make together.";
    2 "omp_time" TIME, "OpenMP" "Time inside the OpenMP runtime, without the tasks that were run there.";
    3 "omp_management" TIME, "Management" "Starting teams and worksharing constructs.";
    4 "omp_fork" TIME, "Fork" "From the fork until the thread starts on the region's body.";
    3 TASK_MANAGEMENT_METRIC TIME, "Task management" "Creating tasks and handing them to the runtime.";
    3 "omp_synchronization" TIME, "Synchronization" "Barriers, locks and waiting for tasks.";
    4 "omp_barrier" TIME, "Barrier" "Barriers.";
    5 "omp_ebarrier" TIME, "Explicit" "Barrier directives, and those that GCC compiles in the same way.";
    6 "omp_ebarrier_wait" TIME, "Wait at Barrier" "Until the last thread arrives.";
    5 "omp_ibarrier" TIME, "Implicit" "Barriers at the end of regions and constructs. The join is included.";
    6 "omp_ibarrier_wait" TIME, "Wait at Barrier" "Until the last thread arrives.";
    4 "omp_critical" TIME, "Critical" "Entering critical sections, and atomics that take a lock.";
    5 "omp_lock_contention_critical" TIME, "Contention" "Until the previous holder leaves.";
    4 "omp_lock_api" TIME, "Lock API" "Setting, testing and unsetting locks.";
    5 "omp_lock_contention_api" TIME, "Contention" "Until the previous holder releases the lock.";
    4 "omp_ordered" TIME, "Ordered" "Waiting for a turn in an ordered loop.";
    4 "omp_taskwait" TIME, "Task Wait" "Taskwait, the end of a taskgroup or taskloop, and taskyield.";
    1 "overhead" Source::Time(Some(Count::Overhead)), "Overhead"
        "popmeter's own bulk work, such as spilling its log. Its cost per call is not set apart.";
    1 "omp_idle_threads" TIME, "Idle threads" "Workers without a team, at the call path that their master is in.";
    2 "omp_limited_parallelism" TIME, "Limited parallelism" "Workers left out of a region's team.";

    0 LONGEST_COMPUTATION_METRIC Source::Time(Some(Count::LongestComputation)), "OpenMP longest computation"
        "For each execution of an outermost parallel region, the most that one thread computed. On the master.";

    0 "visits" events(Count::Visits), "Visits"
        "Measured calls, regions and instrumented functions. Functions found on the stack have no count.";

    Ending 0 LAST_SEEN_METRIC TIME, "Last seen"
        "Where each thread was when its rank last saved its state, and the time since its last measured event.";

    Samples 0 SAMPLES_METRIC EVENT_SUM, "Samples" "The samples by which computation was placed here.";

    Usage 0 {usage::CPU_TIME} TIME, "CPU time" "For which the thread has had a core in the window. On the root.";
    Usage 0 {usage::CORE_WAIT} TIME, "Waiting for a core" "For which it could have run, but had no core. On the root.";
    Usage 0 {usage::SWITCHES} EVENT_SUM, "Context switches" "How often the thread has lost its core. On the root.";
    Usage 1 {usage::FORCED_SWITCHES} EVENT_SUM, "Forced" "Those in which it could have gone on.";
    Usage 0 {usage::PAGE_FAULTS} EVENT_SUM, "Page faults" "Minor and major ones. On the root.";
    Usage 0 {usage::CORES} EVENT_SUM, "Allowed cores" "How many cores the thread may run on. On the root.";
    Usage 0 {usage::PEAK_MEMORY} BYTE_SUM, "Peak memory" "The rank's most resident memory. On the root and the master.";

    Counters 0 {counter::COVERED_TIME} TIME, "Counted time" "The useful time that the counts of events stand for.";
    Counters 1 {counter::ESTIMATED_TIME} TIME, "Estimated" "Its counts are scaled up from a part that was read.";

    Io 0 {io::OPERATIONS} EVENT_SUM, "File operations" "POSIX and stdio calls on files, outside MPI.";
    Io 1 "popmeter_io_meta_operations" events(Count::FileMetadataOperations), "Metadata" "Calls that move no data.";
    Io 1 "popmeter_io_reads" events(Count::FileReads), "Reads" "Calls that read.";
    Io 1 "popmeter_io_writes" events(Count::FileWrites), "Writes" "Calls that write.";
    Io 0 {io::BYTES_READ} bytes(Count::FileBytesRead), "File bytes read" "By POSIX and stdio calls, outside MPI.";
    Io 0 {io::BYTES_WRITTEN} bytes(Count::FileBytesWritten), "File bytes written"
        "By POSIX and stdio calls, outside MPI.";

    0 EMPTY_POLLS_METRIC events(Count::EmptyPolls), "Empty polls" "Tests and probes that found nothing.";

    0 "syncs" EVENT_SUM, "MPI synchronizations" "MPI operations that carry no data.";
    1 "syncs_p2p" EVENT_SUM, "Point-to-point" "Messages of no bytes.";
    2 "syncs_send" events(Count::EmptySends), "Sends" "Empty messages, where their send starts.";
    Replay 3 "mpi_slr_count" EVENT_SUM, "Late Receivers" "Those that have waited for their receive.";
    2 "syncs_recv" events(Count::EmptyReceives), "Receives" "Empty messages, where their receive completes.";
    Replay 3 "mpi_sls_count" EVENT_SUM, "Late Senders" "Calls that have waited for such a message.";
    Replay 4 "mpi_slswo_count" EVENT_SUM, "Messages in Wrong Order" "While an earlier one was still to be received.";
    1 "syncs_coll" events(Count::EmptyCollectives), "Collective" "Barriers, and collectives without data.";
    1 "syncs_rma" EVENT_SUM, "One-sided" "Calls that synchronise windows.";
    2 "syncs_rma_active" events(Count::RmaActiveSyncs), "Active Target" "Calls of active-target synchronisation.";
    2 "syncs_rma_passive" events(Count::RmaPassiveSyncs), "Passive Target" "Calls of passive-target synchronisation.";

    0 "mpi_rma_pairsync_count" events(Count::RmaPairSyncs), "MPI pair-wise one-sided synchronizations"
        "Partners synchronised with at the close of an active-target epoch.";
    Replay 1 "mpi_rma_pairsync_unneeded_count" EVENT_SUM, "Unneeded" "Partners with no access in that epoch.";

    0 "comms" EVENT_SUM, "MPI communications" "MPI operations that carry data.";
    1 "comms_p2p" EVENT_SUM, "Point-to-point" "Messages with data.";
    2 "comms_send" events(Count::Sends), "Sends" "Messages, where their send starts.";
    Replay 3 "mpi_clr_count" EVENT_SUM, "Late Receivers" "Those that have waited for their receive.";
    2 "comms_recv" events(Count::Receives), "Receives" "Messages, where their receive completes.";
    Replay 3 "mpi_cls_count" EVENT_SUM, "Late Senders" "Calls that have waited for such a message.";
    Replay 4 "mpi_clswo_count" EVENT_SUM, "Messages in Wrong Order" "While an earlier one was still to be received.";
    1 "comms_coll" EVENT_SUM, "Collective" "Collective operations with data, counted by every member.";
    2 "comms_cxch" events(Count::CollectiveExchanges), "Exchange" "The rank both sends and receives.";
    2 "comms_csrc" events(Count::CollectivesAsSource), "As source" "The rank only sends.";
    2 "comms_cdst" events(Count::CollectivesAsDestination), "As destination" "The rank only receives.";
    1 "comms_rma" EVENT_SUM, "One-sided" "One-sided operations, at their origin.";
    2 "comms_rma_puts" events(Count::Puts), "Puts" "Puts.";
    2 "comms_rma_gets" events(Count::Gets), "Gets" "Gets.";
    2 "comms_rma_atomics" events(Count::Atomics), "Atomic operations" "Accumulates, fetches and swaps.";

    0 "mpi_file_ops" EVENT_SUM, "MPI file operations" "Calls on MPI files.";
    1 "mpi_file_iops" events(Count::IndividualFileManagement), "Individual" "File calls of one rank.";
    2 "mpi_file_irops" events(Count::IndividualReads), "Reads" "Individual reads.";
    2 "mpi_file_iwops" events(Count::IndividualWrites), "Writes" "Individual writes.";
    1 "mpi_file_cops" events(Count::CollectiveFileManagement), "Collective" "File calls that all ranks make together.";
    2 "mpi_file_crops" events(Count::CollectiveReads), "Reads" "Collective reads.";
    2 "mpi_file_cwops" events(Count::CollectiveWrites), "Writes" "Collective writes.";

    0 "bytes" BYTE_SUM, "MPI bytes transferred" "Bytes sent plus bytes received.";
    1 "bytes_p2p" BYTE_SUM, "Point-to-point" "Bytes of messages. Each message counts at both ends.";
    2 "bytes_sent" bytes(Count::BytesSent), "Sent" "Bytes of messages, where their send starts.";
    2 "bytes_rcvd" bytes(Count::BytesReceived), "Received" "Bytes that arrived, where their receive completes.";
    1 "bytes_coll" BYTE_SUM, "Collective" "Bytes of collectives, as if each block were one direct message.";
    2 "bytes_cout" bytes(Count::CollectiveBytesOut), "Outgoing" "Bytes given to collectives.";
    2 "bytes_cin" bytes(Count::CollectiveBytesIn), "Incoming" "Bytes taken from collectives.";
    1 "bytes_rma" BYTE_SUM, "One-sided" "Bytes of one-sided operations, at their origin.";
    2 "bytes_put" bytes(Count::BytesPut), "Sent" "Bytes that went to the target.";
    2 "bytes_get" bytes(Count::BytesGot), "Received" "Bytes that came from the target.";

    0 "mpi_file_bytes" BYTE_SUM, "MPI file bytes transferred" "Bytes read and written through MPI.";
    1 "mpi_file_ibytes" BYTE_SUM, "Individual" "Bytes of individual reads and writes.";
    2 "mpi_file_irbytes" bytes(Count::IndividualBytesRead), "Read" "Bytes of individual reads.";
    2 "mpi_file_iwbytes" bytes(Count::IndividualBytesWritten), "Written" "Bytes of individual writes.";
    1 "mpi_file_cbytes" BYTE_SUM, "Collective" "Bytes of collective reads and writes.";
    2 "mpi_file_crbytes" bytes(Count::CollectiveBytesRead), "Read" "Bytes of collective reads.";
    2 "mpi_file_cwbytes" bytes(Count::CollectiveBytesWritten), "Written" "Bytes of collective writes.";

    0 "imbalance" Source::Derived(Imbalance::Any), "Computational imbalance"
        "How far computation in a call path is from its mean over peers.";
    1 "imbalance_above" Source::Derived(Imbalance::Above), "Overload" "Computation above the mean.";
    2 "imbalance_above_single" Source::Derived(Imbalance::Single), "Single participant"
        "Overload of the only peer that computes here.";
    1 "imbalance_below" Source::Derived(Imbalance::Below), "Underload" "Computation missing to reach the mean.";
    2 "imbalance_below_bypass" Source::Derived(Imbalance::Bypass), "Non-participation"
        "Underload of peers that do not compute here.";
    3 "imbalance_below_singularity" Source::Derived(Imbalance::Singularity), "Singularity"
        "Non-participation where only one peer computes.";

    Replay 0 WAITS_METRIC EVENT_SUM, "MPI waits" "Instances of all MPI wait states.";

    WholeRun 0 IDEAL TIME, "Time on an ideal network"
        "A master's time with no latency and unlimited bandwidth. Large and synchronous sends wait for their receive.";
    WholeRun 0 IDEAL_EAGER TIME, "Time on an ideal network, all sends eager" "The same, but no send waits.";
    WholeRun 0 IDEAL_OUTSIDE_REGIONS TIME, "Time on an ideal network outside parallel regions"
        "Like the first, but MPI calls in parallel regions keep their length.";

    Path 0 "critical_path" TIME, "Critical path"
        "Time on the chain of activities, without waiting, that has set the runtime.";
    Path 1 "critical_path_imbalance" Source::CriticalImbalance, "Imbalance"
        "Its excess over the mean time that threads work in the call path.";

    Replay 0 "delay" TIME, "Delay costs" "Waiting, charged to the call path and the thread that have caused it.";
    Replay 1 "delay_mpi" TIME, "MPI" "Costs of waiting in MPI.";
    Replay 2 "delay_p2p" TIME, "Point-to-point" "Costs of waiting for messages.";
    Replay 3 "delay_latesender_aggregate" TIME, "Late Sender" "Costs of Late Senders.";
    Replay 4 "delay_latesender" TIME, "Short-term" "Waiting that it has caused directly.";
    Path 4 "delay_latesender_longterm" TIME, "Long-term" "Further waiting that has followed from that.";
    Replay 3 "delay_latereceiver_aggregate" TIME, "Late Receiver" "Costs of Late Receivers.";
    Replay 4 "delay_latereceiver" TIME, "Short-term" "Waiting that it has caused directly.";
    Path 4 "delay_latereceiver_longterm" TIME, "Long-term" "Further waiting that has followed from that.";
    Replay 2 "delay_collective" TIME, "Collective" "Costs of waiting in collective calls.";
    Replay 3 "delay_barrier_aggregate" TIME, "Wait at Barrier" "Costs of waiting in barriers.";
    Replay 4 "delay_barrier" TIME, "Short-term" "Waiting that it has caused directly.";
    Path 4 "delay_barrier_longterm" TIME, "Long-term" "Further waiting that has followed from that.";
    Replay 3 "delay_n2n_aggregate" TIME, "Wait at N x N" "Costs of Wait at N x N.";
    Replay 4 "delay_n2n" TIME, "Short-term" "Waiting that it has caused directly.";
    Path 4 "delay_n2n_longterm" TIME, "Long-term" "Further waiting that has followed from that.";
    Replay 3 "delay_12n_aggregate" TIME, "Late Broadcast" "Costs of Late Broadcasts.";
    Replay 4 "delay_12n" TIME, "Short-term" "Waiting that it has caused directly.";
    Path 4 "delay_12n_longterm" TIME, "Long-term" "Further waiting that has followed from that.";
    Replay 3 "delay_n21_aggregate" TIME, "Early Reduce" "Costs of Early Reduces.";
    Replay 4 "delay_n21" TIME, "Short-term" "Waiting that it has caused directly.";
    Path 4 "delay_n21_longterm" TIME, "Long-term" "Further waiting that has followed from that.";
    Replay 2 "popmeter_delay_other_aggregate" TIME, "Other" "Costs of all other MPI wait states.";
    Replay 3 "popmeter_delay_other" TIME, "Short-term" "Waiting that it has caused directly.";
    Path 3 "popmeter_delay_other_longterm" TIME, "Long-term" "Further waiting that has followed from that.";
    Replay 1 "delay_omp" TIME, "OpenMP" "Costs of waiting in OpenMP.";
    Replay 2 "delay_ompbarrier_aggregate" TIME, "Wait at Barrier" "Costs of waiting in barriers.";
    Replay 3 "delay_ompbarrier" TIME, "Short-term" "Waiting that it has caused directly.";
    Path 3 "delay_ompbarrier_longterm" TIME, "Long-term" "Further waiting that has followed from that.";
    Replay 2 "delay_ompidle_aggregate" TIME, "Thread Idleness" "Costs of idle workers.";
    Replay 3 "delay_ompidle" TIME, "Short-term" "Waiting that it has caused directly.";
    Path 3 "delay_ompidle_longterm" TIME, "Long-term" "Further waiting that has followed from that.";
};
