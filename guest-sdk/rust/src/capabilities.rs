//! The host functions that a policy can call. Each one documents the grant that it requires.

use crate::{Claim, Date, Event, Excess, Json, Question, host};

/// Writes `line` to the host's log at debug level.
pub fn log(line: impl AsRef<str>) {
    host::write_log(line.as_ref());
}

/// Returns the current date in the operator's time zone.
pub fn today() -> Date {
    host::get_current_date()
}

/// Adds `claim.amount` to a counter when the whole chain releases the event. The amount is refunded
/// if the tool call fails. Requires the `counters` grant.
///
/// ```
/// use varco_sdk::{Claim, Period, Scope, Verdict, Window};
///
/// let claim = Claim {
///     name: "refunds".into(),
///     scope: Scope::User,
///     window: Window::Calendar(Period::Month),
///     amount: 1,
///     limit: 3,
///     floor: None,
/// };
/// let verdict = match varco_sdk::reserve(claim) {
///     Ok(()) => Verdict::allow(),
///     Err(_) => Verdict::block("more than 3 refunds in one month"),
/// };
/// ```
///
/// # Errors
///
/// Returns [`Excess`] if the total would exceed `claim.limit`.
pub fn reserve(claim: Claim) -> Result<(), Excess> {
    host::reserve_claim(claim)
}

/// Adds `claim.amount` to a counter immediately, regardless of the event's outcome. Requires the
/// `counters` grant.
///
/// # Errors
///
/// Returns [`Excess`] if the total would exceed `claim.limit`.
pub fn attempt(claim: Claim) -> Result<(), Excess> {
    host::attempt_claim(claim)
}

/// Returns the value that this policy stored for the conversation with [`remember`]. Requires the
/// `memory` grant.
pub fn recall() -> Option<String> {
    host::get_memory()
}

/// Stores `value` for the conversation when the event is released, replacing the previous value.
/// Requires the `memory` grant.
///
/// ```
/// let turn_count: u32 = varco_sdk::recall().and_then(|value| value.parse().ok()).unwrap_or(0);
/// varco_sdk::remember(&(turn_count + 1).to_string());
/// ```
pub fn remember(value: &str) {
    host::set_memory(value);
}

/// Returns the fact called `name`, or `None` if it does not exist. Requires the `facts` grant.
///
/// The host fetches a fact by stopping the check and running it again from the start, so a check
/// must make the same requests on each run.
///
/// ```
/// use varco_sdk::{Event, json};
///
/// let event = Event::input("Where is my order?").with_fact("orders", json!(["A-1001"]));
/// let orders = varco_sdk::fact(&event, "orders").ok_or("fact `orders` is missing")?;
/// assert_eq!(orders.value()[0], "A-1001");
/// # Ok::<(), varco_sdk::Error>(())
/// ```
pub fn fact(event: &Event, name: &str) -> Option<Json> {
    host::get_fact(event, name)
}

/// Sends `question` to a model and returns the response text. The host runs the check again, as for
/// [`fact`]. Requires the `model` grant and [`Setup::use_model`](crate::Setup::use_model).
pub fn ask(question: Question) -> String {
    host::query_model(question)
}
