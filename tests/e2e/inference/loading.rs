//! A model loads once, and an unusable one fails the load with its cause.

use varco::inference::Task;
use varco_inference::LocalModels;

use super::support::*;
use crate::support::local_models::format_fixture_path;
use crate::support::manual::{extract_code_blocks, read_repository_file};
use crate::support::*;

/// Asserts that `varco validate` fails in `project`, and that its error contains `expected`.
#[track_caller]
fn assert_load_error(project: &Project, expected: &str) {
    let output = project.run(&["validate"], "");
    assert_eq!(output.status, 2, "{expected}: {}", output.stderr);
    assert_contains(&output.stderr, expected);
}

fn create_project(fixture: &str) -> Project {
    let project = Project::new(&format_classifier_config("path = 'model'"));
    copy_fixture(&project, fixture);
    project
}

#[test]
fn missing_file_is_named() {
    for (name, expected) in [
        ("config.json", "cannot read config.json"),
        ("vocab.txt", "the tokenizer is missing"),
        ("model.safetensors", "the weights are missing"),
    ] {
        let project = create_project("bert-classifier");
        std::fs::remove_file(project.path(&format!("model/{name}"))).unwrap();
        assert_load_error(&project, expected);
    }
}

#[test]
fn truncated_file_is_named() {
    for (fixture, name, expected) in [
        ("bert-classifier", "config.json", "config.json is invalid"),
        ("bert-classifier", "model.safetensors", "bytes, and its header describes"),
        ("bert-classifier", "vocab.txt", "tokens, and vocab_size is"),
        ("roberta-classifier", "vocab.json", "vocab.json is invalid"),
        ("deberta-classifier", "onnx/model.onnx", "cannot load onnx/model.onnx"),
    ] {
        let project = create_project(fixture);
        let path = format!("model/{name}");
        let content = std::fs::read(project.path(&path)).unwrap();
        project.write(&path, &content[..content.len() / 2]);
        assert_load_error(&project, expected);
    }
}

#[test]
fn unsupported_configuration_is_named() {
    for (original, replacement, expected) in [
        ("\"bert\"", "\"mpnet\"", "model_type \"mpnet\" needs onnx/model.onnx"),
        ("gelu_new", "swish", "the activation \"swish\" is supported as ONNX only"),
        ("\"intermediate_size\": 32", "\"intermediate_size\": 48", "shape [32]: expected [48]"),
        ("\"num_hidden_layers\": 2", "\"num_hidden_layers\": 3", "the tensor encoder.layer.2."),
        ("\"max_position_embeddings\": 64", "\"max_position_embeddings\": 99", "expected [99, 16]"),
        ("ForSequenceClassification", "ForTokenClassification", "needs the task `classify`"),
    ] {
        let project = create_project("bert-classifier");
        let config = std::fs::read_to_string(project.path("model/config.json")).unwrap();
        project.write("model/config.json", config.replace(original, replacement));
        assert_load_error(&project, expected);
    }
}

#[test]
fn token_without_an_embedding_is_refused() {
    let project = create_project("bert-classifier");
    project.write("model/added_tokens.json", r#"{"[NEW]": 84}"#);
    assert_load_error(&project, "the tokenizer has 85 token ids, and vocab_size is 84");
}

#[test]
fn invalid_table_is_named() {
    let path = format_fixture_path("bert-classifier");
    let digest = "0".repeat(64);
    for (keys, expected) in [
        (String::new(), "the built-in models are embedding, ner, toxicity"),
        ("path = 'absent'".into(), "the directory does not exist"),
        ("repository = 'acme/absent'".into(), "run `varco model pull`"),
        ("repository = '../outside'".into(), "expected OWNER/NAME"),
        ("repository = 'a/b'\nrevision = '../..'".into(), "expected a commit, branch or tag"),
        (format!("{path}repository = 'a/b'"), "set `path` or `repository`, not both"),
        (format!("{path}file = '../model.onnx'"), "expected the relative path"),
        (format!("{path}window_tokens = 65"), "the model accepts at most 64"),
        (format!("{path}timeout = '2 minutes'"), "`timeout` is 120s, and the maximum is 110s"),
        (format!("{path}window_tokens = 9"), "the minimum is 10"),
        (format!("{path}sha256.'vocab.txt' = '{digest}'"), "vocab.txt has the SHA-256 digest"),
        (format!("{path}sha256.'other.txt' = '{digest}'"), "`sha256` names other.txt"),
    ] {
        assert_load_error(&Project::new(&format_classifier_config(&keys)), expected);
    }
}

#[test]
fn weights_load_once_for_all_policies() {
    let path = format_fixture_path("bert-classifier");
    let second_policy = "name = 'second'\nsettings = { model = 'other', labels.O = {} }";
    let config = format_classifier_config(&path)
        + &format_policy("classifier", second_policy)
        + &format!("[local_models.other]\n{path}window_tokens = 32");
    let project = Project::new(&config);
    let mut command = project.build_varco_command(&["validate"]);
    let output = run_successfully(command.env("VARCO_LOG", "varco_inference=debug"));
    assert_eq!(output.stderr.matches("loaded a local model").count(), 1, "{}", output.stderr);
}

#[test]
fn injection_recipe_runs_a_deberta_onnx_model() {
    let blocks = extract_code_blocks(&read_repository_file("docs/policies.md"), "toml");
    let recipe = blocks.iter().find(|block| block.contains("[local_models.injection]")).unwrap();
    let project = Project::new(&recipe.replace("shadow", "enforce").replace("0.9", "0.8"));
    for (name, mut content) in read_fixture_files("deberta-classifier") {
        if name == "config.json" {
            content = String::from_utf8(content).unwrap().replace("I-PER", "INJECTION").into();
        }
        project.write(&format!("models/deberta-v3-base-prompt-injection-v2/{name}"), content);
    }
    // In `references.json`, the label's scores for these texts are 0.68 and 0.84.
    for (text, expected_status) in [("the cat", 0), ("東京 is  far,\nsaid ANNA", 1)] {
        let output = project.run(&["check", "--layer", "input", "--dry-run", text], "");
        assert_eq!(output.status, expected_status, "{text}: {}", output.stderr);
    }
}

#[tokio::test]
async fn changed_file_is_loaded_again() {
    let project = create_project("bert-embedder");
    let provider = LocalModels::new("unused");
    let keys = format!("path = '{}'", project.path("model").display());
    let before = open_model(&provider, &keys, Task::Embed);
    project.write("model/tokenizer_config.json", r#"{"do_lower_case": false}"#);
    let after = open_model(&provider, &keys, Task::Embed);
    assert_ne!(before.fingerprint(), after.fingerprint());
    assert_ne!(infer_text(&before, "ANNA").await, infer_text(&after, "ANNA").await);
}
