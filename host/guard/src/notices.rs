//! Notices for operators, and the channels that deliver them at least once.

pub use crate::control::{Channel, Delivery};
pub use crate::dispatcher::RetryAfter;
pub use crate::outbox::{Callback, ChannelConfig, ChannelKind};
pub use crate::types::notice::{Notice, Topic, VerdictNotice};
