//! Computes how long the run would take on an *ideal network*, which has no latency and unlimited bandwidth.
//!
//! POP's model needs that to split communication efficiency into serialisation and transfer. On such a network, all
//! but MPI keeps its length, and an MPI call ends as soon as the calls that it depends on have been entered. So the
//! *ideal time* at which a call is left is the maximum of its own ideal entry time and those of its partners.
//!
//! A partner's ideal time depends on that rank's earlier partners, and so on, so no fixed number of rounds can compute
//! it. Each chunk is therefore re-timed in two phases:
//!
//! 1. While operations are matched, the ranks build a distributed graph of *ideal clocks* (`graph`). A clock stands for
//!    an ideal time that is not known yet, and an edge says which other clock needs it. Meanwhile the wait-state
//!    analyzer queues what the master does (`retiming`).
//! 2. Each rank then works through its queue (`chunk`). It fills the clocks of the calls that it enters, the values
//!    flow along the edges, and it pauses whenever it needs a clock that has no value yet. In a small job, one rank
//!    does this for all.
//!
//! That cannot deadlock while each dependency points backwards in real time. With wrong clocks or wrong matches it may
//! not, so such *unconfirmed* dependencies are dropped if a rank is stuck.
//!
//! There are several ideal networks, and every ideal time has a value for each. `networks` says how they differ.

pub mod chunk;
pub mod graph;
pub mod networks;
pub mod retiming;
