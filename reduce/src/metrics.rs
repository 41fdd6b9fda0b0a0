//! The metric tree. Names and nesting are Scalasca's, so that Cube and its advisor know them.

use std::collections::HashMap;
use std::sync::LazyLock;

use popmeter_cube::{Metric, Storage, ValueType};
use popmeter_pop::convention::{EMPTY_POLLS_METRIC, LONGEST_COMPUTATION_METRIC, TASK_MANAGEMENT_METRIC};
use popmeter_profile::{Class, Count};

use crate::imbalance::Imbalance;

/// A place in [`TABLE`].
pub type MetricId = u16;

/// Where a metric's own part comes from. Its children's parts are added to that.
#[derive(Clone, Copy)]
pub enum Source {
    Time(Option<Count>),
    Occurrences(Option<Count>),
    Bytes(Option<Count>),
    /// Worked out from a whole row of `comp`, children's parts included.
    Derived(Imbalance),
}

pub struct Definition {
    depth: u8,
    pub name: &'static str,
    pub source: Source,
    title: &'static str,
    description: &'static str,
}

macro_rules! table {
    ($($depth:literal $name:tt $source:expr, $title:literal $description:literal;)*) => {
        &[$(Definition { depth: $depth, name: $name, source: $source, title: $title, description: $description },)*]
    };
}

const fn events(count: Count) -> Source {
    Source::Occurrences(Some(count))
}

const fn bytes(count: Count) -> Source {
    Source::Bytes(Some(count))
}

const TIME: Source = Source::Time(None);
const EVENT_SUM: Source = Source::Occurrences(None);
const BYTE_SUM: Source = Source::Bytes(None);

/// In pre-order: depth, unique name, source, title, description.
pub static TABLE: &[Definition] = table! {
    0 "time" TIME, "Time" "Wall-clock time for which threads were held.";
    1 "execution" TIME, "Execution" "Time spent running the program.";
    2 "comp" TIME, "Computation" "Time outside the parallel runtimes: POP's useful time.";
    2 "mpi" TIME, "MPI" "Time inside MPI calls, waiting included.";
    3 "mpi_management" TIME, "Management" "Starting and ending MPI, and handling its objects.";
    4 "mpi_init_exit" TIME, "Init/Exit" "Starting MPI, and waiting in MPI_Finalize for the last rank.";
    4 "mpi_mgmt_comm" TIME, "Communicator" "Making and freeing communicators and topologies.";
    4 "mpi_mgmt_file" TIME, "File" "File calls that move no data.";
    4 "mpi_mgmt_win" TIME, "Window" "Making and freeing windows.";
    3 "mpi_synchronization" TIME, "Synchronization" "Calls that only synchronise.";
    4 "mpi_sync_collective" TIME, "Collective" "Barriers.";
    4 "mpi_rma_synchronization" TIME, "One-sided" "Synchronising windows.";
    5 "mpi_rma_sync_active" TIME, "Active Target" "Fence, post, start, complete, wait and test.";
    5 "mpi_rma_sync_passive" TIME, "Passive Target" "Lock, unlock, flush and sync.";
    3 "mpi_communication" TIME, "Communication" "Calls that move data between ranks.";
    4 "mpi_point2point" TIME, "Point-to-point" "Sends, receives and probes; starting and completing any request.";
    4 "mpi_collective" TIME, "Collective" "Collective calls other than barriers.";
    4 "mpi_rma_communication" TIME, "One-sided" "Puts, gets and atomic operations.";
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
    1 "overhead" TIME, "Overhead" "popmeter's own bulk work. Its cost per call is not set apart.";
    1 "omp_idle_threads" TIME, "Idle threads" "Workers without a team, at the call path that their master is in.";
    2 "omp_limited_parallelism" TIME, "Limited parallelism" "Workers left out of a region's team.";

    0 LONGEST_COMPUTATION_METRIC Source::Time(Some(Count::LongestComputation)), "OpenMP longest computation"
        "For each execution of an outermost parallel region, the most that one thread computed. On the master.";

    0 "visits" events(Count::Visits), "Visits" "Measured calls. Functions found on the stack have no count.";

    0 EMPTY_POLLS_METRIC events(Count::EmptyPolls), "Empty polls" "Tests and probes that found nothing.";

    0 "syncs" EVENT_SUM, "MPI synchronizations" "MPI operations that carry no data.";
    1 "syncs_p2p" EVENT_SUM, "Point-to-point" "Messages of no bytes.";
    2 "syncs_send" events(Count::EmptySends), "Sends" "Empty messages, where their send starts.";
    2 "syncs_recv" events(Count::EmptyReceives), "Receives" "Empty messages, where their receive completes.";
    1 "syncs_coll" events(Count::EmptyCollectives), "Collective" "Barriers, and collectives without data.";
    1 "syncs_rma" EVENT_SUM, "One-sided" "Calls that synchronise windows.";
    2 "syncs_rma_active" events(Count::RmaActiveSyncs), "Active Target" "Calls of active-target synchronisation.";
    2 "syncs_rma_passive" events(Count::RmaPassiveSyncs), "Passive Target" "Calls of passive-target synchronisation.";

    0 "mpi_rma_pairsync_count" events(Count::RmaPairSyncs), "MPI pair-wise one-sided synchronizations"
        "Partners synchronised with at the close of an active-target epoch.";

    0 "comms" EVENT_SUM, "MPI communications" "MPI operations that carry data.";
    1 "comms_p2p" EVENT_SUM, "Point-to-point" "Messages with data.";
    2 "comms_send" events(Count::Sends), "Sends" "Messages, where their send starts.";
    2 "comms_recv" events(Count::Receives), "Receives" "Messages, where their receive completes.";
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
};

