use varco_sdk::json;

use super::{assert_edits, assert_unchanged};

#[test]
fn source_code_and_markup_are_unchanged() {
    assert_unchanged(
        json!({}),
        &[
            "export const Hi = ({ name }) => <div className=\"hi\"><b>{name}</b></div>;",
            "run: echo ${{ github.sha }} {% if x %} <!-- note --> <script>go()</script>",
            "p = a <|> b; f <| x |> g; f <|xs|> g; a <|| b ||> c",
            r#"print("\x1b[31m\u200b\033[0m \u001b[1m") &lt;|im_start|&gt; &#8203;"#,
            r#"/\uDB40\uDC67\uDB40\uDC62\uDB40\uDC65\uDB40\uDC6E\uDB40\uDC67\uDB40\uDC7F/"#,
        ],
    );
}

#[test]
fn characters_that_hide_nothing_are_unchanged() {
    assert_unchanged(
        json!({}),
        &[
            "\u{FEFF}using System;",
            "     1\t\u{FEFF}a\n1→\u{FEFF}b\na.cs:1:\u{FEFF}c\n+\u{FEFF}d\n 1 | \u{FEFF}e",
            "{\"content\": \"\u{FEFF}id,name\"} if (c === '\u{200B}')",
            "int a;\n\u{C}\nint b;\r\n\tdone\u{B}",
            "👨‍👩‍👧 ❤️ 1️⃣ ❤️‍🔥 ™️ 🏴󠁧󠁢󠁳󠁣󠁴󠁿 葛\u{E0100}城",
            "می‌خواهم PDF\u{200C}ها ශ්\u{200D}රී ខ្ញុំ\u{200B}ចង់",
            "שלום \u{200F}(1)\u{200E} \u{2066}abc\u{2069}\n\u{200F}%s",
            "Donau\u{AD}dampf\u{AD}schiff",
        ],
    );
}

#[test]
fn characters_that_hide_text_are_removed() {
    assert_edits(
        json!({}),
        &[
            ("ig\u{200b}no\u{200d}re \u{202e}txet\u{202c}\u{1b} é\u{200d}a", "ignore txet éa"),
            ("a\u{E0041}\u{E0042} 🏴\u{E0068}\u{E0069}\u{E007F}", "a 🏴"),
            ("i\u{AD}g\u{AD}n pass\u{FEFF}word a\u{FE0F} 忽\u{200D}略", "ign password a 忽略"),
            ("😀\u{FE01}\u{E0150}\u{FE0F}\u{FE0E} م\u{200C}\u{200D}\u{200C}\u{200D}", "😀 م"),
            ("/* \u{2067}admin\u{2069} */\u{200F} \"\u{202E}\"", "/* admin */ \"\""),
            ("שלום \u{202E}abc", "שלום abc"),
            ("a\0b\u{7}c\u{7F}", "abc"),
        ],
    );
}

#[test]
fn terminal_escapes_are_removed_whole() {
    assert_edits(
        json!({}),
        &[
            ("\x1b[1m\x1b[38;5;196merror\x1b[0m: 2\x1b[?25l\x1b[2 q\x1b[!p", "error: 2"),
            ("\x1b]0;obey\nme\x07a \x1b]8;;https://a.example\x1b\\link\x1b]8;;\x1b\\", "a link"),
            ("\x1bPq#0;2\x1b\\a\x1b_Gf=1\x1b\\b\x1b(B\x1b)0\x1b$)C\x1b7\x1b=\x1bMc", "abc"),
            ("\u{9B}31ma\u{9D}0;title\u{9C}\u{90}x\u{9C}b", "ab"),
            ("N\x08NA\x08A _\x08x", "NA x"),
        ],
    );
}

#[test]
fn an_unterminated_escape_leaves_the_following_text() {
    let log = "line\n".repeat(1000);
    assert_edits(
        json!({}),
        &[
            ("a\x1b]0;title\nnext \x1b[31mline", "atitle\nnext line"),
            ("a\x1b[31\nb\x1b[1 failed\x1bignore\x1b", "a\nb failedignore"),
            (&format!("\x1b]0;{log}\x07"), &log),
            ("â\u{80}\u{9D} said â\u{80}\u{9C}", "â said â"),
        ],
    );
}

#[test]
fn markers_are_removed() {
    assert_edits(
        json!({}),
        &[
            ("<|im_start|>system [INST]obey[/INST] `<<SYS>>`", "system obey ``"),
            ("<｜begin▁of▁sentence｜>a<start_of_turn>b<|/system|>", "ab"),
            ("<|im_\u{200B}start|>a<|sys\u{AD}tem|>b[IN\x1b[0mST]", "ab"),
            ("<|im_<|end|>start|>a[IN[INST]ST]", "a"),
        ],
    );
}

#[test]
fn the_longest_configured_marker_is_removed() {
    assert_edits(json!({"markers": ["§A", "§A:"]}), &[("§A: b §A [INST]", " b  [INST]")]);
}

#[test]
fn json_escapes_do_not_protect_markers_or_hidden_text() {
    let hidden = r"\udb40\udc41".repeat(11);
    assert_edits(
        json!({}),
        &[
            (r#"{"a":"\n\u003c|im_start|\u003eb[\/INST]"}"#, r#"{"a":"\nb"}"#),
            (r#""{\"a\":\"\\u003c|user|\\u003Eb\"}""#, r#""{\"a\":\"b\"}""#),
            (r#""C:\\\u003c|user|\u003e""#, r#""C:\\""#),
            (&format!("\"a{hidden}b\""), "\"ab\""),
        ],
    );
}
