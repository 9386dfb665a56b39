//! The resource limits of events and policies. `docs/sandbox.md` lists the same values for users.

use std::time::Duration;

use serde_json::Value;
use varco_contract::Event;

pub(crate) const KIB: usize = 1 << 10;
pub(crate) const MIB: usize = 1 << 20;

/// The maximum size of an event's text before edits, in bytes.
pub const MAX_EVENT_BYTES: usize = 16 * MIB;
/// The maximum size after edits. A placeholder can be three times as long as its value.
pub(crate) const MAX_EDITED_BYTES: usize = 4 * MAX_EVENT_BYTES;
/// The maximum nesting depth of JSON in an event. Common parsers stop at 128.
pub const MAX_JSON_DEPTH: usize = 100;
/// JSON with more keys and values than this is dense, unless they are long. A parsed value takes
/// hundreds of bytes during a check, so dense JSON is checked as text.
pub const MAX_DENSE_JSON_VALUES: usize = 50_000;
/// JSON is not dense if its keys and values have at least this many bytes on average.
const MIN_SPARSE_VALUE_BYTES: usize = 64;

pub(crate) const MAX_CONFIG_BYTES: usize = 4 * MIB;
/// The maximum size of a policy's component, in bytes.
pub const MAX_WASM_BYTES: usize = 128 * MIB;
pub(crate) const MAX_WASM_STACK_BYTES: usize = MIB;
pub(crate) const MAX_TABLE_ELEMENTS: usize = 100_000;
pub(crate) const MAX_OUTPUT_BYTES: usize = 16 * KIB;
pub(crate) const MAX_PATTERN_SETS: usize = 64;
pub(crate) const MAX_PATTERN_BYTES: usize = 128 * MIB;
/// The maximum size of each reason, message, finding kind, finding detail and label.
pub(crate) const MAX_STRING_BYTES: usize = 4 * KIB;
pub(crate) const MAX_LABELS: usize = 64;
/// The maximum number of times that one policy may edit one event.
pub(crate) const MAX_EDIT_ROUNDS: usize = 8;
/// The maximum size of a fetched fact or of a model's answer, in bytes.
pub const MAX_ANSWER_BYTES: usize = 4 * MIB;
/// The maximum number of distinct fact, model and inference requests in one check.
pub(crate) const MAX_EXTERNAL_REQUESTS: usize = 16;
/// The maximum number of local models that one policy opens.
pub(crate) const MAX_LOCAL_MODELS: usize = 8;
/// The maximum number of texts that one check, or `configure`, passes to local models.
pub(crate) const MAX_INFERENCE_TEXTS: usize = 8192;
/// The maximum total size of those texts.
pub(crate) const MAX_INFERENCE_BYTES: usize = MIB;
pub(crate) const DEFAULT_FACT_TIMEOUT: Duration = Duration::from_secs(2);
pub(crate) const MAX_MODEL_TIMEOUT: Duration = Duration::from_secs(120);
/// The maximum number of counter reservations in one check.
pub(crate) const MAX_CLAIMS: usize = 16;
/// One `reserve` and one `attempt` for each claim, and one read of the policy's memory.
pub(crate) const MAX_STORE_REQUESTS: usize = 2 * MAX_CLAIMS + 1;
/// The maximum size of one policy's memory for one conversation.
pub(crate) const MAX_POLICY_MEMORY_BYTES: usize = 64 * KIB;
/// The capacity of one policy's verdict cache.
pub(crate) const MAX_VERDICT_CACHE_BYTES: usize = 16 * MIB;
pub(crate) const MAX_VAULT_VALUES: usize = 16_384;
pub(crate) const MAX_VAULT_BYTES: usize = 4 * MIB;
/// Large enough for a private key.
pub(crate) const MAX_VAULT_VALUE_BYTES: usize = 16 * KIB;
/// Prevents one large export from filling a conversation's vault.
pub(crate) const MAX_VAULT_VALUES_PER_EVENT: usize = 4096;
/// The capacity of the in-memory store of a guard that has no database.
pub(crate) const MAX_MEMORY_STORE_BYTES: usize = 1024 * MIB;
/// The time that a check waits for a free instance slot before it fails with `Overload`.
pub(crate) const QUEUE_TIMEOUT: Duration = Duration::from_secs(10);

