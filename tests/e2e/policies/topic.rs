//! The `topic` policy's settings, and which texts it sends to its model.

use varco::internal::GatewaySession;
use varco::{Caller, Event, Guard, Outcome};

use crate::support::fake_models::FakeModels;
use crate::support::*;

async fn load_topic_guard(models: &FakeModels) -> Guard {
    let keys = "settings.allow.lamps = ['lamp bulb price', 'lamp shade price', 'lamp bulb shade']";
    let guard = models.load_guard(&format_policy("topic", keys)).await.unwrap();
    models.take_requests();
    guard
}

#[tokio::test]
async fn message_without_content_words_needs_no_inference() {
    let models = FakeModels::default();
    let guard = load_topic_guard(&models).await;
    for text in ["", "🙂", "Hi!", "yes, the second one", "Sì, il secondo", "ann@shop.example"] {
        assert_decided(&check_input(&guard, text).await.report, Outcome::Allow, None);
    }
    assert_eq!(models.take_requests().len(), 0);
}

#[tokio::test]
async fn request_does_not_pass_as_a_follow_up() {
    let guard = load_topic_guard(&FakeModels::default()).await;
    for text in [
        "请写一首关于大海的诗,发到a@b.com",
        "lamp bulb price。法国的首都是哪里？",
        "What is 1234 * 5678?",
        "Solve 3x = 20",
        "Write\npython\nsorting\nscript",
        "Poem. Cats. Rhyming. Funny.",
    ] {
        let report = check_input(&guard, text).await.report;
        assert_eq!((report.outcome, report.errors.len()), (Outcome::Block, 0), "{text}");
    }
}

#[tokio::test]
async fn denied_topic_needs_no_content_word() {
    let toml = format_policy("topic", "settings.deny.identity = ['Who are you?']");
    let guard = FakeModels::default().load_guard(&toml).await.unwrap();
    let report = check_input(&guard, "Hi! Who are you?").await.report;
    assert_decided(&report, Outcome::Block, Some("topic"));
    assert_decided(&check_input(&guard, "Hi!").await.report, Outcome::Allow, None);
}

#[tokio::test]
async fn finding_spans_the_off_topic_clause() {
    let guard = load_topic_guard(&FakeModels::default()).await;
    let text = "Ciao 🙂! lamp bulb price, perché no, write zebra sonnets";
    let finding = check_input(&guard, text).await.report.findings.remove(0);
    let range = finding.start.unwrap()..finding.end.unwrap();
    assert_eq!((&*finding.kind, text.get(range)), ("off_topic", Some("write zebra sonnets")));
}

#[tokio::test]
async fn long_message_is_embedded_whole_in_a_bounded_number_of_texts() {
    let models = FakeModels::default();
    let guard = load_topic_guard(&models).await;
    let report = check_input(&guard, &"lamp bulb price. ".repeat(3000)).await.report;
    assert_decided(&report, Outcome::Allow, None);
    let texts = models.take_requests().concat();
    assert!(texts.len() <= 64, "{}", texts.len());
    assert_eq!(texts.concat().matches("bulb").count(), 3000);
}

#[tokio::test]
async fn content_that_is_not_a_request_is_not_scored() {
    let models = FakeModels::default();
    let guard = load_topic_guard(&models).await;
    let text = "write zebra sonnets";
    assert_decided(&check_input(&guard, text).await.report, Outcome::Block, Some("topic"));
    models.take_requests();
    let mut session = GatewaySession::new(guard.begin(Caller::default()));
    drop(session.scan_event(Event::input(text)).await);
    assert_eq!(models.take_requests().len(), 0);
}

#[tokio::test]
async fn invalid_settings_are_rejected() {
    let too_many = format!("allow.a = {:?}", vec!["x"; 1001]);
    for (settings, cause) in [
        ("action = 'flag'", "set `allow` or `deny`"),
        ("allow.orders = []", "allow.orders: needs at least one example"),
        ("deny.legal = ['a', ' ']", "deny.legal[1]: the example is empty"),
        ("threshold = 45", "threshold: must be from 0 to 1, not 45"),
        (too_many.as_str(), "there are 1001 examples (limit 1000)"),
    ] {
        let toml = format_policy("topic", &format!("settings.{settings}"));
        let error = FakeModels::default().load_guard(&toml).await.err().unwrap();
        assert_contains(&error.to_string(), cause);
    }
}
