//! The tool list expires after a minute. The gateway runs in this process, to share its clock.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::body::{Body, Bytes};
use axum::http::HeaderMap;
use axum::response::IntoResponse;
use futures_util::StreamExt;
use serde_json::json;
use varco::Caller;
use varco_mcp::{HttpGateway, McpServer, RequestContext, ResponseBody};

use super::support::*;
use crate::support::mock::serve_router;

/// Returns the URL of a gateway before `upstream`.
async fn start_gateway(upstream: &ScriptedServer) -> String {
    let guard = load_guard(&build_phrase_policy()).await;
    let config = serde_json::from_value(json!({"url": upstream.url})).unwrap();
    let server = Arc::new(McpServer::from_table("scripted", &config, Path::new("")).unwrap());
    let context = RequestContext::new(guard.snapshot(), server.clone(), Caller::user("ann"));
    let gateway = Arc::new(HttpGateway::new(guard, Arc::new(move |_, _| Some(server.clone()))));
    let handler = async move |headers: HeaderMap, body: Bytes| {
        let response = gateway.handle_post(context, &headers, &body).await;
        let body = match response.body {
            ResponseBody::Empty => Body::empty(),
            ResponseBody::Json(json) => json.into(),
            ResponseBody::Events(events) | ResponseBody::Subscription(events) => {
                Body::from_stream(events.map(anyhow::Ok))
            }
        };
        let session_header = response.session_id.map(|id| [("mcp-session-id", id)]);
        (response.status, session_header, body).into_response()
    };
    serve_router(Router::new().fallback(handler)).await
}

#[tokio::test]
async fn unannounced_change_is_detected_after_a_minute() {
    for revision in [Revision::Handshake, Revision::Stateless] {
        let mut server = ScriptedServer::start(revision).await;
        let mut client = Client::new_http(revision, start_gateway(&server).await);
        client.connect().await;
        assert_eq!(client.list_tool_names().await[0], "read");
        server.set_description("read", "Another tool.");

        tokio::time::pause();
        tokio::time::advance(Duration::from_secs(61)).await;
        tokio::time::resume();
        let response = client.fetch_response("tools/call", build_call("read", json!({}))).await;
        assert_tool_error(&response, "refused");
        server.assert_idle();
    }
}
