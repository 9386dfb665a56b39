//! Runs the manual's walk from a policy file to a rollback.

use std::path::Path;

use super::support::TestRegistry;
use crate::support::manual::{extract_code_blocks, read_repository_file};
use crate::support::*;

#[test]
fn rollout_guide_runs_verbatim() {
    let Some(registry) = TestRegistry::start() else { return };
    let blocks = extract_code_blocks(&read_repository_file("docs/rollout.md"), "bash");
    let script = format!(
        "set -eo pipefail\ntrap 'kill $(jobs -p) 2>/dev/null || true' EXIT\n{}",
        blocks.concat()
    );
    let project = Project::empty();
    project.write("calm.wasm", get_guest_wasm("calm"));
    let mut path = std::env::var("PATH").unwrap();
    for program in [env!("CARGO_BIN_EXE_varco"), &registry.oras_path] {
        path = format!("{}:{path}", Path::new(program).parent().unwrap().display());
    }
    let mut shell = project.build_command("timeout");
    shell.env("PATH", path).env("HOME", project.path(""));
    shell.arg((TEST_TIMEOUT * 3).as_secs().to_string()).args(["bash", "-c", &script]);
    let output = run_successfully(&mut shell);

    // A comment of the form `# prints: TEXT` states the output of its line.
    let mut remaining_output = output.stdout.lines();
    let expected_lines =
        Vec::from_iter(script.lines().filter_map(|line| line.split_once("# prints: ")));
    assert!(expected_lines.len() >= 4);
    for (command, expected_line) in expected_lines {
        assert!(remaining_output.any(|line| line == expected_line), "{command}\n{}", output.stdout);
    }
}
