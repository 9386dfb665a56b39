//! Limits the request rate of each user, key, agent or tenant, over a sliding window.

use std::num::NonZeroU32;

use varco_sdk::{Claim, Event, Finding, Response, Scope, Verdict, Window, policy, settings};

#[settings]
struct Settings {
    /// The maximum number of events in one window.
    max: NonZeroU32,
    /// The window's length.
    #[serde(default)]
    per: WindowLength,
    /// The caller attribute for which events are counted separately.
    #[serde(default)]
    by: CounterScope,
    /// The action for an event that exceeds the limit.
    #[serde(default)]
    action: Response,
}

#[settings]
#[derive(Clone, Copy, Default)]
enum WindowLength {
    Second = 1,
    #[default]
    Minute = 60,
    Hour = 3_600,
    Day = 86_400,
}

#[settings]
#[derive(Default)]
enum CounterScope {
    #[default]
    User,
    Key,
    Agent,
    Tenant,
}

#[policy(layers = [Perimeter], also = [Input, ToolCall])]
fn check(settings: &Settings, event: &Event) -> Verdict {
    let max = settings.max.get();
    let seconds = settings.per as u32;
    let scope = match settings.by {
        CounterScope::User => Scope::User,
        CounterScope::Key => Scope::Key,
        CounterScope::Agent => Scope::Agent,
        CounterScope::Tenant => Scope::Tenant,
    };
    let name = event.layer.name().into();
    let window = Window::Seconds(seconds);
    let claim = Claim { name, scope, window, amount: 1, limit: max.into(), floor: None };
    let Err(excess) = varco_sdk::attempt(claim) else { return Verdict::allow() };

    let delay_seconds =
        excess.retry_after.map_or(seconds.into(), |delay| delay.as_millis().div_ceil(1000));
    let delay = format_delay(delay_seconds);
    let verdict =
        settings.action.because(format!("more than {max} events in {seconds} s")).message([
            ("en", &*format!("You are sending requests too quickly. Please try again in {delay}.")),
            ("it", &*format!("Stai inviando troppe richieste. Riprova tra {delay}.")),
        ]);
    Verdict { retry_after: excess.retry_after, ..verdict }.finding(Finding::new("rate_limited"))
}

fn format_delay(seconds: u128) -> String {
    if seconds < 120 { format!("{seconds} s") } else { format!("{} min", seconds.div_ceil(60)) }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use varco_sdk::testing::{Loaded, host, load};
    use varco_sdk::{Excess, json};

    use super::*;

    fn load_hourly_limit() -> Loaded {
        load(POLICY, json!({"max": 2, "per": "hour", "by": "key"})).unwrap()
    }

    #[test]
    fn settings_determine_the_claim() {
        assert_eq!(load_hourly_limit().check(&Event::perimeter(1)).unwrap(), Verdict::allow());
        let claim = host(|host| host.claims.remove(0));
        assert_eq!(
            (claim.scope, claim.window, claim.limit),
            (Scope::Key, Window::Seconds(3600), 2)
        );
    }

    #[test]
    fn block_reports_the_retry_delay() {
        let policy = load_hourly_limit();
        let retry_after = Some(Duration::from_millis(120_500));
        host(|host| host.excess = Some(Excess { retry_after }));
        let verdict = policy.check(&Event::perimeter(1)).unwrap();
        assert_eq!((verdict.outcome.passes(), verdict.retry_after), (false, retry_after));
        assert!(verdict.message.in_language("it").unwrap().ends_with("tra 3 min."));
    }
}