fn definitions() -> impl Iterator<Item = (MetricId, &'static Definition)> {
    (0..).zip(TABLE)
}

pub fn named(name: &str) -> MetricId {
    static IDS: LazyLock<HashMap<&str, MetricId>> =
        LazyLock::new(|| definitions().map(|(id, metric)| (metric.name, id)).collect());
    IDS[name]
}

fn parent(id: MetricId) -> Option<MetricId> {
    (0..id).rfind(|&earlier| TABLE[earlier as usize].depth < TABLE[id as usize].depth)
}

/// Every metric whose row needs a value measured for `id`: itself, its ancestors, and those derived from it.
pub fn fed_by(id: MetricId) -> &'static [MetricId] {
    static FED: LazyLock<Vec<Vec<MetricId>>> = LazyLock::new(|| {
        let derived =
            || definitions().filter(|(_, metric)| matches!(metric.source, Source::Derived(_))).map(|(id, _)| id);
        let fed = |id| {
            std::iter::successors(Some(id), |&id| parent(id)).chain(derived().filter(move |_| id == named("comp")))
        };
        definitions().map(|(id, _)| fed(id).collect()).collect()
    });
    &FED[id as usize]
}

pub fn of_counts() -> impl Iterator<Item = (MetricId, Count)> {
    definitions().filter_map(|(id, metric)| match metric.source {
        Source::Time(count) | Source::Occurrences(count) | Source::Bytes(count) => Some((id, count?)),
        Source::Derived(_) => None,
    })
}

/// The metric for a call's time, and the role that Score-P gives such a call.
fn classify(class: Class) -> (&'static str, &'static str) {
    match class {
        Class::InitExit => ("mpi_init_exit", "function"),
        Class::CommManagement => ("mpi_mgmt_comm", "function"),
        Class::FileManagement => ("mpi_mgmt_file", "file io metadata"),
        Class::WindowManagement => ("mpi_mgmt_win", "function"),
        Class::Barrier => ("mpi_sync_collective", "barrier"),
        Class::RmaActive => ("mpi_rma_sync_active", "function"),
        Class::RmaPassive => ("mpi_rma_sync_passive", "function"),
        Class::PointToPoint => ("mpi_point2point", "point2point"),
        Class::Request => ("mpi_point2point", "function"),
        Class::OneToAll => ("mpi_collective", "one2all"),
        Class::AllToOne => ("mpi_collective", "all2one"),
        Class::AllToAll => ("mpi_collective", "all2all"),
        Class::OtherCollective => ("mpi_collective", "other collective"),
        Class::RmaTransfer => ("mpi_rma_communication", "rma"),
        Class::RmaAtomic => ("mpi_rma_communication", "atomic"),
        Class::FileIndividual => ("mpi_io_individual", "file io"),
        Class::FileCollective => ("mpi_io_collective", "file io"),
        Class::OtherMpi => ("mpi", "function"),
        Class::Parallel | Class::Body => ("omp_fork", "parallel"),
        Class::Task => ("comp", "task"),
        Class::TaskCreation => (TASK_MANAGEMENT_METRIC, "task create"),
        Class::Worksharing => ("omp_management", "workshare"),
        Class::ExplicitBarrier => ("omp_ebarrier", "barrier"),
        Class::ImplicitBarrier => ("omp_ibarrier", "implicit barrier"),
        Class::Critical => ("omp_critical", "critical"),
        Class::Lock => ("omp_lock_api", "wrapper"),
        Class::Ordered => ("omp_ordered", "ordered"),
        Class::Taskwait => ("omp_taskwait", "taskwait"),
    }
}

pub fn of_time(class: Class) -> MetricId {
    named(classify(class).0)
}

/// The metric for the part of a construct's time that was spent waiting for another thread.
pub fn of_waiting(class: Class) -> Option<MetricId> {
    Some(named(match class {
        Class::ExplicitBarrier => "omp_ebarrier_wait",
        Class::ImplicitBarrier => "omp_ibarrier_wait",
        Class::Critical => "omp_lock_contention_critical",
        Class::Lock => "omp_lock_contention_api",
        _ => return None,
    }))
}

pub fn role(class: Class) -> &'static str {
    classify(class).1
}

/// The metrics as Cube defines them, and the index that each has there. OpenMP's are declared only if it was seen.
pub fn to_cube(with_openmp: bool) -> (Vec<Metric>, Vec<usize>) {
    let declared: Vec<_> = definitions().filter(|(_, metric)| with_openmp || !is_openmp(metric)).collect();
    let indexes: Vec<_> = definitions().map(|(id, _)| declared.partition_point(|&(earlier, _)| earlier < id)).collect();
    let define = |(id, metric): (MetricId, &Definition)| {
        let (unit, value_type) = match metric.source {
            Source::Time(_) | Source::Derived(_) => ("sec", ValueType::Double),
            Source::Occurrences(_) => ("occ", ValueType::COUNT),
            Source::Bytes(_) => ("bytes", ValueType::COUNT),
        };
        Metric {
            parent: parent(id).map(|parent| indexes[parent as usize]),
            name: metric.name.into(),
            title: metric.title.into(),
            unit: unit.into(),
            description: metric.description.into(),
            value_type,
            storage: Storage::Exclusive,
        }
    };
    (declared.into_iter().map(define).collect(), indexes)
}

pub fn is_openmp(metric: &Definition) -> bool {
    metric.name.trim_start_matches("popmeter_").starts_with("omp_")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_count_has_exactly_one_metric() {
        let mut counts: Vec<_> =
            of_counts().map(|(_, count)| count as usize).chain([Count::Waiting as usize]).collect();
        counts.sort();
        assert_eq!(counts, (0..Count::LEN).collect::<Vec<_>>());
    }
}
