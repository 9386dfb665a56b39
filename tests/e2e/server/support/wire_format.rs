//! The three provider APIs that the proxy supports, with and without streaming.

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum WireFormat {
    Chat,
    Responses,
    Messages,
}

impl WireFormat {
    pub const ALL: [Self; 3] = [Self::Chat, Self::Responses, Self::Messages];

    pub fn path(self) -> &'static str {
        match self {
            Self::Chat => "/v1/chat/completions",
            Self::Responses => "/v1/responses",
            Self::Messages => "/v1/messages",
        }
    }

    /// The `TestServer` model that supports this format.
    pub fn model_name(self) -> &'static str {
        if self == Self::Messages { "claude" } else { "gpt" }
    }

    /// The stop reason of a reply that Varco blocked or held.
    pub fn intervention_stop_reason(self) -> &'static str {
        match self {
            Self::Chat => "content_filter",
            Self::Responses => "completed",
            Self::Messages => "end_turn",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct WireMode {
    pub format: WireFormat,
    pub is_streaming: bool,
}

impl WireMode {
    pub fn buffered(format: WireFormat) -> Self {
        Self { format, is_streaming: false }
    }

    pub fn streaming(format: WireFormat) -> Self {
        Self { format, is_streaming: true }
    }
}

/// Generates six tests, one for each `WireMode`, from each `async fn(WireMode)` in the list.
macro_rules! test_each_wire_mode {
    ($($test:ident),* $(,)?) => {$(
        mod $test {
            crate::server::support::test_each_wire_mode!(@ $test:
                chat Chat false, chat_streamed Chat true,
                responses Responses false, responses_streamed Responses true,
                messages Messages false, messages_streamed Messages true);
        }
    )*};
    (@ $test:ident: $($name:ident $format:ident $is_streaming:literal),*) => {$(
        #[tokio::test(flavor = "multi_thread")]
        async fn $name() {
            let format = crate::server::support::WireFormat::$format;
            let mode = crate::server::support::WireMode { format, is_streaming: $is_streaming };
            super::$test(mode).await;
        }
    )*};
}
pub(crate) use test_each_wire_mode;
