//! What a low value of each efficiency in a scaling table means, and what is usually done about it.

/// The reason why an efficiency is under 1.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Cause {
    /// The efficiency has factors that mean different things, so it names no single reason.
    Mixed,
    /// Unequal work among all threads, of whatever rank.
    Imbalance,
    RankImbalance,
    Communication,
    Serialisation,
    Transfer,
    FileIo,
    ThreadImbalance,
    /// Thread imbalance and serial code together, which the multiplicative model does not tell apart.
    UnevenThreads,
    SerialCode,
    /// All that is lost inside parallel regions.
    ParallelRegions,
    OpenMpRuntime,
    /// More computation after the ranks have grown in number.
    Computation,
    /// More computation after only the threads in each rank have grown in number.
    ThreadComputation,
    Instructions,
    Ipc,
    Frequency,
    DeviceImbalance,
    DeviceTransfers,
    IdleDevice,
    DeviceComputation,
}

impl Cause {
    /// A clause that says what happens, and sentences on the usual cure.
    #[rustfmt::skip]
    pub fn meaning_and_cure(self) -> (&'static str, &'static str) {
        const MORE_COMPUTATION: &str = "the same work takes more computing time than at the smallest size";
        match self {
            Self::Mixed => ("some of the threads' time goes into other things than the program's work",
                "None of its factors shows the cause alone. Run \"popmeter report\" on a run of that size."),
            Self::Imbalance => ("some ranks or threads compute for longer than the others",
                "Move work from the busiest to the others, and share out what one of them does alone."),
            Self::RankImbalance => ("some ranks have more to do than the others",
                "Move work from the busiest ranks to the others, and share out what one rank does alone."),
            Self::Communication => ("even the busiest rank does not compute all the time",
                "Call MPI less often, or overlap it with computation."),
            Self::Serialisation => ("time is lost that even an infinitely fast network would not save",
                "Usually, ranks wait for each other in turn. Send earlier, wait later, and balance each phase by \
                 itself. \"popmeter report --waits\" shows who is waited for."),
            Self::Transfer => ("time goes into moving data between ranks",
                "Send fewer or smaller messages, or compute while they travel. Check that MPI uses the fast network."),
            Self::DeviceImbalance => ("some devices are in kernels for longer than the others",
                "Move work from the busiest devices to the others. \"popmeter report\" names the kernel that differs."),
            Self::DeviceTransfers => ("devices move data while they run no kernel",
                "Keep data on the device, or copy on a second stream while kernels run."),
            Self::IdleDevice => ("even the busiest device waits for its host",
                "Launch the device's next work before the host computes or calls MPI. \"popmeter report\" shows where \
                 the host is meanwhile."),
            Self::DeviceComputation => ("the same work takes more time in kernels than at the smallest size",
                "Each device may have too little data to fill it. Use fewer devices, or fuse kernels."),
            Self::FileIo => ("time goes into reading and writing files",
                "Read and write less, in larger blocks, or from more ranks at once."),
            Self::ThreadImbalance => ("some threads of a parallel region have more to do than the others",
                "Share the regions' work more evenly, as with schedule(dynamic) or schedule(guided)."),
            Self::UnevenThreads => ("some threads of a rank compute for longer than the others",
                "Put serial code in parallel regions, and share the regions' work more evenly. --model additive tells \
                 which of the two matters."),
            Self::SerialCode => ("threads idle while one computes outside the parallel regions",
                "Put that code in parallel regions, or run more ranks with fewer threads each."),
            Self::ParallelRegions => ("threads do not compute all the time inside parallel regions",
                "Share the regions' work more evenly, do less under locks, and join small regions into one."),
            Self::OpenMpRuntime => ("even the busiest thread of a rank spends time on other things than computing",
                "Do less under locks, join small parallel regions into one, and add nowait where no barrier is \
                 needed."),
            Self::Computation => (MORE_COMPUTATION,
                "Either the ranks do more work in all, or they slow each other down. Instruction and IPC Scaling tell \
                 which; so does a run with fewer ranks on each node, which cures only the second. Share out what every \
                 rank repeats, or cut the traffic to memory."),
            Self::ThreadComputation => (MORE_COMPUTATION,
                "Pin the threads (OMP_PLACES=cores, OMP_PROC_BIND=spread), initialise data on the thread that uses it, \
                 and look for false sharing, atomics and work that every thread repeats. If memory is the limit, more \
                 ranks with fewer threads, on more nodes, do better."),
            Self::Instructions => ("the same work takes more instructions than at the smallest size",
                "Look for work that every rank or thread repeats, loops over all ranks, and halo cells that are \
                 computed twice. Share that work out, or give each rank a more compact part of the domain."),
            Self::Ipc => ("the cores complete fewer instructions per cycle than at the smallest size",
                "The cores usually lack memory bandwidth or cache. Spread the threads over more memory domains or \
                 nodes, block loops for the cache, and keep threads off each other's cache lines."),
            Self::Frequency => ("the threads get fewer clock cycles per second than at the smallest size",
                "Processors lower their clock rate when more cores are busy. Check that no two threads share a core, \
                 and compare with a run on one full node."),
        }
    }
}
