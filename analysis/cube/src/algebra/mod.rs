//! Makes new profiles from existing ones, the *operands*: their difference, their mean, their merger, or a cut of one.
//!
//! A [`AlgebraPlan`] is made from the operands' anchors alone. It has the result's anchor, and knows where each of its
//! rows comes from. [`AlgebraPlan::write_rows`] then streams the values, one row at a time. The plan has no attributes
//! or extra members of the operands, since only the tool that wrote those knows which stay true. The caller adds them
//! and finishes the writer.
//!
//! `metrics`, `call_tree` and `system_tree` each unite one of the three trees, and `cut` takes a part of a call tree.

mod call_tree;
mod cut;
mod differences;
mod metrics;
mod operand;
mod operation;
mod plan;
mod pre_order;
mod system_tree;
mod values;

pub use cut::Cut;
pub use differences::Differences;
pub use metrics::{MetricCoupling, richest_in_times};
pub use operand::{Operand, RowSource};
pub use operation::{AlgebraOperation, OPERATION_ATTRIBUTE, is_difference};
pub use plan::{AlgebraError, AlgebraPlan};
