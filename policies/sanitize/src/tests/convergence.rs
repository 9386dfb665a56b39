use proptest::prelude::*;
use proptest::test_runner::{RngSeed, TestRunner};
use varco_sdk::testing::load;
use varco_sdk::{Event, Verdict, json};

use super::{assert_edits, build_settings_for_all_kinds};
use crate::POLICY;
use crate::report::{MAX_EXACT_EDITS, MAX_FINDINGS};

#[rustfmt::skip]
const FRAGMENTS: [&str; 42] = [
    "<", "<", ">", ">", "b", "/", "td", "<b>", "<td>", "</tr>", "{", "}", "{{", "}}", "{%", "%}", "%",
    "<|", "|>", "end", "<|end|>", "[IN", "ST]", "<!--", "-->", "<script>", "</script>", "`", " ", "\n",
    "=\"", "\"", "\\", "\\u003c", "\\udb40\\udc41\\udb40\\udc41\\udb40\\udc41\\udb40\\udc41",
    "\u{200D}", "\u{AD}", "\u{FEFF}", "\x1b", "\x08", "م", "😀",
];

fn nest(opener: &str, core: &str, closer: &str) -> String {
    format!("{}{core}{}", opener.repeat(5000), closer.repeat(5000))
}

#[test]
fn deep_nesting_is_removed_in_one_check() {
    assert_edits(
        build_settings_for_all_kinds(),
        &[
            (&nest("<", "", "b>"), ""),
            (&nest("<", "", "div>"), ""),
            (&nest("<|im_", "", "end|>"), ""),
            (&nest("{{", "x", "}}"), "x"),
            (&nest("a {{ ", "x", " }}"), &nest("a  ", "x", " ")),
        ],
    );
}

#[test]
fn nesting_that_alternates_between_stages_converges_in_one_check() {
    let policy = load(POLICY, build_settings_for_all_kinds()).unwrap();
    for text in [nest("<!", "", "---->"), nest("{", "", "%%}"), nest("<{", "<b>", "{b}}>")] {
        let edited = policy.edit(&text).unwrap();
        assert_ne!(edited, text);
        assert_eq!(policy.check(&Event::input(edited)).unwrap(), Verdict::allow());
    }
}

#[test]
fn the_result_of_one_check_is_a_fixed_point() {
    let fragments = prop::collection::vec(prop::sample::select(&FRAGMENTS[..]), 1..40);
    for settings in [json!({}), json!({"kinds": ["html"]}), build_settings_for_all_kinds()] {
        let policy = load(POLICY, settings).unwrap();
        let config = ProptestConfig {
            cases: 3000,
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..Default::default()
        };
        let result = TestRunner::new(config).run(&fragments, |fragments| {
            let edited = policy.edit(&fragments.concat()).unwrap();
            prop_assert_eq!(policy.check(&Event::input(edited)).unwrap(), Verdict::allow());
            Ok(())
        });
        result.unwrap();
    }
}

#[test]
fn a_dense_text_is_fully_edited_by_a_bounded_verdict() {
    let policy = load(POLICY, json!({})).unwrap();
    let count = MAX_EXACT_EDITS + 1000;
    let text = "é\x1b[0m".repeat(count) + "x[INST]";
    let verdict = policy.check(&Event::input(&text)).unwrap();
    assert_eq!(verdict.findings.len(), MAX_FINDINGS + 1);
    assert_eq!(verdict.findings.last().unwrap().kind, "marker");
    assert!(verdict.edits.len() <= MAX_EXACT_EDITS);
    assert_eq!(policy.edit(&text).unwrap(), "é".repeat(count) + "x");
}
