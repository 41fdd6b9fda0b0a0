//! The issue patterns that the advice can find, and what is usually done about each. `docs/reports.md` has the
//! conditions under which each is found.

use serde::Serialize;

/// An area of performance that is checked as a whole before its issue patterns are.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Aspect {
    /// The placement of threads, and their competition for cores.
    Machine,
    Mpi,
    OpenMp,
    /// How well the cores and the memory of a node run the useful time.
    Node,
    Io,
    Gpu,
}

/// A known kind of performance problem. The names of the variants appear in JSON, so they must not change.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum IssuePattern {
    Placement,
    Interference,
    LoadImbalance,
    UnevenSpeed,
    Serialisation,
    Transfer,
    Communication,
    ThreadImbalance,
    SerialCode,
    ThreadSynchronisation,
    TaskOverhead,
    MemoryBound,
    MemoryLatency,
    LowFlopRate,
    PoorVectorisation,
    InstructionOverhead,
    LowInstructionParallelism,
    IoBound,
    IoBandwidth,
    IoVolume,
    SerialPhase,
    MemoryManagement,
    KernelTime,
    FormattedIo,
    SmallIo,
    IdlePool,
    UnoptimisedBuild,
    ScalarCode,
    NarrowVectors,
    ReferenceBlas,
    Divisions,
    MathsLibrary,
    IdleDevice,
    DeviceImbalance,
    DeviceTransfers,
    ShortKernels,
}

/// The aspect and the wording of an issue pattern.
pub(crate) struct PatternText {
    pub aspect: Aspect,
    pub title: &'static str,
    /// The start of the cure. It must fit into one line of the run's summary.
    pub first_step: &'static str,
    /// The rest of the cure, which only the full report shows.
    pub more: &'static str,
}

