//! Evaluates one hook request as an event of its conversation.

use std::time::Duration;

use futures_lite::future::{or, pending};
use serde_json::{Value, json};
use tokio::time::Instant;
use varco::audit::InteractionStatus;
use varco::gateway::GatewaySession;
use varco::internal::BoxFuture;
use varco::store::StoreError;
use varco::{
    Caller, Content, Control, Decision, Event, FailureKind, Handling, Interaction, Layer, Observer,
    Outcome, Ruling, Snapshot,
};

use crate::config::HooksConfig;
use crate::conversation_state::{ConversationEntry, ConversationState};
use crate::request::{ContentKind, Denial, HookRequest, HookVerdict};

/// The proxy gives tagged context the same name.
const CONTEXT_TOOL_NAME: &str = "context";
const UNEDITABLE_PROMPT_MESSAGE: &str = "The message has content that must not reach the model, \
    such as a secret or personal data, and a hook cannot edit a message. Remove it, or put it in a \
    file for the agent to read.";
const UNEDITABLE_RESULT_MESSAGE: &str = "A tool's output or an attached file has content that must \
    not reach the model, such as a secret or personal data.";
const CONFIRMATION_MESSAGE: &str = "The user has been asked to confirm this call. End your turn, \
    and repeat the same call after the user's confirmation.";

/// Evaluates `request` for `caller`, in the request's conversation. A hold waits
/// for its approval decision, and is denied if there is none in time.
///
/// # Errors
///
/// Returns an error if the store fails. The hook must then deny the event.
pub async fn evaluate_request(
    snapshot: &Snapshot,
    caller: Caller,
    request: &HookRequest,
    observer: Option<Observer>,
) -> Result<HookVerdict, StoreError> {
    let caller = complete_caller(caller, request);
    let config = snapshot.extension::<HooksConfig>().unwrap_or_default();
    let max_wait = config.approval_timeout().min(Duration::from_millis(request.max_wait_ms));
    let approval_deadline = Instant::now() + max_wait;
    let entry = ConversationEntry::new(snapshot, &caller, &request.conversation);
    // This precedes `begin`: a one-off guard records interactions only if its database exists.
    let state = entry.load_or_create().await?;
    if let Some(prompt) =
        request.forked_from.as_ref().and_then(|id| state.find_unchecked_prompt(id))
    {
        replay_prompt(snapshot, caller.clone(), prompt).await;
        entry.mark_prompt_checked().await?;
    }
    let mut session = GatewaySession::new(snapshot.begin(caller));
    session.count_as_check();
    if request.kind == ContentKind::Call {
        session.declare_single_event();
    }
    session.set_pseudonym_salt(state.pseudonym_salt.clone());
    if let Some(observer) = observer {
        session.set_observer(observer);
    }
    let evaluation = Evaluation { request, config: &config, approval_deadline, state: &state };
    let verdict = evaluation.check_request(&mut session).await;
    let mut labels = session.labels().clone();
    if request.kind != ContentKind::Prompt {
        labels.retain(|name, value| state.labels.get(name) != Some(value));
        entry.add_labels(labels).await?;
    } else if matches!(verdict, HookVerdict::Pass) {
        entry.start_turn(request.content.as_str().unwrap_or_default(), labels).await?;
    }
    Ok(verdict)
}

/// Adds `prompt` to the policies' memory. It has already passed, so the decision is not applied.
async fn replay_prompt(snapshot: &Snapshot, caller: Caller, prompt: &str) {
    let mut session = GatewaySession::new(snapshot.begin(caller));
    session.count_as_check();
    let handling = Handling { is_last_event: true, is_optional: true, ..Handling::default() };
    _ = session.handle(Event::input(prompt), handling).await;
}

/// The attributes of `caller` are authorized, so they take precedence over the request's.
fn complete_caller(caller: Caller, request: &HookRequest) -> Caller {
    let attributes = caller.attributes.as_ref().and_then(|json| json.value().as_object());
    let mut attributes = attributes.cloned().unwrap_or_default();
    for (name, directory) in [("cwd", &request.cwd), ("project", &request.project)] {
        if let Some(directory) = directory {
            attributes.entry(name).or_insert_with(|| directory.as_str().into());
        }
    }
    Caller {
        conversation: Some(request.forked_from.as_ref().unwrap_or(&request.conversation).clone()),
        attributes: Some(Value::Object(attributes).into()),
        ..caller
    }
}

struct Evaluation<'a> {
    request: &'a HookRequest,
    config: &'a HooksConfig,
    approval_deadline: Instant,
    state: &'a ConversationState,
}

