//! The metric tree: one row for each metric. Names and nesting are Scalasca's, so that Cube and its advisor know them.
//!
//! A row gives, in this order:
//!
//! 1. the variant of [`Metric`], and the unique name that profiles store, which must never change;
//! 2. `root` and a [`Unit`], or `below` and the parent, whose unit it shares;
//! 3. optionally `needs` and a [`Requirement`], which holds for the metrics below it as well;
//! 4. the title and the description that Cube and the explorer show.
//!
//! The rows are in pre-order (a parent, then all that is below it), which is checked at compile time.

use super::properties::{Requirement, Unit};
use crate::paradigm::Paradigm;

#[derive(Clone, Copy)]
pub(super) enum TreePosition {
    Root(Unit),
    Below(Metric),
}

/// One row of the table.
pub(super) struct MetricRow {
    pub name: &'static str,
    pub position: TreePosition,
    pub requirements: &'static [Requirement],
    pub title: &'static str,
    pub description: &'static str,
}

macro_rules! metrics {
    ($($id:ident $name:literal $(root $unit:ident)? $(below $parent:ident)? $(, needs $need:ident $(($of:expr))?)?:
        $title:literal $description:literal;)*) => {
        declare_enum! {
            /// A metric that popmeter knows by name. Hardware events are not among them, as the user chooses those.
            #[repr(u16)]
            pub enum Metric {
                $(#[doc = $description] $id,)*
            }
        }

        /// Indexed by [`Metric`].
        pub(super) static ROWS: [MetricRow; Metric::COUNT] = [$(MetricRow {
            name: $name,
            position: $(TreePosition::Root(Unit::$unit))? $(TreePosition::Below(Metric::$parent))?,
            requirements: &[$(Requirement::$need $(($of))?)?],
            title: $title,
            description: $description,
        },)*];
    };
}

metrics! {
    Time "time" root Seconds: "Time" "Wall-clock time for which threads were held.";
    Execution "execution" below Time: "Execution" "Time spent running the program.";
    Computation "comp" below Execution:
        "Computation" "Time outside the parallel runtimes and file I/O: POP's useful time.";
    Io "io_time" below Execution, needs Paradigm(Paradigm::Io):
        "File I/O" "POSIX and stdio calls on files, outside MPI.";
    IoMetadata "io_meta_time" below Io: "Metadata" "Opening, closing, seeking, flushing and syncing.";
    IoReading "io_reading_time" below Io: "Reading" "Calls that read.";
    IoWriting "io_writing_time" below Io: "Writing" "Calls that write.";
    GpuComputation "popmeter_gpu_computation" below Execution, needs Devices:
        "GPU computation" "Kernels on devices, summed over streams, below the call that has launched them.";
    CudaKernels "cuda_kernel_executions" below GpuComputation, needs Paradigm(Paradigm::Cuda):
        "CUDA kernels" "Kernels that were launched through CUDA.";
    OpenClKernels "opencl_kernel_executions" below GpuComputation, needs Paradigm(Paradigm::OpenCl):
        "OpenCL kernels" "Kernels that were launched through OpenCL.";
    GpuTransfers "popmeter_gpu_transfers" below Execution, needs Devices:
        "GPU transfers" "Copies and memsets on devices, summed over streams, below the call that has launched them.";
    GpuCollectives "popmeter_gpu_collectives" below GpuTransfers:
        "NCCL" "NCCL's kernels, which move data between devices and spin while they wait.";
    Mpi "mpi" below Execution: "MPI" "Time inside MPI calls, waiting included.";
    MpiManagement "mpi_management" below Mpi: "Management" "Starting and ending MPI, and handling its objects.";
    MpiInitExit "mpi_init_exit" below MpiManagement:
        "Init/Exit" "Starting MPI, and waiting in MPI_Finalize for the last rank.";
    InitCompletion "mpi_init_completion" below MpiInitExit, needs Replay:
        "Initialization Completion" "In MPI_Init, after the first rank has left it.";
    WaitAtFinalize "mpi_finalize_wait" below MpiInitExit, needs Replay:
        "Wait at Finalize" "Until the last rank enters MPI_Finalize.";
    MpiCommunicatorManagement "mpi_mgmt_comm" below MpiManagement:
        "Communicator" "Making and freeing communicators and topologies.";
    WaitForNewCommunicator "popmeter_mpi_wait_communicator" below MpiCommunicatorManagement, needs Replay:
        "Wait for New Communicator" "Until the last member enters the call.";
    MpiFileManagement "mpi_mgmt_file" below MpiManagement: "File" "File calls that move no data.";
    MpiWindowManagement "mpi_mgmt_win" below MpiManagement: "Window" "Making and freeing windows.";
    WaitAtWindowCreate "mpi_rma_wait_at_create" below MpiWindowManagement, needs Replay:
        "Wait at Window Create" "Until the last member enters the call.";
    WaitAtWindowFree "mpi_rma_wait_at_free" below MpiWindowManagement, needs Replay:
        "Wait at Window Free" "Until the last member enters the call.";
    MpiSynchronization "mpi_synchronization" below Mpi: "Synchronization" "Calls that only synchronise.";
    MpiBarrier "mpi_sync_collective" below MpiSynchronization: "Collective" "Barriers.";
    WaitAtBarrier "mpi_barrier_wait" below MpiBarrier, needs Replay: "Wait at Barrier" "Until the last member enters.";
    BarrierCompletion "mpi_barrier_completion" below MpiBarrier, needs Replay:
        "Barrier Completion" "After the first member has left.";
    MpiRmaSynchronization "mpi_rma_synchronization" below MpiSynchronization: "One-sided" "Synchronising windows.";
    MpiRmaActive "mpi_rma_sync_active" below MpiRmaSynchronization:
        "Active Target" "Fence, post, start, complete, wait and test.";
    LatePost "mpi_rma_sync_late_post" below MpiRmaActive, needs Replay:
        "Late Post" "In start or complete, until the last target posts.";
    EarlyWait "mpi_rma_early_wait" below MpiRmaActive, needs Replay:
        "Early Wait" "Until the last origin enters MPI_Win_complete.";
    LateComplete "mpi_rma_late_complete" below EarlyWait: "Late Complete" "The part after the last access.";
    WaitAtFence "mpi_rma_wait_at_fence" below MpiRmaActive, needs Replay:
        "Wait at Fence" "Until the last member enters, if all are there together.";
    EarlyFence "mpi_rma_early_fence" below WaitAtFence:
        "Early Fence" "The part until the last access to this rank ends.";
    MpiRmaPassive "mpi_rma_sync_passive" below MpiRmaSynchronization: "Passive Target" "Lock, unlock, flush and sync.";
    LockContention "mpi_rma_sync_lock_competition" below MpiRmaPassive, needs Replay:
        "Lock Contention" "Until another origin releases the lock.";
    WaitForProgress "mpi_rma_sync_wait_for_progress" below MpiRmaPassive, needs Replay:
        "Wait for Progress" "Until the target enters an MPI call.";
    MpiCommunication "mpi_communication" below Mpi: "Communication" "Calls that move data between ranks.";
    MpiPointToPoint "mpi_point2point" below MpiCommunication:
        "Point-to-point" "Sends, receives and probes; starting and completing any request.";
    LateSender "mpi_latesender" below MpiPointToPoint, needs Replay:
        "Late Sender" "A receive waits for its send to start.";
    WrongOrder "mpi_latesender_wo" below LateSender:
        "Messages in Wrong Order" "A message that was sent earlier is received later.";
    WrongOrderDifferentSource "mpi_lswo_different" below WrongOrder:
        "From different sources" "The two messages come from two ranks.";
    WrongOrderSameSource "mpi_lswo_same" below WrongOrder: "From same source" "The two messages come from one rank.";
    LateReceiver "mpi_latereceiver" below MpiPointToPoint, needs Replay:
        "Late Receiver" "A send waits for its receive to be posted.";
    WaitAtProbe "popmeter_mpi_wait_probe" below MpiPointToPoint, needs Replay:
        "Wait at Probe" "A blocking probe waits for a send to start.";
    WaitInPollingLoop "popmeter_mpi_wait_polling" below MpiPointToPoint, needs Replay:
        "Wait in Polling Loop" "A loop that only tests or probes waits for the other side to start.";
    WaitForNonBlockingCollective "popmeter_mpi_wait_nonblocking" below MpiPointToPoint, needs Replay:
        "Wait for Non-blocking Collective" "The call that completes it waits for other members to start it.";
    MpiCollective "mpi_collective" below MpiCommunication: "Collective" "Collective calls other than barriers.";
    EarlyReduce "mpi_earlyreduce" below MpiCollective, needs Replay:
        "Early Reduce" "The root waits for the last sender.";
    EarlyScan "mpi_earlyscan" below MpiCollective, needs Replay:
        "Early Scan" "Until the last of the lower ranks enters.";
    LateBroadcast "mpi_latebroadcast" below MpiCollective, needs Replay: "Late Broadcast" "Until the root enters.";
    WaitAtNxN "mpi_wait_nxn" below MpiCollective, needs Replay: "Wait at N x N" "Until the last member enters.";
    NxNCompletion "mpi_nxn_completion" below MpiCollective, needs Replay:
        "N x N Completion" "After the first member has left.";
    WaitAtAlltoallv "popmeter_mpi_wait_alltoallv" below MpiCollective, needs Replay: "Wait at Alltoallv"
        "In MPI_Alltoallv and MPI_Alltoallw, until the last member enters that does so before this one leaves.";
    WaitForNeighbours "popmeter_mpi_wait_neighbours" below MpiCollective, needs Replay:
        "Wait for Neighbours" "Until the last source enters the call.";
    MpiRmaCommunication "mpi_rma_communication" below MpiCommunication: "One-sided" "Puts, gets and atomic operations.";
    EarlyTransfer "mpi_rma_comm_late_post" below MpiRmaCommunication, needs Replay:
        "Early Transfer" "Until the last target posts.";
    LockContentionInTransfer "mpi_rma_comm_lock_competition" below MpiRmaCommunication, needs Replay:
        "Lock Contention in Transfer" "Until another origin releases the lock.";
    WaitForProgressInTransfer "mpi_rma_comm_wait_for_progress" below MpiRmaCommunication, needs Replay:
        "Wait for Progress in Transfer" "Until the target enters an MPI call.";
    MpiIo "mpi_io" below Mpi: "File I/O" "Reading and writing files through MPI.";
    MpiIoIndividual "mpi_io_individual" below MpiIo: "Individual" "Reads and writes of one rank.";
    MpiIoCollective "mpi_io_collective" below MpiIo: "Collective" "Reads and writes that all ranks make together.";
    Omp "omp_time" below Execution, needs Paradigm(Paradigm::OpenMp):
        "OpenMP" "Time inside the OpenMP runtime, without the tasks that were run there.";
    OmpManagement "omp_management" below Omp: "Management" "Starting teams and worksharing constructs.";
    OmpFork "omp_fork" below OmpManagement: "Fork" "From the fork until the thread starts on the region's body.";
    OmpTaskManagement "popmeter_omp_task_management" below Omp:
        "Task management" "Creating tasks and handing them to the runtime.";
    OmpSynchronization "omp_synchronization" below Omp: "Synchronization" "Barriers, locks and waiting for tasks.";
    OmpBarrier "omp_barrier" below OmpSynchronization: "Barrier" "Barriers.";
    OmpExplicitBarrier "omp_ebarrier" below OmpBarrier:
        "Explicit" "Barrier directives, and those that GCC compiles in the same way.";
    OmpExplicitBarrierWait "omp_ebarrier_wait" below OmpExplicitBarrier:
        "Wait at Barrier" "Until the last thread arrives.";
    OmpImplicitBarrier "omp_ibarrier" below OmpBarrier:
        "Implicit" "Barriers at the end of regions and constructs. The join is included.";
    OmpImplicitBarrierWait "omp_ibarrier_wait" below OmpImplicitBarrier:
        "Wait at Barrier" "Until the last thread arrives.";
    OmpCritical "omp_critical" below OmpSynchronization:
        "Critical" "Entering critical sections, and atomics that take a lock.";
    OmpCriticalContention "omp_lock_contention_critical" below OmpCritical:
        "Contention" "Until the previous holder leaves.";
    OmpLockApi "omp_lock_api" below OmpSynchronization: "Lock API" "Setting, testing and unsetting locks.";
    OmpLockApiContention "omp_lock_contention_api" below OmpLockApi:
        "Contention" "Until the previous holder releases the lock.";
    OmpOrdered "omp_ordered" below OmpSynchronization: "Ordered" "Waiting for a turn in an ordered loop.";
    OmpTaskwait "omp_taskwait" below OmpSynchronization:
        "Task Wait" "Taskwait, the end of a taskgroup or taskloop, and taskyield.";
    OmpFlush "omp_flush" below Omp, needs OtherTool: "Flush" "Flush directives.";
    OmpTarget "omp_target_time" below Omp, needs OtherTool: "Target" "Offloading to a device.";
    ThreadWait "popmeter_thread_wait" below Execution, needs ThreadPool:
        "Waiting for threads" "A master that is blocked or spins, in a rank with a pool of threads outside OpenMP.";
    Pthread "pthread_time" below Execution, needs OtherTool: "POSIX threads" "Time inside calls of POSIX threads.";
    Shmem "shmem_time" below Execution, needs OtherTool: "SHMEM" "Time inside calls of SHMEM.";
    Cuda "cuda_time" below Execution, needs Paradigm(Paradigm::Cuda): "CUDA" "The host's time inside calls of CUDA.";
    CudaSetup "cuda_setup" below Cuda: "Setup" "Handling contexts, modules, streams, events, graphs and memory.";
    CudaMemory "popmeter_cuda_memory" below CudaSetup: "Memory" "Allocating, freeing and registering memory.";
    CudaCopies "cuda_comm" below Cuda: "Copies" "Calls that copy or fill memory, with their waiting for kernels.";
    CudaSynchronization "cuda_sync" below Cuda: "Synchronization" "Waiting for a device, a stream or an event.";
    CudaLaunches "cuda_kernel_launches" below Cuda: "Launches" "Launching kernels and graphs.";
    Hip "hip_time" below Execution, needs OtherTool: "HIP" "Time inside calls of HIP.";
    OpenCl "opencl_time" below Execution, needs Paradigm(Paradigm::OpenCl):
        "OpenCL" "The host's time inside calls of OpenCL.";
    OpenClSetup "opencl_setup" below OpenCl: "Setup" "Building programs, and handling contexts, queues and memory.";
    OpenClMemory "popmeter_opencl_memory" below OpenClSetup: "Memory" "Creating and releasing buffers and images.";
    OpenClCopies "opencl_comm" below OpenCl: "Copies" "Calls that copy, fill or map memory, with their waiting for kernels.";
    OpenClSynchronization "opencl_sync" below OpenCl: "Synchronization" "Flushing and finishing queues, and waiting for events.";
    OpenClLaunches "opencl_kernel_launches" below OpenCl: "Launches" "Enqueuing kernels.";
    OpenAcc "openacc_time" below Execution, needs OtherTool: "OpenACC" "Time inside calls of OpenACC.";
    Overhead "overhead" below Time:
        "Overhead" "popmeter's own bulk work, such as spilling its log. Its cost per call is not set apart.";
    OmpIdleThreads "omp_idle_threads" below Time, needs Paradigm(Paradigm::OpenMp):
        "Idle threads" "Workers without a team, and idle threads of a pool, at the call path that their master is in.";
    OmpLimitedParallelism "omp_limited_parallelism" below OmpIdleThreads:
        "Limited parallelism" "Workers left out of a region's team.";

    OmpLongestComputation "popmeter_omp_longest_computation" root Seconds, needs Paradigm(Paradigm::OpenMp):
        "OpenMP longest computation"
        "For each execution of an outermost parallel region, the most that one thread computed. On the master.";

    GpuTime "popmeter_gpu_time" root Seconds, needs Devices: "GPU activity"
        "What each device does while its rank's master is in a call path. Work that overlaps counts once.";
    GpuBusy "popmeter_gpu_busy" below GpuTime: "Busy" "The union of all kernels, copies and memsets.";
    GpuInKernels "popmeter_gpu_in_kernels" below GpuBusy: "In kernels" "The union of all kernels but NCCL's.";
    GpuIdle "idle_gpus" below GpuTime: "Idle" "The rest of the master's time.";
    GpuBytes "popmeter_gpu_bytes" root Bytes, needs Devices: "GPU bytes transferred" "Bytes of copies and memsets.";

    Visits "visits" root Occurrences:
        "Visits" "Measured calls, regions and instrumented functions. Functions found on the stack have no count.";

    LastSeen "popmeter_last_seen" root Seconds, needs CutShort: "Last seen"
        "Where each thread was when its rank last saved its state, and the time since its last measured event.";

    Samples "popmeter_samples" root Occurrences, needs Samples:
        "Samples" "The samples by which computation was placed here.";

    CpuTime "popmeter_cpu_time" root Seconds, needs OsUsage:
        "CPU time" "For which the thread has had a core in the window. On the root.";
    KernelTime "popmeter_kernel_time" below CpuTime, needs KernelTime:
        "In the kernel" "The part in system calls and page faults, as the kernel estimates it from its timer ticks.";
    CoreWait "popmeter_core_wait" root Seconds, needs OsUsage:
        "Waiting for a core" "For which it could have run, but had no core. On the root.";
    ContextSwitches "popmeter_context_switches" root Occurrences, needs OsUsage:
        "Context switches" "How often the thread has lost its core. On the root.";
    ForcedContextSwitches "popmeter_forced_context_switches" below ContextSwitches:
        "Forced" "Those in which it could have gone on.";
    PageFaults "popmeter_page_faults" root Occurrences, needs OsUsage:
        "Page faults" "Minor and major ones. On the root.";
    AllowedCores "popmeter_allowed_cores" root Occurrences, needs OsUsage:
        "Allowed cores" "How many cores the thread may run on. On the root.";
    PeakMemory "popmeter_peak_memory" root Bytes, needs OsUsage:
        "Peak memory" "The rank's most resident memory. On the root and the master.";

    CountedTime "popmeter_counted_time" root Seconds, needs Counters:
        "Counted time" "The useful time that the counts of events stand for.";
    EstimatedTime "popmeter_estimated_time" below CountedTime:
        "Estimated" "Its counts are scaled up from a part that was read.";

    IoOperations "popmeter_io_operations" root Occurrences, needs Paradigm(Paradigm::Io):
        "File operations" "POSIX and stdio calls on files, outside MPI.";
    IoMetadataOperations "popmeter_io_meta_operations" below IoOperations: "Metadata" "Calls that move no data.";
    IoReads "popmeter_io_reads" below IoOperations: "Reads" "Calls that read.";
    IoWrites "popmeter_io_writes" below IoOperations: "Writes" "Calls that write.";
    IoBytesRead "io_bytes_read" root Bytes, needs Paradigm(Paradigm::Io):
        "File bytes read" "By POSIX and stdio calls, outside MPI.";
    IoBytesWritten "io_bytes_written" root Bytes, needs Paradigm(Paradigm::Io):
        "File bytes written" "By POSIX and stdio calls, outside MPI.";

    EmptyPolls "popmeter_empty_polls" root Occurrences: "Empty polls" "Tests and probes that found nothing.";
    WaitingPolls "popmeter_waiting_polls" below EmptyPolls, needs PollingLoops:
        "In polling loops" "Those of loops that did nothing but wait.";

    Syncs "syncs" root Occurrences: "MPI synchronizations" "MPI operations that carry no data.";
    SyncsPointToPoint "syncs_p2p" below Syncs: "Point-to-point" "Messages of no bytes.";
    SyncsSend "syncs_send" below SyncsPointToPoint: "Sends" "Empty messages, where their send starts.";
    EmptyLateReceivers "mpi_slr_count" below SyncsSend, needs Replay:
        "Late Receivers" "Those that have waited for their receive.";
    SyncsReceive "syncs_recv" below SyncsPointToPoint: "Receives" "Empty messages, where their receive completes.";
    EmptyLateSenders "mpi_sls_count" below SyncsReceive, needs Replay:
        "Late Senders" "Calls that have waited for such a message.";
    EmptyLateSendersWrongOrder "mpi_slswo_count" below EmptyLateSenders:
        "Messages in Wrong Order" "While an earlier one was still to be received.";
    SyncsCollective "syncs_coll" below Syncs: "Collective" "Barriers, and collectives without data.";
    SyncsRma "syncs_rma" below Syncs: "One-sided" "Calls that synchronise windows.";
    SyncsRmaActive "syncs_rma_active" below SyncsRma: "Active Target" "Calls of active-target synchronisation.";
    SyncsRmaPassive "syncs_rma_passive" below SyncsRma: "Passive Target" "Calls of passive-target synchronisation.";

    RmaPairSyncs "mpi_rma_pairsync_count" root Occurrences:
        "MPI pair-wise one-sided synchronizations" "Partners synchronised with at the close of an active-target epoch.";
    UnneededRmaPairSyncs "mpi_rma_pairsync_unneeded_count" below RmaPairSyncs, needs Replay:
        "Unneeded" "Partners with no access in that epoch.";

    Comms "comms" root Occurrences: "MPI communications" "MPI operations that carry data.";
    CommsPointToPoint "comms_p2p" below Comms: "Point-to-point" "Messages with data.";
    CommsSend "comms_send" below CommsPointToPoint: "Sends" "Messages, where their send starts.";
    LateReceivers "mpi_clr_count" below CommsSend, needs Replay:
        "Late Receivers" "Those that have waited for their receive.";
    CommsReceive "comms_recv" below CommsPointToPoint: "Receives" "Messages, where their receive completes.";
    LateSenders "mpi_cls_count" below CommsReceive, needs Replay:
        "Late Senders" "Calls that have waited for such a message.";
    LateSendersWrongOrder "mpi_clswo_count" below LateSenders:
        "Messages in Wrong Order" "While an earlier one was still to be received.";
    CommsCollective "comms_coll" below Comms: "Collective" "Collective operations with data, counted by every member.";
    CommsCollectiveExchange "comms_cxch" below CommsCollective: "Exchange" "The rank both sends and receives.";
    CommsCollectiveAsSource "comms_csrc" below CommsCollective: "As source" "The rank only sends.";
    CommsCollectiveAsDestination "comms_cdst" below CommsCollective: "As destination" "The rank only receives.";
    CommsRma "comms_rma" below Comms: "One-sided" "One-sided operations, at their origin.";
    CommsRmaPuts "comms_rma_puts" below CommsRma: "Puts" "Puts.";
    CommsRmaGets "comms_rma_gets" below CommsRma: "Gets" "Gets.";
    CommsRmaAtomics "comms_rma_atomics" below CommsRma: "Atomic operations" "Accumulates, fetches and swaps.";

    MpiFileOperations "mpi_file_ops" root Occurrences: "MPI file operations" "Calls on MPI files.";
    MpiFileIndividualOperations "mpi_file_iops" below MpiFileOperations: "Individual" "File calls of one rank.";
    MpiFileIndividualReads "mpi_file_irops" below MpiFileIndividualOperations: "Reads" "Individual reads.";
    MpiFileIndividualWrites "mpi_file_iwops" below MpiFileIndividualOperations: "Writes" "Individual writes.";
    MpiFileCollectiveOperations "mpi_file_cops" below MpiFileOperations:
        "Collective" "File calls that all ranks make together.";
    MpiFileCollectiveReads "mpi_file_crops" below MpiFileCollectiveOperations: "Reads" "Collective reads.";
    MpiFileCollectiveWrites "mpi_file_cwops" below MpiFileCollectiveOperations: "Writes" "Collective writes.";

    Bytes "bytes" root Bytes: "MPI bytes transferred" "Bytes sent plus bytes received.";
    BytesPointToPoint "bytes_p2p" below Bytes: "Point-to-point" "Bytes of messages. Each message counts at both ends.";
    BytesSent "bytes_sent" below BytesPointToPoint: "Sent" "Bytes of messages, where their send starts.";
    BytesReceived "bytes_rcvd" below BytesPointToPoint: "Received" "Bytes that arrived, where their receive completes.";
    ScorepBytesReceived "bytes_received" below BytesPointToPoint, needs OtherTool:
        "Received" "Score-P's name for the bytes that arrived.";
    BytesCollective "bytes_coll" below Bytes:
        "Collective" "Bytes of collectives, as if each block were one direct message.";
    BytesCollectiveOut "bytes_cout" below BytesCollective: "Outgoing" "Bytes given to collectives.";
    BytesCollectiveIn "bytes_cin" below BytesCollective: "Incoming" "Bytes taken from collectives.";
    BytesRma "bytes_rma" below Bytes: "One-sided" "Bytes of one-sided operations, at their origin.";
    BytesPut "bytes_put" below BytesRma: "Sent" "Bytes that went to the target.";
    BytesGet "bytes_get" below BytesRma: "Received" "Bytes that came from the target.";

    MpiFileBytes "mpi_file_bytes" root Bytes: "MPI file bytes transferred" "Bytes read and written through MPI.";
    MpiFileIndividualBytes "mpi_file_ibytes" below MpiFileBytes: "Individual" "Bytes of individual reads and writes.";
    MpiFileIndividualBytesRead "mpi_file_irbytes" below MpiFileIndividualBytes: "Read" "Bytes of individual reads.";
    MpiFileIndividualBytesWritten "mpi_file_iwbytes" below MpiFileIndividualBytes:
        "Written" "Bytes of individual writes.";
    MpiFileCollectiveBytes "mpi_file_cbytes" below MpiFileBytes: "Collective" "Bytes of collective reads and writes.";
    MpiFileCollectiveBytesRead "mpi_file_crbytes" below MpiFileCollectiveBytes: "Read" "Bytes of collective reads.";
    MpiFileCollectiveBytesWritten "mpi_file_cwbytes" below MpiFileCollectiveBytes:
        "Written" "Bytes of collective writes.";

    Messages "popmeter_messages" root Occurrences, needs MessageSizes: "MPI messages by size"
        "Sends, receives, collective operations, one-sided operations, and MPI's reads and writes of files.";
    EmptyMessages "popmeter_messages_0" below Messages: "0 B" "Those without data, and barriers.";
    MessagesFrom1 "popmeter_messages_1" below Messages: "1 to 7 B" "Those of 1 to 7 B.";
    MessagesFrom8 "popmeter_messages_8" below Messages: "8 to 63 B" "Those of 8 to 63 B.";
    MessagesFrom64 "popmeter_messages_64" below Messages: "64 to 511 B" "Those of 64 to 511 B.";
    MessagesFrom512 "popmeter_messages_512" below Messages: "512 B to under 4 KiB" "Those of 512 B to under 4 KiB.";
    MessagesFrom4K "popmeter_messages_4k" below Messages: "4 to under 32 KiB" "Those of 4 to under 32 KiB.";
    MessagesFrom32K "popmeter_messages_32k" below Messages: "32 to under 256 KiB" "Those of 32 to under 256 KiB.";
    MessagesFrom256K "popmeter_messages_256k" below Messages:
        "256 KiB to under 2 MiB" "Those of 256 KiB to under 2 MiB.";
    MessagesFrom2M "popmeter_messages_2m" below Messages: "2 to under 16 MiB" "Those of 2 to under 16 MiB.";
    MessagesFrom16M "popmeter_messages_16m" below Messages: "16 to under 128 MiB" "Those of 16 to under 128 MiB.";
    MessagesFrom128M "popmeter_messages_128m" below Messages: "128 MiB or more" "Those of 128 MiB or more.";

    Imbalance "imbalance" root Seconds:
        "Computational imbalance" "How far computation in a call path is from its mean over peers.";
    Overload "imbalance_above" below Imbalance: "Overload" "Computation above the mean.";
    OverloadSingleParticipant "imbalance_above_single" below Overload:
        "Single participant" "Overload of the only peer that computes here.";
    Underload "imbalance_below" below Imbalance: "Underload" "Computation missing to reach the mean.";
    UnderloadNonParticipation "imbalance_below_bypass" below Underload:
        "Non-participation" "Underload of peers that do not compute here.";
    UnderloadSingularity "imbalance_below_singularity" below UnderloadNonParticipation:
        "Singularity" "Non-participation where only one peer computes.";

    MpiWaits "popmeter_waits" root Occurrences, needs Replay: "MPI waits" "Instances of all MPI wait states.";

    IdealTime "popmeter_ideal_time" root Seconds, needs Replay: "Time on an ideal network"
        "A master's time with no latency and unlimited bandwidth. Large and synchronous sends wait for their receive.";
    IdealTimeEager "popmeter_ideal_time_eager" root Seconds, needs Replay:
        "Time on an ideal network, all sends eager" "The same, but no send waits.";
    IdealTimeOutsideRegions "popmeter_ideal_time_outside_regions" root Seconds, needs Replay:
        "Time on an ideal network outside parallel regions"
        "Like the first, but MPI calls in parallel regions keep their length.";
    IdealTimeError "popmeter_ideal_time_error" root Seconds, needs SampledReplay: "Error of the time on an ideal network"
        "One standard deviation of that estimate. A sum over call paths or ranks is an upper bound.";
    WaitError "popmeter_wait_error" root Seconds, needs SampledReplay: "Error of the waiting time"
        "One standard deviation of the estimated wait states. A sum over call paths or threads is an upper bound.";

    CriticalPath "critical_path" root Seconds, needs BackwardPass:
        "Critical path" "Time on the chain of activities, without waiting, that has set the runtime.";
    CriticalPathImbalance "critical_path_imbalance" below CriticalPath:
        "Imbalance" "Its excess over the mean time that threads work in the call path.";

    Delay "delay" root Seconds, needs Replay:
        "Delay costs" "Waiting, charged to the call path and the thread that have caused it.";
    DelayMpi "delay_mpi" below Delay: "MPI" "Costs of waiting in MPI.";
    DelayPointToPoint "delay_p2p" below DelayMpi: "Point-to-point" "Costs of waiting for messages.";
    DelayLateSender "delay_latesender_aggregate" below DelayPointToPoint: "Late Sender" "Costs of Late Senders.";
    DelayLateSenderShortTerm "delay_latesender" below DelayLateSender:
        "Short-term" "Waiting that it has caused directly.";
    DelayLateSenderLongTerm "delay_latesender_longterm" below DelayLateSender, needs BackwardPass:
        "Long-term" "Further waiting that has followed from that.";
    DelayLateReceiver "delay_latereceiver_aggregate" below DelayPointToPoint:
        "Late Receiver" "Costs of Late Receivers.";
    DelayLateReceiverShortTerm "delay_latereceiver" below DelayLateReceiver:
        "Short-term" "Waiting that it has caused directly.";
    DelayLateReceiverLongTerm "delay_latereceiver_longterm" below DelayLateReceiver, needs BackwardPass:
        "Long-term" "Further waiting that has followed from that.";
    DelayCollective "delay_collective" below DelayMpi: "Collective" "Costs of waiting in collective calls.";
    DelayBarrier "delay_barrier_aggregate" below DelayCollective: "Wait at Barrier" "Costs of waiting in barriers.";
    DelayBarrierShortTerm "delay_barrier" below DelayBarrier: "Short-term" "Waiting that it has caused directly.";
    DelayBarrierLongTerm "delay_barrier_longterm" below DelayBarrier, needs BackwardPass:
        "Long-term" "Further waiting that has followed from that.";
    DelayNxN "delay_n2n_aggregate" below DelayCollective: "Wait at N x N" "Costs of Wait at N x N.";
    DelayNxNShortTerm "delay_n2n" below DelayNxN: "Short-term" "Waiting that it has caused directly.";
    DelayNxNLongTerm "delay_n2n_longterm" below DelayNxN, needs BackwardPass:
        "Long-term" "Further waiting that has followed from that.";
    DelayLateBroadcast "delay_12n_aggregate" below DelayCollective: "Late Broadcast" "Costs of Late Broadcasts.";
    DelayLateBroadcastShortTerm "delay_12n" below DelayLateBroadcast:
        "Short-term" "Waiting that it has caused directly.";
    DelayLateBroadcastLongTerm "delay_12n_longterm" below DelayLateBroadcast, needs BackwardPass:
        "Long-term" "Further waiting that has followed from that.";
    DelayEarlyReduce "delay_n21_aggregate" below DelayCollective: "Early Reduce" "Costs of Early Reduces.";
    DelayEarlyReduceShortTerm "delay_n21" below DelayEarlyReduce: "Short-term" "Waiting that it has caused directly.";
    DelayEarlyReduceLongTerm "delay_n21_longterm" below DelayEarlyReduce, needs BackwardPass:
        "Long-term" "Further waiting that has followed from that.";
    DelayOther "popmeter_delay_other_aggregate" below DelayMpi: "Other" "Costs of all other MPI wait states.";
    DelayOtherShortTerm "popmeter_delay_other" below DelayOther: "Short-term" "Waiting that it has caused directly.";
    DelayOtherLongTerm "popmeter_delay_other_longterm" below DelayOther, needs BackwardPass:
        "Long-term" "Further waiting that has followed from that.";
    DelayOmp "delay_omp" below Delay, needs Paradigm(Paradigm::OpenMp): "OpenMP" "Costs of waiting in OpenMP.";
    DelayOmpBarrier "delay_ompbarrier_aggregate" below DelayOmp: "Wait at Barrier" "Costs of waiting in barriers.";
    DelayOmpBarrierShortTerm "delay_ompbarrier" below DelayOmpBarrier:
        "Short-term" "Waiting that it has caused directly.";
    DelayOmpBarrierLongTerm "delay_ompbarrier_longterm" below DelayOmpBarrier, needs BackwardPass:
        "Long-term" "Further waiting that has followed from that.";
    DelayOmpIdleThreads "delay_ompidle_aggregate" below DelayOmp: "Thread Idleness" "Costs of idle workers.";
    DelayOmpIdleThreadsShortTerm "delay_ompidle" below DelayOmpIdleThreads:
        "Short-term" "Waiting that it has caused directly.";
    DelayOmpIdleThreadsLongTerm "delay_ompidle_longterm" below DelayOmpIdleThreads, needs BackwardPass:
        "Long-term" "Further waiting that has followed from that.";
}
