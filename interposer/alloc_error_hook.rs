//! Gives the library access to `std::alloc::set_alloc_error_hook`, which is not stable yet.
//!
//! Without the hook, Rust aborts the process when an allocation fails, and here that process is the user's job.
//! `build.rs` compiles this one file with unstable features allowed, and `src/host/allocator.rs` uses it.
#![feature(alloc_error_hook)]

#[unsafe(no_mangle)]
pub fn popmeter_set_alloc_error_hook(hook: fn(std::alloc::Layout)) {
    std::alloc::set_alloc_error_hook(hook);
}
