use super::*;

#[test]
fn treats_a_deeper_escape_as_content() {
    assert_redactions(&[
        "password=⟦abc%20def⟧&user=ann",
        "password=⟦abc%26next%3D1⟧&user=ann",
        r#"{"password": "⟦pa\"ss9word⟧"}"#,
        r#"{"password": "⟦line9\nbreak⟧"}"#,
        r#""{\"password\": \"⟦pa\\\"ss9word⟧\"}""#,
        r"DB_PASSWORD=⟦fake\bhorse\t9⟧",
    ]);
}

#[test]
fn treats_an_escape_of_the_same_depth_as_a_delimiter() {
    assert_redactions(&[
        "redirect=https%3A%2F%2Fshop.example%2F%3Faccess_token%3D⟦FAKE0000fake1111⟧%26next",
        r#""{\"password\": \"⟦fakehorse⟧\", \"user\": \"ann\"}""#,
        r#"{"file": "DB_PASSWORD=⟦fakehorse⟧\nDB_USER=ann"}"#,
        r#"{"file": "A=1\nDB_PASSWORD=⟦fakehorse⟧"}"#,
        "{&quot;password&quot;:&quot;⟦fakehorse⟧&quot;}",
        r#"<a href="/x?password=⟦fakehorse⟧&amp;user=ann">"#,
        r#"{"password": "⟦fakehorse⟧\\", "user": "ann"}"#,
        r#"login(password="⟦fakehorse⟧\\", user="ann")"#,
        "postgres%3A%2F%2Fann%3A⟦fakehorse⟧%40db.example",
    ]);
}

#[test]
fn reads_through_colour_codes() {
    assert_redactions(&["\x1b[1mpassword\x1b[0m=\x1b[32m⟦fakehorse⟧\x1b[0m ok"]);
}
