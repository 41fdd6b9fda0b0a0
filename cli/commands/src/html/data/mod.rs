//! Packs one run for the page, as a JSON description and an array of numbers that the description points into.
//!
//! `run` puts the description together from the `trees`, the `efficiencies` of each call path, the time of the `ranks`,
//! the `pairs` of ranks, the `source_files` and the `values`. A *row* is the values of one metric at one cnode (a node of the call tree),
//! with a number for each location (a thread). Rows go into the `number_store`, and the description holds their
//! *starts*, which are indices into that array.
//!
//! If the rows do not fit in the page, neighbouring locations are summed into `columns`. The statistics over single
//! locations that would be lost by this are computed beforehand, in `spread`.

mod columns;
mod efficiencies;
mod number_store;
mod pairs;
mod ranks;
pub mod run;
pub mod source_files;
mod spread;
mod trees;
pub mod values;
