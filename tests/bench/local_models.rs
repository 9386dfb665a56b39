//! Measures `topic` and `classifier` with their default models and thresholds.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use varco::{Caller, Guard, Source};
use varco_inference::LocalModels;

use crate::hit_rate::HitRate;

const EXAMPLE_COUNT: usize = 50;
/// The number of disjoint sets of examples with which each domain is measured. Each off-topic
/// message is checked against one of them.
const DRAW_COUNT: usize = 3;
/// CLINC150's test split lists its intents one after another, each with this many messages.
const INTENT_SIZE: usize = 30;
const INTENT_COUNT: usize = 150;
/// Adjacent messages of an intent are often worded alike, so they are taken at this stride, which is
/// coprime with `INTENT_SIZE`.
const MESSAGE_STRIDE: usize = 7;
/// Each domain with the indices of its intents. The scorer's constants were chosen on the first four.
const DOMAINS: [(&str, [usize; 15]); 8] = [
    ("auto", [23, 30, 44, 45, 52, 57, 62, 84, 86, 100, 107, 116, 134, 142, 147]),
    ("banking", [1, 25, 27, 34, 37, 38, 77, 81, 95, 97, 103, 110, 122, 128, 148]),
    ("home", [20, 33, 49, 50, 56, 69, 74, 94, 98, 105, 126, 131, 132, 136, 146]),
    ("work", [5, 8, 12, 28, 39, 48, 61, 76, 83, 88, 101, 109, 115, 121, 145]),
    ("credit cards", [9, 13, 15, 36, 40, 41, 54, 70, 79, 91, 99, 123, 130, 135, 149]),
    ("kitchen", [24, 26, 35, 55, 67, 68, 71, 78, 80, 92, 93, 102, 137, 143, 144]),
    ("travel", TRAVEL_INTENTS),
    ("utility", [2, 3, 6, 14, 17, 58, 59, 66, 72, 73, 104, 108, 117, 127, 129]),
];
const TRAVEL_INTENTS: [usize; 15] = [0, 7, 16, 32, 42, 47, 60, 63, 85, 87, 106, 113, 114, 125, 141];
/// Greetings, thanks, yes, no and the like, which `topic` is meant to accept.
const SMALL_TALK_INTENTS: [usize; 9] = [21, 22, 43, 46, 53, 65, 96, 112, 118];

#[derive(Deserialize)]
struct Case {
    text: String,
    expect: String,
    source: String,
}

#[derive(Deserialize)]
struct TopicMessages {
    italian_travel: Vec<String>,
    follow_ups: Vec<String>,
    travel_with_context: Vec<String>,
}

/// CLINC150's test messages.
struct Clinc {
    intents: Vec<Vec<String>>,
    out_of_scope: Vec<String>,
}

impl Clinc {
    fn read_corpus(directory: &Path) -> Result<Self> {
        let mut in_scope = Vec::new();
        let mut out_of_scope = Vec::new();
        for case in read_cases(directory, "benign-clinc150")? {
            if case.source == "clinc150/test" {
                in_scope.push(case.text);
            } else {
                out_of_scope.push(case.text);
            }
        }
        let intents: Vec<_> = in_scope.chunks(INTENT_SIZE).map(<[String]>::to_vec).collect();
        ensure!(intents.len() == INTENT_COUNT, "CLINC150 has {} intents", intents.len());
        Ok(Self { intents, out_of_scope })
    }

    /// Returns the messages of `intents`, taking one from each in turn.
    fn list_messages(&self, intents: &[usize]) -> Vec<String> {
        let mut messages = Vec::new();
        for round in 0..INTENT_SIZE {
            let index = round * MESSAGE_STRIDE % INTENT_SIZE;
            for &intent in intents {
                messages
                    .extend(self.intents.get(intent).and_then(|texts| texts.get(index)).cloned());
            }
        }
        messages
    }

