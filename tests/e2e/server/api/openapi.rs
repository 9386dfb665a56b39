//! The OpenAPI document describes what the server does.

use serde_json::json;

use crate::server::support::*;

/// Asserts that `response` conforms to its schema in the server's OpenAPI document.
pub async fn assert_matches_schema(
    server: &TestServer,
    method: &str,
    path: &str,
    response: &TestResponse,
) {
    let mut document = send_request(server.get("/openapi.json")).await.json;
    let status_key = if response.status < 300 { "2XX" } else { "default" };
    let documented_response = &document["paths"][path][method]["responses"][status_key];
    document["allOf"] = json!([documented_response["content"]["application/json"]["schema"]]);
    let validator = jsonschema::draft202012::new(&document).unwrap();
    validator.validate(&response.json).unwrap_or_else(|error| panic!("{error}"));
    assert!(!validator.is_valid(&json!([7])));
}

/// Replaces each `{parameter}` segment of `path_template` with an ID that does not exist.
fn expand_path_template(path_template: &str) -> String {
    let segments: Vec<_> = path_template
        .split('/')
        .map(|segment| if segment.starts_with('{') { "0123456789abcdef" } else { segment })
        .collect();
    segments.join("/")
}

#[tokio::test(flavor = "multi_thread")]
async fn every_protected_operation_rejects_a_request_without_credentials() {
    // A server without client keys trusts loopback requests, so this one needs a key.
    let server =
        TestServer::start(&(build_base_config() + &build_credential("key", "app", ""))).await;
    let document = send_request(server.get("/openapi.json")).await.json;
    let http_client = reqwest::Client::new();
    let mut protected_count = 0;
    let mut public_operations = Vec::new();
    for (path, operations) in document["paths"].as_object().unwrap() {
        for (method, operation) in operations.as_object().unwrap() {
            let security = operation.get("security").unwrap_or(&document["security"]);
            if security.as_array().is_none_or(Vec::is_empty) {
                public_operations.push(format!("{method} {path}"));
                continue;
            }
            let url = format!("{}{}", server.url, expand_path_template(path));
            let mut request = http_client.request(method.to_uppercase().parse().unwrap(), url);
            if operation.get("requestBody").is_some() {
                request = request.json(&json!({}));
            }
            let response = send_request(request).await;
            assert_eq!(response.status, 401, "{method} {path}: {response:?}");
            protected_count += 1;
        }
    }
    assert!(protected_count >= 16, "only {protected_count} operations are documented as protected");
    public_operations.sort();
    assert_eq!(
        public_operations,
        ["get /channels/{name}", "get /healthz", "get /readyz", "post /channels/{name}"]
    );
    assert_eq!(server.upstream.request_count(), 0);
}
