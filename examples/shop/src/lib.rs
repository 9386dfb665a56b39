//! A shop assistant guarded by Varco: its tools, the policies in `varco.toml`, and a scripted model
//! that reproduces typical mistakes of real models.

mod config;
mod model;
mod runner;
mod scenarios;
mod shop;
mod traffic;

pub use config::guard;
pub use runner::{Exchange, run_scenario};
pub use scenarios::{Approver, Scenario, list_demo_scenarios};
pub use shop::{Refund, Shop};
pub use traffic::load_guard_with_traffic;
