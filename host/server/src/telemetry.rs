//! Request spans and trace context propagation. No span contains content, a query string or a
//! credential.

use axum::http::{HeaderMap, Request};
use opentelemetry::global::get_text_map_propagator;
use opentelemetry_http::{HeaderExtractor, HeaderInjector};
use tracing::Span;
use tracing::field::Empty;
use tracing_opentelemetry::OpenTelemetrySpanExt;

/// Creates the span of `request`, as a child of the trace context in its headers.
pub fn create_request_span<B>(route: &'static str, request: &Request<B>) -> Span {
    let method = request.method().as_str();
    let span = tracing::info_span!("request", method, route, status = Empty, otel.kind = "server");
    if !span.is_disabled() {
        let extractor = HeaderExtractor(request.headers());
        let _ =
            span.set_parent(get_text_map_propagator(|propagator| propagator.extract(&extractor)));
    }
    span
}

/// Adds the current span's trace context to the `headers` of an outgoing request.
pub fn inject_trace_context(headers: &mut HeaderMap) {
    let span = Span::current();
    if !span.is_disabled() {
        get_text_map_propagator(|propagator| {
            propagator.inject_context(&span.context(), &mut HeaderInjector(headers))
        });
    }
}
