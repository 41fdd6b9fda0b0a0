//! Tests that popmeter never harms the program: not when the program does odd things (`transparency`), ends early
//! (`endings`) or runs for long (`churn`), nor when popmeter itself fails (`faults`).

mod churn;
mod endings;
mod faults;
mod transparency;
