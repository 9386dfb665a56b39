//! The HTTP client for webhooks and Slack.

use std::sync::OnceLock;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use http::header::RETRY_AFTER;
use reqwest::{Client, RequestBuilder, Response, Url, redirect};
use varco::notices::RetryAfter;

pub fn get_client() -> Result<&'static Client> {
    static CLIENT: OnceLock<reqwest::Result<Client>> = OnceLock::new();
    // A redirect could send a notification or a token to a host that is not configured. Idle
    // connections would bind this shared client to one Tokio runtime.
    let build_client =
        || Client::builder().redirect(redirect::Policy::none()).pool_max_idle_per_host(0).build();
    Ok(CLIENT.get_or_init(build_client).as_ref()?)
}

pub fn parse_http_url(url: &str) -> Result<Url> {
    let url = Url::parse(url).ok().filter(|url| ["http", "https"].contains(&url.scheme()));
    url.context("the URL must start with http:// or https://")
}

/// Fails on a status other than 2xx. Errors omit the URL, because a webhook URL is often a secret.
pub async fn send_request(request: RequestBuilder) -> Result<Response> {
    let response = request.send().await.map_err(reqwest::Error::without_url)?;
    if response.status().is_success() {
        return Ok(response);
    }
    let retry_after = response.headers().get(RETRY_AFTER);
    if let Some(seconds) = retry_after.and_then(|value| value.to_str().ok()?.parse().ok()) {
        return Err(RetryAfter(Duration::from_secs(seconds)).into());
    }
    bail!("the receiver returned HTTP {}", response.status())
}
