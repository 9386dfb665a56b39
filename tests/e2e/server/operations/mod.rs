//! Tests of reloading, resource limits, health checks, telemetry and shutdown.

mod dense_json;
mod health;
mod lifecycle;
mod limits;
mod listener;
mod logging;
mod reload;
mod reload_safety;
mod soak;
mod telemetry;
mod tls;
