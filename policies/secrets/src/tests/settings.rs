use varco_sdk::Outcome;

use super::*;

fn edit_with(settings: Value, text: &str) -> String {
    load(POLICY, settings).unwrap().edit(text).unwrap()
}

#[test]
fn names_replace_the_built_in_names() {
    let edited =
        edit_with(json!({"names": ["door code"]}), "doorCode=fakehorse\npassword=fakehorse");
    assert_eq!(edited, "doorCode=[SECRET]\npassword=fakehorse");
}

#[test]
fn names_may_be_in_any_script() {
    assert_eq!(edit_with(json!({"names": ["密码"]}), "密码：Fake9pw4Test"), "密码：[SECRET]");
}

#[test]
fn a_name_without_letters_is_refused() {
    assert!(load(POLICY, json!({"names": ["--"]})).is_err());
}

#[test]
fn min_length_excludes_shorter_values() {
    let edited = edit_with(json!({"min_length": 10}), "password=fakehorse\npassword=fakehorses");
    assert_eq!(edited, "password=fakehorse\npassword=[SECRET]");
}

#[test]
fn regexes_find_custom_keys() {
    let policy = load(POLICY, json!({"regexes": ["ACME-[0-9]{6}"]})).unwrap();
    assert_eq!(find_kinds(&policy, "api_key: ACME-123456 grazie"), ["custom"]);
}

#[test]
fn except_excludes_exact_values() {
    let edited = edit_with(json!({"except": ["demo1234"]}), "password=demo1234 password=demo12345");
    assert_eq!(edited, "password=demo1234 password=[SECRET]");
}

#[test]
fn a_custom_replacement_is_not_found_again() {
    for replacement in ["hidden99", "hidden99 for now"] {
        let settings = json!({"replacement": replacement});
        let edited = edit_with(settings.clone(), "password=fakehorse");
        assert_eq!(edited, format!("password={replacement}"));
        assert_eq!(find_kinds(&load(POLICY, settings).unwrap(), &edited), [""; 0]);
    }
}

#[test]
fn pseudonymize_edits_with_the_default_replacement() {
    assert_eq!(
        edit_with(json!({"action": "pseudonymize"}), "password=fakehorse"),
        "password=[SECRET]"
    );
}

#[test]
fn pseudonymize_refuses_a_custom_replacement() {
    let error =
        load(POLICY, json!({"action": "pseudonymize", "replacement": "***"})).err().unwrap();
    assert!(error.to_string().contains("`replacement`"), "{error}");
}

#[test]
fn flag_and_block_decide_the_outcome() {
    for (action, outcome) in [("flag", Outcome::Flag), ("block", Outcome::Block)] {
        let policy = load(POLICY, json!({"action": action})).unwrap();
        assert_eq!(policy.check(&Event::input("password=fakehorse")).unwrap().outcome, outcome);
    }
}
