//! The model that the recorder, the analysis and the command share. Each part of it is declared here and nowhere else.
//!
//! - A [`Metric`] is a node of Cube's metric tree, such as `mpi_latesender`.
//! - A [`TimeClass`] is one of the few parts into which reports split all time: useful, MPI, OpenMP and so on.
//! - A [`Paradigm`] is a programming model whose calls are measured. It decides the time class of those calls.
//! - A [`CallClass`] groups the calls of one paradigm whose time goes to the same metric.
//! - A [`Count`] is something that the recorder counts per call path, such as bytes sent.
//! - A [`SizeClass`] is one bar in the histogram of the sizes of MPI's messages.
//! - A [`WaitState`] and an [`IdealNetwork`] are what the replay computes.
//! - A [`LocationKind`] says what a column of a profile stands for: a master thread, an OpenMP worker, and so on.
//!
//! Other crates iterate over each type's `ALL` or match on it exhaustively, so they take up a new variant by themselves
//! or stop compiling. Names in files are turned into these types once, where the file is read.
#![forbid(unsafe_code)]

/// Declares an enum without fields, together with `ALL` and `COUNT`, so that the list cannot miss a variant.
macro_rules! declare_enum {
    ($(#[$attribute:meta])* pub enum $name:ident { $($(#[$doc:meta])* $variant:ident,)* }) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize, serde::Deserialize)]
        $(#[$attribute])*
        pub enum $name {
            $($(#[$doc])* $variant,)*
        }

        impl $name {
            /// The number of variants.
            pub const COUNT: usize = [$(Self::$variant,)*].len();
            /// All variants, in the order of their declaration. `variant as usize` is the index.
            pub const ALL: [Self; Self::COUNT] = [$(Self::$variant,)*];
        }
    };
}

mod call_class;
mod count;
mod ideal_network;
mod location;
mod metric;
mod paradigm;
mod size_class;
mod time_class;
mod wait_state;

pub use call_class::CallClass;
pub use count::{Count, Counts};
pub use ideal_network::IdealNetwork;
pub use location::LocationKind;
pub use metric::{Metric, Requirement, Unit};
pub use paradigm::Paradigm;
pub use size_class::SizeClass;
pub use time_class::{TimeClass, TimeClassLabels};
pub use wait_state::WaitState;
