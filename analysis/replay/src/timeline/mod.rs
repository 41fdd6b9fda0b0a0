//! What each thread of a rank has done at what time.
//!
//! A location's *timeline* (`segments`) is a series of *segments* without gaps. In each, the location either works or
//! waits in one activity. The wait-state analyzer appends to the timelines, and two analyses read them:
//!
//! - The delay analysis asks for the *time profile* (`profile`) of an interval: how much of it went to each activity.
//! - The backward pass gets each chunk's segments, and walks along them to find the critical path.
//!
//! `history` holds the timelines of all locations of a rank, and for each wait what it has waited for.

pub mod history;
pub mod profile;
pub mod segments;