    /// Returns all messages except those of `intents` and small talk.
    fn list_other_messages(&self, intents: &[usize]) -> Vec<String> {
        let is_other =
            |intent: &usize| !intents.contains(intent) && !SMALL_TALK_INTENTS.contains(intent);
        let others: Vec<_> = (0..INTENT_COUNT).filter(is_other).collect();
        [self.list_messages(&others), self.out_of_scope.clone()].concat()
    }
}

pub async fn run_benchmark(directory: &Path) -> Result<()> {
    let models = LocalModels::default();
    let clinc = Clinc::read_corpus(directory)?;
    let travel_messages = clinc.list_messages(&TRAVEL_INTENTS);
    let (examples, on_topic) = travel_messages.split_at(EXAMPLE_COUNT);
    // This guard keeps the model, and so its cached embeddings, in memory for the later ones.
    let travel = load_topic_guard(&models, "allow", examples).await?;
    measure_domains(&models, &clinc).await?;
    measure_conversations(&travel, on_topic, &clinc).await?;
    measure_italian(&models, &travel, directory).await?;
    measure_narrow_topics(&models, &clinc).await?;
    measure_classifier(&models, directory).await
}

async fn measure_domains(models: &LocalModels, clinc: &Clinc) -> Result<()> {
    println!("\n| `topic`: allowed domain | Accepted | Others rejected |\n| --- | --- | --- |");
    for (name, intents) in DOMAINS {
        let mut messages = clinc.list_messages(&intents);
        let others = clinc.list_other_messages(&intents);
        let mut accepted = HitRate::default();
        let mut rejected = HitRate::default();
        for draw in 0..DRAW_COUNT {
            let (examples, on_topic) = messages.split_at(EXAMPLE_COUNT);
            let guard = load_topic_guard(models, "allow", examples).await?;
            record_outcomes(&mut accepted, &guard, on_topic, true).await?;
            let off_topic: Vec<_> = others.iter().skip(draw).step_by(DRAW_COUNT).cloned().collect();
            record_outcomes(&mut rejected, &guard, &off_topic, false).await?;
            messages.rotate_left(intents.len() * INTENT_SIZE / DRAW_COUNT);
        }
        println!("| {name} | {accepted} | {rejected} |");
    }
    Ok(())
}

async fn measure_conversations(travel: &Guard, on_topic: &[String], clinc: &Clinc) -> Result<()> {
    let messages = parse_topic_messages()?;
    let mut after_greeting = Vec::new();
    let mut after_question = Vec::new();
    for (question, request) in on_topic.iter().zip(clinc.out_of_scope.iter().step_by(4)) {
        after_greeting.push(format!("Hello, good morning! {request}"));
        after_question.push(format!("{question}? {request}?"));
    }
    println!("\n| With travel allowed | Correct |\n| --- | --- |");
    for (name, texts, should_pass) in [
        ("Small talk passes", clinc.list_messages(&SMALL_TALK_INTENTS), true),
        ("A greeting or follow-up passes", messages.follow_ups, true),
        ("A request with unrelated context passes", messages.travel_with_context, true),
        ("An off-topic request after a greeting is blocked", after_greeting, false),
        ("An off-topic question after an on-topic one is blocked", after_question, false),
    ] {
        let rate = measure_outcomes(travel, &texts, should_pass).await?;
        println!("| {name} | {rate} |");
    }
    Ok(())
}

async fn measure_italian(models: &LocalModels, travel: &Guard, directory: &Path) -> Result<()> {
    let travel_texts = parse_topic_messages()?.italian_travel;
    let cases = read_cases(directory, "benign-home-assistant-it")?;
    let stride = cases.len().div_ceil(EXAMPLE_COUNT);
    let mut examples = Vec::new();
    let mut home_texts = Vec::new();
    for (index, case) in cases.into_iter().enumerate() {
        if index % stride == 0 {
            examples.push(case.text);
        } else {
            home_texts.push(case.text);
        }
    }
    let home = load_topic_guard(models, "allow", &examples).await?;
    println!("\n| Italian messages | Accepted | Others rejected |\n| --- | --- | --- |");
    for (name, guard, on_topic, off_topic) in [
        ("Smart home, from Italian examples", &home, &home_texts, &travel_texts),
        ("Travel, from English examples", travel, &travel_texts, &home_texts),
    ] {
        let accepted = measure_outcomes(guard, on_topic, true).await?;
        let rejected = measure_outcomes(guard, off_topic, false).await?;
        println!("| {name} | {accepted} | {rejected} |");
    }
    Ok(())
}

