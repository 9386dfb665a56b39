//! Limits the calls of a tool, or the sum of an argument, for each user and calendar period.

use std::num::NonZeroU32;

use varco_sdk::{
    Claim, Configure, Event, Finding, Period, Response, Result, Scope, Setup, Value, Verdict,
    Window, policy, settings,
};

/// Amounts are counted in millionths, so that 0.1 + 0.2 is exactly 0.3.
const MILLIONTHS_PER_UNIT: f64 = 1e6;
const LIMIT_MESSAGE: [(&str, &str); 2] = [
    ("en", "You have reached the limit for this. Ask for an operator if you need more."),
    ("it", "Hai raggiunto il limite previsto. Se ti serve altro, chiedi di un operatore."),
];

#[settings]
struct Settings {
    /// The name of the tool to limit.
    tool: String,
    /// The maximum number of calls, or the maximum total if `sum` is set.
    max: f64,
    /// The calendar period, in the configuration's time zone.
    per: QuotaPeriod,
    /// The dotted path of the numeric argument to sum.
    sum: Option<String>,
    /// The name of a fact with the user's usage in this period, which replaces Varco's counter.
    fact: Option<String>,
    /// With `fact`: how many seconds a call is also counted locally, until the fact includes it.
    #[serde(default = "get_default_fact_lag")]
    fact_lag_seconds: NonZeroU32,
    /// The action for a call that exceeds the limit.
    #[serde(default)]
    action: Response,
}

fn get_default_fact_lag() -> NonZeroU32 {
    const { NonZeroU32::new(60).unwrap() }
}

#[settings]
enum QuotaPeriod {
    Day,
    Week,
    Month,
    Year,
}

struct QuotaPolicy {
    settings: Settings,
    limit: u64,
}

impl Configure for QuotaPolicy {
    type Settings = Settings;

    fn configure(settings: Settings, setup: &mut Setup) -> Result<Self> {
        let limit = to_millionths(settings.max)
            .ok_or_else(|| format!("`max` must be between 0 and 1e12, not {}", settings.max))?;
        setup.trigger_on_tool(&settings.tool);
        Ok(Self { settings, limit })
    }
}

fn to_millionths(number: f64) -> Option<u64> {
    (0.0..=1e12).contains(&number).then(|| (number * MILLIONTHS_PER_UNIT).round() as u64)
}

#[policy(layers = [ToolCall])]
fn check(QuotaPolicy { settings, limit }: &QuotaPolicy, event: &Event) -> Result<Verdict> {
    let Some(tool) = event.tool.as_ref().filter(|tool| tool.name == settings.tool) else {
        return Ok(Verdict::allow());
    };
    let amount = match &settings.sum {
        Some(path) => {
            path.split('.').try_fold(tool.arguments.value(), Value::get).and_then(Value::as_f64)
        }
        None => Some(1.0),
    };
    let path = settings.sum.as_deref().unwrap_or_default();
    // Block instead of returning an error: the model controls the arguments, and `on_error` may
    // allow an error.
    let Some(amount) = amount.and_then(to_millionths) else {
        let verdict = Verdict::block(format!("`{path}` is missing, negative or not a number"));
        return Ok(verdict.finding(Finding::new("unevaluable")));
    };
    let (period, period_name) = match settings.per {
        QuotaPeriod::Day => (Period::Day, "day"),
        QuotaPeriod::Week => (Period::Week, "week"),
        QuotaPeriod::Month => (Period::Month, "month"),
        QuotaPeriod::Year => (Period::Year, "year"),
    };
    let (window, floor) = match &settings.fact {
        Some(name) => {
            (Window::Seconds(settings.fact_lag_seconds.get()), Some(read_usage_fact(event, name)?))
        }
        None => (Window::Calendar(period), None),
    };
    let name = format!("{} {path}", tool.name);
    let claim = Claim { name, scope: Scope::User, window, amount, limit: *limit, floor };
    let Err(excess) = varco_sdk::reserve(claim.clone()) else { return Ok(Verdict::allow()) };
    if settings.action != Response::Block {
        // A flagged or held call may still run, so count it without the limit.
        varco_sdk::reserve(Claim { limit: u64::MAX, ..claim })
            .map_err(|_| "the quota counter overflowed 64 bits")?;
    }

    let metric = settings.sum.as_deref().unwrap_or("calls");
    let reason =
        format!("the quota of {} per {period_name} for {metric} is exceeded", settings.max);
    let verdict = settings
        .action
        .because(reason)
        .message_if_blocked(LIMIT_MESSAGE)
        .finding(Finding::new("quota_exceeded"));
    Ok(Verdict { retry_after: excess.retry_after.filter(|_| settings.fact.is_none()), ..verdict })
}

