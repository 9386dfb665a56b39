//! The same timing method as the peers': the median wall time of one call, over 1.5 s of calls.

use std::time::{Duration, Instant};

pub const MEASUREMENT_DURATION: Duration = Duration::from_millis(1500);

pub fn compute_median(mut samples: Vec<Duration>) -> Duration {
    samples.sort_unstable();
    samples.get(samples.len() / 2).copied().unwrap_or_default()
}

/// Returns the median duration of `call` in microseconds, cycling through `inputs`.
pub async fn measure_median_us<T>(inputs: &[T], mut call: impl AsyncFnMut(&T)) -> f64 {
    let mut samples = Vec::new();
    let start = Instant::now();
    for input in inputs.iter().cycle().take_while(|_| start.elapsed() < MEASUREMENT_DURATION) {
        let call_start = Instant::now();
        call(input).await;
        samples.push(call_start.elapsed());
    }
    compute_median(samples).as_secs_f64() * 1e6
}
