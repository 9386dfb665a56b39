//! `/v1/runs`: runs the configured agent. The client may be an end user, so responses contain no
//! policy names or reasons.

use std::sync::Arc;

use axum::Json;
use axum::extract::Path;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use futures_util::stream;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::sync::mpsc::{self, UnboundedReceiver};
use tokio::time::timeout;
use tracing::{Instrument, Span};
use varco::approvals::ApprovalError;
use varco::{Interaction, Layer};
use varco_agent::{Agent, Ending, Run};

use super::holds::wait_for_approval;
use crate::config::Claim;
use crate::error::ApiError;
use crate::extract::{AnyApi, AuthenticatedClient, RequestContext, RunsApi};
use crate::sse::{self, EventWriter, KEEP_ALIVE_INTERVAL};
use crate::state::{LifecycleStage, ServerSnapshot};

const MAX_FEEDBACK_ENTRIES: usize = 10;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct StartRunRequest {
    /// The user's message.
    message: String,
    /// The ID of the conversation to continue. If absent, no history is stored.
    conversation: Option<String>,
    /// Whether to respond with server-sent events: `text` for each chunk, then `end`.
    #[serde(default)]
    stream: bool,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ResumeRunRequest {
    /// The ID of the approval that paused the run.
    approval: String,
    #[serde(default)]
    stream: bool,
}

/// The result of a run.
#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Run")]
pub struct RunResponse {
    /// The interaction ID, for the feedback endpoint.
    id: String,
    #[serde(flatten)]
    ending: Ending,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct FeedbackRequest {
    #[schemars(range(min = 1, max = 5))]
    rating: Option<u8>,
    comment: Option<String>,
}

enum RunCommand {
    Start { message: String },
    Resume { approval_id: String },
}

enum RunEvent {
    Text(String),
    End(Result<RunResponse, ApiError>),
}

pub async fn start_run(mut client: AuthenticatedClient<RunsApi>) -> Result<Response, ApiError> {
    let (StartRunRequest { message, conversation, stream }, _) = client.request.read_json().await?;
    let mut claims = client.parse_caller_headers()?;
    let agent = get_agent(&client.request.snapshot)?;
    claims.caller.conversation = conversation.or(claims.caller.conversation);
    let interaction = client.begin_interaction(claims)?;
    let command = RunCommand::Start { message };
    build_response(spawn_run(client.request, agent, interaction, command, stream), stream).await
}

pub async fn resume_run(mut client: AuthenticatedClient<RunsApi>) -> Result<Response, ApiError> {
    let (ResumeRunRequest { approval, stream }, _) = client.request.read_json().await?;
    let approval = wait_for_approval(&mut client, &approval).await?;
    // The configuration may have reloaded during the wait, and a run resumes with current policies.
    client.request.snapshot = client.request.app.load_snapshot();
    let claims = client.parse_caller_headers()?;
    let agent = get_agent(&client.request.snapshot)?;
    let current_caller = client.authorize_caller(claims.caller, claims.facts.is_some())?;
    // Roles that the client claimed at the start persist unless it sends `varco-roles` again. Roles
    // that come from the credential may have changed.
    let mut caller = approval.caller;
    if !client.identity.can_set_claim(Claim::Roles)
        || client.request.headers.contains_key("varco-roles")
    {
        caller.roles = current_caller.roles;
    }
    let interaction = client.begin_authorized_interaction(caller, claims.facts);
    let command = RunCommand::Resume { approval_id: approval.id };
    build_response(spawn_run(client.request, agent, interaction, command, stream), stream).await
}

pub async fn add_feedback(
    Path(id): Path<String>,
    mut client: AuthenticatedClient<AnyApi>,
) -> Result<StatusCode, ApiError> {
    let (FeedbackRequest { rating, comment }, _) = client.request.read_json().await?;
    if rating.map_or(comment.is_none(), |rating| !(1..=5).contains(&rating)) {
        let message = "feedback requires a `rating` from 1 to 5, a `comment`, or both";
        return Err(ApiError::bad_request(message));
    }
    let audit = client.request.snapshot.control().audit();
    let record = audit.get(&id).await?;
    let record = record
        .filter(|record| client.identity.can_act_as(&record.caller))
        .ok_or_else(|| ApiError::not_found("there is no such run"))?;
    if record.feedback.len() >= MAX_FEEDBACK_ENTRIES {
        let message =
            format!("the run has reached the limit of {MAX_FEEDBACK_ENTRIES} feedback entries");
        return Err(ApiError::new(StatusCode::CONFLICT, message));
    }
    audit.add_feedback(&record.id, rating, comment.as_deref()).await?;
    Ok(StatusCode::NO_CONTENT)
}

fn get_agent(snapshot: &ServerSnapshot) -> Result<Arc<Agent>, ApiError> {
    let agent = snapshot.agent().cloned();
    agent
        .ok_or_else(|| ApiError::not_found("there is no agent, because no [[model]] is configured"))
}

/// Runs the agent in its own task, so that a client disconnect cannot cancel a running tool.
fn spawn_run(
    request: RequestContext,
    agent: Arc<Agent>,
    interaction: Interaction,
    command: RunCommand,
    is_streaming: bool,
) -> UnboundedReceiver<RunEvent> {
    let RequestContext { app, permit, .. } = request;
    let (sender, receiver) = mpsc::unbounded_channel();
    let task = async move {
        let mut on_text = |text: &str| drop(sender.send(RunEvent::Text(text.into())));
        let run = async {
            match command {
                RunCommand::Start { message } if is_streaming => {
                    Ok(agent.stream(interaction, message, on_text).await)
                }
                RunCommand::Start { message } => Ok(agent.run(interaction, message).await),
                RunCommand::Resume { approval_id } => {
                    agent
                        .resume_in(interaction, &approval_id, is_streaming.then_some(&mut on_text))
                        .await
                }
            }
        };
        tokio::select! {
            run = run => drop(sender.send(RunEvent::End(finish_run(run, !sender.is_closed())))),
            () = app.wait_for_stage(LifecycleStage::Stopped) => {}
        }
        drop(permit);
    };
    tokio::spawn(task.instrument(Span::current()));
    receiver
}

fn finish_run(
    run: Result<Run, ApprovalError>,
    is_client_connected: bool,
) -> Result<RunResponse, ApiError> {
    let Run { ending, steps, mut interaction, .. } = run?;
    if !is_client_connected {
        interaction.set_undelivered();
    }
    let ending = match (ending, steps.as_slice()) {
        (Ending::Refused { layer: Layer::Perimeter, .. }, [step]) => {
            return Err(ApiError::from_perimeter_block(&step.report));
        }
        // Not an HTTP error, because a client's retry could repeat a tool's side effects.
        (Ending::Unavailable { reply, .. }, _) => {
            Ending::Unavailable { error: "see the server's log".into(), reply }
        }
        (ending, _) => ending,
    };
    Ok(RunResponse { id: interaction.id().into(), ending })
}

/// Waits for the first event before responding, so that an early error gets its HTTP status.
async fn build_response(
    mut events: UnboundedReceiver<RunEvent>,
    is_streaming: bool,
) -> Result<Response, ApiError> {
    let first_event = if is_streaming {
        timeout(KEEP_ALIVE_INTERVAL, events.recv()).await.ok().flatten()
    } else {
        let event = events.recv().await;
        Some(event.ok_or_else(|| ApiError::unavailable("the server is shutting down"))?)
    };
    let first_event = match first_event {
        Some(RunEvent::End(result)) if !is_streaming || result.is_err() => {
            return Ok(Json(result?).into_response());
        }
        event => event,
    };
    let chunks = stream::unfold((first_event, events), async |(buffered_event, mut events)| {
        let event = match buffered_event {
            Some(event) => Ok(Some(event)),
            None => timeout(KEEP_ALIVE_INTERVAL, events.recv()).await,
        };
        let mut writer = EventWriter::default();
        match event {
            Ok(Some(RunEvent::Text(text))) => {
                writer.write_event(&json!({"type": "text", "text": text}))
            }
            Ok(Some(RunEvent::End(Ok(run)))) => {
                writer.write_event(&json!({"type": "end", "run": run}))
            }
            Ok(Some(RunEvent::End(Err(error)))) => writer.write_event(&error.to_json()),
            Ok(None) => {}
            Err(_) => writer.write_keep_alive(),
        }
        Some((writer.take_bytes()?, (None, events)))
    });
    Ok(sse::build_response(chunks))
}
