//! Sends messages with approval buttons through a Slack app.

mod api;
mod blocks;
mod callback;

use std::sync::Arc;

use anyhow::{Result, ensure};
use futures_lite::FutureExt;
use serde_json::{Value, json};
use varco::approvals::ApprovalStatus::{Blocked, Pending};
use varco::notices::{Channel, ChannelConfig, Delivery, Notice, Topic};

use self::api::{SlackClient, SlackError};
pub use self::callback::handle_request;
use crate::config::read_signing_secret;
use crate::summary::Summary;

/// The error codes of `chat.update` for which a retry cannot succeed.
const PERMANENT_UPDATE_ERRORS: [&str; 3] =
    ["message_not_found", "edit_window_closed", "cant_update_message"];

pub fn create_channel(config: &ChannelConfig) -> Result<Channel> {
    let client = SlackClient::new(config)?;
    ensure!(!config.to.is_empty(), "set `to`, a list of Slack channel ids");
    if config.is_subscribed_to(Topic::Approvals) {
        read_signing_secret(config)?;
        ensure!(
            !config.approvers.is_empty(),
            "set `approvers`, the ids of the Slack users who may decide"
        );
    }
    Ok(Arc::new(move |delivery| send_notice(client.clone(), delivery).boxed()))
}

/// Returns the receipt of a new message: its channel id and its `ts`, separated by a space.
async fn send_notice(client: SlackClient, delivery: Delivery) -> Result<Option<String>> {
    let Delivery { notice, recipient, receipt, control, .. } = delivery;
    let summary = Summary::from_notice(&notice, &control);
    let approval = match &notice {
        Notice::Approval(_, approval) => Some(approval),
        _ => None,
    };
    let text = &summary.title;
    let blocks = blocks::build_message(&summary, approval);
    if let Some((channel, ts)) = receipt.as_deref().and_then(|receipt| receipt.split_once(' ')) {
        let update = json!({"channel": channel, "ts": ts, "text": text, "blocks": blocks});
        if let Err(error) = client.call_method("chat.update", &update).await
            && !is_permanent_update_error(&error)
        {
            return Err(error);
        }
    }
    // An update triggers no alert, so a blocked action also gets a new message: its approver must
    // learn that the action did not run.
    if let Notice::Approval(status, _) = &notice
        && !matches!(status, Pending | Blocked)
    {
        return Ok(None);
    }
    let message = json!({
        "channel": recipient,
        "text": text,
        "blocks": blocks,
        "unfurl_links": false,
        "unfurl_media": false,
    });
    let response = client.call_method("chat.postMessage", &message).await?;
    let channel = response.get("channel").and_then(Value::as_str);
    let ts = response.get("ts").and_then(Value::as_str);
    Ok(channel.zip(ts).map(|(channel, ts)| format!("{channel} {ts}")))
}

fn is_permanent_update_error(error: &anyhow::Error) -> bool {
    let slack_error = error.downcast_ref::<SlackError>();
    slack_error.is_some_and(|error| PERMANENT_UPDATE_ERRORS.contains(&error.code.as_str()))
}
