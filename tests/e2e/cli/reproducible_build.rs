//! `varco policy build` gives the same bytes for any builder.
//!
//! The crate has no SDK, which would take a minute to compile twice.

use std::os::unix::fs::symlink;
use std::path::PathBuf;

use crate::support::*;

const MANIFEST: &str = "[package]\nname = 'same'\nversion = '0.1.0'\nedition = '2024'\n\
    [lib]\ncrate-type = ['cdylib']\n[dependencies]\nhex = '0.4'\n[workspace]\n";
/// Has a panic location in a dependency, and one in generated code.
const SOURCE: &str = r#"
#[cfg(not(has_project_flag))]
compile_error!("the project's rustflags were dropped");
include!(concat!(env!("OUT_DIR"), "/generated.rs"));
#[unsafe(no_mangle)]
pub extern "C" fn decode(length: usize) -> usize {
    hex::decode(vec![b'a'; check_length(length)]).unwrap().len()
}
"#;
const BUILD_SCRIPT: &str = r#"fn main() {
    let code = "fn check_length(length: usize) -> usize { assert!(length < 9); length }";
    std::fs::write(std::env::var("OUT_DIR").unwrap() + "/generated.rs", code).unwrap();
}"#;

/// Builds the crate in `directory`, with a Cargo home of its own that links to the real registry.
fn build_as_new_user(directory: &str) -> Vec<u8> {
    let project = Project::empty();
    for (name, contents) in [
        ("Cargo.toml", MANIFEST),
        ("src/lib.rs", SOURCE),
        ("build.rs", BUILD_SCRIPT),
        (".cargo/config.toml", "[build]\nrustflags = ['--cfg', 'has_project_flag']"),
    ] {
        project.write(&format!("{directory}/{name}"), contents);
    }
    let real_home = std::env::var_os("CARGO_HOME")
        .map_or_else(|| std::env::home_dir().unwrap().join(".cargo"), PathBuf::from);
    let cargo_home = project.path("home");
    std::fs::create_dir(&cargo_home).unwrap();
    for name in ["registry", "config.toml"].into_iter().filter(|name| real_home.join(name).exists())
    {
        symlink(real_home.join(name), cargo_home.join(name)).unwrap();
    }
    let arguments = ["policy", "build", directory];
    let mut command = build_toolchain_command(&project, env!("CARGO_BIN_EXE_varco"), &arguments);
    command.env("CARGO_HOME", cargo_home).env("CARGO_NET_OFFLINE", "true");
    run_successfully(command.env_remove("CARGO_TARGET_DIR").env_remove("RUSTFLAGS"));
    let wasm = std::fs::read(project.path(&format!("{directory}/same.wasm"))).unwrap();
    let text = String::from_utf8_lossy(&wasm);
    assert!(text.contains("/deps/hex-0.4") && text.contains("/out/generated.rs"));
    assert!(!text.contains(project.path("").to_str().unwrap()));
    wasm
}

#[test]
fn rust_build_is_independent_of_the_builder() {
    assert!(build_as_new_user("same") == build_as_new_user("two words/é=1/other"));
}
