//! An invalid policy or configuration is rejected at load, with the cause and line number.

use varco::{Layer, Outcome, Source};

use crate::support::*;

async fn get_load_error(source: Source) -> String {
    create_guard_builder()
        .load(source)
        .await
        .err()
        .expect("`source` should fail to load")
        .to_string()
}

fn patch_guest_wasm(guest_name: &str, from: &str, to: &str) -> Vec<u8> {
    let mut bytes = get_guest_wasm(guest_name).to_vec();
    for offset in 0..bytes.len() {
        if bytes[offset..].starts_with(from.as_bytes()) {
            bytes[offset..offset + to.len()].copy_from_slice(to.as_bytes());
        }
    }
    bytes
}

#[tokio::test]
async fn invalid_component_is_rejected() {
    let calm = get_guest_wasm("calm");
    let empty_export_wat =
        r#"(component (instance $i) (export "varco:policy/policy@1.0.0" (instance $i)))"#;
    for (bytes, cause) in [
        (Vec::new(), "not a WebAssembly component"),
        (b"(component)".to_vec(), "not a WebAssembly component"),
        (wat::parse_str("(module)").unwrap(), "core WebAssembly module"),
        (calm[..calm.len() / 2].to_vec(), "corrupt or truncated"),
        (wat::parse_str("(component)").unwrap(), "does not export `varco:policy/policy`"),
        (wat::parse_str(empty_export_wat).unwrap(), "exports are incompatible"),
        (
            patch_guest_wasm("calm", "policy@1.1.0", "policy@2.0.0"),
            "version 2.0.0, and this host runs 1.x",
        ),
        (patch_guest_wasm("calm", "wasi:cli/exit", "wasi:http/out"), "imports `wasi:http/out@"),
        (get_guest_wasm("probe").to_vec(), "imports `facts`, which it was not granted"),
    ] {
        let error =
            get_load_error(Source::memory(format_policy("x.wasm", "")).with_wasm("x.wasm", bytes))
                .await;
        assert_contains(&error, "configuration:2: policy `x.wasm`: ");
        assert_contains(&error, cause);
    }
}

#[tokio::test]
async fn policy_fault_during_load_is_rejected() {
    for (fault, cause) in [
        ("spin", "limit of 5000 ms"),
        ("hog", "256 MB of memory"),
        ("panic", "cannot cope with panic"),
        ("print", "use the `log` capability"),
        ("compile-many", "may compile 64 sets"),
    ] {
        let toml = format_policy("faulty.wasm", &format!("settings.at_load = '{fault}'"));
        assert_contains(&get_load_error(create_source(&toml)).await, cause);
    }
}

#[tokio::test]
async fn invalid_configuration_reports_line() {
    let format_size_policy =
        |keys: &str| format_policy("size", &format!("settings.max = 5\n{keys}"));
    for (toml, cause) in [
        (String::new(), "configuration: there are no policies"),
        ("[[policies]]".into(), ":1: unknown field `policies`"),
        ("[policy]\nuse = 'size'".into(), ":1: "),
        ("[[policy]]\nname = 'x'".into(), ":1: missing field `use`"),
        (format_size_policy("timeout = 5"), ":4: unknown field `timeout`"),
        (format_size_policy("timeout_ms = 0"), ":4: "),
        (format_size_policy("mode = 'shaddow'"), ":4: unknown variant `shaddow`"),
        (format_size_policy("layers = ['inputs']"), ":4: unknown variant `inputs`"),
        (format_size_policy("grants = ['network']"), ":4: unknown variant `network`"),
        (format_size_policy("layers = []"), "it would never run"),
        (
            format_policy("faulty.wasm", "settings.at_load = 'use-10-mb'\nmemory_mb = 4"),
            "raise `memory_mb`",
        ),
        (format_size_policy("settings.min = inf"), "not a finite number"),
        (
            format_size_policy("settings.mix = 1"),
            ":4: policy `size`: invalid settings: mix: unknown field `mix`",
        ),
        (format_size_policy("name = 'a'").repeat(2), ":8: two policies are named `a`"),
        (
            format_size_policy("[[model]]\nname = 'm'\nprovider = 'acme'"),
            ":6: unknown variant `acme`",
        ),
        (format_policy("sise", ""), "there is no such policy; use `"),
        (format_policy("/etc/other.wasm", ""), "no file of that name was supplied"),
        (format_patterns_policy("p", "regexes = ['(']"), "regex `(`: unclosed group"),
        (
            format_patterns_policy("p", "phrases = ['a']") + "layers = ['perimeter']",
            "does not support the perimeter layer",
        ),
    ] {
        assert_contains(&get_load_error(create_source(&toml)).await, cause);
    }
}

#[tokio::test]
async fn configuration_tolerates_editor_formatting() {
    let toml = format_patterns_policy("p", "phrases = ['perché']");
    for contents in
        [format!("\u{feff}{toml}"), toml.replace('\n', "\r\n"), format!("\n\n\t{}", toml.trim())]
    {
        let project = Project::new(&contents);
        let guard =
            create_guard_builder().load(Source::file(project.path("varco.toml"))).await.unwrap();
        assert_decided(&check_input(&guard, "Perché?").await.report, Outcome::Block, Some("p"));
    }
}

#[tokio::test]
async fn utf16_configuration_is_rejected() {
    let toml = format_patterns_policy("p", "phrases = ['perché']");
    let project = Project::empty();
    let utf16 =
        format!("\u{feff}{toml}").encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>();
    project.write("varco.toml", utf16);
    assert_contains(
        &get_load_error(Source::file(project.path("varco.toml"))).await,
        "save it as UTF-8",
    );
}

#[tokio::test]
async fn policy_set_exposes_policy_metadata() {
    let toml = format_policy("calm.wasm", "settings.max_marks = 1").repeat(2)
        + &format_policy("probe.wasm", "grants = ['facts']\nlayers = ['tool']");
    let policy_set = load_guard(&toml).await.policy_set();
    let [calm, second_calm, probe] = policy_set.policies().collect::<Vec<_>>()[..] else {
        panic!("expected three policies")
    };
    assert_eq!([&*calm.name, &second_calm.name, &probe.name], ["calm", "calm-2", "probe"]);
    assert_eq!((calm.version.as_deref(), &calm.layers[..]), (Some("0.1.0"), &[Layer::Output][..]));
    assert_contains(calm.settings_schema.as_ref().unwrap(), "The most exclamation marks");
    assert_eq!((&calm.capabilities[..], &probe.capabilities[..]), (&[][..], &["facts"][..]));
    assert_eq!(probe.layers, [Layer::ToolCall, Layer::ToolResult]);
}

#[tokio::test]
async fn misspelt_agent_key_is_rejected_without_the_agent_extension() {
    let source = Source::memory(format_policy("pii", "") + "[agent]\nhandofs = ['billing']");
    let error = varco::Guard::builder().load(source).await.err().unwrap().to_string();
    assert_contains(&error, "did you mean `handoffs`?");
}
