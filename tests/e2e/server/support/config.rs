//! Configuration fragments and test values that several server tests share.

use sha2::{Digest, Sha256};

use crate::support::*;

pub const CARD_NUMBER: &str = "4111 1111 1111 1111";
/// The value of the server's `SECRET` environment variable.
pub const SIGNING_SECRET: &str = "a secret that has more than thirty-two bytes";
/// The API key of the approver that every `TestServer` has.
pub const APPROVER_KEY: &str = "key-boss";

/// Builds a `[[key]]` or `[[operator]]` table whose API key is `key-{name}`.
pub fn build_credential(table: &str, name: &str, extra_keys: &str) -> String {
    let sha256 = hex::encode(Sha256::digest(format!("key-{name}")));
    format!("[[{table}]]\nname = '{name}'\nsha256 = '{sha256}'\n{extra_keys}\n")
}

/// Builds two policies: `pii`, which redacts, and `patterns`, which blocks "forbidden fruit".
pub fn build_base_config() -> String {
    format_policy("pii", "") + &format_patterns_policy("words", "phrases = ['forbidden fruit']")
}

/// Builds a `flow` policy that blocks, and for which `read` is the only read-only tool.
pub fn build_flow_policy() -> String {
    format_policy("flow", "settings = { read_only = ['read'], action = 'block' }")
}