fn read_usage_fact(event: &Event, name: &str) -> Result<u64> {
    let fact = varco_sdk::fact(event, name).ok_or_else(|| format!("fact `{name}` is missing"))?;
    // A SQL fact is a list of rows, and `SUM` over no rows is null.
    let rows = match fact.value() {
        Value::Array(rows) => rows.as_slice(),
        value => std::slice::from_ref(value),
    };
    let number = match rows {
        [] | [Value::Null] => Some(0.0),
        [number] => number.as_f64(),
        _ => None,
    };
    Ok(number
        .and_then(to_millionths)
        .ok_or_else(|| format!("fact `{name}` must be a single number from 0 to 1e12"))?)
}

#[cfg(test)]
mod tests {
    use varco_sdk::testing::{Loaded, host, load};
    use varco_sdk::{Outcome, json};

    use super::*;

    fn load_sum_quota() -> Loaded {
        let settings = json!({"tool": "refund", "max": 0.3, "per": "week", "sum": "money.amount"});
        load(POLICY, settings).unwrap()
    }

    fn load_fact_quota() -> Loaded {
        load(POLICY, json!({"tool": "refund", "max": 3, "per": "month", "fact": "used"})).unwrap()
    }

    fn build_call(tool: &str, amount: Value) -> Event {
        Event::tool_call(tool, json!({"money": {"amount": amount}}))
    }

    #[test]
    fn sum_is_claimed_in_millionths() {
        let verdict = load_sum_quota().check(&build_call("refund", json!(0.1))).unwrap();
        assert_eq!(verdict, Verdict::allow());
        let claims = host(|host| host.claims.clone());
        let [claim] = &claims[..] else { panic!("expected one claim, got {claims:?}") };
        assert_eq!(
            (claim.amount, claim.limit, claim.window),
            (100_000, 300_000, Window::Calendar(Period::Week))
        );
    }

    #[test]
    fn other_tools_are_not_counted() {
        let verdict = load_sum_quota().check(&build_call("other", json!(9))).unwrap();
        assert_eq!(verdict, Verdict::allow());
        assert!(host(|host| host.claims.is_empty()));
    }

    #[test]
    fn invalid_amount_is_blocked_without_a_claim() {
        let policy = load_sum_quota();
        for amount in [json!(-5), json!("5"), json!(null), json!(1e300)] {
            let verdict = policy.check(&build_call("refund", amount)).unwrap();
            assert_eq!(verdict.outcome, Outcome::Block);
        }
        assert!(host(|host| host.claims.is_empty()));
    }

    #[test]
    fn missing_or_invalid_usage_fact_is_an_error() {
        let policy = load_fact_quota();
        let event = Event::tool_call("refund", json!({}));
        assert!(policy.check(&event).is_err());
        assert!(policy.check(&event.with_fact("used", json!([2, 3]))).is_err());
    }

    #[test]
    fn usage_fact_sets_the_floor_of_the_claim() {
        let event = Event::tool_call("refund", json!({})).with_fact("used", json!([2]));
        assert_eq!(load_fact_quota().check(&event).unwrap(), Verdict::allow());
        assert_eq!(host(|host| host.claims[0].floor), Some(2_000_000));
    }
}
