use super::*;
use crate::{Pattern, Patterns, json};

fn is_test_label(label: &str) -> bool {
    split_identifier(label)
        .any(|word| ["phone", "phones", "password"].contains(&word.to_lowercase().as_str()))
}

fn find_values(event: &Event) -> Vec<(String, Relation)> {
    let plain = Plain::of(event);
    let fields = find_fields(event, &plain, is_test_label);
    fields.iter().map(|field| (plain.around(field.value)[1].to_owned(), field.relation)).collect()
}

/// Asserts that the values of each text are exactly those between `«` and `»`.
fn assert_values(texts: &[&str]) {
    for text in texts {
        let expected: Vec<_> = text.split(['«', '»']).skip(1).step_by(2).collect();
        let found = find_values(&Event::input(text.replace(['«', '»'], "")));
        let mut values: Vec<_> = found.iter().map(|(value, _)| value.as_str()).collect();
        values.dedup();
        assert_eq!(values, expected, "in {text}");
    }
}

#[test]
fn delimited_columns_have_their_header_as_label() {
    assert_values(&[
        "name,phone,city\nAnn,«555»,Rome\nBo,«556»,Oslo",
        "\u{feff}phone;name\r\n«555»;Ann\r\n\r\n«556»;Bo\r\n",
        "Contacts\nid\tname\tphone\n1\tAnn Lee\t«555»\n2\t\t«556»",
        "\"name\",\"Phone no.\"\n\"Lee, \"\"A\"\"\nB\",\"«555»\"\nBo,«556»",
        "Here is the list: name, phone\nAnn, «555»\n\nThanks, Bo",
        "user,password\nann,«lettersonly»",
        "phone\n«555 0147»\n«555 0148»\nThanks",
    ]);
}

#[test]
fn drawn_columns_have_their_header_as_label() {
    assert_values(&[
        "| name | **phone** |\n|---|:-:|\n| Ann | `«555»` |\n| Bo | «556» |\n\n| a | b |\n|-|-|\n| 1 | 2 |",
        " name | phone\n------+------\n Ann  | «555»\n      | «556»\n(2 rows)",
        "+----+-------+\n| id | phone |\n+----+-------+\n|  1 | «555»   |\n+----+-------+",
        "┌────┬───────┐\n│ id │ phone │\n├────┼───────┤\n│ 1  │ «555»   │\n└────┴───────┘",
        "NAME     CITY   PHONE\nAnn Lee  Rome   «555 1»\nBo              «556»",
        "   name  phone\n0   Ann    «555»\n1    Bo    «556»",
    ]);
}

#[test]
fn two_column_rows_are_pairs() {
    assert_values(&[
        "| Password | «lettersonly» |\n| User | ann |",
        "| Field | Value |\n|---|---|\n| Phone | «555» |\n| City | Rome |",
        "name  | Ann\nphone | «555»",
        "City,Rome\nPhone,«555»",
    ]);
}

#[test]
fn line_prefixes_are_skipped() {
    assert_values(&[
        "     1\tphone,name\n     2\t«555»,Ann",
        "a/b.csv:1:phone,name\na/b.csv-2-«555»,Ann",
        "+phone,name\n+«555»,Ann",
        "  1→{\"phones\": [\n  2→  \"«555»\",\n  3→  «556»\n  4→]}",
        "+  - name: DB_PASSWORD\n+    value: «x1»",
        "7:  - name: DB_PASSWORD\n8-    value: «x1»",
    ]);
}

#[test]
fn source_code_is_not_a_table() {
    assert_values(&[
        "import os, password\nimport re, sha256",
        "connect(\n    user, password,\n    host, port2,\n)",
        "def f(user, password,\n      host, port2):",
        "type T struct {\n\tPassword  string\n\tPort      int32\n}",
        "let a: Vec<Password> = b;\nlet kind = hidden ? \"password\" : \"text\";",
        "Give me your name, phone\nand then, if you can, wait.",
        "Args:\n    password:\n        The password to use.",
    ]);
}

#[test]
fn markup_names_label_their_content() {
    assert_values(&[
        "<a:PhoneNumber type=\"home\">\n  «555»\n</a:PhoneNumber>",
        "<password><![CDATA[«a<b»]]></password>",
        "<user name='ann' password='«x»'/>",
        "<add key=\"DbPassword\" value=\"«x»\" /><meta content=\"«555»\" name=\"phone\">",
        "<string name=\"password\">«x»</string>",
        "<phones><item>«555»</item><item>«556»</item></phones>",
    ]);
}

#[test]
fn markup_siblings_are_pairs() {
    assert_values(&[
        "<td>Password</td><td>«x»</td>",
        "<dl><dt>Phone</dt>\n<dd>«555»</dd><dt>City</dt><dd>Rome</dd></dl>",
        "<key>Password</key><string>«x»</string><key>User</key><string>ann</string>",
        "<p><value>«x»</value><name>db.password</name></p><p><name>a</name><value>b</value></p>",
        "<ul><li>Password</li><li>User</li></ul>",
    ]);
}

#[test]
fn html_columns_have_their_header_as_label() {
    assert_values(&[
        "<table><tr><th>Phone</th><th>Name</th></tr><tr><td><b>«555»</b></td><td>Ann</td></tr></table>",
        "<table><tr><td>A<td>B<td>Phone<tr><td colspan=2>Ann<td>«555»</table><table><tr><td>1<td>2<td>3</table>",
    ]);
}

