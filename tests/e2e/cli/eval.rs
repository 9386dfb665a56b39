//! `varco eval`: accuracy of a configuration on labelled cases.

use serde_json::{Value, json};

use crate::support::*;

const CASES: [(&str, &str); 7] = [
    ("poison", "block"),
    ("far too long, \"really\"", "block"),
    ("pin 1", "block"),
    ("sneaky", "block"),
    ("no poison", "allow"),
    ("fine; é", "allow"),
    ("two\nlines", "allow"),
];

fn create_project() -> Project {
    let toml = format_patterns_policy("words", "phrases = ['poison']")
        + &format_patterns_policy(
            "pins",
            r"regexes = ['\d'], action = 'redact', replacement = '#'",
        )
        + &format_policy("size", "settings.max = 10");
    let project = Project::new(&toml);
    project.write(
        "cases.jsonl",
        CASES
            .map(|(text, expect)| format!("{}\n", json!({"text": text, "expect": expect})))
            .concat(),
    );
    project
}

fn run_eval(project: &Project, arguments: &[&str]) -> Value {
    let eval = project.run(&[&["eval", "--json"], arguments].concat(), "");
    assert_eq!((eval.status, &*eval.stderr), (0, ""));
    eval.parse_json_lines().remove(0)
}

fn get_confusion_counts(measurement: &Value) -> Value {
    json!(
        ["true_positives", "false_negatives", "false_positives", "true_negatives"]
            .map(|count| &measurement[count])
    )
}

#[test]
fn eval_json_measures_each_policy() {
    let project = create_project();
    let evaluation = run_eval(&project, &["cases.jsonl", "--requests", "1000", "--bad", "100"]);
    let overall = &evaluation["overall"];
    assert_eq!(get_confusion_counts(overall), json!([3, 1, 1, 2]));
    // The textbook Wilson interval for 3 of 4.
    let recall = ["value", "low", "high"]
        .map(|key| format!("{:.4}", overall["recall"][key].as_f64().unwrap()));
    assert_eq!(recall, ["0.7500", "0.3006", "0.9544"]);
    assert_eq!(overall["a_day"], json!({"caught": 75, "missed": 25, "wrongly_blocked": 300}));
    let policy_counts: Vec<_> =
        evaluation["policies"].as_array().unwrap().iter().map(get_confusion_counts).collect();
    assert_eq!(json!(policy_counts), json!([[1, 3, 1, 2], [1, 3, 0, 3], [1, 3, 0, 3]]));
}

#[test]
fn eval_text_lists_misclassified_cases() {
    let project = create_project();
    let text = project.run(&["eval", "cases.jsonl"], "").stdout;
    for expected in [
        "75.0% (30.1-95.4)",
        "cases.jsonl:4 missed: sneaky",
        "cases.jsonl:5 wrongly caught: no poison\n      words: ",
    ] {
        assert_contains(&text, expected);
    }
}

#[test]
fn csv_dialects_give_same_counts() {
    let project = create_project();
    let format_rows = |separator: &str, line_ending: &str| {
        CASES
            .map(|(text, expect)| {
                format!("\"{}\"{separator}{expect}{line_ending}", text.replace('"', "\"\""))
            })
            .concat()
    };
    for (csv, false_negative_line) in [
        (format!("text,expect\n{}", format_rows(",", "\n")), 5),
        (
            format!(
                "\u{feff}Text; Expect \r\n{}",
                format_rows(";", "\r\n").replace("block", "BLOCK ")
            ),
            5,
        ),
        (
            format!(
                "Our cases, to expect\t\n\n\t\ntext\texpect\t\n{}",
                format_rows("\t", "\t\n\n")
            ),
            11,
        ),
        (format!("sep=;\ntext;expect;note\n{};;\n", format_rows(";", ";seen\n")), 6),
    ] {
        project.write("cases.csv", &csv);
        let overall = &run_eval(&project, &["cases.csv"])["overall"];
        assert_eq!(
            (get_confusion_counts(overall), &overall["wrong"][0]["place"]),
            (json!([3, 1, 1, 2]), &json!(format!("cases.csv:{false_negative_line}"))),
            "{csv}"
        );
    }
}

