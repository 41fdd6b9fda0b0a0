//! A report as text for a terminal. Nothing here computes a figure of its own but shares and sums for display.
//!
//! A [`report_text::ReportText`] pairs a report with the options for showing it, and each part of the text is one of
//! its methods. `views` says which parts each [`report_text::View`] has. `summary` has the parts that all views share,
//! `totals` the budget and the MPI functions, `lists` the top call paths, `advice` the findings, `waits` the wait states and their causes, and `tables` the
//! efficiencies by phase, by executable and over time. `computation` has the libraries, loops and source lines.
//! `markdown` sets the same parts as a document.

mod advice;
mod computation;
mod lists;
mod markdown;
pub(crate) mod report_text;
mod summary;
mod tables;
mod totals;
mod views;
mod waits;
