use varco_sdk::testing::load;
use varco_sdk::{Event, json};

use super::assert_redacted;
use crate::POLICY;

#[test]
fn a_column_header_is_a_label() {
    assert_redacted(
        "[PHONE]",
        &[
            "name,phone,zip\nAnn,«2125550147»,1234567\nBo,«2125550148»,1234568",
            "| name | Mobile no. |\n|---|---|\n| Ann | «2125550147» |\n| Bo | «2125550148» |",
            "<table><tr><th>Id</th><th>Tel</th></tr><tr><td>1234567</td><td>«2125550147»</td></tr></table>",
        ],
    );
}

#[test]
fn a_name_in_markup_is_a_label() {
    assert_redacted(
        "[PHONE]",
        &[
            "<PhoneNumber>«2125550147»</PhoneNumber>",
            "<phone type=\"home\">«2125550147»</phone>",
            "<input value=\"«2125550147»\" name=\"phone\">",
        ],
    );
}

#[test]
fn an_identifier_is_a_label() {
    assert_redacted(
        "[PHONE]",
        &[
            "{\"phones\": [\"«2125550147»\", \"«2125550148»\"]}",
            "phone=«212+555+0147»&page=1",
            "{'phones': [{'number': '«5550147»'}]}",
            "user.homePhone2 = \"«2125550147»\"",
            "row[\"phone\"] = \"«2125550147»\"",
            "{\"phone_id\": 2125550147, \"phone_verified_at\": 1767349815}",
        ],
    );
}

#[test]
fn a_json_key_is_a_label() {
    let result = json!([{"phoneNumber": "5550132"}, {"order_id": 4111111111111111_u64}, {"n": 4111111111111111_u64}]);
    let event = Event::tool_result("query", json!({}), result);
    let findings = load(POLICY, json!({})).unwrap().check(&event).unwrap().findings;
    let found: Vec<_> =
        findings.iter().map(|finding| (&*finding.kind, finding.span.unwrap().text)).collect();
    assert_eq!(found, [("phone", 1), ("card", 5)]);
}
