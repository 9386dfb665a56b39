//! Sends Varco's notifications by webhook, email and Slack, and receives approval decisions
//! through each.
//!
//! ```no_run
//! # async fn load() -> anyhow::Result<varco::Guard> {
//! let builder = varco::Guard::builder().channels(varco_channels::connect);
//! Ok(builder.load(varco::Source::file("varco.toml")).await?)
//! # }
//! ```

mod client;
mod config;
mod content_fields;
mod decision_form;
mod decision_page;
mod definition_diff;
mod email;
mod escape;
mod repeated_decision;
mod response;
mod signature;
mod slack;
mod summary;
mod webhook;

use anyhow::Result;
use http::{Request, Response, StatusCode};
use varco::Control;
use varco::notices::{Channel, ChannelConfig, ChannelKind, Topic};

use crate::response::create_error_response;

/// Items for the other crates of this workspace. They may change in any release.
#[doc(hidden)]
pub mod internal {
    pub use crate::decision_form::DecisionForm;
    pub use crate::definition_diff::{DiffLine, DiffSegment, LineKind, compare_definitions};
    pub use crate::escape::{escape_control_characters, escape_invisible_characters};
    pub use crate::response::get_http_status;
    pub use crate::summary::{Summary, format_json_value};
    pub use crate::webhook::resolve_callback;
}

/// Creates the channel that a `[[channel]]` table describes. Opens no connection.
///
/// # Errors
///
/// Fails if `config` lacks a key that its `kind` requires, sets one that its `kind` does not use,
/// has an invalid URL, email address or secret, or names an environment variable that is not set.
pub fn connect(config: &ChannelConfig) -> Result<Channel> {
    config::validate_keys(config)?;
    match config.kind {
        ChannelKind::Webhook => webhook::create_channel(config),
        ChannelKind::Email => email::create_channel(config),
        ChannelKind::Slack => slack::create_channel(config),
    }
}

/// Handles a request to `/channels/NAME`: a signed webhook decision, a Slack callback, or the link
/// in an approval email. The body of `request` must be unmodified, because signatures cover it.
pub async fn receive(control: &Control, name: &str, request: Request<&[u8]>) -> Response<String> {
    let config = control.find_channel(name);
    let Some(config) = config.filter(|config| config.is_subscribed_to(Topic::Approvals)) else {
        return create_error_response(StatusCode::NOT_FOUND, "there is no such channel");
    };
    let result = match config.kind {
        ChannelKind::Webhook => webhook::handle_request(control, config, request).await,
        ChannelKind::Slack => slack::handle_request(control, config, request).await,
        ChannelKind::Email => Ok(decision_page::handle_request(control, config, request).await),
    };
    result.unwrap_or_else(|error| {
        tracing::error!(channel = name, "{error:#}");
        create_error_response(StatusCode::INTERNAL_SERVER_ERROR, "the channel is misconfigured")
    })
}
