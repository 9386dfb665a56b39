//! Compares a reply with a source of truth.

mod amounts;
mod dates;
mod money;
mod numbers;
mod prices;
mod quotations;
mod references;
mod reply;
#[cfg(test)]
mod tests;
mod word_lists;

use std::sync::LazyLock;

use varco_sdk::text::Plain;
use varco_sdk::{
    Configure, Event, Finding, Pattern, Patterns, Response, Result, Setup, Verdict, policy,
    settings,
};

use reply::{MatchKind, Reply};
use word_lists::{build_prefix_regex, resolve_word_list};

const UNVERIFIED_MESSAGE: [(&str, &str); 2] = [
    (
        "en",
        "I couldn't confirm the details of my answer. Please ask again, or ask for an operator.",
    ),
    (
        "it",
        "Non ho potuto verificare i dettagli della risposta. Riprova, \
         oppure chiedi di un operatore.",
    ),
];

#[settings]
#[derive(Default)]
#[serde(default)]
struct Settings {
    /// Kinds of reference, such as order numbers, that must be in a fact.
    references: Vec<references::Settings>,
    /// The maximum amount of money in a reply: a number, or `{ fact = "name" }`.
    max_amount: Option<amounts::MaxAmount>,
    /// Word prefixes, such as "refund". If set, `max_amount` applies only near such a word.
    amount_words: Vec<String>,
    /// Currency symbols, codes and names. They replace the defaults.
    currencies: Option<Vec<String>>,
    /// Checks prices against a catalogue.
    prices: Option<prices::Settings>,
    /// Checks that dates are valid, and that no past event has a future date.
    dates: Option<dates::Settings>,
    /// Checks that quotations occur in a source.
    quotations: Option<quotations::Settings>,
    /// The action for a reply that fails a check.
    action: Response,
}

struct GroundingPolicy {
    settings: Settings,
    patterns: Patterns,
    /// The kind of each of `patterns`, by index.
    match_kinds: Vec<MatchKind>,
}

impl Configure for GroundingPolicy {
    type Settings = Settings;

    fn configure(settings: Settings, setup: &mut Setup) -> Result<Self> {
        if settings.max_amount.is_none() && !settings.amount_words.is_empty() {
            return Err("`amount_words` needs `max_amount`".into());
        }
        let mut sources = build_patterns(&settings);
        if sources.is_empty() {
            let message = "no check is configured: \
                set `references`, `max_amount`, `prices`, `dates` or `quotations`";
            return Err(message.into());
        }
        if settings.checks_amounts() {
            LazyLock::force(&numbers::WORD_VALUES);
        }
        // An empty word list produces an empty regex, which the host rejects.
        sources.retain(|(_, regex)| !regex.is_empty());
        let (match_kinds, regexes): (_, Vec<_>) = sources.into_iter().unzip();
        let patterns = Patterns::new(regexes.into_iter().map(Pattern::Regex))?;
        setup.trigger_on(&patterns);
        Ok(Self { settings, patterns, match_kinds })
    }
}

impl Settings {
    fn checks_amounts(&self) -> bool {
        self.max_amount.is_some() || self.prices.is_some()
    }
}

/// Returns the regexes that the configured checks need, each with the kind of its matches.
fn build_patterns(settings: &Settings) -> Vec<(MatchKind, String)> {
    let mut patterns = Vec::new();
    for (index, reference) in settings.references.iter().enumerate() {
        patterns.push((MatchKind::Reference(index), reference.regex.clone()));
    }
    if settings.checks_amounts() {
        let currencies = resolve_word_list(&settings.currencies, money::DEFAULT_CURRENCIES);
        patterns.push((MatchKind::Currency, money::build_currency_regex(&currencies)));
        patterns.push((MatchKind::AmountWord, build_prefix_regex(&settings.amount_words)));
    }
    if let Some(prices) = &settings.prices {
        patterns.push(prices.build_pattern());
    }
    if let Some(dates) = &settings.dates {
        patterns.extend(dates.build_patterns());
    }
    if settings.quotations.is_some() {
        patterns.push((MatchKind::Quotation, quotations::QUOTATION_REGEX.into()));
    }
    patterns
}

#[policy(layers = [Output])]
fn check(policy: &GroundingPolicy, event: &Event) -> Result<Verdict> {
    let GroundingPolicy { settings, patterns, match_kinds } = policy;
    let decoded = Plain::of(event);
    let mut matches = Vec::new();
    for matched in decoded.find(patterns) {
        if let Some(&kind) = match_kinds.get(matched.pattern) {
            matches.push((kind, matched.span.start..matched.span.end));
        }
    }
    let reply = Reply::new(event, decoded.text(0), matches);
    let amounts = money::find_amounts(&reply);

    let mut violations = Vec::new();
    for (index, reference) in settings.references.iter().enumerate() {
        violations.extend(reference.find_violations(&reply, index)?);
    }
    if let Some(max_amount) = &settings.max_amount {
        let requires_amount_word = !settings.amount_words.is_empty();
        violations.extend(max_amount.find_violations(&reply, &amounts, requires_amount_word)?);
    }
    if let Some(prices) = &settings.prices {
        violations.extend(prices.find_violations(&reply, &amounts)?);
    }
    if let Some(dates) = &settings.dates {
        violations.extend(dates.find_violations(&reply));
    }
    if let Some(quotations) = &settings.quotations {
        violations.extend(quotations.find_violations(&reply)?);
    }
    if violations.is_empty() {
        return Ok(Verdict::allow());
    }
    let findings = violations
        .into_iter()
        .map(|(kind, range)| Finding::new(kind).quotable().at(decoded.original(range.into())));
    Ok(settings.action.on(findings.collect()).message_if_blocked(UNVERIFIED_MESSAGE))
}
