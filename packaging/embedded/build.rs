//! Builds `libpopmeter.so` by running a second cargo, since a package cannot depend on another package's `cdylib`.
//! Writes `library.rs`, the expression that `LIBRARY` is initialised with.

use std::hash::{DefaultHasher, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

fn variable(name: &str) -> String {
    env::var(name).unwrap_or_else(|_| panic!("cargo sets {name}"))
}

/// Builds the library in the directory `out`, for the same target and profile as this package, and returns its path.
fn build(out: &Path) -> PathBuf {
    let (target, profile) = (variable("TARGET"), variable("PROFILE"));
    let mut cargo = Command::new(variable("CARGO"));
    cargo.args(["build", "--locked", "--manifest-path", "../../interposer/Cargo.toml", "--target", &target]);
    if profile == "release" {
        cargo.arg("--release");
    }
    cargo.arg("--target-dir").arg(out);
    // The inner cargo needs its own build directory, because the outer one holds the lock of the usual one. It must
    // also not inherit the compiler wrapper that `cargo clippy` sets.
    cargo.env("CARGO_BUILD_BUILD_DIR", out).env_remove("RUSTC_WORKSPACE_WRAPPER");
    assert!(cargo.status().expect("cargo can be started").success(), "libpopmeter.so could not be built");
    out.join(target).join(profile).join("libpopmeter.so")
}

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    let out = PathBuf::from(variable("OUT_DIR"));
    let mut library = "None".to_owned();
    if env::var_os("CARGO_FEATURE_BESIDE").is_none() {
        let file = build(&out);
        let mut hasher = DefaultHasher::new();
        hasher.write(&fs::read(&file).expect("the library has been built"));
        library = format!("Some(EmbeddedLibrary {{ bytes: include_bytes!({file:?}), digest: {} }})", hasher.finish());
        // Cargo's `.d` file lists the library's sources as a Makefile rule, in which a space inside a path is escaped.
        // This script must run again when any of them changes.
        let rule = fs::read_to_string(file.with_extension("d")).expect("cargo lists the sources");
        let sources = rule.split_once(": ").map_or("", |(_, sources)| sources).replace("\\ ", "\0");
        let sources = sources.split_whitespace().map(|source| PathBuf::from(source.replace('\0', " ")));
        for source in sources.filter(|source| !source.starts_with(&out)).chain(["../../Cargo.lock".into()]) {
            println!("cargo::rerun-if-changed={}", source.display());
        }
    }
    fs::write(out.join("library.rs"), library).expect("OUT_DIR is writable");
}
