//! Passes tool definitions to the catalog, and refuses calls to tools that it withholds.

use std::time::Duration;

use http::HeaderMap;
use serde_json::{Value, json};
use tokio::time::{Instant, timeout};
use varco::audit::InteractionStatus;
use varco::store::StoreError;
use varco::tools::CallAuthorization;

use super::refusals::Rejection;
use super::request_scope::RequestScope;
use super::state::{FetchedList, Session};
use crate::enforcement::{Call, Refusal};
use crate::headers::list_mirrored_arguments;
use crate::json::ValueExt;
use crate::message::{Message, RpcError};
use crate::protocol::{LIST_TOOLS, MAX_MESSAGE_BYTES};
use crate::upstream::UpstreamError;

const MAX_LIST_PAGES: usize = 256;
const LIST_TIMEOUT: Duration = Duration::from_secs(60);
/// How often one call fetches the list, if the server announces a change each time.
const MAX_LIST_ATTEMPTS: usize = 3;
/// For this long after a fetch, a name that was not in the list causes no further fetch.
const UNKNOWN_NAME_TTL: Duration = Duration::from_secs(1);

impl Session {
    /// Returns the `definitions` that the caller may see. `generation` is that of the tool list
    /// before they were requested.
    pub(super) async fn review_tools(
        &self,
        scope: &mut RequestScope,
        mut definitions: Vec<Value>,
        generation: u64,
    ) -> Result<Vec<Value>, RpcError> {
        let config = &scope.context.server.config;
        definitions
            .retain(|tool| tool.get_str("name").is_some_and(|name| config.includes_tool(name)));
        let interaction = &scope.enforcer.interaction;
        let reviewed = self.catalog.review_listing(interaction, definitions, generation).await;
        let reviewed = reviewed.map_err(convert_store_error)?;
        self.update_mirrored_arguments(&reviewed);
        Ok(reviewed)
    }

    fn update_mirrored_arguments(&self, definitions: &[Value]) {
        let mut by_tool = self.mirrored_arguments.lock();
        for definition in definitions {
            let name = definition.get_str("name").unwrap_or_default();
            let arguments = list_mirrored_arguments(definition.get_field("inputSchema"));
            if arguments.is_empty() {
                by_tool.remove(name);
            } else {
                by_tool.insert(name.into(), arguments);
            }
        }
    }

    /// Passes `call` only if the server lists its tool with the pinned definition.
    pub(super) async fn authorize_tool(
        &self,
        scope: &mut RequestScope,
        request: &Message,
        call: &Call,
    ) -> Result<(), Rejection> {
        if scope.context.server.config.includes_tool(&call.name) {
            let mut authorization = self.query_catalog(scope, call).await?;
            if matches!(authorization, CallAuthorization::Unknown) {
                authorization = Box::pin(self.refresh_catalog(scope, request, call)).await?;
            }
            match authorization {
                CallAuthorization::Allowed => return Ok(()),
                CallAuthorization::Withheld { message } => {
                    return Err(Refusal::blocked(message).into());
                }
                CallAuthorization::Unknown => {}
            }
        }
        let cause = "the called tool is not offered by the MCP server or not listed in `tools`";
        scope.enforcer.interaction.set_status(InteractionStatus::InvalidRequest, Some(cause));
        Err(Refusal::blocked("There is no such tool.").into())
    }

    async fn query_catalog(
        &self,
        scope: &mut RequestScope,
        call: &Call,
    ) -> Result<CallAuthorization, RpcError> {
        let interaction = &mut scope.enforcer.interaction;
        let authorization = self.catalog.authorize_call(interaction, &call.name, &call.arguments);
        authorization.await.map_err(convert_store_error)
    }

    /// Fetches the server's whole tool list, for a client that has not listed the tool of `call`.
    async fn refresh_catalog(
        &self,
        scope: &mut RequestScope,
        request: &Message,
        call: &Call,
    ) -> Result<CallAuthorization, RpcError> {
        let mut fetched_list = self.fetched_list.lock().await;
        let authorization = self.query_catalog(scope, call).await?;
        let is_known_absent = fetched_list.as_ref().is_some_and(|list| {
            list.generation == self.catalog.generation()
                && list.time.elapsed() < UNKNOWN_NAME_TTL
                && !list.tool_names.contains(&call.name)
        });
        if is_known_absent || !matches!(authorization, CallAuthorization::Unknown) {
            return Ok(authorization);
        }
        for _ in 0..MAX_LIST_ATTEMPTS {
            let generation = self.catalog.generation();
            let definitions = timeout(LIST_TIMEOUT, self.fetch_definitions(scope, request)).await;
            let definitions =
                definitions.map_err(|_| UpstreamError::Timeout(LIST_TIMEOUT.as_millis()))??;
            let names = definitions.iter().filter_map(|tool| tool.get_str("name"));
            let tool_names = names.map(String::from).collect();
            self.review_tools(scope, definitions, generation).await?;
            let authorization = self.query_catalog(scope, call).await?;
            let is_withheld = matches!(authorization, CallAuthorization::Withheld { .. });
            if is_withheld || self.catalog.generation() == generation {
                *fetched_list = Some(FetchedList { tool_names, generation, time: Instant::now() });
                return Ok(authorization);
            }
        }
        Err(RpcError::internal("the MCP server's tool list keeps changing; try again shortly"))
    }

    /// Returns the tools of all pages, so that the catalog sees a name that two pages have.
    async fn fetch_definitions(
        &self,
        scope: &mut RequestScope,
        request: &Message,
    ) -> Result<Vec<Value>, RpcError> {
        let mut params = json!({});
        if request.is_stateless() {
            params.set_field("_meta", request.copy_client_metadata());
        }
        let mut definitions = Vec::new();
        let mut byte_count = 0;
        for _ in 0..MAX_LIST_PAGES {
            let list_request = Message::new_request(LIST_TOOLS, params.clone());
            let response = self.forward_request(scope, list_request, HeaderMap::new()).await?;
            let Some(page) = response.result() else {
                return Err(RpcError::internal(
                    "the MCP server returned an error for `tools/list`",
                ));
            };
            definitions.extend_from_slice(page.get_items("tools"));
            byte_count += response.byte_count;
            match page.get_str("nextCursor").filter(|_| byte_count < MAX_MESSAGE_BYTES) {
                Some(cursor) if params.get_str("cursor") != Some(cursor) => {
                    params.set_field("cursor", cursor);
                }
                _ => break,
            }
        }
        Ok(definitions)
    }
}

fn convert_store_error(error: StoreError) -> RpcError {
    tracing::warn!("cannot read or pin tool definitions: {error}");
    RpcError::internal("Varco's store is unavailable; try again shortly")
}
