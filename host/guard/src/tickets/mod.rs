//! Tickets for conversations that were handed over to an operator.

mod service;

pub(crate) use service::TicketService;
pub use service::Tickets;

pub use crate::types::ticket::{Cause, Incident, Ticket};
