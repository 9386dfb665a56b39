//! A node keeps its bundle while the registry or its own disk is faulty.

use std::convert::Infallible;
use std::sync::{Arc, Mutex};

use axum::Router;
use axum::body::{Body, Bytes};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Redirect, Response};
use serde_json::{Value, json};

use super::node::{Node, format_node_config};
use super::support::*;
use crate::support::*;

#[derive(Clone)]
enum Fault {
    Hang,
    EndlessBody,
    RedirectLoop,
    Status(StatusCode),
    Body(String),
}

async fn create_response(fault: Fault) -> Response {
    match fault {
        Fault::Hang => std::future::pending().await,
        Fault::EndlessBody => {
            let chunk = Ok::<_, Infallible>(Bytes::from_static(&[b' '; 1 << 16]));
            Body::from_stream(futures_util::stream::repeat(chunk)).into_response()
        }
        Fault::RedirectLoop => Redirect::temporary("/again").into_response(),
        Fault::Status(status) => status.into_response(),
        Fault::Body(text) => text.into_response(),
    }
}

/// Serves the returned fault in place of the registry. It starts as [`Fault::Hang`].
async fn start_faulty_registry() -> Arc<Mutex<Fault>> {
    let fault = Arc::new(Mutex::new(Fault::Hang));
    let current_fault = fault.clone();
    let handler = move || create_response(current_fault.lock().unwrap().clone());
    let listener = tokio::net::TcpListener::bind(REGISTRY_HOST).await.unwrap();
    tokio::spawn(axum::serve(listener, Router::new().fallback(handler)).into_future());
    fault
}

fn edit_config_descriptor(manifest: &Value, key: &str, value: Value) -> Fault {
    let mut manifest = manifest.clone();
    manifest["config"][key] = value;
    Fault::Body(manifest.to_string())
}

#[tokio::test(flavor = "multi_thread")]
async fn node_serves_its_saved_bundle_while_the_registry_is_faulty() {
    let Some(mut registry) = TestRegistry::start() else { return };
    let digest = registry.push_bundle(&format_versioned_policies("v1"));
    let manifest = get_bundle_manifest("prod").await;
    let project = Project::new(&format_node_config(&registry.trust));
    drop(Node::start(&project));
    registry.stop_process();

    let fault = start_faulty_registry().await;
    assert_eq!(Node::start(&project).client.get_serving_version().await, "v1");

    *fault.lock().unwrap() = Fault::Status(StatusCode::BAD_GATEWAY);
    let node = Node::start(&project);
    for (next_fault, expected_error) in [
        (Fault::Status(StatusCode::SERVICE_UNAVAILABLE), "the registry returned 503"),
        (Fault::Status(StatusCode::NOT_FOUND), "the registry has no artifact"),
        (Fault::Status(StatusCode::UNAUTHORIZED), "the registry denied access"),
        (Fault::Body("<html>Sign in</html>".into()), "not an OCI image manifest"),
        (Fault::EndlessBody, "the response exceeds 4194304 bytes"),
        (Fault::RedirectLoop, "redirect"),
        (edit_config_descriptor(&manifest, "size", json!(1_u64 << 40)), "(limit 1048576)"),
        (edit_config_descriptor(&manifest, "size", json!(-1)), "size is negative"),
        (edit_config_descriptor(&manifest, "digest", json!("sha256:../../x")), "a digest must be"),
        (edit_config_descriptor(&manifest, "size", json!(100_000)), "does not match its digest"),
        (edit_config_descriptor(&manifest, "mediaType", json!("text/plain")), "not a bundle"),
    ] {
        *fault.lock().unwrap() = next_fault;
        node.wait_for_error(expected_error, &digest).await;
        assert_eq!(node.client.get_serving_version().await, "v1");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn corrupt_file_is_never_loaded() {
    let Some(mut registry) = TestRegistry::start() else { return };
    let toml = format_versioned_policies("v1");
    let altered_toml = format_versioned_policies("v9");
    let digest = registry.push_bundle(&toml);
    let manifest = get_bundle_manifest("prod").await;
    let file_digest = manifest["layers"][0]["digest"].as_str().unwrap();
    let project = Project::new(&format_node_config(&registry.trust));
    let serve = format!("serve --bundle {BUNDLE_REFERENCE}");

    registry.overwrite_blob(file_digest, altered_toml.as_bytes());
    assert_varco_fails(&project, &serve, "does not match its digest");
    registry.overwrite_blob(file_digest, toml.as_bytes());
    drop(Node::start(&project));

    let mut directories = std::fs::read_dir(project.path("varco.bundles")).unwrap();
    let saved_path =
        directories.next().unwrap().unwrap().path().join(file_digest.replace("sha256:", ""));
    assert_eq!(std::fs::read_to_string(&saved_path).unwrap(), toml);
    std::fs::write(&saved_path, altered_toml).unwrap();
    registry.stop_process();
    assert_varco_fails(&project, &serve, "cannot load the bundle that is saved in");

    registry.start_process(&[]);
    Node::start(&project).wait_for_bundle(&digest).await;
    assert_eq!(std::fs::read_to_string(&saved_path).unwrap(), toml);
}

#[test]
fn node_does_not_start_without_a_trusted_bundle_that_it_can_save() {
    let Some(registry) = TestRegistry::start() else { return };
    let serve = format!("serve --bundle {BUNDLE_REFERENCE}");
    let config = format_node_config(&registry.trust);
    assert_varco_fails(&Project::new(&config), &serve, "the registry has no artifact");

    registry.push_bundle(&format_versioned_policies("v1"));
    let other_trust = run_varco(&registry.project, "policy keygen other.key").stdout;
    for (config, expected_error) in [
        (format_node_config(""), "there is no [trust] table"),
        (format_node_config(&other_trust), "a key that is not under [trust]"),
        (config + "directory = 'varco.toml'", "cannot save the bundle"),
    ] {
        assert_varco_fails(&Project::new(&config), &serve, expected_error);
    }
}
