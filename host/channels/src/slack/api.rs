//! A client for the Slack Web API.

use std::fmt;

use anyhow::{Context, Result};
use serde_json::Value;
use varco::internal::read_env_var;
use varco::notices::ChannelConfig;

use crate::client::{get_client, parse_http_url, send_request};
use crate::config::resolve_url;

const DEFAULT_BASE_URL: &str = "https://slack.com/api";

#[derive(Clone)]
pub struct SlackClient {
    base_url: String,
    token: String,
}

/// A response whose `ok` field is not `true`.
#[derive(Debug)]
pub struct SlackError {
    method: &'static str,
    /// The `error` field of the response.
    pub code: String,
}

impl fmt::Display for SlackError {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "Slack method {} failed: {}", self.method, self.code)
    }
}

impl std::error::Error for SlackError {}

impl SlackClient {
    pub fn new(config: &ChannelConfig) -> Result<Self> {
        let url = parse_http_url(resolve_url(config)?.as_deref().unwrap_or(DEFAULT_BASE_URL))?;
        let variable = config.token_env.as_deref();
        let variable = variable.context("set `token_env`, the variable with the bot token")?;
        let token = read_env_var(variable)?;
        Ok(Self { base_url: url.as_str().trim_end_matches('/').into(), token })
    }

    pub async fn call_method(&self, method: &'static str, arguments: &Value) -> Result<Value> {
        let request = get_client()?
            .post(format!("{}/{method}", self.base_url))
            .bearer_auth(&self.token)
            .header("content-type", "application/json; charset=utf-8")
            .json(arguments);
        let body: Option<Value> = send_request(request).await?.json().await.ok();
        let body = body.with_context(|| format!("Slack's response to {method} is not JSON"))?;
        // Slack returns errors with HTTP status 200.
        if body.get("ok") != Some(&Value::Bool(true)) {
            let code = body.get("error").and_then(Value::as_str).unwrap_or("no error code");
            return Err(SlackError { method, code: code.into() }.into());
        }
        Ok(body)
    }
}
