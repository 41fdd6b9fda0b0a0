//! Carries `libpopmeter.so` inside the `popmeter` executable, because `cargo install` delivers only executables.
//!
//! Stable cargo has no way to depend on another package's shared library. So the interposer is also an `rlib`, on which
//! the executable depends without using it. One run of rustc writes both files into one directory, and cargo names the
//! `rlib` on the command line of the executable's rustc. A procedural macro can read that, and a build script cannot.
#![forbid(unsafe_code)]

use std::hash::{DefaultHasher, Hasher};
use std::path::PathBuf;
use std::{env, fs};

use proc_macro::TokenStream;

/// Expands to `Some` of the library's bytes and a hash of them. With the feature `beside`, and in a build that only
/// checks the code, it expands to `None`.
#[proc_macro]
pub fn library(_: TokenStream) -> TokenStream {
    let code = match built_library().filter(|_| !cfg!(feature = "beside")) {
        Some(file) => {
            let mut hasher = DefaultHasher::new();
            hasher.write(&fs::read(&file).unwrap_or_else(|error| panic!("cannot read {file:?} to embed it: {error}")));
            format!("Some((include_bytes!({file:?}).as_slice(), {}_u64))", hasher.finish())
        }
        None => "None::<(&[u8], u64)>".to_owned(),
    };
    code.parse().expect("this is an expression")
}

/// The shared library that belongs to rustc's argument `--extern popmeter=PATH.rlib`.
fn built_library() -> Option<PathBuf> {
    let rlib = env::args().find_map(|word| Some(word.strip_prefix("popmeter=")?.strip_suffix(".rlib")?.to_owned()));
    rlib.map(|stem| PathBuf::from(stem + ".so"))
}
