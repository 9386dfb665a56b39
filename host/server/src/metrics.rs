//! Prometheus metrics. No label value comes from a request, so cardinality is bounded.

use std::sync::Arc;
use std::time::Duration;

use axum::http::StatusCode;
use prometheus_client::encoding::EncodeLabelSet;
use prometheus_client::encoding::text::encode;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::metrics::info::Info;
use prometheus_client::registry::Registry;
use varco::audit::InteractionStatus;
use varco::{Observation, Outcome};

#[derive(Clone, Debug, PartialEq, Eq, Hash, EncodeLabelSet)]
struct RequestLabels {
    route: &'static str,
    status: u16,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, EncodeLabelSet)]
struct PolicyLabels {
    policy: Arc<str>,
    layer: &'static str,
    outcome: &'static str,
}

/// Values that are sampled on each scrape.
pub struct GaugeValues {
    pub policy_set_digest: String,
    pub connection_count: u64,
    pub request_count: u64,
    pub unwritten_record_count: u64,
    pub has_reload_failed: bool,
    pub has_certificate_reload_failed: bool,
    pub status_counts: Vec<(InteractionStatus, u64)>,
}

#[derive(Clone)]
pub struct Metrics {
    request_seconds: Family<RequestLabels, Histogram>,
    decisions: Family<[(&'static str, &'static str); 2], Counter>,
    policy_seconds: Family<PolicyLabels, Histogram>,
    upstream_calls: Family<[(&'static str, String); 2], Counter>,
}

impl Metrics {
    pub fn new() -> Self {
        Self {
            request_seconds: Family::new_with_constructor(|| {
                Histogram::new(exponential_buckets(1e-4, 4.0, 11))
            }),
            decisions: Family::default(),
            policy_seconds: Family::new_with_constructor(|| {
                Histogram::new(exponential_buckets(1e-6, 4.0, 13))
            }),
            upstream_calls: Family::default(),
        }
    }

    pub fn record_request(&self, route: &'static str, status: StatusCode, duration: Duration) {
        let labels = RequestLabels { route, status: status.as_u16() };
        self.request_seconds.get_or_create(&labels).observe(duration.as_secs_f64());
    }

    pub fn record_upstream_call(&self, model: &str, has_responded: bool) {
        let result = if has_responded { "answered" } else { "failed" };
        let labels = [("model", model.into()), ("result", result.into())];
        self.upstream_calls.get_or_create(&labels).inc();
    }

    pub fn record_decision(&self, observation: &Observation) {
        let report = observation.report();
        let layer = report.layer.name();
        self.decisions.get_or_create(&[("layer", layer), ("outcome", report.outcome.name())]).inc();
        for (policy, outcome, duration) in observation.policies() {
            let outcome = outcome.map_or("error", Outcome::name);
            let labels = PolicyLabels { policy: policy.name.clone(), layer, outcome };
            self.policy_seconds.get_or_create(&labels).observe(duration.as_secs_f64());
        }
    }

    /// Encodes all metrics in the OpenMetrics text format.
    pub fn encode_text(&self, gauges: GaugeValues) -> String {
        let mut registry = Registry::with_prefix("varco");
        let Self { request_seconds, decisions, policy_seconds, upstream_calls } = self.clone();
        registry.register("request_seconds", "Time to the response headers", request_seconds);
        registry.register("decisions", "Evaluated events", decisions);
        registry.register("policy_seconds", "Duration of each policy's checks", policy_seconds);
        registry.register("upstream_calls", "Model calls made by the proxy", upstream_calls);
        let interactions = Family::<[(&str, &str); 1], Counter>::default();
        for (status, count) in gauges.status_counts {
            if !matches!(status, InteractionStatus::Unfinished | InteractionStatus::Continued) {
                interactions.get_or_create(&[("status", status.name())]).inc_by(count);
            }
        }
        registry.register("interactions", "Ended interactions", interactions);
        let digest = Info::new([("digest", gauges.policy_set_digest)]);
        registry.register("policy_set", "The active policy set", digest);
        for (name, help, value) in [
            ("connections", "Open connections", gauges.connection_count),
            ("requests_under_way", "In-flight requests", gauges.request_count),
            ("unwritten_records", "Queued audit records", gauges.unwritten_record_count),
            ("reload_failed", "Whether the last reload failed", gauges.has_reload_failed.into()),
            (
                "certificate_reload_failed",
                "Whether the TLS certificate's files were refused",
                gauges.has_certificate_reload_failed.into(),
            ),
        ] {
            let gauge: Gauge = Gauge::default();
            gauge.set(value as i64);
            registry.register(name, help, gauge);
        }
        let mut text = String::new();
        // Writing to a `String` is infallible.
        let _ = encode(&mut text, &registry);
        text
    }
}
