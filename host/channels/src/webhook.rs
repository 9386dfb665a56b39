//! Sends notifications and receives decisions as JSON, signed according to Standard Webhooks.

use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use futures_lite::FutureExt;
use hmac::Mac;
use http::{Request, Response, StatusCode};
use serde::Deserialize;
use serde_json::{Value, json};
use varco::Control;
use varco::approvals::{Answer, Approval};
use varco::internal::json_api::parse_tool_json;
use varco::notices::{Callback, Channel, ChannelConfig, Delivery, Notice};

use crate::client::{get_client, parse_http_url, send_request};
use crate::config::{read_signing_secret, resolve_url};
use crate::response::{
    create_error_response, create_invalid_signature_response, create_json_response, get_http_status,
};
use crate::signature::{compute_hmac, get_header, is_timestamp_recent};

const MIN_KEY_BYTES: usize = 16;

struct Webhook {
    /// `None` if the channel sends only to callbacks.
    url: Option<String>,
    signing_key: Vec<u8>,
}

/// No notification has these fields, so a signed notification cannot be replayed as a decision.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct DecisionRequest {
    approval: String,
    decision: DecisionKind,
    by: String,
    edit: Option<Value>,
    note: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum DecisionKind {
    Approve,
    Reject,
}

pub fn create_channel(config: &ChannelConfig) -> Result<Channel> {
    let url = resolve_url(config)?;
    let signing_key = read_signing_key(config)?;
    ensure!(url.is_some() || !config.callbacks.is_empty(), "set `url`");
    for url in url.iter().chain(&config.callbacks) {
        parse_http_url(url)?;
    }
    let webhook = Arc::new(Webhook { url, signing_key });
    Ok(Arc::new(move |delivery| webhook.clone().send_notice(delivery).boxed()))
}

/// Returns a callback to `url` if a prefix in some webhook's `callbacks` allows it.
pub fn resolve_callback(control: &Control, url: &str) -> Option<Callback> {
    // Parsing resolves `..` segments, and appends a slash to a URL with no path.
    let url = String::from(parse_http_url(url).ok()?);
    let is_prefix = |prefix: &String| {
        parse_http_url(prefix).is_ok_and(|prefix| url.starts_with(prefix.as_str()))
    };
    let channel = control.channels().find(|channel| channel.callbacks.iter().any(is_prefix))?;
    Some(Callback { channel: channel.name().into(), url })
}

fn read_signing_key(config: &ChannelConfig) -> Result<Vec<u8>> {
    let secret = read_signing_secret(config)?;
    let key = match secret.strip_prefix("whsec_") {
        Some(encoded) => BASE64_STANDARD
            .decode(encoded)
            .ok()
            .context("the secret in `secret_env` is not base64 after `whsec_`")?,
        None => secret.into_bytes(),
    };
    ensure!(
        key.len() >= MIN_KEY_BYTES,
        "the secret in `secret_env` is shorter than {MIN_KEY_BYTES} bytes"
    );
    Ok(key)
}

impl Webhook {
    async fn send_notice(self: Arc<Self>, delivery: Delivery) -> Result<Option<String>> {
        let Delivery { id, created_at, notice, callback, control, .. } = delivery;
        let url = callback.as_ref().or(self.url.as_ref()).context("the channel has no `url`")?;
        let (event_type, data) = serialize_notice(&notice);
        let body = json!({"type": event_type, "timestamp": created_at, "data": data}).to_string();
        let timestamp = control.now().as_second();
        let prefix = format!("{id}.{timestamp}.");
        let hmac = compute_hmac(&self.signing_key, &[prefix.as_bytes(), body.as_bytes()])?;
        let signature = BASE64_STANDARD.encode(hmac.finalize().into_bytes());
        let request = get_client()?
            .post(url)
            .header("content-type", "application/json")
            .header("webhook-id", id)
            .header("webhook-timestamp", timestamp)
            .header("webhook-signature", format!("v1,{signature}"))
            .body(body);
        send_request(request).await?;
        Ok(None)
    }
}

/// Returns the `type` and the `data` of the payload for `notice`.
fn serialize_notice(notice: &Notice) -> (String, Value) {
    match notice {
        Notice::Approval(status, approval) => {
            (format!("approval.{status}"), serialize_approval(approval))
        }
        Notice::Ticket(ticket) => ("ticket.opened".into(), json!(ticket)),
        Notice::Verdict(verdict) => (format!("verdict.{}", verdict.outcome), json!(verdict)),
        Notice::Budget(usage) => ("budget.alert".into(), json!(usage)),
        Notice::Report(report) => ("spend.report".into(), json!(report)),
        Notice::Skipped(topic, count) => {
            ("notices.skipped".into(), json!({"topic": topic, "count": count}))
        }
    }
}

/// Omits the caller's attributes, which are private to the application.
fn serialize_approval(approval: &Approval) -> Value {
    let mut approval = approval.clone();
    approval.caller.attributes = None;
    json!(approval)
}

pub async fn handle_request(
    control: &Control,
    config: &ChannelConfig,
    request: Request<&[u8]>,
) -> Result<Response<String>> {
    if !has_valid_signature(control, config, &request)? {
        return Ok(create_invalid_signature_response());
    }
    let body: DecisionRequest = match parse_tool_json(&String::from_utf8_lossy(request.body())) {
        Ok(body) => body,
        Err(error) => return Ok(create_error_response(StatusCode::BAD_REQUEST, error)),
    };
    let answer = match body.decision {
        DecisionKind::Approve => body.edit.map_or(Answer::Approve, Answer::Edit),
        DecisionKind::Reject => Answer::Reject,
    };
    let approver = format!("{}:{}", config.name(), body.by);
    let note = body.note.as_deref();
    Ok(match control.approvals().decide(&body.approval, answer, &approver, note).await {
        Ok(approval) => create_json_response(StatusCode::OK, &serialize_approval(&approval)),
        Err(error) => create_error_response(get_http_status(&error), error),
    })
}

fn has_valid_signature(
    control: &Control,
    config: &ChannelConfig,
    request: &Request<&[u8]>,
) -> Result<bool> {
    let timestamp = get_header(request, "webhook-timestamp");
    let prefix = format!("{}.{timestamp}.", get_header(request, "webhook-id"));
    let hmac = compute_hmac(&read_signing_key(config)?, &[prefix.as_bytes(), request.body()])?;
    // The header has several signatures while the sender rotates its secret.
    let mut signatures = get_header(request, "webhook-signature")
        .split(' ')
        .filter_map(|encoded| BASE64_STANDARD.decode(encoded.strip_prefix("v1,")?).ok());
    Ok(is_timestamp_recent(timestamp, control)
        && signatures.any(|signature| hmac.clone().verify_slice(&signature).is_ok()))
}
