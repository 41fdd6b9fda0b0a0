//! Where the tests find the repository's files, popmeter's build and the Python tools.
//!
//! Paths are returned as strings, since nearly all of them become words of a command.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Once;

fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("the tests are in the workspace")
}

/// Makes a path absolute that is relative to the root of the repository.
pub fn in_repository(path: &str) -> String {
    root().join(path).display().to_string()
}

/// Returns cargo's target directory.
pub fn target_directory() -> PathBuf {
    root().join(std::env::var_os("CARGO_TARGET_DIR").unwrap_or("target".into()))
}

/// Returns the names of the variables in which cargo describes the running test's package.
///
/// A test that runs cargo must unset them. Build scripts watch some of them, and would otherwise run again.
pub fn cargo_package_variables() -> impl Iterator<Item = String> {
    let names = std::env::vars().map(|(name, _)| name);
    names.filter(|name| name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_"))
}

/// Returns the path of a file in the build under test, or with `""` that of its directory.
///
/// This is the release build, which the first call brings up to date, unless `TESTED_BUILD` names another.
pub fn build_output(file: &str) -> String {
    if let Some(build) = std::env::var_os("TESTED_BUILD") {
        return Path::new(&build).join(file).display().to_string();
    }
    static BUILT: Once = Once::new();
    BUILT.call_once(|| {
        let mut cargo = Command::new(env!("CARGO"));
        for name in cargo_package_variables() {
            cargo.env_remove(name);
        }
        assert!(cargo.args(["build", "--release", "--quiet"]).current_dir(root()).status().unwrap().success());
    });
    target_directory().join("release").join(file).display().to_string()
}

/// Returns the path of a program in the Python environment that `scripts/test` makes.
pub fn python_tool(name: &str) -> String {
    let path = target_directory().join("python/bin").join(name);
    assert!(path.exists(), "{path:?} is missing; run scripts/test");
    path.display().to_string()
}
