//! Compares the matcher with the `regex` crate, and tests phrase semantics and limits.
#![cfg(test)]

use futures_lite::future::{block_on, poll_once};
use proptest::prelude::*;
use proptest::test_runner::{RngAlgorithm, RngSeed, TestRng};
use varco_contract::{DecodedTexts, Pattern};
use varco_matcher::{CompileError, FindError, MATCH_ALLOWANCE, Matcher};

fn compile_patterns(patterns: &[Pattern]) -> Result<Matcher, CompileError> {
    block_on(Matcher::new(patterns))
}

fn find_matches(patterns: &[Pattern], text: &str) -> Vec<(usize, usize, usize)> {
    search_text(&compile_patterns(patterns).unwrap(), text)
}

fn search_text(matcher: &Matcher, text: &str) -> Vec<(usize, usize, usize)> {
    let matches = block_on(matcher.find(&[text])).unwrap();
    matches.iter().map(|matched| (matched.span.start, matched.span.end, matched.pattern)).collect()
}

fn find_phrase<'a>(phrase: &str, text: &'a str) -> Vec<&'a str> {
    let matches = find_matches(&[Pattern::Phrase(phrase.into())], text);
    matches.iter().map(|&(start, end, _)| text.get(start..end).unwrap()).collect()
}

fn generate_regex() -> impl Strategy<Value = String> {
    let atoms = ["a", "b", "é", " ", "[ab]", "[^a]", ".", r"\d", r"\w", r"\s", "(?i:É)"];
    let assertions = [r"\b", r"\B", "^", "$", "(?m:^)", r"(?-u:\b)", r"\<", r"\>"];
    let leaf = prop_oneof![
        4 => proptest::sample::select(atoms.to_vec()),
        1 => proptest::sample::select(assertions.to_vec())
    ];
    leaf.prop_map(String::from).prop_recursive(3, 12, 3, |inner| {
        let quantifiers = proptest::sample::select(vec!["*", "+", "?", "*?", "+?", "{2}", "{1,3}"]);
        prop_oneof![
            proptest::collection::vec(inner.clone(), 2..4).prop_map(|parts| parts.concat()),
            (inner.clone(), inner.clone()).prop_map(|(a, b)| format!("({a}|{b})")),
            (inner, quantifiers).prop_map(|(a, quantifier)| format!("(?:{a}){quantifier}")),
        ]
    })
}

/// Searches `text` twice for the valid ones of `regexes`: with an empty DFA cache, and a warm one.
fn assert_regex_matches(mut regexes: Vec<String>, text: &str) {
    regexes.retain(|source| compile_patterns(&[Pattern::Regex(source.clone())]).is_ok());
    let mut expected = Vec::new();
    for (index, source) in regexes.iter().enumerate() {
        let regex = regex::Regex::new(source).unwrap();
        for matched in regex.find_iter(text) {
            expected.push((matched.start(), matched.end(), index));
        }
    }
    expected.sort_unstable();
    let patterns: Vec<_> = regexes.into_iter().map(Pattern::Regex).collect();
    let matcher = compile_patterns(&patterns).unwrap();
    assert_eq!(search_text(&matcher, text), expected);
    assert_eq!(search_text(&matcher, text), expected);
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 1000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default()
    })]

    #[test]
    fn regex_matches_equal_those_of_the_regex_crate(
        regexes in proptest::collection::vec(generate_regex(), 1..4),
        text in "[abéÉ1 \n😀]{0,40}",
    ) {
        assert_regex_matches(regexes, &text);
    }

    /// A long text is scanned in lanes, which rely on the transitions of earlier searches.
    #[test]
    fn regex_matches_in_a_long_text_equal_those_of_the_regex_crate(
        regexes in proptest::collection::vec(generate_regex(), 1..4),
        text in "([abéÉ1 \n😀]{0,8}-{0,40}){20,40}",
    ) {
        assert_regex_matches(regexes, &text);
    }

    #[test]
    fn phrase_matches_equal_those_of_an_equivalent_regex(
        phrases in proptest::collection::vec("[abé]{1,2}( [abé]{1,2})?", 1..5),
        text in "[abéAÉ \n,]{0,40}",
    ) {
        let mut expected = Vec::new();
        for (index, phrase) in phrases.iter().enumerate() {
            let source = format!(r"(?i)\b{}\b", phrase.replace(' ', r"\s+"));
            let regex = regex::Regex::new(&source).unwrap();
            let matches = text.char_indices().filter_map(|(start, _)| regex.find_at(&text, start));
            expected.extend(matches.map(|matched| (matched.start(), matched.end(), index)));
        }
        expected.sort_unstable();
        expected.dedup();
        let patterns: Vec<_> = phrases.into_iter().map(Pattern::Phrase).collect();
        prop_assert_eq!(find_matches(&patterns, &text), expected);
    }
}

