//! Handles Slack's interaction callbacks: a button click, or a submitted edit dialog.

use std::time::Duration;

use anyhow::Result;
use hmac::Mac;
use http::{Request, Response, StatusCode};
use serde::Deserialize;
use serde_json::{Value, json};
use varco::Control;
use varco::approvals::{Answer, ApprovalError, ApprovalStatus};
use varco::notices::ChannelConfig;

use super::api::SlackClient;
use super::blocks::{EDITOR_ID, build_edit_dialog, escape_markup};
use crate::config::read_signing_secret;
use crate::repeated_decision::decide_idempotently;
use crate::response::{create_invalid_signature_response, create_json_response};
use crate::signature::{compute_hmac, get_header, is_timestamp_recent};

/// Slack requires a response within three seconds. A slower callback continues in the background.
const RESPONSE_TIMEOUT: Duration = Duration::from_secs(2);
const TIMEOUT_MESSAGE: &str = "This is taking long. The message will show whether it went through.";

#[derive(Deserialize)]
struct CallbackForm {
    payload: String,
}

struct Callback {
    control: Control,
    config: ChannelConfig,
    client: SlackClient,
    payload: Value,
}

pub async fn handle_request(
    control: &Control,
    config: &ChannelConfig,
    request: Request<&[u8]>,
) -> Result<Response<String>> {
    if !has_valid_signature(control, config, &request)? {
        return Ok(create_invalid_signature_response());
    }
    let form = serde_urlencoded::from_bytes::<CallbackForm>(request.body()).ok();
    let payload = form.and_then(|form| serde_json::from_str(&form.payload).ok());
    let callback = Callback {
        control: control.clone(),
        config: config.clone(),
        client: SlackClient::new(config)?,
        payload: payload.unwrap_or_default(),
    };

    let is_submission = callback.get_field("/type") == "view_submission";
    let task = tokio::spawn(callback.process_payload());
    let error_message = match tokio::time::timeout(RESPONSE_TIMEOUT, task).await {
        Ok(result) => result?,
        Err(_elapsed) => Some(TIMEOUT_MESSAGE.into()),
    };
    if is_submission && let Some(message) = error_message {
        let body = json!({"response_action": "errors", "errors": {EDITOR_ID: message}});
        return Ok(create_json_response(StatusCode::OK, &body));
    }
    Ok(Response::default())
}

fn has_valid_signature(
    control: &Control,
    config: &ChannelConfig,
    request: &Request<&[u8]>,
) -> Result<bool> {
    let timestamp = get_header(request, "x-slack-request-timestamp");
    let digits = get_header(request, "x-slack-signature").strip_prefix("v0=");
    let signature = digits.and_then(|digits| hex::decode(digits).ok()).unwrap_or_default();
    let secret = read_signing_secret(config)?;
    let hmac =
        compute_hmac(secret.as_bytes(), &[b"v0:", timestamp.as_bytes(), b":", request.body()])?;
    Ok(is_timestamp_recent(timestamp, control) && hmac.verify_slice(&signature).is_ok())
}

impl Callback {
    /// Returns the payload's string at the JSON pointer `pointer`, or an empty string.
    fn get_field(&self, pointer: &str) -> &str {
        self.payload.pointer(pointer).and_then(Value::as_str).unwrap_or_default()
    }

    /// Returns an error message if the action failed. The Slack message is updated separately,
    /// through the outbox.
    async fn process_payload(self) -> Option<String> {
        let payload_type = self.get_field("/type");
        let user = self.get_field("/user/id");
        let (action, approval_id) = match payload_type {
            "block_actions" => {
                (self.get_field("/actions/0/action_id"), self.get_field("/actions/0/value"))
            }
            "view_submission" => ("submit", self.get_field("/view/private_metadata")),
            _ => return None,
        };
        // The signature authenticates Slack; it does not authorize the user.
        let cause = if self.config.approvers.iter().any(|approver| approver == user) {
            match self.apply_action(action, approval_id).await {
                Ok(()) => return None,
                Err(error) => error.to_string(),
            }
        } else {
            "you are not on the list of approvers".into()
        };
        let error_message = format!("Nothing was decided: {cause}.");
        if payload_type == "block_actions" {
            let message = json!({
                "channel": self.get_field("/channel/id"),
                "user": user,
                "text": escape_markup(&error_message),
            });
            if let Err(error) = self.client.call_method("chat.postEphemeral", &message).await {
                tracing::warn!(channel = self.config.name(), "{error:#}");
            }
        }
        Some(error_message)
    }

    async fn apply_action(&self, action: &str, approval_id: &str) -> Result<()> {
        let approvals = self.control.approvals();
        let answer = match action {
            "approve" => Answer::Approve,
            "reject" => Answer::Reject,
            "submit" => {
                let pointer = format!("/view/state/values/{EDITOR_ID}/{EDITOR_ID}/value");
                approvals.get(approval_id).await?.parse_edited_content(self.get_field(&pointer))?
            }
            "edit" => return self.open_edit_dialog(approval_id).await,
            _ => return Ok(()),
        };
        let approver = format!("{}:{}", self.config.name(), self.get_field("/user/id"));
        decide_idempotently(&approvals, approval_id, answer, &approver, None).await?;
        Ok(())
    }

    async fn open_edit_dialog(&self, approval_id: &str) -> Result<()> {
        let approval = self.control.approvals().get(approval_id).await?;
        if approval.status != ApprovalStatus::Pending {
            return Err(ApprovalError::Closed(approval.into()).into());
        }
        let view = build_edit_dialog(&approval);
        let arguments = json!({"trigger_id": self.get_field("/trigger_id"), "view": view});
        self.client.call_method("views.open", &arguments).await?;
        Ok(())
    }
}
