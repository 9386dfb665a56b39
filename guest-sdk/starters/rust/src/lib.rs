use varco_sdk::{Event, Verdict, policy, settings};

#[settings]
struct Settings {
    /// The names that a reply must not have.
    rivals: Vec<String>,
    /// Whether to block such a reply, and not edit it.
    #[serde(default)]
    block: bool,
}

#[policy(layers = [Output])]
fn check(settings: &Settings, event: &Event) -> Verdict {
    let mut verdict = Verdict::allow();
    for rival in settings.rivals.iter().filter(|rival| !rival.is_empty()) {
        for (start, name) in event.text().match_indices(rival) {
            if settings.block {
                return Verdict::block("the reply names a rival");
            }
            verdict = verdict.replace(start..start + name.len(), "another shop");
        }
    }
    verdict
}

#[test]
fn a_rival_is_replaced() {
    let settings = Settings { rivals: vec!["Acme".into()], block: false };
    assert_eq!(check(&settings, &Event::output("Try Acme")).edits[0].span, (4..8).into());
}
