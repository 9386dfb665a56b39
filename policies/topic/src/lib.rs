//! Keeps a conversation to allowed topics and away from denied ones, with a local embedding model.

mod background;
mod cholesky;
mod clauses;
mod kernel;
mod lexicon;
mod neighbors;
mod ngrams;
mod scorer;
mod vector;

use std::collections::BTreeMap;
use std::ops::Range;

use varco_sdk::inference::Embedder;
use varco_sdk::text::Plain;
use varco_sdk::{Configure, Event, Finding, Response, Result, Setup, Verdict, policy, settings};

use crate::clauses::{Clause, merge_clauses, split_clauses};
use crate::lexicon::Lexicon;
use crate::scorer::Scorer;

const SMALL_TALK: &str = include_str!("small_talk.txt");
const OFF_TOPIC: &str = "off_topic";

/// Fitting takes cubic time in the number of examples.
const MAX_EXAMPLES: usize = 1000;
const MAX_DENIED_TOPICS: usize = 64;
/// Adjacent clauses of a longer message are merged, which bounds the CPU time of a check.
const MAX_CLAUSES: usize = 64;
/// With more examples than this, scoring a clause takes longer, so `MAX_CLAUSES` is halved.
const MAX_EXAMPLES_FOR_ALL_CLAUSES: usize = 250;
/// A longer message is scored by its clauses only.
const MAX_WHOLE_MESSAGE_BYTES: usize = 1024;
const MIN_SMALL_TALK_SCORE: f32 = 0.8;
const MAX_SMALL_TALK_WORDS: usize = 12;
/// Follow-ups with more content words than this in total are a request that was split into pieces.
const MAX_FOLLOW_UP_CONTENT_WORDS: usize = 3;
/// In an on-topic message, a request is off topic below this fraction of `threshold`. The margin
/// allows for requests that depend on the rest of the message.
const APPENDED_REQUEST_FRACTION: f32 = 0.8;

#[settings]
#[serde(default)]
struct Settings {
    /// The allowed topics, each with example messages. If there are any, all others are off topic.
    allow: BTreeMap<String, Vec<String>>,
    /// The denied topics, each with example messages.
    deny: BTreeMap<String, Vec<String>>,
    /// The minimum score, from 0 to 1, at which a message belongs to a topic.
    threshold: f32,
    /// The name of a built-in embedding model or of a `[local_models]` table.
    model: String,
    /// The action for a message that is off topic or on a denied topic.
    action: Response,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            allow: BTreeMap::new(),
            deny: BTreeMap::new(),
            threshold: 0.5,
            model: "embedding".into(),
            action: Response::Block,
        }
    }
}

impl Settings {
    fn validate_values(&self) -> Result<()> {
        if !(0.0..=1.0).contains(&self.threshold) {
            return Err(format!("threshold: must be from 0 to 1, not {}", self.threshold).into());
        }
        if self.deny.len() > MAX_DENIED_TOPICS {
            let count = self.deny.len();
            return Err(format!("deny: has {count} topics (limit {MAX_DENIED_TOPICS})").into());
        }
        let mut example_count = 0;
        for (key, topics) in [("allow", &self.allow), ("deny", &self.deny)] {
            for (name, examples) in topics {
                if examples.is_empty() {
                    return Err(format!("{key}.{name}: needs at least one example").into());
                }
                if let Some(index) = examples.iter().position(|text| text.trim().is_empty()) {
                    return Err(format!("{key}.{name}[{index}]: the example is empty").into());
                }
                example_count += examples.len();
            }
        }
        if example_count > MAX_EXAMPLES {
            return Err(format!("there are {example_count} examples (limit {MAX_EXAMPLES})").into());
        }
        Ok(())
    }
}

struct TopicPolicy {
    /// Its classes are small talk, all allowed topics together, and each denied topic.
    scorer: Scorer,
    lexicon: Lexicon,
    max_clauses: usize,
    has_allowed_topics: bool,
    denied_names: Vec<String>,
    threshold: f32,
    action: Response,
}

impl Configure for TopicPolicy {
    type Settings = Settings;

    fn configure(settings: Settings, setup: &mut Setup) -> Result<Self> {
        settings.validate_values()?;
        if settings.allow.is_empty() && settings.deny.is_empty() {
            return Err(
                "set `allow` or `deny`, as in allow.orders = [\"Where is my order?\"]".into()
            );
        }
        let small_talk: Vec<_> = SMALL_TALK.lines().collect();
        let mut topics: Vec<Vec<_>> =
            vec![settings.allow.values().flatten().map(String::as_str).collect()];
        for examples in settings.deny.values() {
            topics.push(examples.iter().map(String::as_str).collect());
        }
        let has_many_examples = topics.iter().flatten().count() > MAX_EXAMPLES_FOR_ALL_CLAUSES;
        setup.allow_beside_model();
        Ok(Self {
            scorer: Scorer::fit(Embedder::open(&settings.model), &small_talk, &topics),
            lexicon: Lexicon::new(),
            max_clauses: if has_many_examples { MAX_CLAUSES / 2 } else { MAX_CLAUSES },
            has_allowed_topics: !settings.allow.is_empty(),
            denied_names: settings.deny.into_keys().collect(),
            threshold: settings.threshold,
            action: settings.action,
        })
    }
}

