//! Builds the library with a cargo of its own, since a package cannot depend on another's `cdylib`.

use std::hash::{DefaultHasher, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

fn variable(name: &str) -> String {
    env::var(name).unwrap_or_else(|_| panic!("cargo sets {name}"))
}

fn build(out: &Path) -> PathBuf {
    let (target, profile) = (variable("TARGET"), variable("PROFILE"));
    let mut cargo = Command::new(variable("CARGO"));
    cargo.args(["build", "--locked", "--manifest-path", "../../interposer/Cargo.toml", "--target", &target]);
    cargo.args((profile == "release").then_some("--release")).arg("--target-dir").arg(out);
    // The outer cargo holds the lock of its own build directory, and may be clippy.
    cargo.env("CARGO_BUILD_BUILD_DIR", out).env_remove("RUSTC_WORKSPACE_WRAPPER");
    assert!(cargo.status().expect("cargo can be started").success(), "libpopmeter.so could not be built");
    out.join(target).join(profile).join("libpopmeter.so")
}

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    let out = PathBuf::from(variable("OUT_DIR"));
    let mut library = "None".to_owned();
    if env::var_os("CARGO_FEATURE_BESIDE").is_none() {
        let (file, mut hasher) = (build(&out), DefaultHasher::new());
        hasher.write(&fs::read(&file).expect("the library has been built"));
        library = format!("Some(Library {{ bytes: include_bytes!({file:?}), digest: {} }})", hasher.finish());
        let rule = fs::read_to_string(file.with_extension("d")).expect("cargo lists the sources");
        let sources = rule.split_once(": ").map_or("", |(_, sources)| sources).replace("\\ ", "\0");
        let sources = sources.split_whitespace().map(|source| PathBuf::from(source.replace('\0', " ")));
        for source in sources.filter(|source| !source.starts_with(&out)).chain(["../../Cargo.lock".into()]) {
            println!("cargo::rerun-if-changed={}", source.display());
        }
    }
    fs::write(out.join("library.rs"), library).expect("OUT_DIR is writable");
}
