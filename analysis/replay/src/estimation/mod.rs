//! Estimates the results of a whole run from windows.
//!
//! `sample` replays as many windows as the time allows, and gives each a *weight*: the inverse of the probability with
//! which it was chosen. The weighted sums would be estimates already, but the recorder has measured the time in each MPI
//! call path exactly. So `shares` takes from the windows only the *share* of that time which is waiting, or which is left
//! on an ideal network. Such a ratio estimator has a smaller error, and no wait can exceed its call's time. `ideal_runtime`
//! finds the slowest rank among the estimates, and `whole_run` puts all together.
//!
//! Errors are standard deviations, from the differences between neighbouring windows (`variance`).
//!
//! The methods are those of survey sampling. See W. Cochran: "Sampling Techniques", 3rd edition, 1977, on stratified
//! samples and on ratio estimators, and K. Wolter: "Introduction to Variance Estimation", 2nd edition, 2007, on
//! successive differences.

mod ideal_runtime;
pub mod sample;
mod shares;
mod variance;
pub mod whole_run;
