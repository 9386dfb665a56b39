//! The data types that services exchange. They depend on no service, so that services can refer to
//! each other's data without importing each other. The public modules re-export them.

pub(crate) mod approval;
pub(crate) mod interaction_status;
pub(crate) mod media_kind;
pub(crate) mod notice;
pub(crate) mod record;
pub(crate) mod spend;
pub(crate) mod ticket;
pub(crate) mod tool_pin;
