//! HMAC request signatures, for webhooks and Slack.

use anyhow::Result;
use hmac::{Hmac, KeyInit, Mac};
use http::Request;
use sha2::Sha256;
use varco::Control;

/// The maximum difference between a signature's timestamp and the local clock.
const MAX_CLOCK_SKEW_SECONDS: u64 = 300;

/// Returns the HMAC-SHA256 state for the concatenation of `parts`.
pub fn compute_hmac(key: &[u8], parts: &[&[u8]]) -> Result<Hmac<Sha256>> {
    let mut hmac = Hmac::new_from_slice(key)?;
    for part in parts {
        Mac::update(&mut hmac, part);
    }
    Ok(hmac)
}

/// Returns an empty string if the header is missing or not ASCII.
pub fn get_header<'a>(request: &'a Request<&[u8]>, name: &str) -> &'a str {
    request.headers().get(name).and_then(|value| value.to_str().ok()).unwrap_or_default()
}

/// Whether `timestamp`, in Unix seconds, is within `MAX_CLOCK_SKEW_SECONDS` of the current time.
pub fn is_timestamp_recent(timestamp: &str, control: &Control) -> bool {
    let now = control.now().as_second();
    timestamp.parse::<i64>().is_ok_and(|seconds| seconds.abs_diff(now) <= MAX_CLOCK_SKEW_SECONDS)
}