impl Evaluation<'_> {
    async fn check_request(&self, session: &mut GatewaySession) -> HookVerdict {
        if let Some(denial) = self.check_preconditions(session).await {
            return HookVerdict::Deny(denial);
        }
        let content = &self.request.content;
        let verdict = self.check_event(session, self.create_event(), content).await;
        if !matches!(verdict, HookVerdict::Pass) {
            return verdict;
        }
        if self.request.kind == ContentKind::Notification {
            return self.check_as_result(session, content.as_str().unwrap_or_default()).await;
        }
        let Some(text) = &self.request.attached_text else { return verdict };
        // A user can type the delimiter of attached text, so it must pass the input layer too.
        let event = Event { relayed: true, ..Event::input(text) };
        match self.check_event(session, event, &Value::from(text.as_str())).await {
            HookVerdict::Pass => self.check_as_result(session, text).await,
            verdict => verdict,
        }
    }

    /// Evaluates `text`, a part of a prompt that the user did not write, as a tool's result.
    async fn check_as_result(&self, session: &mut GatewaySession, text: &str) -> HookVerdict {
        // The chain conceals the values again. It would neutralize a placeholder.
        let event = Event::tool_result(CONTEXT_TOOL_NAME, json!({}), session.reveal(text).into());
        self.check_event(session, event, &Value::from(text)).await
    }

    /// Evaluates the perimeter layer for a prompt, and `allow_unread` for a result's media.
    async fn check_preconditions(&self, session: &mut GatewaySession) -> Option<Denial> {
        if matches!(self.request.kind, ContentKind::Prompt | ContentKind::Notification) {
            let byte_count = self.request.content.as_str().map_or(0, str::len);
            return session.perimeter(byte_count).await.ruling.into_result().err().map(Denial::new);
        }
        let media = &self.request.media;
        if let Some(kind) = media.iter().find(|kind| !self.config.allow_unread.contains(kind)) {
            let name = kind.name();
            let message = format!("The result has {name} content, which no policy can read.");
            let notice =
                format!("{message} To let it pass, list `{name}` in `hooks.allow_unread`.");
            let failure = FailureKind::Unreadable.with_detail(&notice);
            _ = session.reject_event(self.create_event(), failure).await;
            return Some(Denial::new(message).with_user_notice(notice));
        }
        for kind in media {
            session.record_unread_content(kind.name());
        }
        None
    }

    /// `original` is the content that the agent uses if the hook has no objection.
    async fn check_event(
        &self,
        session: &mut GatewaySession,
        event: Event,
        original: &Value,
    ) -> HookVerdict {
        let Decision { ruling, report, approval } = self.decide_event(session, event).await;
        match (ruling, approval) {
            (Ruling::Pass(content), _) => {
                let content = content.map(Content::into_value).unwrap_or_default();
                if content == *original {
                    return HookVerdict::Pass;
                }
                self.convert_edit(session, report.layer, content)
            }
            (Ruling::Stop { message, .. }, Some(id)) if report.outcome == Outcome::Hold => {
                HookVerdict::Deny(describe_hold(session.control(), &id, message).await)
            }
            (Ruling::Stop { mut message, .. }, _) => {
                let mut failure_kinds = report.errors.iter().map(|error| error.failure.kind);
                if failure_kinds.any(|kind| kind == FailureKind::Placeholder) {
                    message += " This tool does not receive the values of placeholders.";
                }
                HookVerdict::Deny(Denial::new(message))
            }
        }
    }

    /// Evaluates the event, and again if it is held and its approval is decided in time.
    fn decide_event<'a>(
        &'a self,
        session: &'a mut GatewaySession,
        event: Event,
    ) -> BoxFuture<'a, Decision<Option<Content>>> {
        Box::pin(async move {
            let handling = Handling { is_last_event: true, ..Handling::default() };
            let decision = session.handle(event.clone(), handling).await;
            if decision.report.outcome != Outcome::Hold {
                return decision;
            }
            // A one-off guard has no background job that notifies the approvers.
            let control = session.control().clone();
            let deliver_notices = async {
                _ = control.flush().await;
                pending().await
            };
            let wait =
                session.wait_for_approval(decision, || event, handling, self.approval_deadline);
            or(wait, deliver_notices).await
        })
    }

    fn create_event(&self) -> Event {
        let HookRequest { kind, content, tool, arguments, .. } = self.request;
        let create_input = || Event::input(Content::Result(content.clone()).into_text());
        let event = match kind {
            ContentKind::Prompt => return create_input(),
            ContentKind::Notification | ContentKind::Delegation => {
                Event { relayed: true, ..create_input() }
            }
            ContentKind::Call => Event::tool_call(tool, content.clone()),
            ContentKind::Result => {
                Event::tool_result(tool, arguments.clone().into(), content.clone())
            }
        };
        let user_message = self.state.user_message.as_deref().map(Into::into);
        Event { user_message, labels: self.state.labels.clone(), ..event }
    }

    /// Converts the edited `content` of an event that has passed `layer` to a verdict.
    fn convert_edit(&self, session: &mut Interaction, layer: Layer, content: Value) -> HookVerdict {
        if self.request.is_editable {
            return HookVerdict::Edit { content };
        }
        let cause = "a policy edited content that the agent does not let a hook replace";
        session.set_status(InteractionStatus::Blocked, Some(cause));
        HookVerdict::Deny(Denial::new(match layer {
            Layer::ToolResult => UNEDITABLE_RESULT_MESSAGE,
            _ => UNEDITABLE_PROMPT_MESSAGE,
        }))
    }
}

/// The approval's id and a confirmation code are for the user only, so that the model cannot use
/// them to approve its own call.
async fn describe_hold(control: &Control, approval_id: &str, message: String) -> Denial {
    let approval = control.approvals().get(approval_id).await.ok();
    if approval.is_none_or(|approval| approval.needs_user_confirmation()) {
        return Denial::new(CONFIRMATION_MESSAGE).with_user_notice(message);
    }
    Denial::new(format!("{message} Once it is approved, repeat it unchanged."))
        .with_user_notice(format!("Approval {approval_id} is pending."))
}
