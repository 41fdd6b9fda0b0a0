//! Makes symbols resolve as they would have if popmeter had not been preloaded.
//!
//! A preloaded library comes first in the dynamic linker's search order. So each of popmeter's exports must find the
//! definition that it hides, in order to forward the call, and must not make a missing function appear to exist.
//!
//! - `scope`: a [`SymbolScope`] is a set of libraries in which `dlsym` searches.
//! - `next`: a [`NextDefinition`] finds and caches the function behind one export.
//! - [`visibility`]: hides the exports that have no function behind them.
//! - [`loading`]: corrects what the loader has bound to such exports during a `dlopen`.
//! - `own_imports`: binds popmeter's own calls directly to the C library.
//! - `patch`: writes into the relocated pointers and the symbol tables of loaded objects.

pub mod loading;
mod next;
mod own_imports;
mod patch;
mod scope;
pub mod visibility;

pub use crate::loader::object::is_own;
pub use next::{NextDefinition, ResolvedFunction};
pub use own_imports::bind_to_c_library;
pub use scope::{SymbolScope, pin};
