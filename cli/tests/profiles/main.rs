//! `popmeter tree`, `diff`, `mean`, `merge`, `cut`, `whatif` and `timeline`.

mod advice;
mod algebra;
mod bad_input;
mod comparing;
mod derived;
mod node_level;
mod other_tools;
mod support;
mod traces;
mod tree;
