//! Turns what the user has named into profiles, and into places within them.
//!
//! A path may be a `.cubex` file, the output directory of a run, an experiment directory of Score-P or Scalasca, or the
//! directory of a study. `pieces` finds the one file that a path stands for, and `profile` opens it. `runs` is for the
//! commands that take many runs, and expands a study into its runs. `names` looks up metrics and call paths.

pub mod names;
pub mod pieces;
pub mod profile;
pub mod runs;
pub mod trace;
