//! Soak tests: each runs one server under load and concurrent faults. `make soak` runs them longer.

mod assertions;
mod bundles;
mod local_models;
mod mcp_gateway;
mod postgres_cluster;
mod proxy;
mod resources;
mod run;
