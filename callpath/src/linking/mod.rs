//! Makes symbols resolve as they would have if popmeter had not been preloaded.
//!
//! A preloaded library comes first in the dynamic linker's search order. So each of popmeter's exports must find the
//! definition that it hides, in order to forward the call, and must not make a missing function appear to exist.
//!
//! - `scope`: a [`SymbolScope`] is a set of libraries in which `dlsym` searches.
//! - `next`: a [`NextDefinition`] finds and caches the function behind one export.
//! - [`feature_probes`]: hides the exports that have no function behind them.
//! - `patch`: writes into the relocated pointers and the symbol tables of loaded objects.

pub mod feature_probes;
mod next;
mod patch;
mod scope;

pub use crate::loader::object::is_own;
pub use next::{NextDefinition, ResolvedFunction};
pub use scope::{SymbolScope, pin};
