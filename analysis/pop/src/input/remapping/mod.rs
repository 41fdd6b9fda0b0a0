//! x

mod classes;
pub(super) mod evaluate;
pub(super) mod formula;
pub(super) mod plan;
mod shown;