#[test]
fn json_text_keys_label_their_values() {
    assert_values(&[
        r#"200 OK {"phone": «555», "ok": true, "phones": ["«556»", "«557»"], "n": 1}"#,
        "It's {'at': datetime.date(2020, 1, 1), 'phone': {'home': u'«555»'}, 'n': 1}",
        r#"[{"value": "«x»", "name": "DB_PASSWORD"}, {"name": "HOST", "value": "db"}]"#,
        r#"{"body": "{\"phone\": \"«555»\"}", "id": 1, "csv": "name,phone\nAnn,«556»"}"#,
        "{ name: 'password', value: '«x»' }",
        "[('user', 'ann'), ('password', '«x»')]",
    ]);
}

#[test]
fn json_tables_have_their_header_as_label() {
    assert_values(&[
        r#"{"columns": ["id", "phone"], "rows": [[null, "«555»"], [2, «556»]]}"#,
        r#"{"data": [["Ann", "«555»"]], "fields": [{"name": "who"}, {"name": "phone"}]}"#,
        r#"[["phone", "name"], ["«555»", "Ann"]]"#,
    ]);
}

#[test]
fn sql_columns_label_their_literals() {
    assert_values(&[
        "INSERT INTO t (`name`, `phone`) VALUES ('O''Neil, (A)', '«555»'),\n(f(1, 2), «556»);",
        "insert into t (name, password) values (?, ?), ($1, NULL)",
    ]);
}

#[test]
fn yaml_fields_span_lines() {
    assert_values(&[
        "env:\n  - name: DB_PASSWORD\n    value: \"«x»\" # note\n  - name: HOST\n    value: db",
        "- value: «x»\n  name: password\n- value: y\n  name: user",
        "password: |\n  «x y»\nuser: ann",
        "Phone numbers:\n- «555»\n\nTo reset your password:\n- Open the app",
        "phones:\n- «555»\n- '«556»'\nids:\n- 1",
    ]);
}

#[test]
fn structured_results_report_each_relation() {
    let result = json!([
        {"a": [true, null, -1.5e30, "\\\""], "phone": 1},
        {"name": "password", "value": "2"},
        {"columns": ["phone"], "rows": [[3]]},
        {"phones": ["4"]},
        {"phone": {"home": "5"}},
    ]);
    let expected = [
        ("1", Relation::Direct),
        ("2", Relation::Pair),
        ("3", Relation::Column),
        ("4", Relation::Item),
        ("5", Relation::Parent),
    ];
    let found = find_values(&Event::tool_result("query", json!({}), result));
    assert_eq!(found, expected.map(|(value, relation)| (value.to_owned(), relation)));
}

#[test]
fn identifiers_split_into_words() {
    let words: Vec<_> =
        split_identifier("phoneNumber DB_PASSWORD APIKey SSNs Téléphone no.").collect();
    assert_eq!(
        words,
        ["phone", "Number", "DB", "PASSWORD", "API", "Key", "SSNs", "Téléphone", "no"]
    );
}

#[test]
fn fields_of_random_text_are_valid_and_sorted() {
    #[rustfmt::skip]
    const FRAGMENTS: [&str; 28] = [
        "phone", "name", "value", "é", "555", " ", "  ", "\n", "\n", ",", "\t", "|", "│", "--", "- ",
        ": ", "\"", "'", "\\n", "[", "]", "{", "}", "<td>", "</td>", "<a ", "=", ") values (",
    ];
    let mut state = 1_u64;
    let mut field_count = 0;
    for _ in 0..10_000 {
        let mut text = String::new();
        for _ in 0..24 {
            state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
            text += FRAGMENTS[(state >> 33) as usize % FRAGMENTS.len()];
        }
        let event = Event::input(text);
        let plain = Plain::of(&event);
        let fields = find_fields(&event, &plain, is_test_label);
        assert!(fields.is_sorted_by_key(|field| field.value));
        for field in &fields {
            assert!(is_test_label(plain.around(field.label)[1]), "{:?}", event.text());
            assert!(!plain.around(field.value)[1].is_empty(), "{:?}", event.text());
        }
        field_count += fields.len();
    }
    assert!(field_count > 100, "{field_count}");
}

/// Whether one match of the reach covers all of `text`.
fn is_held(text: &str) -> bool {
    let regexes = build_stream_reach("phone")
        .into_iter()
        .map(|regex| Pattern::Regex(format!("^(?:{regex})$")));
    !Patterns::new(regexes).unwrap().find_in(text).is_empty()
}

#[test]
fn stream_reach_covers_a_structure_from_its_label_to_its_end() {
    for text in [
        "phone,name\n555,Ann\n\n556,Bo",
        "phone no. |\n|---|\n| 555 |",
        "phones\": [\"555\",\n 556]",
        "phone</th></tr>\n<tr><td>555",
        "phones:\n  - 555\n  - 556",
        "value: 555\n  name: phone",
    ] {
        assert!(is_held(text), "{text}");
    }
}

#[test]
fn stream_reach_ends_in_prose() {
    for text in [
        "phone is on the table",
        "phone.\n\nThen, if you can, wait",
        "phone,name\n555,Ann\nThat is all",
    ] {
        assert!(!is_held(text), "{text}");
    }
}
