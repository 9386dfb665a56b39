//! `POST /v1/check`: evaluates events that the client supplies.

use axum::Json;
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::Value;
use varco::internal::json_api::{Check, Request};
use varco::notices::Callback;
use varco::{Caller, Outcome};
use varco_channels::internal::resolve_callback;

use super::dense_results::{CheckResponse, QuotedBody};
use crate::error::ApiError;
use crate::extract::{AuthenticatedClient, CheckApi};
use crate::formats::parse_body;

/// One item, or an array whose items are evaluated in order.
#[derive(Serialize, JsonSchema)]
#[serde(untagged)]
#[schemars(inline)]
pub enum OneOrMany<T> {
    One(T),
    Many(Vec<T>),
}

struct AuthorizedCheck {
    caller: Caller,
    check: Check,
    callback: Option<Callback>,
}

/// Parses and authorizes `event`. Its fields take precedence over the `varco-*` headers.
fn prepare_check(
    client: &AuthenticatedClient<CheckApi>,
    event: Value,
) -> Result<AuthorizedCheck, ApiError> {
    let mut request = Request::from_value(event)?;
    let callback_url = request.callback.take();
    let (body_caller, mut check) = request.prepare()?;
    let claims = client.parse_caller_headers()?;
    let header_caller = claims.caller;
    let claimed = Caller {
        tenant: body_caller.tenant.or(header_caller.tenant),
        user: body_caller.user.or(header_caller.user),
        roles: if body_caller.roles.is_empty() { header_caller.roles } else { body_caller.roles },
        agent: body_caller.agent.or(header_caller.agent),
        conversation: body_caller.conversation.or(header_caller.conversation),
        language: body_caller.language.or(header_caller.language),
        attributes: body_caller.attributes.or(header_caller.attributes),
        key: body_caller.key,
    };
    for (name, value) in claims.facts.into_iter().flatten() {
        if check.event.fact(&name).is_none() {
            check.event = check.event.with_fact(name, value);
        }
    }
    let caller = client.authorize_caller(claimed, check.event.facts.is_some())?;
    let callback = callback_url.map(|url| {
        resolve_callback(client.request.snapshot.control(), &url).ok_or_else(|| {
            ApiError::forbidden("`callback` is not under the `callbacks` of any webhook channel")
        })
    });
    Ok(AuthorizedCheck { caller, check, callback: callback.transpose()? })
}

pub async fn check_events(
    mut client: AuthenticatedClient<CheckApi>,
) -> Result<Json<OneOrMany<CheckResponse>>, ApiError> {
    let (body, _body_permit) = client.request.read_body().await?;
    let max_events = client.request.snapshot.config().max_messages.get() as usize;
    let body = QuotedBody::new(&body);
    let (events, is_batch) = match parse_body(&body.json)?.0 {
        Value::Array(events) => (events, true),
        event => (vec![event], false),
    };
    if events.len() > max_events {
        let message = format!("the batch has more than {max_events} events (`max_messages`)");
        return Err(ApiError::payload_too_large(message));
    }
    // All events are validated first, so that retrying a rejected batch counts nothing twice.
    let mut checks = Vec::with_capacity(events.len());
    for (index, event) in events.into_iter().enumerate() {
        match prepare_check(&client, event) {
            Ok(check) => checks.push(check),
            Err(error) if is_batch => {
                let message = format!("event {index}: {}", error.message);
                return Err(ApiError { message, ..error });
            }
            Err(error) => return Err(error),
        }
    }
    let approvals = client.request.snapshot.control().approvals();
    let mut responses = Vec::with_capacity(checks.len());
    for (index, AuthorizedCheck { caller, check, callback }) in checks.into_iter().enumerate() {
        let response = check.run(client.begin_authorized_interaction(caller, None)).await;
        if response.report.outcome == Outcome::Hold
            && let Some(approval_id) = &response.approval
            && let Some(callback) = callback
        {
            approvals.add_callback(approval_id, callback).await?;
        }
        responses.push(body.unquote_result(index, response));
        tokio::task::coop::consume_budget().await;
    }
    if !is_batch && let Some(response) = responses.pop() {
        return Ok(Json(OneOrMany::One(response)));
    }
    Ok(Json(OneOrMany::Many(responses)))
}
