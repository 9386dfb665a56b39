//! Tests of the check, approvals and runs APIs, and of their OpenAPI document.

mod approvals;
mod check;
mod openapi;
mod runs;

use serde_json::{Value, json};

fn build_refund_event(amount: u32) -> Value {
    json!({"layer": "tool", "tool": "refund", "arguments": {"amount": amount}, "user": "ann"})
}
