//! The Python package. Each test runs files of `tests/python` with pytest, against the extension
//! module of the workspace's debug build.

use std::os::unix::fs::symlink;
use std::path::Path;
use std::process::Command;

use crate::support::get_service_variable;
use crate::support::network::enter_loopback_namespace;

fn run_pytest(arguments: &[&str]) {
    let Some(interpreter) = get_service_variable("VARCO_TEST_FRAMEWORKS_PYTHON") else { return };
    if !enter_loopback_namespace() {
        return;
    }
    let manifest_directory = Path::new(env!("CARGO_MANIFEST_DIR"));
    let varco_path = Path::new(env!("CARGO_BIN_EXE_varco"));
    let library_path = varco_path.with_file_name("libvarco_python.so");
    assert!(library_path.exists(), "{library_path:?} is missing; `make test` builds it");

    let site_directory = tempfile::tempdir().unwrap();
    let package_directory = site_directory.path().join("varco");
    std::fs::create_dir(&package_directory).unwrap();
    for entry in manifest_directory.join("../python/varco").read_dir().unwrap() {
        let entry = entry.unwrap();
        symlink(entry.path(), package_directory.join(entry.file_name())).unwrap();
    }
    symlink(library_path, package_directory.join("_native.abi3.so")).unwrap();

    let output = Command::new(interpreter)
        .args(["-m", "pytest", "--quiet", "-p", "no:cacheprovider"])
        .args(arguments)
        .current_dir(manifest_directory.join("../../tests/python"))
        .env("PYTHONPATH", site_directory.path())
        .env("VARCO_COMMAND", varco_path)
        .output()
        .unwrap();
    let stdout = String::from_utf8_lossy(&output.stdout);
    assert!(output.status.success(), "{stdout}{}", String::from_utf8_lossy(&output.stderr));
}

fn run_adapter_tests(framework: &str) {
    let own_tests = format!("test_{framework}.py");
    run_pytest(&["test_scenarios.py", "test_budgets.py", &own_tests, "-k", framework]);
}

#[test]
fn package_checks_events() {
    run_pytest(&["test_guard.py", "test_callbacks.py", "test_manual.py"]);
}

#[test]
fn package_survives_process_events() {
    run_pytest(&["test_process.py"]);
}

#[test]
fn openai_agents_adapter_passes_scenarios() {
    run_adapter_tests("openai_agents");
}

#[test]
fn langchain_adapter_passes_scenarios() {
    run_adapter_tests("langchain");
}

#[test]
fn pydantic_ai_adapter_passes_scenarios() {
    run_adapter_tests("pydantic_ai");
}
