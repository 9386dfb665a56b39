//! The requests that describe a server or configure it. Their content is scanned, and does not
//! count as a result that the conversation has read.

use http::HeaderMap;
use serde_json::Value;

use super::request_scope::RequestScope;
use super::state::Session;
use crate::enforcement::Direction;
use crate::json::ValueExt;
use crate::message::{Message, RpcError};
use crate::protocol::{INITIALIZE, LIST_TOOLS, is_supported_version};

impl Session {
    /// Handles `initialize` and `server/discover`.
    pub(super) async fn handle_discovery(
        &self,
        scope: &mut RequestScope,
        mut request: Message,
    ) -> Result<Message, RpcError> {
        let method = request.method().to_owned();
        let client_keys = ["capabilities", "clientInfo"];
        scope
            .enforcer
            .scan_message(Direction::ToServer, &method, &mut request, &client_keys)
            .await?;
        let mut response = if method == INITIALIZE {
            scope.write_caller_metadata(&mut request);
            self.upstream.initialize(request).await?
        } else {
            self.forward_request(scope, request, HeaderMap::new()).await?
        };
        let Some(result) = response.result_mut() else {
            return scan_response(scope, &method, response, &[]).await;
        };
        self.review_instructions(scope, result).await;
        if let Some(versions) = result.get_mut("supportedVersions") {
            let listed = versions.as_array().into_iter().flatten().filter_map(Value::as_str);
            *versions = listed.filter(|version| is_supported_version(version)).collect();
        }
        scan_response(scope, &method, response, &["instructions", "supportedVersions"]).await
    }

    async fn review_instructions(&self, scope: &mut RequestScope, result: &mut Value) {
        if result.get_field("instructions").is_null() {
            return;
        }
        let reviewed = match result.get_str("instructions") {
            Some(text) => self.catalog.review_instructions(&scope.enforcer.interaction, text).await,
            None => Ok(None),
        };
        let reviewed = reviewed.unwrap_or_else(|error| {
            tracing::warn!("withheld the instructions of an MCP server: {error}");
            None
        });
        scope.enforcer.has_edited_response |= reviewed.as_deref() != result.get_str("instructions");
        match reviewed {
            Some(text) => result.set_field("instructions", text),
            None => _ = result.remove_field("instructions"),
        }
    }

    /// Handles a request for one page of a list, whose items are in the field `items_key`.
    pub(super) async fn handle_list(
        &self,
        scope: &mut RequestScope,
        mut request: Message,
        items_key: &str,
    ) -> Result<Message, RpcError> {
        let method = request.method().to_owned();
        scope
            .enforcer
            .scan_message(Direction::ToServer, &method, &mut request, &["cursor"])
            .await?;
        let generation = self.catalog.generation();
        let mut response = self.forward_request(scope, request, HeaderMap::new()).await?;
        let Some(page) = response.result_mut() else {
            return scan_response(scope, &method, response, &[]).await;
        };
        if method == LIST_TOOLS {
            let definitions = page.get_items(items_key);
            let reviewed = self.review_tools(scope, definitions.to_vec(), generation).await?;
            scope.enforcer.has_edited_response |= reviewed != definitions;
            page.set_field(items_key, reviewed);
        } else if let Some(items) = page.get_mut(items_key) {
            *items = self.retain_passing_items(scope, &method, items.take()).await.into();
        }
        scan_response(scope, &method, response, &[items_key, "nextCursor"]).await
    }

    async fn retain_passing_items(
        &self,
        scope: &mut RequestScope,
        method: &str,
        items: Value,
    ) -> Vec<Value> {
        let Value::Array(items) = items else { return Vec::new() };
        let mut passing_items = Vec::new();
        for mut item in items {
            let RequestScope { enforcer, responder, .. } = &mut *scope;
            let passes = if method == "tasks/list" {
                self.check_reported_task(enforcer, &mut item, responder).await.is_ok()
            } else {
                enforcer.scan_document(Direction::ToClient, method, &mut item, &[]).await.is_ok()
            };
            if passes {
                passing_items.push(item);
            }
            tokio::task::coop::consume_budget().await;
        }
        passing_items
    }

    /// Handles a request that needs only a scan in each direction, such as `completion/complete`.
    pub(super) async fn handle_auxiliary(
        &self,
        scope: &mut RequestScope,
        mut request: Message,
    ) -> Result<Message, RpcError> {
        let method = request.method().to_owned();
        scope.enforcer.scan_message(Direction::ToServer, &method, &mut request, &[]).await?;
        let response = self.forward_request(scope, request, HeaderMap::new()).await?;
        scan_response(scope, &method, response, &[]).await
    }
}

pub async fn scan_response(
    scope: &mut RequestScope,
    method: &str,
    mut response: Message,
    skipped_keys: &[&str],
) -> Result<Message, RpcError> {
    scope.enforcer.scan_message(Direction::ToClient, method, &mut response, skipped_keys).await?;
    if let Some(result) = response.result_mut() {
        scope.enforcer.restrict_cache_scope(result);
    }
    Ok(response)
}
