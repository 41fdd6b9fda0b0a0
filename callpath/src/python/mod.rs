//! Puts the frames of Python functions into a native call path, for CPython 3.9 to 3.14.
//!
//! The interpreter keeps a chain of frames for each thread. Only that thread changes it, so the thread can read its own
//! chain without holding the GIL. Nothing here calls a function of the interpreter that takes a lock or allocates.
//!
//! - `interpreter` finds the interpreter among the loaded objects, and `layout` has the offsets for each version.
//! - `chain` follows the calling thread's frames.
//! - `functions` copies the name and the file of each function when it is first seen, with the help of `line_table`.
//! - `interleaving` replaces the interpreter's own frames in a native stack with the Python frames that they run.

mod chain;
mod functions;
mod interleaving;
mod interpreter;
mod layout;
mod line_table;

pub use functions::known_functions;
pub(crate) use interleaving::{NativeFrame, add_python_frames};
pub(crate) use interpreter::Interpreter;
pub use interpreter::{forget_unloaded_interpreter, look_for_interpreter, why_frames_are_not_read};