impl IssuePattern {
    #[rustfmt::skip]
    pub(crate) fn text(self) -> PatternText {
        let (aspect, title, first_step, more) = match self {
            Self::Placement => (Aspect::Machine, "Placement of threads",
                "Deal with the warning above, and measure again.",
                "Until then the other figures may mislead."),
            Self::Interference => (Aspect::Machine, "Interference",
                "Give each thread a core of its own, and measure again.",
                "Look for other jobs on the nodes, and for more threads than cores. Until then the other figures may \
                 mislead."),
            Self::LoadImbalance => (Aspect::Mpi, "Load imbalance",
                "Move work from the busiest ranks to the others.",
                "Divide the problem by its cost rather than its size, rebalance if the cost drifts, and share out what \
                 one rank does alone."),
            Self::UnevenSpeed => (Aspect::Mpi, "Uneven speed",
                "The ranks run as many instructions, but some run them slower: look at where those run.",
                "Check their binding, whether their memory is on their own NUMA domain, and their node's clock rate. \
                 If those are alike, their data fits the caches less well."),
            Self::Serialisation => (Aspect::Mpi, "Serialisation",
                "Ranks wait for each other in turn: send earlier, or wait later.",
                "Break chains of blocking calls with non-blocking ones, pipeline in smaller pieces, drop barriers, and \
                 balance each phase by itself. popmeter report --waits shows who is waited for."),
            Self::Transfer => (Aspect::Mpi, "Transfer",
                "Send fewer or smaller messages, or compute while they travel.",
                "Pack small messages and reductions together; for large ones, shrink the surface between subdomains. \
                 Put ranks that talk much on one node, and check that MPI uses the fast network."),
            Self::Communication => (Aspect::Mpi, "Communication",
                "Call MPI less often, or overlap it with computation.",
                "The cure depends on whether that time is waiting or transfer, which this profile does not tell."),
            Self::ThreadImbalance => (Aspect::OpenMp, "Thread imbalance",
                "Share the region's work more evenly, as with schedule(dynamic) or schedule(guided).",
                "If a loop has few iterations for the threads, collapse it with the next or turn its work into tasks."),
            Self::SerialCode => (Aspect::OpenMp, "Serial code",
                "Workers idle while the master computes: put that code in parallel regions.",
                "If it cannot be threaded, run more ranks with fewer threads each."),
            Self::ThreadSynchronisation => (Aspect::OpenMp, "Thread synchronisation",
                "Do less under locks, and more between forks and barriers.",
                "Replace critical sections with reductions or private copies, join small regions into one, and add \
                 nowait where no barrier is needed."),
            Self::TaskOverhead => (Aspect::OpenMp, "Task overhead",
                "Make fewer and larger tasks.",
                "Cut recursion off with final or if, give taskloop a grainsize, or use a worksharing loop."),
            Self::IdlePool => (Aspect::OpenMp, "An idle thread pool",
                "Give the pool's threads work here too, or run more ranks with fewer threads each.",
                "The size of a pool is set with OPENBLAS_NUM_THREADS, MKL_NUM_THREADS or TBB's global_control. A \
                 master that only waits for its threads can take a share of their work. Python threads compute at \
                 once only in code that releases the GIL."),
            Self::IdleDevice => (Aspect::Gpu, "An idle device",
                "Launch the device's next work before the host does this, or move this to the device.",
                "Wait for the device only where its results are needed. To hide MPI, compute the boundary first, and \
                 the interior while the messages travel. Two ranks on one device can fill each other's gaps, with \
                 NVIDIA's MPS."),
            Self::DeviceImbalance => (Aspect::Gpu, "Device imbalance",
                "Move work from the busiest devices to the others.",
                "Check that each device serves equally many ranks. If they have equal work, compare their clock rates \
                 and power limits."),
            Self::DeviceTransfers => (Aspect::Gpu, "Copying without overlap",
                "Keep data on the device, or copy on a second stream while kernels run.",
                "In CUDA, that takes cudaMemcpyAsync and pinned host memory (cudaMallocHost); in OpenCL, a second queue \
                 and copies that do not block. A GPU-aware MPI can send straight from the device."),
            Self::ShortKernels => (Aspect::Gpu, "Launching short kernels",
                "Fuse these kernels or give each more data, or launch them as one CUDA graph.",
                "In OpenACC and OpenMP, add async or nowait. In PyTorch, try larger batches, or torch.compile with \
                 mode='reduce-overhead'. Measuring makes each launch slower, so the gain is smaller without it."),
            Self::MemoryBound => (Aspect::Node, "Memory bound",
                "Move fewer bytes: reuse data while it is in the cache.",
                "Block and fuse loops, use smaller types, and bind threads so that all memory domains serve the data \
                 that they first touched."),
            Self::MemoryLatency => (Aspect::Node, "Memory latency",
                "Cores wait for memory while its bandwidth is free: access data in order.",
                "Make the innermost index contiguous, sort indirect accesses, and replace linked structures with \
                 arrays."),
            Self::LowFlopRate => (Aspect::Node, "Low floating-point rate",
                "Use tuned libraries for the kernels, and compile for this processor.",
                "Look for divisions, denormal numbers and calls in the innermost loops."),
            Self::PoorVectorisation => (Aspect::Node, "Poor vectorisation",
                "Ask the compiler why it leaves the hot loops scalar.",
                "Give them unit stride and no aliasing, move branches out, and mark them with omp simd."),
            Self::InstructionOverhead => (Aspect::Node, "Instruction overhead",
                "Take bookkeeping out of the hot loops.",
                "Let the compiler inline what they call, simplify their indexing, and switch off bounds and debug \
                 checks."),
            Self::LowInstructionParallelism => (Aspect::Node, "Low instruction parallelism",
                "Give the core independent work: break chains of dependent operations.",
                "Unroll with several accumulators, and remove branches that are hard to predict."),
            Self::UnoptimisedBuild => (Aspect::Node, "A build without optimisation",
                "Build with -O2, or with -O3 -march=native, and measure again.",
                "In CMake, set CMAKE_BUILD_TYPE=RelWithDebInfo. The flag -g does not slow a program down."),
            Self::ScalarCode => (Aspect::Node, "Scalar arithmetic",
                "Build with -O3 -march=native (on Arm, -mcpu=native) if you have not, to vectorise them.",
                "GCC's -fopt-info-vec-missed and Clang's -Rpass-analysis=loop-vectorize give the reasons for loops that \
                 stay scalar. Most often they need restrict or omp simd, and sums a reduction clause. Loops that wait \
                 for memory gain little."),
            Self::NarrowVectors => (Aspect::Node, "Narrow vectors",
                "Build with -march=native (on Arm, -mcpu=native) on a compute node.",
                "Fused multiply-adds can change the last digits of results, unless you add -ffp-contract=off. Loops \
                 that wait for memory gain little."),
            Self::ReferenceBlas => (Aspect::Node, "Reference BLAS",
                "Link a tuned BLAS, such as OpenBLAS (-lopenblas), BLIS, MKL or ArmPL.",
                "If the program loads libblas.so.3, a tuned one in LD_LIBRARY_PATH or LD_PRELOAD is enough. With a rank \
                 on each core, set OPENBLAS_NUM_THREADS=1."),
            Self::Divisions => (Aspect::Node, "Divisions",
                "Compute each reciprocal once and multiply by it, and compare squares in place of roots.",
                "With -O3 -freciprocal-math -fno-math-errno, the compiler does some of that and vectorises square \
                 roots. It can change the last digits of results."),
            Self::MathsLibrary => (Aspect::Node, "The maths library",
                "Move calls with unchanged arguments out of loops, and multiply in place of pow.",
                "With -O3 -ffast-math -march=native, GCC calls vector versions of exp, log, pow, sin and cos. That can \
                 change results. A table with interpolation is faster still."),
            Self::IoBound => (Aspect::Io, "File I/O",
                "Read and write less, in larger blocks, or from more ranks at once.",
                "Whether the rate or the amount is at fault depends on what the file system can do."),
            Self::IoBandwidth => (Aspect::Io, "Poor I/O bandwidth",
                "Read and write in large, contiguous blocks, from many ranks at once.",
                "Use collective MPI-IO or a library on top of it, stripe large files, and open, flush and close less \
                 often."),
            Self::IoVolume => (Aspect::Io, "I/O volume",
                "The file system gives what it can: write less.",
                "Checkpoint less often, compress or thin out the output, or write it while the computation goes on."),
            Self::SerialPhase => (Aspect::Mpi, "Serial phase",
                "Let each rank do this for its own data, and combine only the results.",
                "Replace a gather to one rank with MPI_Reduce or with parallel output. If the work cannot be shared, \
                 do it less often, on a spare rank while the others go on, or in a separate job."),
            Self::MemoryManagement => (Aspect::Node, "Memory management",
                "Try MALLOC_TRIM_THRESHOLD_=4000000000 MALLOC_MMAP_THRESHOLD_=4000000000, or reuse buffers.",
                "With these settings, glibc keeps freed memory instead of handing it back to the kernel, so the job \
                 may hold more. In the code, allocate temporary arrays once, outside the loop. For many small \
                 objects, reserve room in containers, or preload jemalloc or tcmalloc."),
            Self::KernelTime => (Aspect::Node, "Time in the kernel",
                "Make fewer system calls: strace -c -f on one rank shows which there are.",
                "Usual ones read clocks or /proc, yield, or write to a pipe or terminal in small pieces. If page \
                 faults are many, try huge pages: GLIBC_TUNABLES=glibc.malloc.hugetlb=1."),
            Self::FormattedIo => (Aspect::Io, "Formatted I/O",
                "Read and write numbers in binary, or write less often.",
                "Pass whole arrays to fwrite, to ostream::write, or to a Fortran file opened with \
                 form='unformatted', access='stream'. HDF5, NetCDF and VTK's binary formats do the same."),
            Self::SmallIo => (Aspect::Io, "Small I/O",
                "Gather the data, and move it in calls of a megabyte or more.",
                "Give streams a larger buffer with setvbuf, and do not flush, sync or reopen a file for each record."),
        };
        PatternText { aspect, title, first_step, more }
    }
}