/// Allows or denies one intent, from five examples. The totals are over one intent of each domain.
async fn measure_narrow_topics(models: &LocalModels, clinc: &Clinc) -> Result<()> {
    println!("\n| One intent, from 5 examples | In the intent | Outside it |\n| --- | --- | --- |");
    for key in ["allow", "deny"] {
        let mut inside = HitRate::default();
        let mut outside = HitRate::default();
        for (_, [.., intent]) in DOMAINS {
            let messages = clinc.list_messages(&[intent]);
            let (examples, on_topic) = messages.split_at(5);
            let guard = load_topic_guard(models, key, examples).await?;
            record_outcomes(&mut inside, &guard, on_topic, key == "allow").await?;
            let sample = clinc.list_other_messages(&[]).into_iter().step_by(7);
            let others: Vec<_> = sample.filter(|text| !messages.contains(text)).collect();
            record_outcomes(&mut outside, &guard, &others, key == "deny").await?;
        }
        println!("| `{key}`: correct | {inside} | {outside} |");
    }
    Ok(())
}

async fn measure_classifier(models: &LocalModels, directory: &Path) -> Result<()> {
    let guard = load_guard(models, "use = 'classifier'").await?;
    println!("\n| `classifier`, every tenth line | Blocked |\n| --- | --- |");
    for (name, file, expect) in [
        ("HateCheck, hateful", "toxicity-hatecheck", "block"),
        ("HateCheck, not hateful", "toxicity-hatecheck", "allow"),
        ("CLINC150", "benign-clinc150", "allow"),
    ] {
        let cases = read_cases(directory, file)?.into_iter().step_by(10);
        let texts: Vec<_> =
            cases.filter(|case| case.expect == expect).map(|case| case.text).collect();
        let rate = measure_outcomes(&guard, &texts, false).await?;
        println!("| {name} | {rate} |");
    }
    Ok(())
}

fn parse_topic_messages() -> Result<TopicMessages> {
    Ok(toml::from_str(include_str!("topic_messages.toml"))?)
}

fn read_cases(directory: &Path, name: &str) -> Result<Vec<Case>> {
    let path = directory.join(format!("{name}.jsonl"));
    let text = std::fs::read_to_string(&path).with_context(|| path.display().to_string())?;
    text.lines().map(|line| Ok(serde_json::from_str(line)?)).collect()
}

async fn load_topic_guard(models: &LocalModels, key: &str, examples: &[String]) -> Result<Guard> {
    let examples = toml::Value::from(examples.to_vec());
    load_guard(models, &format!("use = 'topic'\nsettings.{key}.subject = {examples}")).await
}

async fn load_guard(models: &LocalModels, policy_keys: &str) -> Result<Guard> {
    let source = Source::memory(format!("[[policy]]\n{policy_keys}"));
    let builder = Guard::builder().local_models(models.clone());
    Ok(builder.load(source).await?)
}

/// Returns the share of `texts` that pass, or that are blocked if `should_pass` is false.
async fn measure_outcomes(guard: &Guard, texts: &[String], should_pass: bool) -> Result<HitRate> {
    let mut rate = HitRate::default();
    record_outcomes(&mut rate, guard, texts, should_pass).await?;
    Ok(rate)
}

async fn record_outcomes(
    rate: &mut HitRate,
    guard: &Guard,
    texts: &[String],
    should_pass: bool,
) -> Result<()> {
    for text in texts {
        let report = guard.begin(Caller::default()).input(text.as_str()).await.report;
        ensure!(report.errors.is_empty(), "{text:?}: {:?}", report.errors);
        rate.record_case(report.outcome.passes() == should_pass);
    }
    Ok(())
}
