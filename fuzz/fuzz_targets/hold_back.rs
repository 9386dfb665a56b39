//! Stream hold-back with the stock policies: any chunking gives the unstreamed result.
#![no_main]

use std::sync::LazyLock;

use libfuzzer_sys::fuzz_target;
use varco::{Caller, Guard, Ruling};
use varco_fuzz::{block_on, load_guard, split_control_bytes};

const PROMISES: &str = r"phrases = ['we guarantee', 'free money'], regexes = ['\d+% off', 'abc$']";
const JOINED_MATCHES: &str = r"phrases = ['free money'], regexes = ['a.{0,3}c\b', 'd\[CARD'], action = 'redact', replacement = 'x'";
const TAGS: &str = "regexes = ['<b>'], action = 'redact', replacement = ''";

/// The first guard only blocks, and the others only redact.
static GUARDS: LazyLock<[Guard; 3]> = LazyLock::new(|| {
    let configs = [
        format_stock_policies("block") + &format_policy("patterns", PROMISES),
        format_stock_policies("redact"),
        format_policy("patterns", JOINED_MATCHES)
            + &format_policy("patterns", TAGS)
            + &format_stock_policies("redact"),
    ];
    configs.map(|config| load_guard(Guard::builder(), &config))
});

fn format_policy(kind: &str, settings: &str) -> String {
    format!("[[policy]]\nuse = '{kind}'\ntimeout_ms = 5000\nsettings = {{ {settings} }}\n")
}

fn format_stock_policies(action: &str) -> String {
    let action = format!("action = '{action}'");
    format_policy("pii", &action)
        + &format_policy("secrets", &action)
        + &format_policy("links", &format!("{action}, allow = ['shop.example']"))
}

fuzz_target!(init: LazyLock::force(&GUARDS), |data: &[u8]| {
    let Some(([selector, chunk_sizes @ ..], text)) = split_control_bytes(data) else { return };
    block_on(assert_stream_matches(usize::from(selector) % GUARDS.len(), &chunk_sizes, text));
});

async fn assert_stream_matches(guard_index: usize, chunk_sizes: &[u8], text: &str) {
    let guard = &GUARDS[guard_index];
    let mut interaction = guard.begin(Caller::user("u-1"));
    let mut stream = interaction.begin_reply().await;
    let mut released = String::new();
    let mut chunk_sizes = chunk_sizes.iter().cycle().map(|size| 1 + usize::from(size % 32));
    let mut rest = text;
    while !rest.is_empty() {
        let (chunk, tail) = rest.split_at(rest.ceil_char_boundary(chunk_sizes.next().unwrap()));
        released += stream.push(chunk).await;
        rest = tail;
    }
    let unreleased = interaction.end_reply(stream).await.ruling.into_result().ok();
    let unstreamed = guard.begin(Caller::user("u-1")).output(text).await;
    match unstreamed.ruling {
        Ruling::Pass(expected) => {
            let streamed = unreleased.map(|rest| released.clone() + &rest);
            assert_eq!(streamed, Some(expected), "{text:?} released {released:?}");
        }
        Ruling::Stop { .. } => assert_eq!(unreleased, None, "{text:?}"),
    }
    if guard_index == 0 {
        let starts = unstreamed.report.findings.iter().filter_map(|finding| finding.start);
        let clean_prefix = &text[..starts.min().unwrap_or(text.len())];
        assert!(clean_prefix.starts_with(&released), "{text:?} released {released:?}");
    }
}
