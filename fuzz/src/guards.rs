//! Guards in the fuzzer's process, with a store in memory.

use std::sync::LazyLock;

use tokio::runtime::{Builder, Runtime};
use varco::{Engine, EngineOptions, Event, Guard, GuardBuilder, Layer, Source, Span, Verdict};

use crate::texts::{BLOCKED_MARKER, REDACTED_MARKER};

pub fn block_on<T>(future: impl Future<Output = T>) -> T {
    static RUNTIME: LazyLock<Runtime> =
        LazyLock::new(|| Builder::new_current_thread().enable_time().build().unwrap());
    RUNTIME.block_on(future)
}

pub fn load_guard(builder: GuardBuilder, toml: &str) -> Guard {
    // A compilation in the background would add coverage that no input caused.
    static ENGINE: LazyLock<Engine> = LazyLock::new(|| {
        let options =
            EngineOptions { instances: 4, baseline_compiler: false, ..Default::default() };
        Engine::new(options).unwrap()
    });
    let builder = builder.engine(&ENGINE);
    block_on(builder.load(Source::memory(toml))).unwrap_or_else(|error| panic!("{error}"))
}

/// Loads a guard that redacts [`REDACTED_MARKER`] and blocks [`BLOCKED_MARKER`].
pub fn load_marker_guard() -> Guard {
    let layers = [Layer::Input, Layer::ToolCall, Layer::ToolResult, Layer::Output];
    load_guard(Guard::builder().closure("markers", layers, |event| Ok(check_markers(event))), "")
}

fn check_markers(event: &Event) -> Verdict {
    let mut verdict = Verdict::allow();
    for (index, text) in event.texts.iter().enumerate() {
        if text.value.contains(BLOCKED_MARKER) {
            return Verdict::block("the event has the blocked marker");
        }
        for (start, marker) in text.value.match_indices(REDACTED_MARKER) {
            verdict =
                verdict.replace(Span { text: index, start, end: start + marker.len() }, "[X]");
        }
    }
    verdict
}
