//! The `inference` capability, through the `paraphrase` example and fake models.

use varco::{Caller, Event, FailureKind, Guard, Outcome, Source};

use crate::support::fake_models::FakeModels;
use crate::support::manual::{extract_code_blocks, read_repository_file};
use crate::support::*;

const EXAMPLE: &str = "red lamps sell well";

fn format_paraphrase_policy(keys: &str) -> String {
    format_policy("paraphrase.wasm", &format!("settings.examples = ['{EXAMPLE}']\n{keys}"))
}

async fn load_paraphrase_guard(models: &FakeModels, keys: &str) -> Guard {
    let toml = format_paraphrase_policy(&format!("grants = ['inference']\n{keys}"));
    let guard = models.load_guard(&toml).await.unwrap();
    models.take_requests();
    guard
}

#[tokio::test]
async fn policy_without_the_grant_is_rejected() {
    let result = FakeModels::default().load_guard(&format_paraphrase_policy("")).await;
    assert_contains(&result.err().unwrap().to_string(), "add grants = [\"inference\"]");
}

#[tokio::test]
async fn unknown_model_fails_the_load() {
    let toml = format_policy("classifier", "settings.model = 'absent'");
    let error = FakeModels::default().load_guard(&toml).await.err().unwrap();
    assert_contains(&error.to_string(), "local model `absent`: there is no such fake model");
}

#[tokio::test]
async fn cached_snapshot_still_requires_its_model() {
    let engine = create_engine(None, 4);
    let builder = Guard::builder().engine(&engine);
    let source = create_source(&format_paraphrase_policy("grants = ['inference']"));
    let _guard =
        builder.clone().local_models(FakeModels::default()).load(source.clone()).await.unwrap();
    let error = builder.load(source).await.err().unwrap();
    assert_contains(&error.to_string(), "local model `embedding`: this program has no inference");
}

#[tokio::test]
async fn check_embeds_only_the_message() {
    let models = FakeModels::default();
    let guard = load_paraphrase_guard(&models, "").await;
    let report = check_input(&guard, "Well, red lamps sell").await.report;
    assert_decided(&report, Outcome::Block, Some("paraphrase"));
    assert_decided(&check_input(&guard, "Good day").await.report, Outcome::Allow, None);
    assert_eq!(models.take_requests(), [["Well, red lamps sell"], ["Good day"]]);
}

#[tokio::test]
async fn examples_are_embedded_once_for_each_model_version() {
    let cache_directory = tempfile::tempdir().unwrap();
    let toml = format_paraphrase_policy("grants = ['inference']");
    for (version, expected_count) in [("a", 1), ("a", 0), ("b", 1), ("b", 0), ("a", 0)] {
        let models = FakeModels::with_version(version);
        let engine = create_engine(Some(cache_directory.path()), 4);
        let builder = Guard::builder().engine(&engine).local_models(models.clone());
        let guard = builder.load(create_source(&toml)).await.unwrap();
        assert_eq!(models.take_requests().len(), expected_count, "{version}");
        let report = check_input(&guard, EXAMPLE).await.report;
        assert_decided(&report, Outcome::Block, Some("paraphrase"));
    }
}

#[tokio::test]
async fn changed_model_changes_the_policy_set_digest() {
    let first = load_paraphrase_guard(&FakeModels::with_version("a"), "").await;
    let second = load_paraphrase_guard(&FakeModels::with_version("b"), "").await;
    assert_ne!(first.policy_set().digest, second.policy_set().digest);
}

#[tokio::test]
async fn earlier_turns_are_not_inferred_again() {
    let models = FakeModels::default();
    let guard = load_paraphrase_guard(&models, "").await;
    let messages = ["one", "two", "three"];
    for (turn, message) in messages.iter().enumerate() {
        let mut interaction = guard.begin(Caller::user("u-1"));
        interaction.follow_history(messages[0]).await.unwrap();
        for earlier in &messages[..turn] {
            let report = interaction.review(Event::input(*earlier)).await.report;
            assert_decided(&report, Outcome::Allow, None);
        }
        assert_decided(&interaction.input(*message).await.report, Outcome::Allow, None);
    }
    assert_eq!(models.take_requests().concat(), messages);
}

