//! Runs a test in a network namespace that has only loopback, so that a third-party client cannot
//! reach any other host.

use std::os::unix::fs::MetadataExt;
use std::process::Command;

/// Set in the process that runs inside the namespace.
const MARKER_VARIABLE: &str = "VARCO_TEST_IN_NAMESPACE";

/// Returns `true` inside the namespace. Outside it, runs the current test again in a new namespace,
/// asserts that it passes, and returns `false`; the test must then return.
pub fn enter_loopback_namespace() -> bool {
    if std::env::var_os(MARKER_VARIABLE).is_some() {
        return true;
    }
    let mut command = Command::new("unshare");
    let is_root = std::fs::metadata("/proc/self").unwrap().uid() == 0;
    if !is_root {
        command.arg("--map-root-user");
    }
    command.args([
        "--net",
        "sh",
        "-c",
        r#"ip link set lo up && exec "$0" --exact "$1" --nocapture"#,
    ]);
    command.arg(std::env::current_exe().unwrap()).arg(std::thread::current().name().unwrap());
    let output = command.env(MARKER_VARIABLE, "1").output().unwrap();
    let stdout = String::from_utf8_lossy(&output.stdout);
    let stderr = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success() && stdout.contains(" 1 passed"), "{stdout}{stderr}");
    eprint!("{stderr}");
    false
}
