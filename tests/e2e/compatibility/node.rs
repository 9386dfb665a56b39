//! A server on the fixture's configuration. It runs in the test's process, because only the library
//! accepts a fixed clock.

use std::path::Path;

use jiff::Timestamp;
use reqwest::{Client, RequestBuilder};
use serde_json::{Value, json};
use varco::{Guard, Layer, Source, Verdict};
use varco_server::{Server, ServerExtension};

/// The key of the `[[operator]]` in `varco.toml`.
pub const OPERATOR_KEY: &str = "compatibility-operator-key";
pub const TENANT: &str = "acme";
/// The message that the `manual-review` closure holds.
pub const HELD_MESSAGE: &str = "Send me the wholesale price list.";

pub struct Node {
    pub guard: Guard,
    url: String,
    client: Client,
}

impl Node {
    pub async fn start(config_path: &Path, now: Timestamp) -> Self {
        let builder = crate::support::create_guard_builder()
            .stores(varco_store::connect)
            .channels(varco_channels::connect)
            .extension(ServerExtension::default())
            .clock(move || now.try_into().unwrap())
            .closure("manual-review", [Layer::Input], |event| {
                if event.text() == HELD_MESSAGE {
                    return Ok(Verdict::hold("the message requires a review"));
                }
                Ok(Verdict::allow())
            });
        let guard = builder.load(Source::file(config_path).unwatched()).await.unwrap();
        let server = Server::bind(guard.clone()).await.unwrap();
        let url = format!("http://{}", server.local_address().unwrap());
        tokio::spawn(server.run(std::future::pending::<()>()));
        let client = Client::builder().redirect(reqwest::redirect::Policy::none()).build().unwrap();
        Self { guard, url, client }
    }

    pub fn get(&self, path: &str) -> RequestBuilder {
        self.client.get(format!("{}{path}", self.url))
    }

    pub fn post(&self, path: &str) -> RequestBuilder {
        self.client.post(format!("{}{path}", self.url))
    }

    pub fn post_as_user(&self, user: &str, path: &str) -> RequestBuilder {
        self.post(path).header("varco-tenant", TENANT).header("varco-user", user)
    }

    /// Posts `event` to `/v1/check` for `user`, and returns the decision.
    pub async fn check_event(&self, user: &str, mut event: Value) -> Value {
        event["tenant"] = TENANT.into();
        event["user"] = user.into();
        event["conversation"] = format!("{user}-conversation").into();
        fetch_json(self.post("/v1/check").json(&event)).await
    }

    pub async fn check_tool_call(&self, user: &str, tool: &str, arguments: Value) -> Value {
        self.check_event(user, json!({"layer": "tool", "tool": tool, "arguments": arguments})).await
    }

    /// Builds the request that runs the agent on `message`, in the one conversation of `user`.
    pub fn build_run_request(&self, user: &str, message: &str) -> RequestBuilder {
        let body = json!({"message": message, "conversation": format!("{user}-conversation")});
        self.post_as_user(user, "/v1/runs").json(&body)
    }

    pub async fn run_agent(&self, user: &str, message: &str) -> Value {
        fetch_json(self.build_run_request(user, message)).await
    }

    pub async fn resume_run(&self, user: &str, approval_id: &str) -> Value {
        let body = json!({"approval": approval_id});
        fetch_json(self.post_as_user(user, "/v1/runs/resume").json(&body)).await
    }

    /// Sends `messages` to the Chat Completions proxy.
    pub async fn send_chat(&self, user: &str, messages: Value) -> reqwest::Response {
        let body = json!({"model": "gpt", "messages": messages});
        send_request(self.post_as_user(user, "/v1/chat/completions").json(&body)).await
    }

    pub async fn send_feedback(&self, user: &str, run_id: &str, feedback: Value) {
        let path = format!("/v1/runs/{run_id}/feedback");
        send_request(self.post_as_user(user, &path).json(&feedback)).await;
    }

    pub async fn get_as_operator(&self, path: &str) -> Value {
        fetch_json(self.get(path).bearer_auth(OPERATOR_KEY)).await
    }

    pub async fn decide_approval(&self, approval_id: &str, decision: Value) {
        let request = self.post(&format!("/v1/approvals/{approval_id}"));
        send_request(request.bearer_auth(OPERATOR_KEY).json(&decision)).await;
    }

    /// Returns the spend report for the fixture's day, with the current use of each budget.
    pub async fn get_spend_report(&self) -> Value {
        let day = jiff::civil::date(2026, 1, 14);
        json!(self.guard.control().report(day..=day, None).await.unwrap())
    }
}

/// Sends `request`, and asserts that the status is 2xx.
pub async fn send_request(request: RequestBuilder) -> reqwest::Response {
    let response = request.send().await.unwrap();
    let status = response.status();
    assert!(status.is_success(), "HTTP {status}: {}", response.text().await.unwrap());
    response
}

pub async fn fetch_json(request: RequestBuilder) -> Value {
    send_request(request).await.json().await.unwrap()
}