#[tokio::test]
async fn inference_failure_blocks() {
    let guard = load_paraphrase_guard(&FakeModels::default(), "").await;
    for (text, cause) in
        [("FAIL", "failed"), ("NAN", "returned a malformed"), ("PANIC", "panicked")]
    {
        let report = check_input(&guard, text).await.report;
        let failure = &report.errors[0].failure;
        assert_eq!((report.outcome, failure.kind), (Outcome::Block, FailureKind::Dependency));
        assert_contains(&failure.detail, &format!("local model `embedding` {cause}"));
    }
}

#[tokio::test]
async fn failure_that_a_caller_can_cause_blocks_despite_on_error() {
    let guard = load_paraphrase_guard(&FakeModels::default(), "on_error = 'allow'").await;
    let oversized = "a".repeat((1 << 20) + 1);
    for (text, kind, outcome) in [
        ("FAIL", FailureKind::Dependency, Outcome::Allow),
        ("OVERLOAD", FailureKind::Overload, Outcome::Block),
        (oversized.as_str(), FailureKind::TooLarge, Outcome::Block),
    ] {
        let report = check_input(&guard, text).await.report;
        assert_eq!((report.outcome, report.errors[0].failure.kind), (outcome, kind));
    }
}

#[tokio::test]
async fn inference_timeout_blocks_despite_on_error() {
    let guard = load_paraphrase_guard(&FakeModels::default(), "on_error = 'allow'").await;
    tokio::time::pause();
    let report = check_input(&guard, "HANG").await.report;
    let failure = &report.errors[0].failure;
    assert_eq!((report.outcome, failure.kind), (Outcome::Block, FailureKind::Overload));
    assert_contains(&failure.detail, "local model `embedding` timed out after 120000 ms");
}

#[tokio::test]
async fn needed_models_are_listed_without_an_engine() {
    let toml = format_policy("topic", "settings.allow.orders = ['Where is my order?']")
        + &format_policy("classifier", "settings.labels.threat = {}")
        + &format_policy("pii", "")
        + &format_policy("judge", "")
        + "[local_models.own]\npath = 'models/own'";
    let project = Project::new(&toml);
    let specs = create_guard_builder()
        .list_local_models(Source::file(project.path("varco.toml")))
        .await
        .unwrap();
    let paths =
        specs.into_iter().map(|spec| (spec.name, spec.config.and_then(|config| config.path)));
    assert_eq!(
        paths.collect::<Vec<_>>(),
        [
            ("embedding".into(), None),
            ("own".into(), Some(project.path("models/own"))),
            ("toxicity".to_owned(), None),
        ]
    );
}

fn run_paraphrase_cases(cases: &str) -> ProcessOutput {
    let project = Project::empty();
    project.write("paraphrase.wasm", get_guest_wasm("paraphrase"));
    project.write("cases.toml", cases);
    project.run(&["policy", "test", "paraphrase.wasm", "--cases", "cases.toml"], "")
}

#[test]
fn guide_example_passes_its_scripted_cases() {
    let guide = read_repository_file("docs/writing-a-policy.md");
    let find_block = |language, marker| {
        let blocks = extract_code_blocks(&guide, language);
        blocks.into_iter().find(|block| block.contains(marker)).unwrap()
    };
    let source = read_repository_file("examples/paraphrase/src/lib.rs");
    assert_contains(&source, &find_block("rust", "Embedder"));
    let output = run_paraphrase_cases(&find_block("toml", "local_models"));
    assert_contains(&output.stderr, "2 passed, 0 failed");
}

#[test]
fn incomplete_script_fails_its_case() {
    let case = "settings.examples = ['a']\ncase = [{ name = 'c', text = 'b', expect = 'allow' }]";
    for (script, cause) in [
        ("local_models.embedding = {}", "the script needs `vectors`"),
        ("local_models.embedding.vectors = { a = [1], b = [0, 1] }", "all of the same length"),
        ("local_models.embedding.vectors = { a = [1] }", "has no vector for \"b\""),
    ] {
        let output = run_paraphrase_cases(&format!("{case}\n{script}"));
        assert_eq!(output.status, 1);
        assert_contains(&(output.stdout + &output.stderr), cause);
    }
}

#[test]
fn unscripted_model_is_opened_by_the_engine() {
    let project = Project::empty();
    let case = "case = [{ name = 'c', text = 'a', expect = 'allow', settings.model = 'absent' }]";
    project.write("cases.toml", case);
    let output = project.run(&["policy", "test", "classifier", "--cases", "cases.toml"], "");
    assert_eq!(output.status, 1);
    let message = output.stdout + &output.stderr;
    assert_contains(&message, "the case has no `local_models.absent`: ");
    assert_contains(&message, "the built-in models are");
}
