use super::*;

const CASE_COUNT: usize = 400;

#[test]
fn a_generated_password_is_covered_exactly() {
    let templates = [
        "DB_PASSWORD=⟦?⟧\nDB_USER=ann",
        "db:\n  password: ⟦?⟧\n  user: ann",
        r#"{"password": "⟦?⟧", "user": "ann"}"#,
        "postgres://ann:⟦?⟧@db.example/shop",
        "mysql -u ann -p'⟦?⟧' shop",
    ];
    let alphabet = format!("{BASE62}!#$%&()*+,-./:;<=>?@[]^_{{|}}~");
    let mut generator = Generator(1);
    let mut texts = Vec::new();
    for _ in 0..CASE_COUNT {
        let parts: Vec<_> = (0..4)
            .map(|_| generator.generate_text(&alphabet, 1) + &generator.generate_text(BASE62, 2))
            .collect();
        let password = format!("Fk9{}4z", parts.concat());
        texts.push(generator.choose(&templates).replace('?', &password));
    }
    assert_redactions(&texts);
}

#[test]
fn edits_converge_on_arbitrary_text() {
    let pieces = [
        "password", "TOKEN", "key", "=", ": ", " ", "\n", "\"", "'", "\\", "\\n", "%20", "&", ";",
        ",", "(", ")", "[", "]", "|", "<", ">", "://", "@", ":", "Fake9pw4", "horse", "é", "日",
        "Bearer ", "Cookie: ", "sid=", "curl -u ", "[EMAIL]", " is ",
    ];
    let policy = load_default();
    let mut generator = Generator(2);
    for _ in 0..10 * CASE_COUNT {
        let text: String = (0..16).map(|_| generator.choose(&pieces)).collect();
        let mut edited = text.clone();
        for _ in 0..3 {
            edited = policy.edit(&edited).unwrap();
        }
        assert_eq!(find_kinds(&policy, &edited), [""; 0], "{text:?} became {edited:?}");
    }
}
