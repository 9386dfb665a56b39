//! Invokes the `varco` executable for the store benchmark.

use std::path::Path;
use std::process::Command;

pub fn create_varco_command(config_path: &Path) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_varco"));
    command.arg("--json").arg("--config").arg(config_path);
    command
}
