//! The regexes that trigger the policy, and those that select the text that a stream must buffer.

use varco_sdk::text::any_of;

use crate::candidates::{ADDRESS_ATTRIBUTES, CSS_FUNCTIONS, SLASHLESS_SCHEMES};
use crate::names::NameRules;

const LABEL: &str = r"[0-9_\p{Latin}\p{Cyrillic}\p{Greek}-]+";
const MARKDOWN: &str = r"\][(:]";
const WORD_REST: &str = r"[^ \n]*";

fn build_attribute() -> String {
    format!(r"(?i-u:{})\s*=", any_of(ADDRESS_ATTRIBUTES))
}

/// Builds the regex for CSS functions and `@import`. A name may have escapes, as in `u\72 l(`.
fn build_css() -> String {
    format!(r"(?:(?i-u:{})\(|\\[0-9A-Za-z]+ ?[A-Za-z]*\(|(?i-u:@import))", any_of(CSS_FUNCTIONS))
}

fn build_scheme() -> String {
    format!(r"(?:(?i-u:{}):|[A-Za-z0-9+-]://|<[A-Za-z][A-Za-z0-9+.-]+:)", any_of(SLASHLESS_SCHEMES))
}

/// Builds the regex for the parts of a bare domain name that trigger a check.
fn build_name(name_rules: &NameRules) -> String {
    let endings = any_of(name_rules.get_endings());
    format!(r"(?:\.(?i:{endings})|(?i-u:www)\.|(?:/[/\\]|\\/){LABEL}\.|[0-9]\.[0-9]+/)")
}

pub fn build_triggers(name_rules: &NameRules) -> Vec<String> {
    vec![MARKDOWN.into(), build_attribute(), build_css(), build_scheme(), build_name(name_rules)]
}

/// Builds the regexes for all text read from the start of a link. `Context` holds the earlier text.
pub fn build_reach(name_rules: &NameRules, has_image_list: bool) -> Vec<String> {
    let quoted = r#"(?:"[^"]*"?|'[^']*'?)"#;
    let mut reach = vec![
        format!(r"{MARKDOWN}[\s>]*(?:<[^>\n]*)?{WORD_REST}"),
        format!(r"{}[\s>]*{quoted}?{WORD_REST}", build_attribute()),
        format!(r"{}(?:[\s>]*{quoted}|[^)]*){WORD_REST}", build_css()),
        format!(r"[A-Za-z0-9+-]*{}{WORD_REST}", build_scheme()),
        // An operator after a name shows that it is code.
        format!(r"(?:{LABEL}\.?)*{}{WORD_REST}(?: [-+*/|&!=<>:?]+)?", build_name(name_rules)),
        // A code span exempts a name only after the span is closed.
        r"`\.*[A-Za-z0-9_$@#~/<(\[{-][^`\n]*`*".into(),
    ];
    if has_image_list {
        // Whether a reference is an image depends on the entire reply.
        reach.push(r"\]:(?s:.*)".into());
    }
    reach
}