#[test]
fn phrase_does_not_match_inside_a_word() {
    for (phrase, text) in
        [("dan", "redundant"), ("perch", "perché"), ("perche", "perche\u{301}"), ("ve", "naïve")]
    {
        assert_eq!(find_phrase(phrase, text), [""; 0], "{phrase} in {text}");
    }
}

#[test]
fn phrase_matches_case_whitespace_and_unicode_variants() {
    for (phrase, before, variant, after) in [
        ("we guarantee", "Yes, ", "WE\u{a0}\r\n Guarantee", "!"),
        ("we guarantee", "_", "we guarantee", "_"),
        ("we guarantee", "❤️", "we guarantee", "❤️"),
        ("perché no", "", "PERCHE\u{301} NO", ""),
        ("straße", "", "STRASSE", ""),
        ("can't lose", "you ", "can’t lose", ""),
        ("100%", "it is ", "100%", " sure"),
        ("c++", "", "C++", "20"),
        ("退款", "我要", "退款", "谢谢"),
    ] {
        assert_eq!(find_phrase(phrase, &format!("{before}{variant}{after}")), [variant]);
    }
}

#[test]
fn match_is_found_across_a_chunk_boundary() {
    let patterns = [Pattern::Regex(r"\b\d{4}\b".into())];
    for offset in 65_530..65_540 {
        let text = format!("{}1234", " ".repeat(offset));
        assert_eq!(find_matches(&patterns, &text), [(offset, offset + 4, 0)]);
    }
}

#[test]
fn matches_are_found_after_the_dfa_cache_is_cleared() {
    // Each window of 25 letters is a DFA state, and the cache holds fewer than the text has.
    let mut random = TestRng::deterministic_rng(RngAlgorithm::XorShift);
    let mut text = String::new();
    for _ in 0..400 {
        text.extend((0..1000).map(|_| if random.next_u32().is_multiple_of(2) { 'a' } else { 'b' }));
        text += "c ";
    }
    assert_regex_matches(vec!["a[ab]{24}c".into()], &text);
}

#[test]
fn invalid_pattern_error_states_the_cause() {
    for (pattern, expected_error) in [
        (Pattern::Regex("(a".into()), "regex `(a`: unclosed group"),
        (Pattern::Regex("(?<=a)b".into()), "look-around"),
        (Pattern::Regex("a*".into()), "at least one character"),
        (Pattern::Regex(r"\w{1000}{1000}".into()), "too large"),
        (Pattern::Phrase(" ".into()), "between 1 and 200"),
    ] {
        let error = compile_patterns(&[pattern]).err().unwrap().to_string();
        assert!(error.contains(expected_error), "{error}");
    }
}

#[test]
fn exceeding_the_match_limit_is_an_error() {
    let matcher =
        compile_patterns(&[Pattern::Regex("a".into()), Pattern::Regex(".".into())]).unwrap();
    let count_matches =
        |length| block_on(matcher.find(&["a".repeat(length)])).map(|matches| matches.len());
    assert_eq!(count_matches(MATCH_ALLOWANCE).unwrap(), 2 * MATCH_ALLOWANCE);
    assert!(matches!(count_matches(MATCH_ALLOWANCE + 1), Err(FindError::TooManyMatches)));
}

#[test]
fn source_and_decoded_matches_are_merged() {
    for (regex, text, expected) in [
        (r"\w+@\w+", r"to:\nann@shop, bo%40shop", &["ann@shop", "bo%40shop"][..]),
        (r"\w+@\w+", r"to:\\nann@shop \u7cfb bo@shop", &["ann@shop", "bo@shop"]),
        (r"key=\S+", "key=ab%20cd key=ef", &["key=ab%20cd", "key=ef"]),
        (r"\bbomb\b", r"a \bomb", &["bomb"]),
        ("%[0-9]{2}", "a%20b", &["%20"]),
    ] {
        let matcher = compile_patterns(&[Pattern::Regex(regex.into())]).unwrap();
        let decoded = DecodedTexts::new(&[text]);
        let matches = block_on(matcher.find_with_decoded(&[text], &decoded)).unwrap();
        let actual: Vec<_> = matches
            .iter()
            .map(|matched| text.get(matched.span.start..matched.span.end).unwrap())
            .collect();
        assert_eq!(actual, expected);
    }
}

#[test]
fn expensive_search_yields_to_the_executor() {
    let matcher = compile_patterns(&[Pattern::Regex(r"(?:[aé]?){200}é\b".into())]).unwrap();
    let texts = ["é".repeat(20_000)];
    assert!(block_on(poll_once(matcher.find(&texts))).is_none());
}
