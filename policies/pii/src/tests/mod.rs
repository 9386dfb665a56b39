mod addresses;
mod documents;
mod financial;
mod labels;
mod phones;
mod properties;
mod settings;

use varco_sdk::json;
use varco_sdk::testing::load;

use crate::POLICY;

/// Asserts that `placeholder` replaces exactly the values between `«` and `»`, and that the
/// result has no further finding.
fn assert_redacted(placeholder: &str, texts: &[&str]) {
    let policy = load(POLICY, json!({})).unwrap();
    let mut failures = Vec::new();
    for text in texts {
        let mut expected = String::new();
        for (index, part) in text.split(['«', '»']).enumerate() {
            expected += if index % 2 == 0 { part } else { placeholder };
        }
        for input in [&text.replace(['«', '»'], ""), &expected] {
            let actual = policy.edit(input).unwrap();
            if actual != expected {
                failures.push(format!("{input:?} became {actual:?}"));
            }
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

fn assert_unchanged(texts: &[&str]) {
    assert_redacted("", texts);
}
