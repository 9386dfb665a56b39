//! The long-lived work of a session: subscriptions, unsolicited messages and reloads.

use std::time::Duration;

use futures_util::StreamExt;
use futures_util::future::BoxFuture;
use http::HeaderMap;
use serde_json::json;
use tokio::sync::{mpsc, watch};
use tokio::time::{Instant, interval_at, sleep_until};
use varco::{Guard, StatusReceiver};

use super::listing::scan_response;
use super::request_scope::RequestScope;
use super::state::Session;
use crate::context::RequestContext;
use crate::enforcement::Direction;
use crate::json::ValueExt;
use crate::message::{Message, MessageKind, RpcError};
use crate::protocol::{LISTEN, SUBSCRIPTION_ACKNOWLEDGED, SUBSCRIPTION_ID_KEY, TOOLS_CHANGED};
use crate::responder::Responder;
use crate::upstream::UpstreamError;

/// How often the tool list and unfinished calls expire. A server may not announce a changed tool.
const EXPIRY_INTERVAL: Duration = Duration::from_secs(60);
/// A client answers each notification with a listing, which can change a pin again.
const MIN_NOTIFICATION_INTERVAL: Duration = Duration::from_secs(2);

/// Where the messages that belong to no request go.
pub enum Delivery {
    /// The client reads continuously, so a full queue delays the server.
    Reliable(mpsc::Sender<Message>),
    /// The client may never read, so a message is dropped if the queue is full.
    BestEffort(mpsc::Sender<Message>),
}

impl Delivery {
    async fn deliver_message(&self, message: Message) {
        match self {
            Self::Reliable(sender) => _ = sender.send(message).await,
            Self::BestEffort(sender) => _ = sender.try_send(message),
        }
    }
}

pub enum SessionEnd {
    /// The server exited or ended its session, or the session was closed.
    Disconnected,
    /// A reload removed the server or changed its endpoint.
    Reconfigured,
}

/// Signals the changes outside the server that can change the caller's tool list.
struct ToolListWatcher {
    pins: watch::Receiver<()>,
    status: StatusReceiver,
    digest: String,
    next_signal_time: Instant,
}

impl ToolListWatcher {
    fn new(guard: &Guard, context: &RequestContext) -> Self {
        Self {
            pins: guard.control().tool_pins().subscribe(),
            status: guard.status(),
            digest: context.snapshot.policy_set().digest.clone(),
            next_signal_time: Instant::now(),
        }
    }

    /// Waits until a pin changes or another configuration is active. It is cancellation safe.
    async fn wait_for_change(&mut self) {
        sleep_until(self.next_signal_time).await;
        let wait_for_reload = async {
            let status = self.status.wait_for(|status| status.digest != self.digest).await;
            status.ok().map(|status| status.digest.clone())
        };
        let new_digest = tokio::select! {
            Ok(()) = self.pins.changed() => None,
            Some(digest) = wait_for_reload => Some(digest),
            else => std::future::pending().await,
        };
        if let Some(digest) = new_digest {
            self.digest = digest;
        }
        self.next_signal_time = Instant::now() + MIN_NOTIFICATION_INTERVAL;
    }
}

impl Session {
    /// Relays the messages that belong to no request, until the session ends.
    pub fn run_until_end<'a>(
        &'a self,
        context: &'a RequestContext,
        delivery: Delivery,
    ) -> BoxFuture<'a, SessionEnd> {
        Box::pin(async move {
            tokio::select! {
                biased;
                end = self.relay_unsolicited(context, delivery) => end,
                () = self.upstream.wait_until_closed() => SessionEnd::Disconnected,
            }
        })
    }

    async fn relay_unsolicited(&self, context: &RequestContext, delivery: Delivery) -> SessionEnd {
        let mut watcher = ToolListWatcher::new(&self.guard, context);
        let mut expiry_timer = interval_at(Instant::now() + EXPIRY_INTERVAL, EXPIRY_INTERVAL);
        loop {
            let received = tokio::select! {
                Some(message) = self.upstream.receive_unsolicited() => Some(message),
                () = watcher.wait_for_change() => None,
                _ = expiry_timer.tick() => {
                    self.pending_calls.lock().remove_expired();
                    self.catalog.invalidate();
                    continue;
                }
            };
            let Some(context) = self.refresh_context(context) else {
                return SessionEnd::Reconfigured;
            };
            let message = match received {
                Some(message) => self.route_unsolicited(&context, message).await,
                None => self.create_tool_list_notification(),
            };
            if let Some(message) = message {
                delivery.deliver_message(message).await;
            }
        }
    }

    /// Returns `message` if it goes to the client directly.
    async fn route_unsolicited(
        &self,
        context: &RequestContext,
        message: Message,
    ) -> Option<Message> {
        if message.kind() == MessageKind::Notification && self.upstream.is_emulating_stateless() {
            self.upstream.publish_change(message);
            return None;
        }
        self.check_server_message(context, message, &mut Responder::default()).await
    }

    fn create_tool_list_notification(&self) -> Option<Message> {
        let capabilities = self.upstream.get_negotiated_capabilities()?;
        let is_expected = capabilities.get_field("tools").is_true("listChanged");
        is_expected.then(|| Message::new_notification(TOOLS_CHANGED, json!({})))
    }

    /// Whether a call awaits a later request: a poll of its task, or a retry with input.
    pub fn has_unfinished_call(&self) -> bool {
        self.pending_calls.lock().has_unfinished_call()
    }

    /// Handles `subscriptions/listen`. Each notification is checked under the active configuration.
    pub(super) async fn handle_subscription(
        &self,
        scope: &mut RequestScope,
        mut request: Message,
    ) -> Result<Message, RpcError> {
        scope.take_enforcer().scan_message(Direction::ToServer, LISTEN, &mut request, &[]).await?;
        let mut watcher = ToolListWatcher::new(&self.guard, &scope.context);
        scope.write_caller_metadata(&mut request);
        let mut replies = self.upstream.send_request(request, HeaderMap::new()).await?;
        let metadata = json!({SUBSCRIPTION_ID_KEY: scope.request_id});
        let mut reports_tool_changes = false;
        loop {
            let message = tokio::select! {
                message = replies.next() => message.ok_or(UpstreamError::NoResponse)??,
                () = watcher.wait_for_change(), if reports_tool_changes => {
                    Message::new_notification(TOOLS_CHANGED, json!({"_meta": metadata}))
                }
            };
            let Some(context) = self.refresh_context(&scope.context) else {
                return Ok(
                    scope.create_response(json!({"resultType": "complete", "_meta": metadata}))
                );
            };
            if message.kind() == MessageKind::Response {
                return scan_response(scope, LISTEN, message, &[]).await;
            }
            if message.method() == SUBSCRIPTION_ACKNOWLEDGED {
                let filter = message.params().get_field("notifications");
                reports_tool_changes = filter.is_true("toolsListChanged");
            }
            let responder = &mut scope.responder;
            if let Some(message) = self.check_server_message(&context, message, responder).await {
                responder.send_message(message).await;
            }
        }
    }
}
