//! Docker's credentials, TLS and bearer tokens.

use std::os::unix::fs::PermissionsExt;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use axum::body::Bytes;
use axum::http::{HeaderMap, Method, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use axum::{Json, Router};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::node::{Node, format_node_config};
use super::support::*;
use crate::server::support::assert_not_contains;
use crate::support::*;

const PASSWORD: &str = "hunter2-secret";
/// The user `ann`, with the bcrypt hash of [`PASSWORD`].
const HTPASSWD: &str = "ann:$2b$04$fB2A8vMBnWdpGXmyaSASYeVX6ceFjkOBliGZu1zsj3JwVAxzjyG9G";
const GATEWAY_HOST: &str = "127.0.0.1:5001";

fn encode_credentials(password: &str) -> String {
    BASE64_STANDARD.encode(format!("ann:{password}"))
}

fn write_credential_helper(project: &Project, name: &str, script: &str) {
    let path = format!("bin/docker-credential-{name}");
    project.write(&path, format!("#!/bin/sh\n{script}\n"));
    std::fs::set_permissions(project.path(&path), PermissionsExt::from_mode(0o755)).unwrap();
}

#[test]
fn private_registry_on_tls_accepts_dockers_credentials() {
    let Some(mut registry) = TestRegistry::create() else { return };
    let arguments = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -subj /CN=test \
                     -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=critical,CA:false \
                     -keyout tls.key -out tls.crt";
    run_successfully(registry.project.build_command("openssl").args(arguments.split_whitespace()));
    registry.project.write("htpasswd", HTPASSWD);
    registry.start_process(&[
        ("REGISTRY_HTTP_TLS_CERTIFICATE", "tls.crt"),
        ("REGISTRY_HTTP_TLS_KEY", "tls.key"),
        ("REGISTRY_AUTH_HTPASSWD_REALM", "test"),
        ("REGISTRY_AUTH_HTPASSWD_PATH", "htpasswd"),
    ]);
    let project = &registry.project;
    let response = json!({"Username": "ann", "Secret": PASSWORD});
    let script = format!("read -r host; [ \"$host\" = {REGISTRY_HOST} ] && echo '{response}'");
    write_credential_helper(project, "vault", &script);
    write_credential_helper(project, "broken", &format!("read -r host; echo {PASSWORD}; exit 1"));

    let create_entry =
        |password| json!({"auths": {REGISTRY_HOST: {"auth": encode_credentials(password)}}});
    let cases: [(Value, Option<&str>); 7] = [
        (create_entry(PASSWORD), None),
        (json!({"credHelpers": {REGISTRY_HOST: "vault"}}), None),
        (json!({"auths": {REGISTRY_HOST: {}}, "credsStore": "vault"}), None),
        (json!({}), Some("run `docker login 127.0.0.1:5000`")),
        (create_entry("wrong"), Some("did not accept Docker's credentials")),
        (json!({"credsStore": "broken"}), Some("`docker-credential-broken` returned no")),
        (json!({"credsStore": "absent"}), Some("credential helper cannot be run")),
    ];
    for (docker_config, expected_error) in cases {
        project.write(".docker/config.json", docker_config.to_string());
        for arguments in [["push", "calm.wasm"], ["pull", "--output=pulled.wasm"]] {
            let mut command = project.build_varco_command(&["policy"]);
            command.args(arguments).arg(POLICY_REFERENCE).env("SSL_CERT_FILE", "tls.crt");
            command.env("HOME", project.path("")).env("PATH", project.path("bin"));
            let output = run_command(&mut command, "");
            assert_eq!(
                output.status == 0,
                expected_error.is_none(),
                "{docker_config} {}",
                output.stderr
            );
            assert_contains(&output.stderr, expected_error.unwrap_or_default());
            assert_not_contains(&output.stderr, PASSWORD);
        }
    }
    assert_varco_fails(project, &format!("policy pull {POLICY_REFERENCE}"), "certificate");
}

/// Forwards a request to the registry if it has the current token, which `/token` issues.
async fn forward_request(
    token: String,
    method: Method,
    uri: Uri,
    headers: HeaderMap,
    body: Bytes,
) -> Response {
    let authorization = headers.get("authorization").map_or("", |value| value.to_str().unwrap());
    if uri.path() == "/token" && authorization == format!("Basic {}", encode_credentials(PASSWORD))
    {
        return Json(json!({"token": token})).into_response();
    }
    if authorization != format!("Bearer {token}") {
        let challenge = format!("Bearer realm=\"http://{GATEWAY_HOST}/token\",service=\"test\"");
        return (StatusCode::UNAUTHORIZED, [("www-authenticate", challenge)]).into_response();
    }
    let request = create_http_client().request(method, format!("http://{REGISTRY_HOST}{uri}"));
    let response = request.headers(headers).body(body).send().await.unwrap();
    let mut headers = response.headers().clone();
    headers.remove("transfer-encoding");
    (response.status(), headers, response.bytes().await.unwrap()).into_response()
}

#[tokio::test(flavor = "multi_thread")]
async fn node_renews_an_expired_bearer_token() {
    let Some(registry) = TestRegistry::start() else { return };
    let token_serial = Arc::new(AtomicUsize::new(0));
    let current_serial = token_serial.clone();
    let handler = move |method: Method, uri: Uri, headers: HeaderMap, body: Bytes| {
        let token = format!("token-{}", current_serial.load(Ordering::SeqCst));
        forward_request(token, method, uri, headers, body)
    };
    let listener = tokio::net::TcpListener::bind(GATEWAY_HOST).await.unwrap();
    tokio::spawn(axum::serve(listener, Router::new().fallback(handler)).into_future());

    let project = &registry.project;
    let docker_config = json!({"auths": {GATEWAY_HOST: {"auth": encode_credentials(PASSWORD)}}});
    project.write("docker/config.json", docker_config.to_string());
    project.write("varco.toml", format_node_config(&registry.trust));
    project.write("bundle.toml", format_versioned_policies("v1"));
    let reference = format!("oci://{GATEWAY_HOST}/shop/guard:prod");
    // A loopback registry is never reached through a proxy.
    let variables = [("DOCKER_CONFIG", "docker"), ("HTTP_PROXY", "http://127.0.0.1:1")];
    let mut push = project.build_varco_command(&["bundle", "push", "bundle.toml", &reference]);
    run_successfully(push.args(["--key", "signing.key"]).envs(variables));
    let node = Node::start_with_options(project, &reference, &variables);
    assert_eq!(node.client.get_serving_version().await, "v1");

    token_serial.fetch_add(1, Ordering::SeqCst);
    node.wait_for_bundle(&registry.push_bundle(&format_versioned_policies("v2"))).await;
}
