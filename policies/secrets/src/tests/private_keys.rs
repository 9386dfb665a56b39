use super::*;

fn format_marker(boundary: &str) -> String {
    format!("-----{boundary} RSA {}-----", "PRIVATE KEY")
}

/// The BEGIN line, three full lines, a short line and the END line.
fn generate_lines() -> [String; 6] {
    let mut generator = Generator(1);
    let mut generate_line = || generator.generate_text(BASE62, 64);
    [
        format_marker("BEGIN"),
        generate_line(),
        generate_line(),
        generate_line(),
        "QQ==".into(),
        format_marker("END"),
    ]
}

/// Formats each of `lines` with its number, and marks those that are not markers.
fn format_lines(lines: &[String], format_line: fn(usize, &str) -> String) -> String {
    let format = |(index, line): (usize, &String)| {
        let marked = if line.starts_with('-') { line.clone() } else { format!("⟦{line}⟧") };
        format_line(index + 1, &marked)
    };
    lines.iter().enumerate().map(format).collect::<Vec<_>>().join("\n")
}

const LINE_FORMATS: [fn(usize, &str) -> String; 8] = [
    |number, line| format!("{number:>6}\t{line}"),
    |number, line| format!("keys/dev.pem-{number}-{line}"),
    |number, line| format!("{number}| {line}"),
    |_, line| format!("-{line}"),
    |_, line| format!("# {line}"),
    |_, line| format!(r#"    "{line}\n" +"#),
    |_, line| format!(r#"pem.append("{line}");"#),
    |number, line| format!(r#"{{"line": {number}, "text": "{line}"}}"#),
];

#[test]
fn replaces_a_contiguous_key_as_one_finding() {
    let policy = load_default();
    for separator in ["\n", "\r\n", "\\n", "\\\\n", "\n> ", "\n    ", " "] {
        let text = format!("È qui, api_key: {} grazie", generate_lines().join(separator));
        assert_eq!(find_kinds(&policy, &text), ["private_key"], "{separator:?}");
        assert_eq!(policy.edit(&text).unwrap(), "È qui, api_key: [SECRET] grazie");
    }
}

#[test]
fn includes_the_headers_of_an_encrypted_key() {
    let [begin, body @ ..] = generate_lines();
    let headers =
        "Proc-Type: 4,ENCRYPTED\nDEK-Info: AES-128-CBC,0F1E2D3C4B5A69780F1E2D3C4B5A6978\n";
    assert_redactions(&[format!("⟦{begin}\n{headers}\n{}⟧\n", body.join("\n"))]);
}

#[test]
fn finds_a_truncated_key() {
    let lines = generate_lines();
    assert_redactions(&[
        format!("⟦{}⟧ grazie", lines[..3].join("\n")),
        format!("⟦{}\nq3FzXk⟧... (truncated)", lines[..3].join("\n")),
        format!("⟦{}⟧\nThanks\n", lines[..3].join("\n")),
        format!(r#"{{"key": "⟦{}⟧", "truncated": true}}"#, lines[..3].join("\\n")),
        format!("$ tail dev.pem\n⟦{}⟧\n$", lines[2..].join("\n")),
        format!("...⟦{}\n{}⟧", generate_key("", 30), lines[2..].join("\n")),
        format!("⟦{}\n{}⟧", generate_key("MIIEpAIBAAKCAQEA", 48), lines[2]),
    ]);
}

#[test]
fn keeps_line_prefixes() {
    let lines = generate_lines();
    assert_redactions(&LINE_FORMATS.map(|format_line| format_lines(&lines, format_line)));
}

#[test]
fn finds_a_truncated_key_with_line_prefixes() {
    let lines = generate_lines();
    assert_redactions(&LINE_FORMATS.map(|format_line| format_lines(&lines[..4], format_line)));
    assert_redactions(&LINE_FORMATS.map(|format_line| format_lines(&lines[2..], format_line)));
}

#[test]
fn finds_a_key_in_an_array_of_lines() {
    let lines = generate_lines();
    assert_eq!(find_in_result(json!({"lines": lines})), lines[1..5]);
}

#[test]
fn ignores_code_that_names_the_markers() {
    let [begin, .., end] = generate_lines();
    assert_redactions(&[
        format!(
            "const HEAD = \"{begin}\";\nfunction strip(pem) {{\n  return pem.replace(HEAD, \"\").trim();\n}}\nconst FOOT = \"{end}\";"
        ),
        format!("pem = '{begin}\\n' + wrapBase64EncodedBody(key) + '\\n{end}'"),
        format!("{begin}\nMIIEpAIBAAKCAQEA...\n{end}"),
    ]);
}

#[test]
fn ignores_a_certificate_next_to_a_key() {
    let lines = generate_lines();
    let certificate = lines.join("\n").replace("RSA PRIVATE KEY", "CERTIFICATE");
    assert_redactions(&[format!("{certificate}\n⟦{}⟧\n{certificate}", lines.join("\n"))]);
}
