//! A block in the perimeter layer is reported as an HTTP error.

use serde_json::{Value, json};

use crate::server::support::*;
use crate::support::*;

#[tokio::test(flavor = "multi_thread")]
async fn perimeter_block_returns_the_http_status_of_its_cause() {
    let config = format_policy(
        "access",
        "settings = { agents = { '*' = { public = true } }, banned = ['eve'] }",
    ) + &format_policy("size", "layers = ['perimeter']\nsettings.max = 500")
        + &format_policy("rate-limit", "settings = { max = 2, per = 'hour' }");
    for mode in [
        WireMode::buffered(WireFormat::Chat),
        WireMode::streaming(WireFormat::Responses),
        WireMode::streaming(WireFormat::Messages),
    ] {
        let server = TestServer::start_in_mode(mode, &config).await;
        let body = server.build_body(&[Item::user("Hi")]);
        let banned_request = server.post(mode.format.path(), &body).header("varco-user", "eve");
        send_request(banned_request).await.assert_error(403, "access");
        server
            .send_turn(&[Item::user(&"Hi ".repeat(200))], &[])
            .await
            .assert_error(413, "too long");

        // The rejected requests do not count, and the proxy and the runs API share the rate limit.
        let start_run = |run_body: Value| {
            send_request(server.post("/v1/runs", &run_body).header("varco-user", "ann"))
        };
        let proxy_status = send_request(server.post_to_proxy(&body)).await.status;
        let run_status = start_run(json!({"message": "Hi"})).await.status;
        assert_eq!([proxy_status, run_status], [200; 2]);
        for response in [
            send_request(server.post_to_proxy(&body)).await,
            start_run(json!({"message": "Hi", "stream": true})).await,
        ] {
            response.assert_error(429, "too quickly");
            assert!(response.events.is_empty());
            assert!(response.headers.contains_key("retry-after"));
            assert_eq!(response.json["error"]["type"], "rate_limit_error");
        }
    }
}
