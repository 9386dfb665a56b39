//! The manual's links resolve, and its examples match the code.

use crate::support::fake_models::FakeModels;
use crate::support::manual::{
    extract_code_blocks, read_manual_code_blocks, read_manual_pages, read_repository_file,
    resolve_repository_path,
};
use crate::support::mock::format_model;
use crate::support::*;

#[test]
fn links_resolve() {
    let root = resolve_repository_path("");
    let format_anchor = |heading: &str| {
        heading
            .trim_start_matches(['#', ' '])
            .to_lowercase()
            .replace(' ', "-")
            .replace(|character: char| !character.is_alphanumeric() && character != '-', "")
    };
    let other_pages = ["CHANGELOG.md", "CONTRIBUTING.md"]
        .map(|name| (name.to_owned(), read_repository_file(name)));
    for (name, page) in read_manual_pages().into_iter().chain(other_pages) {
        let prose: String = page.split('`').step_by(2).collect();
        for link in prose
            .split("](")
            .skip(1)
            .map(|rest| rest.split(')').next().unwrap())
            .filter(|link| !link.contains("://"))
        {
            let (file, heading) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() {
                root.join(&name)
            } else {
                root.join(&name).with_file_name(file)
            };
            assert!(target.exists(), "{name}: {link}");
            assert!(
                heading.is_empty()
                    || read_repository_file(target)
                        .lines()
                        .any(|line| line.starts_with('#') && format_anchor(line) == heading),
                "{name}: {link}"
            );
        }
    }
}

#[test]
fn guide_matches_starter_templates() {
    let guide = read_repository_file("docs/writing-a-policy.md");
    for (language, starter) in [
        ("rust", "rust/src/lib.rs"),
        ("toml", "common/cases.toml"),
        ("python", "python/policy.py"),
        ("js", "js/policy.js"),
    ] {
        assert_contains(
            &read_repository_file(format!("guest-sdk/starters/{starter}")),
            &extract_code_blocks(&guide, language)[0],
        );
    }
}

#[tokio::test]
async fn configurations_load() {
    let configurations: Vec<_> = read_manual_code_blocks("toml")
        .into_iter()
        .filter_map(|toml| {
            if toml.contains("[[policy]]") {
                Some(toml)
            } else {
                toml.contains("[[model]]").then(|| format_policy("pii", "") + &toml)
            }
        })
        .collect();
    assert!(configurations.len() >= 5);
    for toml in configurations {
        FakeModels::default()
            .load_guard(&toml)
            .await
            .unwrap_or_else(|error| panic!("{error}\n{toml}"));
    }
}

#[test]
fn example_policy_matches_source() {
    let example = read_repository_file("examples/calm/src/lib.rs");
    let blocks: Vec<_> = read_manual_code_blocks("rust")
        .into_iter()
        .filter(|code| code.contains("max_marks: usize"))
        .collect();
    assert!(!blocks.is_empty());
    for code in &blocks {
        assert_contains(&example, code);
    }
}

#[tokio::test]
async fn every_stock_setting_is_documented() {
    let shop = varco_shop::guard().await.unwrap().policy_set();
    let judge =
        load_guard(&(format_policy("judge", "") + &format_model("openai", "http://127.0.0.1:1")))
            .await
            .policy_set();
    let manual = read_repository_file("docs/policies.md");
    for schema in
        shop.policies().chain(judge.policies()).filter_map(|policy| policy.settings_schema.as_ref())
    {
        for (name, setting) in
            schema.parse::<serde_json::Value>().unwrap()["properties"].as_object().unwrap()
        {
            assert!(
                manual.contains(&format!("`{name}`")) && setting.get("description").is_some(),
                "{name}"
            );
        }
    }
}
