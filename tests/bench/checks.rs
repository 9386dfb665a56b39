//! Measures one check and one agent turn through the library API.

use std::future::ready;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Instant;

use anyhow::Result;
use serde_json::{Map, Value, json};
use tokio::task::JoinSet;
use varco::{Caller, Guard, Outcome, Source};
use varco_agent::{Agent, Ending, Model, ModelFuture, Prompt, Reply, Tool};
use varco_matcher::Matcher;
use varco_sdk::Pattern;
use varco_store::KeySource;

use crate::peers::Peers;
use crate::timing::{MEASUREMENT_DURATION, measure_median_us};

pub const TEXT_SIZES: [usize; 3] = [200, 2_000, 100_000];
const CONCURRENT_TURNS: usize = 16;

pub async fn run_benchmark(peers: &Peers) -> Result<()> {
    let guard = Guard::builder().load(Source::memory(peers.build_config())).await?;
    let directory = tempfile::tempdir()?;
    let storage =
        varco_store::sqlite(directory.path().join("varco.db"), KeySource::Given([1; 32]))?;
    let sqlite_guard =
        Guard::builder().store(storage).load(Source::memory(peers.build_config())).await?;
    let mut patterns: Vec<_> = peers.regexes.iter().cloned().map(Pattern::Regex).collect();
    patterns.extend(peers.phrases.iter().cloned().map(Pattern::Phrase));
    let matcher = Matcher::new(&patterns).await?;
    let agent = Arc::new(create_agent(peers.list_clean_texts(200).swap_remove(0)));

    println!("| Work | Bytes | Varco, µs | Peer | Peer, µs | Times faster |");
    println!("{}|", "| --- ".repeat(6));
    for byte_count in TEXT_SIZES {
        let print_row = |label: &str, varco_us: f64, peer: Option<(&str, f64)>| {
            let comparison = match peer {
                Some((name, peer_us)) => {
                    format!("{name} | {peer_us:.1} | {:.1}", peer_us / varco_us)
                }
                None => " | |".into(),
            };
            println!("| {label} | {byte_count} | {varco_us:.1} | {comparison} |");
        };
        let find_peer =
            |name, peer, work| Some((name, peers.get_median_us(peer, work, byte_count)?));
        let nemo = find_peer("NeMo", "nemoguardrails", "check");
        let agents_sdk = find_peer("openai-agents", "openai-agents", "turn");
        let clean_texts = peers.list_clean_texts(byte_count);
        let clean_us = measure_check_us(&guard, &clean_texts, Outcome::Allow).await;
        print_row("Clean text", clean_us, find_peer("Hyperscan", "hyperscan", "check"));
        print_row("Clean text", clean_us, nemo);

        let mut matching_texts = Vec::new();
        for (violation, text) in peers.list_violations().into_iter().zip(clean_texts.iter().cycle())
        {
            matching_texts.push(resize_text(text, byte_count, violation));
        }
        let block_us = measure_check_us(&guard, &matching_texts, Outcome::Block).await;
        print_row("One match: the guest runs", block_us, nemo);

        for (label, a_replacement, e_replacement) in
            [("Clean, no accents", "a", "e"), ("Clean, every a and e accented", "à", "é")]
        {
            let mut texts = Vec::new();
            for text in &clean_texts {
                let ascii_text = text.replace(|character: char| !character.is_ascii(), "eee");
                let text = ascii_text.replace('a', a_replacement).replace('e', e_replacement);
                texts.push(resize_text(&text, byte_count, ""));
            }
            print_row(label, measure_check_us(&guard, &texts, Outcome::Allow).await, None);
        }

        let matcher_us = measure_median_us(&clean_texts, async |text| {
            assert!(matcher.find(&[text]).await.is_ok_and(|matches| matches.is_empty()));
        });
        print_row("The matcher alone", matcher_us.await, None);

        for (label, guard, has_conversation) in [
            ("Agent turn with one tool call", &guard, false),
            ("The same, keeping its conversation", &guard, true),
            ("The same on SQLite, with the audit", &sqlite_guard, true),
        ] {
            let turn_us = measure_median_us(&clean_texts, async |text| {
                run_turn(&agent, guard, text, has_conversation).await;
            });
            print_row(label, turn_us.await, agents_sdk);
            guard.control().erase(None, "u-1").await?;
        }
        let turn_us = measure_concurrent_turn_us(&agent, &sqlite_guard, &clean_texts).await?;
        print_row("The same, 16 at once", turn_us, agents_sdk);
        sqlite_guard.control().erase(None, "u-1").await?;
    }
    Ok(())
}

async fn run_turn(agent: &Agent, guard: &Guard, text: &str, has_conversation: bool) {
    static TURN_COUNT: AtomicU64 = AtomicU64::new(0);
    let conversation =
        has_conversation.then(|| TURN_COUNT.fetch_add(1, Ordering::Relaxed).to_string());
    let interaction = guard.begin(Caller { conversation, ..Caller::user("u-1") });
    let run = agent.run(interaction, text).await;
    assert!(matches!(run.ending, Ending::Answered { .. }) && run.steps.len() == 5);
}

/// Returns the wall time divided by the number of turns. It includes writing the last records.
async fn measure_concurrent_turn_us(
    agent: &Arc<Agent>,
    guard: &Guard,
    texts: &[String],
) -> Result<f64> {
    let start = Instant::now();
    let mut tasks = JoinSet::new();
    for _ in 0..CONCURRENT_TURNS {
        let agent = agent.clone();
        let guard = guard.clone();
        let texts = texts.to_vec();
        tasks.spawn(async move {
            let mut turn_count = 0_u32;
            while start.elapsed() < MEASUREMENT_DURATION
                && let Some(text) = texts.get(turn_count as usize % texts.len())
            {
                run_turn(&agent, &guard, text, true).await;
                turn_count += 1;
            }
            turn_count
        });
    }
    let turn_count: u32 = tasks.join_all().await.into_iter().sum();
    guard.control().flush().await?;
    Ok(start.elapsed().as_secs_f64() * 1e6 / f64::from(turn_count))
}

async fn measure_check_us(guard: &Guard, texts: &[String], expected: Outcome) -> f64 {
    measure_median_us(texts, async |text| {
        let report = guard.begin(Caller::user("u-1")).input(text).await.report;
        assert!(report.outcome == expected && report.errors.is_empty(), "{report:?}");
    })
    .await
}

/// Returns exactly `byte_count` bytes: a prefix of `text`, at least one space, and `suffix`.
pub fn resize_text(text: &str, byte_count: usize, suffix: &str) -> String {
    let available_bytes = byte_count - suffix.len();
    let (prefix, _) = text.split_at(text.floor_char_boundary(available_bytes - 1));
    format!("{prefix}{}{suffix}", " ".repeat(available_bytes - prefix.len()))
}

pub fn create_agent(reply: String) -> Agent {
    let get_status = |_: Map<String, Value>, _| ready(Ok("Order 48213 has shipped."));
    Agent::new(InstantModel(reply)).tool(Tool::new("order_status", "", get_status))
}

/// A model with no latency. It calls the tool once, and then returns its fixed reply.
struct InstantModel(String);

impl Model for InstantModel {
    fn reply<'a>(&'a self, prompt: Prompt<'a>) -> ModelFuture<'a> {
        Box::pin(ready(Ok(match prompt.messages.len() {
            1 => Reply::call("order_status", json!({"order": "48213"})),
            _ => Reply::text(&self.0),
        })))
    }

    fn name(&self) -> &str {
        "instant"
    }
}
