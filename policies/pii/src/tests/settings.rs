use varco_sdk::testing::load;
use varco_sdk::{Event, Outcome, Value, json};

use crate::POLICY;

fn edit_text(settings: Value, text: &str) -> String {
    load(POLICY, settings).unwrap().edit(text).unwrap()
}

#[test]
fn a_disabled_kind_is_not_taken_for_another() {
    let text =
        "IT60 X054 2811 1010 0000 0123 456, tax number 020 7946 0958, 3331234567@sms.example";
    assert_eq!(edit_text(json!({"kinds": ["phone"]}), text), text);
}

#[test]
fn exceptions_ignore_spacing_and_case() {
    let settings = json!({"except": ["+39-0212345678", "help@shop.it"]});
    assert_eq!(
        edit_text(settings, "+39 02 1234 5678, Help@Shop.it, he.lp@shop.it"),
        "+39 02 1234 5678, Help@Shop.it, [EMAIL]"
    );
}

#[test]
fn a_word_list_replaces_the_default() {
    let settings = json!({"words": {"phone": ["pager"], "passport": ["travel document"]}});
    assert_eq!(
        edit_text(settings, "pager 5550132, phone 5550132, travelDocument: 123456789"),
        "pager [PHONE], phone 5550132, travelDocument: [PASSPORT]"
    );
}

#[test]
fn a_label_that_cannot_match_is_refused() {
    for label in ["", "line 2"] {
        let error = load(POLICY, json!({"words": {"phone": [label]}})).err().unwrap();
        assert!(error.to_string().contains("`words.phone`"), "{error}");
    }
}

#[test]
fn a_block_names_the_kinds() {
    let event = Event::input("+39 02 1234 5678, ann@shop.it");
    let verdict = load(POLICY, json!({"action": "block"})).unwrap().check(&event).unwrap();
    assert_eq!(verdict.outcome, Outcome::Block);
    assert_eq!(verdict.reason.unwrap(), "found phone, email");
}
