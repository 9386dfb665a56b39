//! The status of the nodes that share a store.
//!
//! A node publishes its status with [`Guard::report_status`](crate::Guard::report_status), and
//! [`Control::load_fleet_status`](crate::Control::load_fleet_status) compares the nodes.

pub(crate) mod report;
pub(crate) mod reporter;
mod status;

pub use report::NodeReport;
pub use status::{FleetStatus, NodeState, NodeStatus};