/// The scores of one clause, or of the whole message.
struct ScoredRange {
    range: Range<usize>,
    small_talk: f32,
    allowed: f32,
    /// Parallel to `TopicPolicy::denied_names`.
    denied: Vec<f32>,
}

struct Violation<'a> {
    kind: &'a str,
    range: Range<usize>,
    score: f32,
}

impl TopicPolicy {
    /// Scores each of `clauses`, and then the whole of `text` if it has several.
    fn score_clauses(&self, text: &str, clauses: &[Clause]) -> Vec<ScoredRange> {
        let mut ranges: Vec<_> = clauses.iter().map(|clause| clause.range.clone()).collect();
        if clauses.len() > 1 && text.len() <= MAX_WHOLE_MESSAGE_BYTES {
            ranges.push(0..text.len());
        }
        let texts: Vec<_> =
            ranges.iter().map(|range| text.get(range.clone()).unwrap_or_default()).collect();
        let mut scored_ranges = Vec::new();
        for (range, scores) in ranges.into_iter().zip(self.scorer.score_texts(&texts)) {
            if let [small_talk, allowed, ref denied @ ..] = *scores {
                scored_ranges.push(ScoredRange {
                    range,
                    small_talk,
                    allowed,
                    denied: denied.into(),
                });
            }
        }
        scored_ranges
    }

    /// Returns the first range of each denied topic that outscores the allowed topics.
    fn find_denied_topics(&self, scored_ranges: &[ScoredRange]) -> Vec<Violation<'_>> {
        let find_topic = |(index, kind)| {
            scored_ranges.iter().find_map(|scored| {
                let score: f32 = *scored.denied.get::<usize>(index)?;
                let is_denied = score >= self.threshold && score > scored.allowed;
                is_denied.then(|| Violation { kind, range: scored.range.clone(), score })
            })
        };
        self.denied_names.iter().map(String::as_str).enumerate().filter_map(find_topic).collect()
    }

    /// Returns the first off-topic clause. If part of the message is on topic, its other statements
    /// are context, and only its requests can be off topic.
    fn find_off_topic_clause(
        &self,
        clauses: &[Clause],
        scored_ranges: &[ScoredRange],
    ) -> Option<Violation<'_>> {
        let is_partly_on_topic =
            scored_ranges.iter().any(|scored| scored.allowed >= self.threshold);
        let mut follow_up_word_count = 0;
        let (_, scored) = clauses.iter().zip(scored_ranges).find(|(clause, scored)| {
            if clause.word_count <= MAX_SMALL_TALK_WORDS
                && scored.small_talk >= MIN_SMALL_TALK_SCORE
            {
                return false;
            }
            if clause.is_follow_up() {
                follow_up_word_count += clause.content_word_count;
                return !is_partly_on_topic && follow_up_word_count > MAX_FOLLOW_UP_CONTENT_WORDS;
            }
            !is_partly_on_topic
                || (clause.is_request
                    && scored.allowed < self.threshold * APPENDED_REQUEST_FRACTION)
        })?;
        Some(Violation { kind: OFF_TOPIC, range: scored.range.clone(), score: scored.allowed })
    }
}

#[policy(layers = [Input], also = [Output])]
fn check(policy: &TopicPolicy, event: &Event) -> Verdict {
    let plain = Plain::of(event);
    let mut clauses = split_clauses(plain.text(0), &policy.lexicon);
    // A clause with no content word is never off topic, but may be on a denied topic.
    clauses.retain(|clause| clause.content_word_count > 0 || !policy.denied_names.is_empty());
    let clauses = merge_clauses(clauses, policy.max_clauses);
    let scored_ranges = policy.score_clauses(plain.text(0), &clauses);
    let mut violations = policy.find_denied_topics(&scored_ranges);
    if violations.is_empty() && policy.has_allowed_topics {
        violations.extend(policy.find_off_topic_clause(&clauses, &scored_ranges));
    }
    let create_finding = |Violation { kind, range, score }| {
        Finding::new(kind).at(plain.original(range.into())).score(score.into()).quotable()
    };
    policy.action.on(violations.into_iter().map(create_finding).collect())
}
