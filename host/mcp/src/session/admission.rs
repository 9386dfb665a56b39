//! Decides whether a call is forwarded, and edits its request for the server.

use http::HeaderMap;
use serde_json::{Value, json};
use varco::audit::InteractionStatus;

use super::input_requests::scan_input_responses;
use super::pending_calls::{ContinuationKey, ForwardedCall};
use super::refusals::Rejection;
use super::request_scope::RequestScope;
use super::state::Session;
use crate::enforcement::{Call, CallOutcome, Direction, Refusal};
use crate::headers::{
    get_decoded_header, insert_parameter_headers, take_mirroring_headers,
    validate_parameter_headers,
};
use crate::json::ValueExt;
use crate::message::{Message, RpcError};
use crate::protocol::{CALL_TOOL, GET_PROMPT};

/// A call that may be forwarded.
pub struct AdmittedCall {
    pub forwarded: ForwardedCall,
    pub key: ContinuationKey,
    pub parameter_headers: HeaderMap,
}

impl Session {
    /// Checks `request`, and edits it for the server. The chain's `tool.call` comes last, so that a
    /// call which is refused for another reason uses no quota and no approval.
    pub(super) async fn admit_call(
        &self,
        scope: &mut RequestScope,
        request: &mut Message,
        parameter_headers: Option<HeaderMap>,
    ) -> Result<AdmittedCall, Rejection> {
        let key = parse_continuation_key(scope, request)?;
        let requested = &key.requested_call;
        let is_tool = key.is_tool;
        let mut mirrored_arguments = Vec::new();
        if is_tool {
            self.authorize_tool(scope, request, requested).await?;
            let arguments = self.mirrored_arguments.lock().get(&requested.name).cloned();
            mirrored_arguments = arguments.unwrap_or_default();
        }
        if let Some(headers) = &parameter_headers {
            validate_parameter_headers(headers, &mirrored_arguments, &requested.arguments)?;
        }
        let mut headers = parameter_headers.unwrap_or_default();
        take_mirroring_headers(&mut headers, &mut mirrored_arguments, &requested.arguments);
        scan_other_parameters(scope, request, &requested.name, &headers).await?;

        let read_only = !is_tool || scope.context.server.config.read_only.contains(&requested.name);
        let is_retry =
            request.params().get("inputResponses").is_some() || !key.request_state.is_null();
        let continuation =
            if is_retry { self.pending_calls.lock().take_continuation(&key) } else { None };
        let call = match continuation {
            Some((call, enforcer)) => {
                scope.enforcer = enforcer;
                call
            }
            None => {
                let mut call = requested.clone();
                scope.enforcer.check_perimeter(request.byte_count).await?;
                scope.enforcer.check_call(&mut call, read_only, &mut scope.responder).await?;
                if is_tool && scope.enforcer.has_waited {
                    Box::pin(self.reauthorize_tool(scope, request, &call)).await?;
                }
                call
            }
        };
        if call != *requested {
            write_arguments(request, &call.arguments);
        }
        insert_parameter_headers(&mut headers, &mirrored_arguments, &call.arguments);
        let forwarded = ForwardedCall { call, is_tool, read_only };
        Ok(AdmittedCall { forwarded, key, parameter_headers: headers })
    }

    /// The tool's definition may have changed while `call` waited for its approval.
    async fn reauthorize_tool(
        &self,
        scope: &mut RequestScope,
        request: &Message,
        call: &Call,
    ) -> Result<(), Rejection> {
        self.catalog.invalidate();
        let result = self.authorize_tool(scope, request, call).await;
        if result.is_err() {
            let text = "The call did not run: its tool became unavailable during the approval.";
            scope.enforcer.settle_call(call, CallOutcome::Failed, text).await;
            scope.enforcer.interaction.set_status(InteractionStatus::Blocked, Some(text));
        }
        result
    }
}

/// The parameters that make up the call of `method`.
fn list_call_keys(method: &str) -> &'static [&'static str] {
    match method {
        CALL_TOOL | GET_PROMPT => &["name", "arguments"],
        _ => &["uri"],
    }
}

fn parse_continuation_key(
    scope: &RequestScope,
    request: &Message,
) -> Result<ContinuationKey, RpcError> {
    let method = request.method();
    let params = request.params();
    let call_keys = list_call_keys(method);
    let name_key = call_keys.first().copied().unwrap_or_default();
    let Some(name) = params.get_str(name_key) else {
        return Err(RpcError::invalid_params(format!("`{name_key}` must be a string")));
    };
    // A server may map an array to named arguments, in which rules cannot find fields by name.
    let arguments = params.get_field("arguments");
    if !arguments.is_object() && !arguments.is_null() {
        return Err(RpcError::invalid_params("`arguments` must be an object"));
    }
    let is_tool = method == CALL_TOOL;
    let requested_call = if is_tool {
        let arguments = if arguments.is_null() { json!({}) } else { arguments.clone() };
        Call { name: name.into(), arguments }
    } else {
        let fields = call_keys.iter().filter_map(|key| Some((*key, params.get(key)?.clone())));
        Call { name: method.into(), arguments: fields.collect() }
    };
    Ok(ContinuationKey {
        conversation: scope.context.caller.conversation.clone(),
        is_tool,
        requested_call,
        request_state: params.get_field("requestState").clone(),
    })
}

/// Writes the edited `arguments` of the call into `request`.
fn write_arguments(request: &mut Message, arguments: &Value) {
    if request.method() == CALL_TOOL {
        return request.params_mut().set_field("arguments", arguments.clone());
    }
    for key in list_call_keys(request.method()) {
        match arguments.get(key) {
            Some(value) => request.params_mut().set_field(key, value.clone()),
            None => _ = request.params_mut().remove_field(key),
        }
    }
}

/// Scans all that `request` and `headers` carry besides the call.
async fn scan_other_parameters(
    scope: &mut RequestScope,
    request: &mut Message,
    name: &str,
    headers: &HeaderMap,
) -> Result<(), Rejection> {
    let enforcer = &mut scope.enforcer;
    let opaque_keys = ["requestState", "inputResponses"];
    let skipped_keys = [list_call_keys(request.method()), &opaque_keys].concat();
    enforcer.scan_message(Direction::ToServer, name, request, &skipped_keys).await?;
    scan_input_responses(enforcer, request.params_mut()).await?;
    for header_name in headers.keys() {
        let original =
            json!({header_name.as_str(): get_decoded_header(headers, header_name.as_str())?});
        let mut scanned = original.clone();
        Box::pin(enforcer.scan_document(Direction::ToServer, name, &mut scanned, &[])).await?;
        if scanned != original {
            return Err(Refusal::blocked("An `Mcp-Param` header cannot be forwarded.").into());
        }
    }
    Ok(())
}
