//! Tests of authentication, of the caller's identity, and of the perimeter layer.

mod api_keys;
mod jwt;
mod keyless;
mod perimeter;

use reqwest::RequestBuilder;
use serde_json::{Value, json};

use crate::server::support::*;

/// Builds a harmless Chat Completions request that has no credentials and no caller headers.
fn build_chat_request(server: &TestServer) -> RequestBuilder {
    server
        .post(WireFormat::Chat.path(), &WireFormat::Chat.build_request(&[Item::user("Hi")], false))
}

/// Returns `[key, tenant, user, roles, agent]` of the last audit record.
async fn get_last_caller(server: &TestServer) -> Value {
    let record = server.get_last_audit_record().await;
    json!(["key", "tenant", "user", "roles", "agent"].map(|field| record[field].clone()))
}
