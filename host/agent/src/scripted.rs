//! A model with predefined replies, for tests and demos.

use std::collections::VecDeque;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::message::Message;
use crate::model::{Model, ModelError, ModelFuture, Prompt, Reply};

/// A mock [`Model`] that returns predefined replies in order, and then fails. It streams one word
/// per chunk. Clones share the replies and the recorded prompts.
#[derive(Clone, Default)]
pub struct ScriptedModel(Arc<Mutex<Script>>);

#[derive(Default)]
struct Script {
    replies: VecDeque<Reply>,
    received_messages: Vec<Vec<Message>>,
}

impl ScriptedModel {
    /// Creates a model that returns `replies`, one per call.
    pub fn new(replies: impl IntoIterator<Item = Reply>) -> Self {
        let replies = replies.into_iter().collect();
        Self(Arc::new(Mutex::new(Script { replies, received_messages: Vec::new() })))
    }

    /// Returns the [`Prompt::messages`] of each call so far, oldest call first.
    pub fn shown(&self) -> Vec<Vec<Message>> {
        self.0.lock().received_messages.clone()
    }
}

impl Model for ScriptedModel {
    fn reply<'a>(&'a self, prompt: Prompt<'a>) -> ModelFuture<'a> {
        let mut script = self.0.lock();
        script.received_messages.push(prompt.messages.to_vec());
        let reply = script.replies.pop_front();
        Box::pin(async move {
            let reply = reply.ok_or_else(|| ModelError::other("the script has ended"))?;
            if let Some(on_text) = prompt.on_text {
                for word in reply.text.split_inclusive(' ') {
                    on_text(word);
                    tokio::task::yield_now().await;
                }
            }
            Ok(reply)
        })
    }

    fn name(&self) -> &str {
        "scripted"
    }
}
