//! Cooperative yielding. One unit of cost is about one nanosecond of CPU time.

/// The cost between two yields: about half a millisecond.
const YIELD_INTERVAL: usize = 500_000;
/// The cost of compiling one byte of a pattern.
pub const COMPILE_COST_PER_BYTE: usize = 200;
/// The cost of visiting one state in the exact pass.
pub const EXACT_STEP_COST: usize = 10;

#[derive(Default)]
pub struct YieldBudget {
    consumed: usize,
}

impl YieldBudget {
    /// Adds `cost`, and yields to the executor when the total reaches [`YIELD_INTERVAL`].
    pub async fn consume(&mut self, cost: usize) {
        self.consumed += cost;
        if self.consumed >= YIELD_INTERVAL {
            self.consumed = 0;
            tokio::task::yield_now().await;
        }
    }
}
