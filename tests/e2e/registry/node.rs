//! A `varco serve --bundle` process.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::process::Child;

use serde_json::{Value, json};

use super::support::{BUNDLE_REFERENCE, create_http_client};
use crate::support::*;

/// Formats a node's `varco.toml`, which ends with the `[bundle]` table.
pub fn format_node_config(trust: &str) -> String {
    format!("{trust}[server]\nlisten = '127.0.0.1:0'\n[bundle]\npoll_interval = '50ms'\n")
}

pub struct Node {
    pub client: NodeClient,
    process: Child,
}

#[derive(Clone)]
pub struct NodeClient {
    url: String,
    http_client: reqwest::Client,
}

impl Node {
    /// Follows [`BUNDLE_REFERENCE`] with the `varco.toml` of `project`.
    pub fn start(project: &Project) -> Self {
        Self::start_with_options(project, BUNDLE_REFERENCE, &[])
    }

    pub fn start_with_options(
        project: &Project,
        reference: &str,
        variables: &[(&str, &str)],
    ) -> Self {
        let mut command = project.build_varco_command(&["serve", "--json", "--bundle", reference]);
        command.envs(variables.iter().copied());
        let log_path = project.path("log");
        let mut process = command.stderr(File::create(&log_path).unwrap()).spawn().unwrap();
        let Some(line) = BufReader::new(process.stdout.take().unwrap()).lines().next() else {
            process.wait().unwrap();
            panic!("the node exited: {}", std::fs::read_to_string(log_path).unwrap());
        };
        let url = line.unwrap().parse::<Value>().unwrap()["listening"].as_str().unwrap().into();
        Self { client: NodeClient { url, http_client: create_http_client() }, process }
    }

    pub fn process_id(&self) -> u32 {
        self.process.id()
    }

    pub async fn get_status(&self) -> Value {
        let request = self.client.http_client.get(format!("{}/v1/status", self.client.url));
        request.send().await.unwrap().json().await.unwrap()
    }

    /// Waits until the bundle `digest` is active, with no error.
    pub async fn wait_for_bundle(&self, digest: &str) {
        self.wait_for_status(|status| {
            status["bundle"]["digest"] == digest && status["reload_error"].is_null()
        })
        .await;
    }

    /// Waits for `expected_error`, and asserts that the bundle `active_digest` is still active.
    pub async fn wait_for_error(&self, expected_error: &str, active_digest: &str) {
        let has_error = |status: &Value| {
            status["reload_error"].as_str().is_some_and(|error| error.contains(expected_error))
        };
        assert_eq!(self.wait_for_status(has_error).await["bundle"]["digest"], active_digest);
    }

    /// Prints each new status, which the test harness shows after a timeout.
    pub async fn wait_for_status(&self, predicate: impl Fn(&Value) -> bool) -> Value {
        let mut last_summary = String::new();
        wait_until(async || {
            let status = self.get_status().await;
            let summary = format!("{} {}", status["bundle"], status["reload_error"]);
            if summary != last_summary {
                eprintln!("{summary}");
                last_summary = summary;
            }
            predicate(&status).then_some(status)
        })
        .await
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        _ = self.process.kill();
        _ = self.process.wait();
    }
}

impl NodeClient {
    pub async fn check_input(&self, text: &str) -> Value {
        self.check_event(&json!({"layer": "input", "text": text})).await
    }

    pub async fn check_event(&self, event: &Value) -> Value {
        let request = self.http_client.post(format!("{}/v1/check", self.url));
        let response = request.json(event).send().await.unwrap();
        response.error_for_status().unwrap().json().await.unwrap()
    }

    /// Returns the version of `format_versioned_policies` that decides one request. Panics if the
    /// request fails, or its two policies have different versions.
    pub async fn get_serving_version(&self) -> String {
        let decision = self.check_input("left right").await;
        assert_eq!(decision["outcome"], "allow", "{decision}");
        let (left, right) = decision["text"].as_str().unwrap().split_once(' ').unwrap();
        assert_eq!(left, right, "{decision}");
        left.into()
    }
}
