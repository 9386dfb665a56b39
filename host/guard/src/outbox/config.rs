//! The `[[channel]]` tables.

use std::num::NonZeroU32;

use schemars::JsonSchema;
use serde::Deserialize;

use crate::types::notice::Topic;

/// The protocol of a channel.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[expect(missing_docs, reason = "docs/channels.md describes the protocols")]
pub enum ChannelKind {
    Webhook,
    Email,
    Slack,
}

/// A `[[channel]]` table.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a [[channel]] table")]
#[non_exhaustive]
pub struct ChannelConfig {
    /// The protocol.
    pub kind: ChannelKind,
    name: Option<String>,
    #[serde(default = "list_default_topics")]
    notify: Vec<Topic>,
    max_in_10_minutes: Option<NonZeroU32>,
    /// The URL of the webhook, the SMTP server or the Slack API.
    pub url: Option<String>,
    /// The environment variable that holds the URL.
    pub url_env: Option<String>,
    /// The environment variable that holds the signing secret.
    pub secret_env: Option<String>,
    /// The environment variable that holds the Slack bot token.
    pub token_env: Option<String>,
    /// The sender address of emails.
    pub from: Option<String>,
    /// The recipients: email addresses or Slack channels.
    #[serde(default)]
    pub to: Vec<String>,
    /// The Slack users who may decide approvals.
    #[serde(default)]
    pub approvers: Vec<String>,
    /// The URL prefixes that are allowed in a caller's `callback`.
    #[serde(default)]
    pub callbacks: Vec<String>,
}

fn list_default_topics() -> Vec<Topic> {
    vec![Topic::Approvals, Topic::Flags, Topic::Tickets, Topic::Budget, Topic::Reports]
}

impl ChannelConfig {
    /// Creates the configuration of a channel that a closure implements.
    pub(crate) fn from_topics(name: &str, topics: Vec<Topic>) -> Self {
        Self {
            kind: ChannelKind::Webhook,
            name: Some(name.into()),
            notify: topics,
            max_in_10_minutes: None,
            url: None,
            url_env: None,
            secret_env: None,
            token_env: None,
            from: None,
            to: Vec::new(),
            approvers: Vec::new(),
            callbacks: Vec::new(),
        }
    }

    /// The `name` key, which defaults to the value of `kind`.
    pub fn name(&self) -> &str {
        self.name.as_deref().unwrap_or(match self.kind {
            ChannelKind::Webhook => "webhook",
            ChannelKind::Email => "email",
            ChannelKind::Slack => "slack",
        })
    }

    /// Returns whether the channel receives notices on `topic`.
    pub fn is_subscribed_to(&self, topic: Topic) -> bool {
        let is_callback_only =
            !self.callbacks.is_empty() && self.url.is_none() && self.url_env.is_none();
        self.notify.contains(&topic) && !is_callback_only
    }

    /// Returns each entry of `to`, or a single `None` if `to` is empty.
    pub(crate) fn list_recipients(&self) -> Vec<Option<String>> {
        if self.to.is_empty() {
            return vec![None];
        }
        self.to.iter().cloned().map(Some).collect()
    }

    /// Returns the maximum number of notices per topic and window. The default is higher for a
    /// webhook, because its receiver is a program.
    pub(super) fn get_rate_limit(&self) -> u32 {
        let default_limit = if self.kind == ChannelKind::Webhook { 1000 } else { 10 };
        self.max_in_10_minutes.map_or(default_limit, NonZeroU32::get)
    }
}