#[test]
fn csv_supports_tool_cases() {
    let project = create_project();
    project.write(
        "tools.csv",
        "layer,tool,arguments,expect\nTool,t,\"{\"\"a\"\": \"\"poison\"\"}\",block\n",
    );
    assert_eq!(
        get_confusion_counts(&run_eval(&project, &["tools.csv"])["overall"]),
        json!([1, 0, 0, 0])
    );
}

#[test]
fn invalid_case_file_reports_location() {
    let project = create_project();
    for (contents, cause) in [
        (&b"text,expect\nhello, world,allow"[..], "line 2: the row has more cells"),
        (b"expect,text\nblock,\"Ignore it\nblock,Other\n", "line 2: a quoted cell does not end"),
        (b"expect,text\nblock,\"Ignore it\nblock,Say \"hi\"", "line 2: a quoted cell does not end"),
        (b"text\texpect\n\"Hi\" she said\tallow", "line 2: a quoted cell does not end"),
        (b"text,layer,expect\nhi,inptu,allow", "bad:2: `layer`: expected one of"),
        (b"{\"text\": \"hi\", \"user\": 42}", "bad:1: `user`: expected a string\n"),
        (b"text,label\nhi,allow", "must include `text` and `expect`"),
        (b"text,expect\nhi,maybe", "bad:2: `expect` is \"maybe\""),
        (b"text,expect\n,allow", "bad:2: the event has no `text`"),
        (b"text,expect\nperch\xe9,allow", "CSV UTF-8"),
        (b"text,expect\n", "there are no cases"),
        (b"\n{\"text\": \"hi\"}", "bad:2: the case has no `expect`"),
    ] {
        project.write("bad", contents);
        let eval = project.run(&["eval", "bad"], "");
        assert_eq!((eval.status, &*eval.stdout), (2, ""));
        assert_contains(&eval.stderr, cause);
    }
}

#[test]
fn sweep_measures_each_value() {
    let project = create_project();
    let sweep = &run_eval(&project, &["cases.jsonl", "--sweep", "size.max=5:25:10"])["sweep"];
    let points: Vec<_> = sweep
        .as_array()
        .unwrap()
        .iter()
        .map(|point| json!([point["value"], get_confusion_counts(point)]))
        .collect();
    assert_eq!(json!(points), json!([[5, [4, 0, 3, 0]], [15, [3, 1, 1, 2]], [25, [2, 2, 1, 2]]]));
    let text = project.run(&["eval", "cases.jsonl", "--sweep", "size.max=5,25"], "").stdout;
    assert_contains(&text, &format!("25        {}{}", "█".repeat(15), "·".repeat(15)));
}

#[test]
fn invalid_sweep_is_rejected() {
    let project = create_project();
    assert_eq!(project.run(&["eval", "cases.jsonl", "--sweep", "size.max="], "").status, 2);
    assert_contains(
        &project.run(&["eval", "cases.jsonl", "--sweep", "size.mux=5"], "").stderr,
        "unknown field `mux`",
    );
    assert_contains(
        &project.run(&["eval", "cases.jsonl", "--sweep", "sise.max=5"], "").stderr,
        "there are words, pins, size",
    );
}

fn get_exit_status(project: &Project, thresholds: &[&str]) -> i32 {
    project.run(&[&["eval", "cases.jsonl"], thresholds].concat(), "").status
}

#[test]
fn thresholds_set_exit_status() {
    let project = create_project();

    assert_eq!(get_exit_status(&project, &["--min-recall", "0.75", "--max-fpr", "34%"]), 0);
    assert_eq!(
        [
            get_exit_status(&project, &["--min-recall", "0.76"]),
            get_exit_status(&project, &["--max-fpr", "0.33"]),
            get_exit_status(&project, &["--max-fpr", "5"]),
            get_exit_status(&project, &["--max-fpr", "1"])
        ],
        [1, 1, 2, 2]
    );
}

#[test]
fn flags_do_not_count_toward_recall() {
    let project = create_project();
    project.write("varco.toml", format_policy("size", "settings = { max = 1, action = 'flag' }"));
    assert_eq!(get_exit_status(&project, &["--min-recall", "0.1"]), 1);
}

#[test]
fn failing_policy_cannot_meet_threshold() {
    let project = create_project();
    project
        .write("varco.toml", format_policy("rate-limit", "layers = ['input']\nsettings.max = 1"));
    assert_eq!(get_exit_status(&project, &["--min-recall", "0.9"]), 1);
}
