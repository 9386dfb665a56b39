use super::*;

#[test]
fn finds_values_in_markup() {
    assert_redactions(&[
        "<password>⟦sunshine⟧</password>",
        "<password>\n  ⟦Fake9xy4Test⟧\n</password>",
        r#"<add key="DbPassword" value="⟦Fake9xy4Test⟧" />"#,
        r#"<string name="api_key">⟦Fake9xy4Test⟧</string>"#,
        r#"<user name="ann" password="⟦fakehorse⟧"/>"#,
        "<td>Password</td><td>⟦Fake9xy4Test⟧</td>",
    ]);
}

#[test]
fn finds_values_in_tables() {
    assert_redactions(&[
        "| Service | User | Password |\n|---|---|---|\n| db | ann | ⟦Fake9xy4Test⟧ |",
        "| Password | ⟦Fake9xy4Test⟧ |",
        "user,password,role\nann,⟦fakehorse⟧,manager\nbob,⟦Fake9xy4Test⟧,manager",
    ]);
}

#[test]
fn finds_values_in_yaml() {
    assert_redactions(&[
        "env:\n  - name: DB_PASSWORD\n    value: ⟦Fake9xy4Test⟧",
        "password: |\n  ⟦Fake9xy4Test⟧",
    ]);
}

#[test]
fn ignores_lists_that_resemble_tables() {
    assert_redactions(&[
        "struct passwd;\nstruct protoent;\nstruct servent;",
        "[(\"password\", password),\n (\"description\", description),\n (\"shortName\", short_name)]",
        "For `https://user:pass@host.example`, properties\nare parsed, eagerly",
    ]);
}

#[test]
fn ignores_descriptions_of_fields() {
    assert_redactions(&[
        "| Name | Type | Description |\n|---|---|---|\n| password | string | The user's password |",
        r#"<string name="password">Passwort</string>"#,
        r#"<input type="password" name="password" placeholder="Enter your password">"#,
        "- name: DB_PASSWORD\n  valueFrom:\n    secretKeyRef:\n      name: shop-db\n      key: db-password",
        r#"{"password": {"type": "varchar255", "description": "Secret"}}"#,
    ]);
}

#[test]
fn finds_the_values_of_json_keys() {
    let result = json!({"db_password": "swordfish", "secret": {"long_name": 1}, "user": "annabel"});
    assert_eq!(find_in_result(result), ["swordfish"]);
}

#[test]
fn finds_the_values_of_json_pairs() {
    let result = json!({"environment": [
        {"name": "DB_PASSWORD", "value": "Fake9xy4Test"},
        {"name": "DB_HOST", "value": "Fake9db4Host"},
    ]});
    assert_eq!(find_in_result(result), ["Fake9xy4Test"]);
}

#[test]
fn finds_the_value_property_of_a_named_object() {
    let result = json!({"db_password": {"type": "varchar255", "value": "fakehorse"}});
    assert_eq!(find_in_result(result), ["fakehorse"]);
}
