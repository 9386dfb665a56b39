//! Readiness, status and metrics. These endpoints are exempt from `max_requests`.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use schemars::JsonSchema;
use serde::Serialize;
use varco::PolicyInfo;
use varco::registry::BundleInfo;

use crate::error::ApiError;
use crate::extract::Monitor;
use crate::metrics::GaugeValues;
use crate::state::AppState;

const OPENMETRICS_CONTENT_TYPE: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

#[derive(Serialize, JsonSchema)]
pub struct Status {
    version: &'static str,
    /// The SHA-256 of the configuration and its policies.
    digest: String,
    /// The error of the last reload, if it failed.
    reload_error: Option<String>,
    /// The active bundle, with `varco serve --bundle`.
    bundle: Option<BundleInfo>,
    /// The error of the TLS certificate's files, if an older certificate is in use.
    certificate_error: Option<String>,
    policies: Vec<PolicyInfo>,
}

/// A failed reload does not affect readiness, because the previous policy set stays active.
pub async fn check_readiness(State(app): State<Arc<AppState>>) -> Result<&'static str, ApiError> {
    app.readiness.check_store(app.load_snapshot().control()).await?;
    Ok("ready\n")
}

pub async fn get_status(Monitor { snapshot, reload_error, .. }: Monitor) -> Json<Status> {
    let policy_set = snapshot.guard.policy_set();
    Json(Status {
        version: env!("CARGO_PKG_VERSION"),
        digest: policy_set.digest.clone(),
        reload_error,
        bundle: policy_set.bundle.clone(),
        certificate_error: snapshot.get_certificate_error(),
        policies: policy_set.policies().cloned().collect(),
    })
}

pub async fn get_metrics(Monitor { app, snapshot, reload_error }: Monitor) -> impl IntoResponse {
    let gauges = GaugeValues {
        policy_set_digest: snapshot.guard.policy_set().digest.clone(),
        connection_count: app.connections.usage(),
        request_count: app.requests.usage(),
        unwritten_record_count: snapshot.control().count_unwritten_records(),
        has_reload_failed: reload_error.is_some(),
        has_certificate_reload_failed: snapshot.get_certificate_error().is_some(),
        status_counts: snapshot.control().list_status_counts(),
    };
    ([(CONTENT_TYPE, OPENMETRICS_CONTENT_TYPE)], app.metrics.encode_text(gauges))
}
