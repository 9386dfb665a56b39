//! Streams a model's reply through the output layer to the user.

use tokio::sync::mpsc::UnboundedReceiver;
use varco::Interaction;
use varco::tickets::Cause;

use crate::failover::{StreamEvent, TurnError};
use crate::prompt::HANDOVER_MARKER;

/// The maximum amount of leading whitespace that is buffered, in bytes.
const MAX_LEADING_WHITESPACE_BYTES: usize = 64;

/// The callback that receives each released chunk of a reply.
pub type TextSink<'a> = &'a mut (dyn FnMut(&str) + Send + Sync);

/// Sends the text from `receiver` through the output layer. Each released chunk goes to `sink`, and
/// is appended to `streamed_text`.
///
/// # Errors
///
/// Returns an error if a model fails after some of its text was released, because the replies of
/// two models are never concatenated.
pub async fn relay_reply(
    mut receiver: UnboundedReceiver<StreamEvent>,
    interaction: &mut Interaction,
    sink: TextSink<'_>,
    streamed_text: &mut String,
    detects_handover_marker: bool,
) -> Result<(), TurnError> {
    let mut stream = interaction.begin_reply().await;
    let mut buffer = ChunkBuffer::new(detects_handover_marker);
    let mut events = Vec::new();
    while receiver.recv_many(&mut events, usize::MAX).await > 0 {
        // Chunks that precede a reset in the same batch are never released.
        if let Some(index) = events.iter().rposition(|event| matches!(event, StreamEvent::Reset)) {
            if !streamed_text.is_empty() {
                let reason = "a model failed after part of its reply was streamed".into();
                return Err(TurnError::Handover { cause: Cause::ModelsFailed, reason });
            }
            events.drain(..=index);
            stream = interaction.begin_reply().await;
            buffer = ChunkBuffer::new(detects_handover_marker);
        }
        for event in events.drain(..) {
            let StreamEvent::Text(chunk) = event else { continue };
            let Some(text) = buffer.push_chunk(&chunk, streamed_text.is_empty()) else { continue };
            let released = stream.push(&text).await;
            if !released.is_empty() {
                streamed_text.push_str(released);
                sink(released);
            }
        }
    }
    Ok(())
}

/// Withholds text that may never be sent to the user: leading whitespace, and the handover marker.
struct ChunkBuffer {
    text: String,
    detects_handover_marker: bool,
    has_handover_marker: bool,
}

impl ChunkBuffer {
    fn new(detects_handover_marker: bool) -> Self {
        Self { text: String::new(), detects_handover_marker, has_handover_marker: false }
    }

    /// Appends `chunk`, and returns the text that can go to the output layer.
    fn push_chunk(&mut self, chunk: &str, is_reply_start: bool) -> Option<String> {
        if self.has_handover_marker {
            return None;
        }
        self.text.push_str(chunk);
        if self.detects_handover_marker && self.text.contains(HANDOVER_MARKER) {
            self.has_handover_marker = true;
            return None;
        }
        // A reply of only whitespace is empty, and must still be able to fail over.
        if is_reply_start
            && chunk.trim().is_empty()
            && self.text.len() < MAX_LEADING_WHITESPACE_BYTES
        {
            return None;
        }
        let withheld = match self.find_partial_marker() {
            Some(index) => self.text.split_off(index),
            None => String::new(),
        };
        Some(std::mem::replace(&mut self.text, withheld))
    }

    /// Returns the byte index of a trailing prefix of the handover marker.
    fn find_partial_marker(&self) -> Option<usize> {
        if !self.detects_handover_marker {
            return None;
        }
        let index = self.text.rfind('[')?;
        HANDOVER_MARKER.starts_with(self.text.get(index..)?).then_some(index)
    }
}
