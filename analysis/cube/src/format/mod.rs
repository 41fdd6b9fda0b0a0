//! A profile on disk. A `.cubex` file is a tar archive, and each file in that archive is called a *member*.
//!
//! The member `anchor.xml` defines the trees. Each metric with values has two more members, named after its id:
//! `N.index` lists the cnodes that have a row, and `N.data` holds those rows. Readers skip members that they do not
//! know.

pub mod anchor_reader;
pub mod anchor_writer;
pub mod archive;
pub mod layout;

pub const ANCHOR_MEMBER: &str = "anchor.xml";
