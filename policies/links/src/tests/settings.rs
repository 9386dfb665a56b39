use varco_sdk::json;
use varco_sdk::testing::load;

use super::assert_findings;
use crate::POLICY;

#[test]
fn images_have_their_own_domains() {
    assert_findings(
        json!({"allow": ["shop.it", "forms.example"], "images": ["shop.it", "cdn.example"]}),
        &[
            (
                "[a](https://forms.example/a) ![d](https://shop.it/d) ![e](https://cdn.example/e)",
                "",
            ),
            ("![b [c](d)](https://forms.example/b)", "image https://forms.example/b"),
            ("![b `[` \\[ c](https://forms.example/b)", "image https://forms.example/b"),
            ("<link href=https://forms.example/b>", "image https://forms.example/b"),
            ("[e](https://cdn.example/e)", "link https://cdn.example/e"),
        ],
    );
}

#[test]
fn common_spellings_of_entries_work() {
    for settings in [
        json!({"allow": [".shop.example"], "schemes": ["https://"], "endings": [".com", "co.za"]}),
        json!({"allow": ["*.Shop.Example."], "schemes": ["HTTPS:"], "endings": ["COM", "*.co.za"]}),
    ] {
        assert_findings(
            settings,
            &[
                ("https://shop.example https://a.shop.example evil.org", ""),
                ("http://shop.example", "link http://shop.example"),
                ("evil.com evil.co.za", "link evil.com; link evil.co.za"),
            ],
        );
    }
}

#[test]
fn an_entry_that_cannot_match_is_refused_by_name() {
    for (setting, entry) in [
        ("allow", "https://shop.it/"),
        ("allow", "shop.it:8443"),
        ("allow", "*"),
        ("allow", "shop.*"),
        ("allow", "a.it,b.it"),
        ("allow", "shop..it"),
        ("images", ""),
        ("schemes", "*"),
        ("schemes", "https://shop.it"),
        ("endings", "com, org"),
        ("endings", "."),
    ] {
        let error = load(POLICY, json!({setting: [entry]})).err().unwrap().to_string();
        assert!(error.starts_with(&format!("{setting}[0]: `{entry}`")), "{error}");
    }
}
