//! What the program itself tells the recorder: named regions (`regions`) and the entries and exits of functions that
//! the compiler has instrumented (`functions`). A thread's state for both is its `RegionStack`.

mod functions;
mod regions;

pub use functions::{enter_function, leave_function, leave_muted_function};
pub use regions::{STOPPED, begin_region, end_region, resume_measuring, stop_measuring};
