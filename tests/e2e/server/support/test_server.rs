//! A `varco serve` child process with a mock upstream.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};
use std::sync::Arc;

use reqwest::RequestBuilder;
use serde_json::{Value, json};

use super::{
    APPROVER_KEY, Item, MockReply, MockUpstream, ParsedReply, SIGNING_SECRET, TestResponse,
    WireFormat, WireMode, build_credential, send_request,
};
use crate::support::stores::TestStore;
use crate::support::*;

/// A running server. Its configuration always includes an approver named `boss`, and the models
/// `gpt` and `claude`, which both point to `upstream`.
pub struct TestServer {
    pub store: Arc<TestStore>,
    pub upstream: Arc<MockUpstream>,
    pub upstream_url: String,
    pub url: String,
    pub mode: WireMode,
    process: Child,
    http_client: reqwest::Client,
}

/// Adds the models, the approver and the listen address to `toml`. Keys that follow `[server]` in
/// `toml` are merged into the generated `[server]` table.
fn complete_config(toml: &str, upstream_url: &str) -> String {
    let build_model = |name, provider| {
        format!(
            "[[model]]\nname = '{name}'\nprovider = '{provider}'\n\
             base_url = '{upstream_url}/v1'\napi_key_env = 'UPSTREAM_KEY'\n"
        )
    };
    let models = build_model("gpt", "openai") + &build_model("claude", "anthropic");
    let approver = build_credential("operator", "boss", "role = 'approver'");
    let (toml, server_keys) = toml.split_once("[server]").unwrap_or((toml, ""));
    format!("{toml}\n{models}{approver}[server]\nlisten = '127.0.0.1:0'\n{server_keys}")
}

impl TestServer {
    /// Starts a server for buffered Chat Completions requests.
    pub async fn start(toml: &str) -> Self {
        Self::start_in_mode(WireMode::buffered(WireFormat::Chat), toml).await
    }

    pub async fn start_in_mode(mode: WireMode, toml: &str) -> Self {
        Self::start_with_env(mode, toml, &[]).await
    }

    pub async fn start_with_env(mode: WireMode, toml: &str, env: &[(&str, &str)]) -> Self {
        Self::spawn_process(TestStore::sqlite().into(), mode, toml, env).await
    }

    pub async fn start_with_store(store: Arc<TestStore>, mode: WireMode, toml: &str) -> Self {
        Self::spawn_process(store, mode, toml, &[]).await
    }

    async fn spawn_process(
        store: Arc<TestStore>,
        mode: WireMode,
        toml: &str,
        env: &[(&str, &str)],
    ) -> Self {
        let (upstream_url, upstream) = MockUpstream::start().await;
        store.write_config(&complete_config(toml, &upstream_url));
        let log_path = store.project.path("log");
        let log_file = File::options().create(true).append(true).open(&log_path).unwrap();
        let mut command = store.project.build_varco_command(&["serve", "--json"]);
        command
            .env("UPSTREAM_KEY", "the-operators")
            .env("SECRET", SIGNING_SECRET)
            .envs(env.iter().copied())
            .stderr(log_file);
        let mut process = command.spawn().unwrap();
        let Some(first_line) = BufReader::new(process.stdout.take().unwrap()).lines().next() else {
            let exit_status = process.wait().unwrap();
            let log = std::fs::read_to_string(log_path).unwrap();
            panic!("`varco serve` ended before it listened ({exit_status}): {log}");
        };
        let startup_message: Value = first_line.unwrap().parse().unwrap();
        let url = startup_message["listening"].as_str().unwrap().into();
        let http_client = reqwest::Client::new();
        Self { store, upstream, upstream_url, url, mode, process, http_client }
    }

    /// Rewrites the configuration, waits until `/v1/status` changes, and returns the new status.
    pub async fn reload_config(&self, toml: &str) -> Value {
        let old_status = self.get_as_approver("/v1/status").await;
        self.store.write_config(&complete_config(toml, &self.upstream_url));
        wait_until(async || {
            Some(self.get_as_approver("/v1/status").await).filter(|status| *status != old_status)
        })
        .await
    }

    pub fn get(&self, path: &str) -> RequestBuilder {
        self.http_client.get(format!("{}{path}", self.url))
    }

    pub fn post(&self, path: &str, body: &Value) -> RequestBuilder {
        self.http_client.post(format!("{}{path}", self.url)).json(body)
    }

    pub async fn get_as_approver(&self, path: &str) -> Value {
        send_request(self.get(path).bearer_auth(APPROVER_KEY)).await.json
    }

    pub async fn get_last_audit_record(&self) -> Value {
        self.get_as_approver("/v1/audit?limit=1").await[0].clone()
    }

    pub async fn decide_approval(&self, approval_id: &str, decision: &str) {
        let path = format!("/v1/approvals/{approval_id}");
        let request = self.post(&path, &json!({"decision": decision})).bearer_auth(APPROVER_KEY);
        let response = send_request(request).await;
        assert_eq!(response.status, 200, "{response:?}");
    }

    /// Waits until an approval is pending, and returns the ID of the first one.
    pub async fn wait_for_pending_approval(&self) -> String {
        wait_until(async || {
            self.get_as_approver("/v1/approvals").await[0]["id"].as_str().map(String::from)
        })
        .await
    }

    /// Builds a POST request to the proxy route of `self.mode`, as the user `ann`.
    pub fn post_to_proxy(&self, body: &Value) -> RequestBuilder {
        self.post(self.mode.format.path(), body).header("varco-user", "ann")
    }

    /// Builds a request body in `self.mode`.
    pub fn build_body(&self, history: &[Item]) -> Value {
        self.mode.format.build_request(history, self.mode.is_streaming)
    }

    /// Builds a request body with the user message "Hi", and sets the top-level `fields` in it.
    pub fn build_body_with(&self, fields: Value) -> Value {
        let mut body = self.build_body(&[Item::user("Hi")]);
        body.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
        body
    }

    /// Sends `history` through the proxy. If it is forwarded, the upstream replies with `reply`.
    pub async fn send_turn(&self, history: &[Item], reply: &[Item]) -> TestResponse {
        self.send_body(&self.build_body(history), MockReply::new(reply)).await
    }

    /// Sends `body` through the proxy. If it is forwarded, the upstream replies with `reply`.
    pub async fn send_body(&self, body: &Value, reply: MockReply) -> TestResponse {
        self.upstream.set_next_reply(reply);
        self.send_and_parse(self.post_to_proxy(body)).await
    }

    /// Sends `request`, and parses the model's reply into `TestResponse::reply`.
    pub async fn send_and_parse(&self, request: RequestBuilder) -> TestResponse {
        let mut response = send_request(request).await;
        response.reply = if response.events.is_empty() {
            ParsedReply::from_body(&response.json)
        } else {
            ParsedReply::from_events(&response.events)
        };
        response
    }

    pub fn read_log(&self) -> String {
        std::fs::read_to_string(self.store.project.path("log")).unwrap()
    }

    pub fn process_id(&self) -> u32 {
        self.process.id()
    }

    pub fn send_sigterm(&self) {
        Command::new("sh")
            .args(["-c", &format!("kill {}", self.process_id())])
            .stderr(Stdio::null())
            .status()
            .unwrap();
    }

    /// Waits until the process exits, and returns whether its exit status is 0.
    pub fn wait_for_exit(&mut self) -> bool {
        self.process.wait().unwrap().success()
    }
}

impl Drop for TestServer {
    fn drop(&mut self) {
        let _ = self.process.kill();
        self.wait_for_exit();
    }
}
