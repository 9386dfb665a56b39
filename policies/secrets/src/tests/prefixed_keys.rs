use std::collections::BTreeSet;

use super::*;
use crate::prefixed_keys::{COMPOUND_FORMATS, KeyFormat, load_formats};

fn generate_body(format: &KeyFormat, length: usize, generator: &mut Generator) -> String {
    let alphabet: String = BASE62.chars().filter(|&c| format.alphabet.contains(c as u8)).collect();
    generator.generate_text(&alphabet, length)
}

#[test]
fn lists_at_least_100_services() {
    let formats = load_formats().unwrap();
    let services: BTreeSet<_> =
        formats.iter().filter_map(|format| format.kind.split('_').next()).collect();
    assert!(services.len() >= 100, "{}", services.len());
}

#[test]
fn finds_every_listed_prefix_with_its_kind() {
    let policy = load_default();
    let mut generator = Generator(1);
    for format in load_formats().unwrap() {
        let key = format.prefix.to_owned()
            + &generate_body(&format, format.min_body_length, &mut generator);
        let text = format!("Why does {key}. fail?");
        assert_eq!(find_kinds(&policy, &text), [format.kind], "{key}");
        assert_eq!(policy.edit(&text).unwrap(), "Why does [SECRET]. fail?");
    }
}

#[test]
fn ignores_every_listed_prefix_with_a_short_body() {
    let mut generator = Generator(2);
    let formats = load_formats().unwrap();
    let texts = formats
        .iter()
        .map(|format| format.prefix.to_owned() + &generate_body(format, 8, &mut generator));
    assert_redactions(&texts.collect::<Vec<_>>());
}

#[test]
fn finds_every_compound_format() {
    let mut generator = Generator(3);
    let mut generate_hex = |length| generator.generate_text("0123456789abcdef", length);
    let keys = [
        [generate_key("eyJ", 20), generate_key("eyJ", 30), generate_key("", 43)].join("."),
        generate_key("123456789:AA", 33),
        [generate_key("MT", 24), generate_key("", 6), generate_key("", 38)].join("."),
        generate_key("", 14) + &generate_key(".atlasv1.", 67),
        generate_key("abc8Q~", 34),
        generate_hex(32) + "-us12",
        generate_key("pat", 14) + "." + &generate_hex(64),
        generate_key("https://acme.webhook.office.com/webhookb2/", 80),
    ];
    assert_eq!(keys.len(), COMPOUND_FORMATS.len());
    let policy = load_default();
    for (key, format) in keys.iter().zip(COMPOUND_FORMATS) {
        assert_eq!(find_kinds(&policy, key), [format.kind]);
        assert_eq!(policy.edit(key).unwrap(), "[SECRET]");
    }
}

#[test]
fn prefers_the_kind_of_the_prefix_to_that_of_the_name() {
    let policy = load_default();
    for (kind, key) in [
        ("aws_key", generate_key("AKIA", 16).to_uppercase()),
        ("github_token", generate_key("ghp_", 36)),
        ("anthropic_key", generate_key("sk-ant-api03-", 90)),
        ("openai_key", generate_key("sk-proj-", 90)),
        ("openai_key", generate_key("s\u{200b}k-", 48)),
        ("google_key", generate_key("AIza", 35)),
        ("stripe_key", generate_key("sk_live_", 24)),
        ("slack_token", generate_key("xoxb-1234-", 24)),
        ("varco_key", format!("varco_{}", "0123456789abcdef".repeat(4))),
    ] {
        let text = format!("È qui, api_key: {key} grazie");
        assert_eq!(find_kinds(&policy, &text), [kind], "{key}");
        assert_eq!(policy.edit(&text).unwrap(), "È qui, api_key: [SECRET] grazie");
    }
}

#[test]
fn finds_keys_without_spaces_around_them() {
    let key = generate_key("ghp_", 36);
    assert_redactions(&[
        format!("密钥是⟦AKIA{}⟧谢谢", "FAKE".repeat(4)),
        format!(r#"{{"body": "Here it is:\n⟦{key}⟧\nThanks"}}"#),
        format!("found \x1b[32m⟦{key}⟧\x1b[0m ok"),
        format!("next=%22⟦{key}⟧%22"),
        format!("_⟦{key}⟧_"),
    ]);
}

#[test]
fn finds_a_key_that_pii_has_partly_replaced() {
    assert_redactions(&[format!("⟦{}⟧", generate_key("xoxb-[PHONE]-", 24))]);
}

#[test]
fn ignores_identifiers_and_examples() {
    assert_redactions(&[
        "use varco_runtime::varco_guest_build;".into(),
        "re_compile_pattern_with_default_flags_and_cache".into(),
        "sk-proj-your-project-key-goes-here".into(),
        format!("ghp_{}", "x".repeat(36)),
        format!("AKIA{}EXAMPLE", "IOSFODNN7"),
        generate_key("sha256=qaN-fw_", 36),
    ]);
}
