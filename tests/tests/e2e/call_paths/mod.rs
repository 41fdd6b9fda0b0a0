//! Tests of the call tree. Its nodes come from unwinding the stack, from the hooks of `-finstrument-functions`, and
//! from the regions that a program marks through `popmeter.h`.

mod debug_info;
mod functions;
mod regions;
mod unusual_code;
mod unwinding;
