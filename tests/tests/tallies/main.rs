//! End-to-end tests of programs that keep their own tally of what popmeter must count.

mod churn;
mod corners;
mod other_tools;
mod random_programs;
mod tally;
