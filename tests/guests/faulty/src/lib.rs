//! Injects the fault named by the event's first word or by the `at_load` setting.
#![expect(clippy::panic, reason = "a panic is one of the injected faults")]

use std::hint::black_box;
use std::sync::Mutex;
use std::time::Duration;

use varco_sdk::{
    Configure, Event, Finding, Pattern, Patterns, Result, Setup, Span, Verdict, policy, settings,
};

#[settings]
struct Settings {
    at_load: Option<String>,
    #[serde(default)]
    streams: bool,
}

struct FaultInjector {
    slow_patterns: Patterns,
}

static LAST_TEXT: Mutex<String> = Mutex::new(String::new());

impl Configure for FaultInjector {
    type Settings = Settings;

    fn configure(settings: Settings, setup: &mut Setup) -> Result<Self> {
        if settings.streams {
            let reach = vec![Pattern::Phrase("broken".into())];
            setup.stream(varco_sdk::Streaming { reach, ..Default::default() });
        }
        let injector = Self {
            slow_patterns: Patterns::new([Pattern::Regex(r"(?:[aé]?){2000}é\b".into())])?,
        };
        if let Some(fault) = settings.at_load {
            drop(check(&injector, &Event::input(fault))?);
        }
        Ok(injector)
    }
}

#[policy(layers = [Input], also = [ToolCall, ToolResult, Output])]
fn check(injector: &FaultInjector, event: &Event) -> Result<Verdict> {
    let text = event.text();
    let previous_text =
        std::mem::replace(&mut *LAST_TEXT.lock().map_err(|_| "poisoned")?, text.into());
    let allow = Verdict::allow();
    Ok(match text.split(' ').next().unwrap_or_default() {
        "spin" => loop {
            black_box(());
        },
        "sleep" => run_then_allow(|| std::thread::sleep(Duration::from_secs(3600))),
        "search" => run_then_allow(|| injector.slow_patterns.find_in(&"é".repeat(2_000_000))),
        "compile" => run_then_allow(|| Patterns::new([Pattern::Phrase("late".into())])),
        "compile-many" => loop {
            Patterns::new([Pattern::Phrase("again".into())])?;
        },
        "hog" => loop {
            black_box(vec![1_u8; 1 << 20].leak());
        },
        "speckle" => run_then_allow(|| [1_u8, 0].repeat(9 << 20).leak()),
        "use-10-mb" => run_then_allow(|| vec![1_u8; 10 << 20]),
        "recurse" => run_then_allow(|| overflow_native_stack(black_box(0))),
        "recurse-on-own-stack" => run_then_allow(|| recurse_on_shadow_stack(0)),
        "panic" => panic!("cannot cope with {text}"),
        "exit" => std::process::exit(0),
        "fail" => return Err("no verdict today".into()),
        "print" => run_then_allow(|| println!("printed")),
        "chatter" => {
            for _ in 0..2000 {
                varco_sdk::log("x".repeat(100));
                println!("{}", "y".repeat(100));
            }
            if text.ends_with("fail") {
                return Err("failed after writing output".into());
            } else {
                allow
            }
        }
        "past-the-end" => allow.replace(0..text.len() + 1, ""),
        "backwards" => allow.replace(Span { text: 0, start: 2, end: 1 }, ""),
        "other-text" => allow.finding(Finding::new("x").at(Span { text: 1, start: 0, end: 0 })),
        "édit-inside" => allow.replace(1..2, ""),
        "é-find-inside" => allow.finding(Finding::new("x").at(0..1)),
        "huge-reply" => allow.replace(0..1, "x".repeat(20 << 20)),
        "clumsy-block" => Verdict::block("no").replace(0..999, ""),
        "long-reason" => Verdict::flag("x".repeat(100_000)),
        "many-labels" => {
            (0..1000).fold(allow, |verdict, index| verdict.label(index.to_string(), ""))
        }
        _ if text.ends_with("arrived broken") => Verdict::hold("broken"),
        "grow" => allow.replace(text.len()..text.len(), " !"),
        "remember" if !previous_text.is_empty() => Verdict::block(previous_text),
        "look-around" => {
            let is_accessible = [
                std::env::vars().next().is_some(),
                std::fs::read_dir("/").is_ok(),
                std::fs::read_dir(".").is_ok(),
                std::net::TcpListener::bind("127.0.0.1:0").is_ok(),
            ];
            Verdict::flag(format!("{is_accessible:?}"))
        }
        _ => allow,
    })
}

fn run_then_allow<T>(operation: impl FnOnce() -> T) -> Verdict {
    black_box(operation());
    Verdict::allow()
}

/// Takes the address of no local, so its frames are only on the native stack.
fn overflow_native_stack(depth: usize) -> usize {
    if depth < usize::MAX { overflow_native_stack(depth + 1).rotate_left(1) ^ depth } else { depth }
}

/// Takes the address of a large local, so its frames are on the shadow stack in linear memory.
fn recurse_on_shadow_stack(depth: u8) -> u8 {
    let frame = black_box([depth; 4096]);
    if black_box(true) {
        recurse_on_shadow_stack(depth.wrapping_add(1)) ^ black_box(&frame)[0]
    } else {
        depth
    }
}
