//! Tests that popmeter never harms the program: not when the program does odd things (`transparency`, `departures`),
//! ends early (`endings`), runs for long (`churn`), has little room (`stack_use`, `limits`) or runs beside `other_tools`,
//! nor when popmeter itself fails (`faults`).

mod churn;
mod departures;
mod endings;
mod faults;
mod limits;
mod other_tools;
mod stack_use;
mod transparency;
