//! A private PostgreSQL cluster, because the one that other tests share must not restart.

use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::PathBuf;
use std::process::Command;

use crate::support::*;

pub struct PostgresCluster {
    bin_directory: PathBuf,
    directory: Project,
}

impl PostgresCluster {
    pub fn start(bin_directory: PathBuf) -> Self {
        let cluster = Self { bin_directory, directory: Project::empty() };
        std::fs::set_permissions(cluster.directory.path(""), PermissionsExt::from_mode(0o777))
            .unwrap();
        cluster.run_program(
            "initdb",
            &["--username", "varco", "--auth", "trust", "--encoding", "UTF8", "--no-locale"],
        );
        cluster.restart("fast");
        cluster
    }

    pub fn url(&self) -> String {
        format!(
            "postgres://varco@localhost/postgres?host={}",
            self.directory.path("data").display()
        )
    }

    fn run_program(&self, program: &str, arguments: &[&str]) {
        // PostgreSQL does not run as root.
        let is_root = std::fs::metadata(self.directory.path("")).unwrap().uid() == 0;
        let mut command = Command::new(if is_root { "runuser" } else { "env" });
        if is_root {
            command.args(["-u", "postgres", "--"]);
        }
        command.arg(self.bin_directory.join(program)).args(["-D", "data"]).args(arguments);
        let output = command.current_dir(self.directory.path("")).output().unwrap();
        assert!(output.status.success(), "{output:?}");
    }

    pub fn restart(&self, shutdown_mode: &str) {
        let options = format!("-c listen_addresses= -k {}", self.directory.path("data").display());
        self.run_program(
            "pg_ctl",
            &[
                "--wait",
                "--log",
                "data/log",
                "--mode",
                shutdown_mode,
                "--options",
                &options,
                "restart",
            ],
        );
    }
}

impl Drop for PostgresCluster {
    fn drop(&mut self) {
        self.run_program("pg_ctl", &["--mode", "immediate", "stop"]);
    }
}