/// The limits that the operator set for one policy. An unset limit scales with the event's size.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct PolicyLimits {
    pub cpu_time: Option<Duration>,
    pub memory_bytes: Option<usize>,
}

/// The effective limits of one instance.
#[derive(Clone, Copy, Debug)]
pub(crate) struct InstanceLimits {
    pub cpu_time: Duration,
    pub memory_bytes: usize,
    /// The maximum number of bytes that one call may pass to the host.
    pub transfer_bytes: usize,
    /// The increase of `memory_bytes` for each byte of a fact that the guest reads.
    pub memory_per_fact_byte: usize,
}

impl InstanceLimits {
    /// The limits of `describe` and `configure`.
    pub const LOAD: Self = Self {
        cpu_time: Duration::from_secs(5),
        memory_bytes: 256 * MIB,
        transfer_bytes: 8 * MIB,
        memory_per_fact_byte: 0,
    };
}

impl PolicyLimits {
    pub fn resolve_for_event(self, event: &Event, snapshot_bytes: usize) -> InstanceLimits {
        let text_bytes: usize = event.texts.iter().map(|text| text.value.len()).sum();
        let textless_value_count =
            if event.tool.is_some() { event.bytes.saturating_sub(text_bytes) } else { 0 };
        // The guest allocates once or twice for each JSON value, regardless of its length.
        let size = text_bytes + 16 * (event.texts.len() + textless_value_count);
        let default_cpu_time = Duration::from_millis(100 + (size / KIB) as u64);
        let default_memory_bytes = snapshot_bytes + 64 * MIB + size.saturating_mul(128);
        InstanceLimits {
            cpu_time: self.cpu_time.unwrap_or(default_cpu_time),
            memory_bytes: self.memory_bytes.unwrap_or(default_memory_bytes),
            transfer_bytes: size.saturating_mul(128).saturating_add(4 * MIB).min(1024 * MIB),
            memory_per_fact_byte: if self.memory_bytes.is_some() { 0 } else { 32 },
        }
    }
}

/// Returns whether `text` starts like a JSON object or array, and is [dense](MAX_DENSE_JSON_VALUES).
pub fn is_dense_json(text: &str) -> bool {
    text.len() > MAX_DENSE_JSON_VALUES
        && text.trim_start().starts_with(['{', '['])
        && count_json_values(text.as_bytes())
            > MAX_DENSE_JSON_VALUES.max(text.len() / MIN_SPARSE_VALUE_BYTES)
}

/// Returns whether `byte`, outside a JSON string, can precede a key or a value.
pub fn is_json_separator(byte: u8) -> bool {
    matches!(byte, b',' | b':' | b'[' | b'{')
}

/// Counts the keys and values of `json` without parsing it. An empty array or object counts twice.
pub fn count_json_values(json: &[u8]) -> usize {
    let mut value_count = 1;
    let mut is_in_string = false;
    let mut bytes = json.iter();
    while let Some(&byte) = bytes.next() {
        match byte {
            b'\\' => _ = bytes.next(),
            b'"' => is_in_string = !is_in_string,
            _ => value_count += usize::from(!is_in_string && is_json_separator(byte)),
        }
    }
    value_count
}

/// Returns whether `value` is nested deeper than [`MAX_JSON_DEPTH`].
pub fn is_too_deep(value: &Value) -> bool {
    is_deeper_than(value, MAX_JSON_DEPTH)
}

fn is_deeper_than(value: &Value, max_depth: usize) -> bool {
    let exceeds_limit = |child| max_depth == 0 || is_deeper_than(child, max_depth - 1);
    match value {
        Value::Array(items) => items.iter().any(exceeds_limit),
        Value::Object(fields) => fields.values().any(exceeds_limit),
        _ => false,
    }
}
