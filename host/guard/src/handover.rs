//! Detects requests for an operator, and selects the handover message.

use std::sync::LazyLock;

use anyhow::Context;
use futures_lite::future::block_on;
use schemars::JsonSchema;
use serde::Deserialize;
use varco_contract::{Message, Pattern};
use varco_matcher::Matcher;

/// A longer message is not treated as a request for an operator, even if it mentions one.
const MAX_REQUEST_BYTES: usize = 500;

/// Regular expressions for requests for an operator, in English and Italian.
const REQUEST_PATTERNS: [&str; 5] = [
    r"(?i)\b(?:talk|speak|chat|connect me|transfer me|put me through)(?:ing)? (?:to|with) (?:an? |the |some |your )?(?:real |live |human |actual )?(?:operator|human|person|agent|representative|someone|somebody)\b",
    r"(?i)\b(?:want|need|like|get me|give me|call|ask(?:ing)? for) (?:an? |the )?(?:(?:real |live |human )?(?:operator|human|representative)|(?:real|live|human) (?:person|agent|being))\s*(?:$|[.,!?]|please\b|now\b)",
    r"(?i)\b(?:parlare|contatto) con (?:un |una |un'|l')?(?:operatore|operatrice|persona|umano|essere umano|qualcuno)\b",
    r"(?i)\b(?:voglio|vorrei|passami|passatemi|chiedo|serve) (?:di )?(?:un |una |un'|l')(?:operatore|operatrice|umano|persona vera)\s*(?:$|[.,!?]|per favore\b|subito\b|grazie\b)",
    r"(?i)^\W*(?:an? |un )?(?:operator|human|operatore|operatrice|umano)(?:\W+(?:please|per favore|grazie))?\W*$",
];

/// The `[handover]` table.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct HandoverConfig {
    message: Message,
    phrases: Vec<String>,
    faq: Vec<FaqEntry>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "Question")]
struct FaqEntry {
    phrases: Vec<String>,
    answer: Message,
}

/// The `[handover]` table with its phrases compiled.
pub(crate) struct HandoverRules {
    pub message: Message,
    request_matcher: Option<Matcher>,
    faq: Vec<(Matcher, Message)>,
}

fn compile_phrases(phrases: Vec<String>) -> anyhow::Result<Matcher> {
    let patterns: Vec<_> = phrases.into_iter().map(Pattern::Phrase).collect();
    block_on(Matcher::new(&patterns)).context("[handover]")
}

impl HandoverRules {
    pub fn from_config(config: HandoverConfig) -> anyhow::Result<Self> {
        let request_matcher =
            if config.phrases.is_empty() { None } else { Some(compile_phrases(config.phrases)?) };
        let mut faq = Vec::new();
        for entry in config.faq {
            faq.push((compile_phrases(entry.phrases)?, entry.answer));
        }
        Ok(Self { message: config.message, request_matcher, faq })
    }

    /// Returns the answer whose phrases occur most often in `question`. The first wins a tie.
    pub async fn find_faq_answer(&self, question: &str) -> Option<&Message> {
        let mut best_answer = None;
        let mut max_match_count = 0;
        for (matcher, answer) in &self.faq {
            let match_count = matcher.find(&[question]).await.map_or(0, |matches| matches.len());
            if match_count > max_match_count {
                max_match_count = match_count;
                best_answer = Some(answer);
            }
        }
        best_answer
    }

    pub async fn is_operator_request(&self, message: &str) -> bool {
        static BUILT_IN_MATCHER: LazyLock<Option<Matcher>> = LazyLock::new(|| {
            block_on(Matcher::new(&REQUEST_PATTERNS.map(|regex| Pattern::Regex(regex.into())))).ok()
        });
        if message.len() > MAX_REQUEST_BYTES {
            return false;
        }
        for matcher in BUILT_IN_MATCHER.iter().chain(&self.request_matcher) {
            if matcher.find(&[message]).await.is_ok_and(|matches| !matches.is_empty()) {
                return true;
            }
        }
        false
    }
}

#[test]
fn distinguishes_operator_requests_from_mentions() {
    let config = HandoverConfig { phrases: vec!["einen Menschen".into()], ..Default::default() };
    let rules = HandoverRules::from_config(config).unwrap();
    for (message, is_request) in [
        ("Operator!", true),
        ("I want an operator", true),
        ("ask for an operator", true),
        ("Can I speak to a real person about this?", true),
        ("Vorrei parlare con un operatore", true),
        ("Passami un'operatrice, grazie", true),
        ("Ich will einen Menschen", true),
        ("What does the ? operator do?", false),
        ("I need an operator manual for the crane", false),
        ("I need a table for one person", false),
        ("Voglio un operatore telefonico più economico", false),
    ] {
        assert_eq!(block_on(rules.is_operator_request(message)), is_request, "{message}");
    }
}
