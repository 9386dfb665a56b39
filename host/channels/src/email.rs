//! Sends plain-text email over SMTP. Each approver gets a unique link, which attributes the
//! decision to that approver.

use std::net::IpAddr;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use futures_lite::FutureExt;
use lettre::message::Mailbox;
use lettre::message::header::ContentType;
use lettre::{AsyncSmtpTransport, AsyncTransport, Message, Tokio1Executor};
use reqwest::Url;
use varco::Control;
use varco::approvals::Approval;
use varco::approvals::ApprovalStatus::{Blocked, Pending};
use varco::internal::ControlExt;
use varco::notices::{Channel, ChannelConfig, Delivery, Notice};

use crate::config::resolve_url;
use crate::summary::Summary;

struct Mailer {
    channel_name: String,
    transport: AsyncSmtpTransport<Tokio1Executor>,
    from: Mailbox,
}

pub fn create_channel(config: &ChannelConfig) -> Result<Channel> {
    let url = resolve_url(config)?.context("set `url`, the SMTP server")?;
    let transport = apply_tls_default(&url)
        .and_then(|url| AsyncSmtpTransport::<Tokio1Executor>::from_url(url.as_str()).ok())
        .context("`url` must have the form smtp://user:password@host:587 or smtps://host")?
        .build();
    let from = parse_mailbox(config.from.as_deref().context("set `from`")?)?;
    ensure!(!config.to.is_empty(), "set `to`, a list of email addresses");
    for address in &config.to {
        parse_mailbox(address)?;
    }
    let mailer = Arc::new(Mailer { channel_name: config.name().into(), transport, from });
    Ok(Arc::new(move |delivery| mailer.clone().send_notice(delivery).boxed()))
}

fn parse_mailbox(address: &str) -> Result<Mailbox> {
    address.parse().ok().with_context(|| format!("`{address}` is not an email address"))
}

/// Requires TLS for a non-loopback host, unless `url` has `?tls=none`. Returns `None` if `url` is
/// invalid or unsupported.
fn apply_tls_default(url: &str) -> Option<Url> {
    let mut url = Url::parse(url).ok()?;
    // lettre would resolve an IPv6 literal, including its brackets, as a host name.
    let host = url.host_str().filter(|host| !host.starts_with('['))?;
    let is_local = host == "localhost" || host.parse::<IpAddr>().is_ok_and(|ip| ip.is_loopback());
    match url.query() {
        None if url.scheme() == "smtp" && !is_local => url.set_query(Some("tls=required")),
        Some("tls=none") => url.set_query(None),
        None | Some("tls=required") => {}
        Some(_) => return None,
    }
    Some(url)
}

impl Mailer {
    async fn send_notice(self: Arc<Self>, delivery: Delivery) -> Result<Option<String>> {
        let Delivery { id, notice, recipient, control, .. } = delivery;
        let recipient = recipient.unwrap_or_default();
        let summary = Summary::from_notice(&notice, &control);
        let mut body = summary.format_body();
        match &notice {
            Notice::Approval(Pending, approval) => {
                let link = self.create_decision_link(&control, approval, &recipient).await?;
                // The link comes first, so that a link in the user's text is not mistaken for it.
                body = format!(
                    "To approve, edit or reject, open this page. The link is yours alone.\n\
                     {link}\n\n{body}"
                );
            }
            // The only status change that an approver needs is that an approved action was blocked.
            Notice::Approval(status, _) if *status != Blocked => return Ok(None),
            _ => {}
        }
        let message = Message::builder()
            .from(self.from.clone())
            .to(parse_mailbox(&recipient)?)
            .message_id(Some(format!("<{id}@{}>", self.from.email.domain())))
            .subject(format!("[Varco] {}", summary.title))
            .header(ContentType::TEXT_PLAIN)
            .body(body)?;
        self.transport.send(message).await?;
        Ok(None)
    }

    /// Returns the URL of this channel's decision page, with a token for `recipient`.
    async fn create_decision_link(
        &self,
        control: &Control,
        approval: &Approval,
        recipient: &str,
    ) -> Result<Url> {
        let mut link =
            Url::parse(control.public_url()).context("`public_url` is not a valid URL")?;
        if let Ok(mut segments) = link.path_segments_mut() {
            segments.pop_if_empty().extend(["channels", &self.channel_name]);
        }
        let token = control.approvals().create_decision_token(approval, recipient).await?;
        link.query_pairs_mut().append_pair("token", &token);
        Ok(link)
    }
}

#[test]
fn remote_smtp_host_requires_tls_by_default() {
    for (url, expected) in [
        ("smtp://mail.example:587", Some("smtp://mail.example:587?tls=required")),
        ("smtp://mail.example?tls=none", Some("smtp://mail.example")),
        ("smtps://mail.example", Some("smtps://mail.example")),
        ("smtp://localhost:25", Some("smtp://localhost:25")),
        ("smtp://mail.example?tsl=required", None),
    ] {
        assert_eq!(apply_tls_default(url).as_ref().map(Url::as_str), expected);
    }
}
