//! The listener of an embedded server.

use varco_server::{Server, ServerExtension};

use crate::support::*;

#[tokio::test]
async fn reload_before_bind_does_not_expose_a_keyless_server() {
    let create_listening_source = |address: &str| {
        create_source(&format!("{}[server]\nlisten = '{address}'", format_policy("pii", "")))
    };
    let builder = create_guard_builder().extension(ServerExtension::default());
    let guard = builder.load(create_listening_source("127.0.0.1:0")).await.unwrap();
    guard.replace(create_listening_source("0.0.0.0:0")).await.unwrap();
    let server = Server::bind(guard).await.unwrap();
    assert!(server.local_address().unwrap().ip().is_loopback());
}
