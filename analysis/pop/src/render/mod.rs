//! x

mod advice;
mod lists;
pub(crate) mod report_text;
mod summary;
mod tables;
mod views;
mod waits;
