//! The handlers and markup of each console page.

pub mod approvals;
pub mod audit;
pub mod inbox;
pub mod nodes;
pub mod overview;
pub mod playground;
pub mod policies;
pub mod sign_in;
pub mod tickets;
pub mod timeline;
pub mod tools;
