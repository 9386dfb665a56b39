//! Simulates a month of traffic for the console. The policies evaluate every message; the ratings
//! and review marks are random.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, SystemTime};

use anyhow::Result;
use fastrand::Rng;
use varco::{Guard, GuardBuilder, Source};
use varco_agent::Ending;

use crate::config::{CONFIG, add_fact_sources};
use crate::runner::run_scenario;
use crate::scenarios::{Scenario, list_demo_scenarios, list_pending_scenarios};
use crate::shop::Shop;

const CONSOLE_CONFIG: &str = include_str!("../console.toml");
const SIMULATED_DAYS: u64 = 30;
const SECONDS_PER_DAY: u64 = 24 * 60 * 60;
const SECONDS_BETWEEN_CUSTOMERS: u64 = 240;
/// The number of additional customers on each day of a week.
const WEEKDAY_CUSTOMERS: [u64; 7] = [9, 13, 12, 10, 6, 0, 2];
/// The delay between the decision of an approval and the next run of its scenario.
const REPEAT_DELAY: Duration = Duration::from_secs(15);
const NAMES: [&str; 8] = ["ada", "bruno", "chiara", "dev", "elena", "farid", "grace", "hana"];

/// Loads the shop's guard with the TOML in `extra_config` appended, and simulates a month of
/// traffic. Background tasks then replace each approval that is decided with a new one.
///
/// # Errors
///
/// Fails if the configuration cannot be loaded, or if a scenario or a store operation fails.
pub async fn load_guard_with_traffic(builder: GuardBuilder, extra_config: &str) -> Result<Guard> {
    let seconds_ago = Arc::new(AtomicU64::new(0));
    let builder = add_fact_sources(builder).clock({
        let seconds_ago = seconds_ago.clone();
        move || SystemTime::now() - Duration::from_secs(seconds_ago.load(Relaxed))
    });
    let guard =
        builder.load(Source::memory([CONFIG, CONSOLE_CONFIG, extra_config].concat())).await?;
    let mut rng = Rng::with_seed(1);
    let scenarios = list_demo_scenarios();
    for days_ago in (0..SIMULATED_DAYS).rev() {
        let growth = (SIMULATED_DAYS - days_ago) / 2;
        let weekday_customers = WEEKDAY_CUSTOMERS.get(days_ago as usize % 7).unwrap_or(&0);
        let customer_count = 22 + growth + weekday_customers + rng.u64(..6);
        for remaining_count in (1..=customer_count).rev() {
            let offset = remaining_count * SECONDS_BETWEEN_CUSTOMERS;
            seconds_ago.store(days_ago * SECONDS_PER_DAY + offset, Relaxed);
            simulate_customer(&guard, &scenarios, &mut rng).await?;
        }
        if days_ago > 1 {
            close_open_tickets(&guard).await?;
        }
    }
    seconds_ago.store(0, Relaxed);
    for scenario in list_pending_scenarios() {
        tokio::spawn(repeat_scenario(guard.clone(), scenario, rng.fork()));
    }
    Ok(guard)
}

fn generate_customer_id(rng: &mut Rng) -> String {
    format!("{}-{}", rng.choice(NAMES).unwrap_or_default(), rng.u16(1000..10_000))
}

async fn simulate_customer(guard: &Guard, scenarios: &[Scenario], rng: &mut Rng) -> Result<()> {
    let is_typical = rng.u8(..10) < 8;
    let candidates: Vec<_> = scenarios
        .iter()
        .filter(|scenario| scenario.is_typical == is_typical && !scenario.depends_on_previous)
        .collect();
    let Some(scenario) = rng.choice(candidates) else { return Ok(()) };
    let customer = scenario.user.map(|_| generate_customer_id(rng));
    // Each exchange is dropped here, which completes its record before the record is annotated.
    let mut record_ids = Vec::new();
    for exchange in run_scenario(guard, &Shop::default(), scenario, customer).await? {
        if matches!(exchange.run.ending, Ending::Answered { .. }) {
            record_ids.push(exchange.run.interaction.id().to_owned());
        }
    }
    let audit = guard.control().audit();
    for id in record_ids {
        if rng.u8(..4) == 0 {
            audit.add_feedback(&id, rng.choice([2, 4, 4, 4, 5, 5, 5, 5]), None).await?;
        }
        if rng.u8(..8) == 0 {
            audit.mark(&id, None, rng.u8(..16) > 0, "operator").await?;
        }
    }
    Ok(())
}

async fn close_open_tickets(guard: &Guard) -> Result<()> {
    let tickets = guard.control().tickets();
    for ticket in tickets.list(false, None, usize::MAX).await? {
        tickets.close(&ticket.id, "operator", None).await?;
    }
    Ok(())
}

/// Runs `scenario` with a new customer each time, until a run fails.
async fn repeat_scenario(guard: Guard, scenario: Scenario, mut rng: Rng) {
    loop {
        let customer = generate_customer_id(&mut rng);
        if run_scenario(&guard, &Shop::default(), &scenario, Some(customer)).await.is_err() {
            return;
        }
        tokio::time::sleep(REPEAT_DELAY).await;
    }
}
