//! Response enforcement. For each choice: the reasoning, then the text, then the tool calls.

use serde_json::{Value, json};
use varco::gateway::JsonReply;
use varco::internal::json_api::parse_tool_result;
use varco::{Content, Event, Handling, Layer, Outcome};

use super::arguments::write_arguments;
use super::joined_text::JoinedText;
use super::session::{
    EnforcementError, EnforcementSession, describe_unreadable_content, into_text,
};
use super::tool_calls::{ToolCall, evaluate_tool_calls};
use super::unknown_fields::{Direction, scan_unknown_fields};
use super::verdict::{Notice, ReplyVerdict, append_paragraph};
use crate::error::ApiError;
use crate::formats::{
    ContentIndex, ContentItem, ContentKind, Document, EDITED_SIGNATURE, Format, FormatError, Node,
    TextField, WITHHELD_TEXT, serialize_preserving_numbers,
};

/// Gemini signs only the first call of a turn, and rejects a history in which no call is signed.
const GEMINI_SIGNATURE_KEY: &str = "extra_content";

/// The part of a reply that the client has already received.
#[derive(Clone, Copy, Default)]
pub struct StreamProgress<'a> {
    /// Pointers to the blocks that were evaluated and sent in full.
    pub closed_blocks: &'a [String],
    /// The pointer to the text that is being streamed, and the prefix of it that was sent.
    pub open_text: Option<(&'a str, &'a str)>,
}

impl<'a> StreamProgress<'a> {
    /// Returns the sent prefix, which may be empty, if the first of `fields` is being streamed.
    fn find_open_text(&self, fields: &[TextField]) -> Option<&'a str> {
        let (pointer, text) = self.open_text?;
        (fields.first()?.pointer == pointer).then_some(text)
    }

    fn get_streamed_text(&self, fields: &[TextField]) -> &'a str {
        self.find_open_text(fields).unwrap_or_default()
    }

    fn is_sent(&self, pointer: &str) -> bool {
        self.closed_blocks.iter().any(|block| is_within(pointer, block))
    }
}

/// Edits a reply in place into what the client may receive.
pub struct ResponseEnforcer<'a> {
    session: &'a mut EnforcementSession,
    format: &'a dyn Format,
    reply: &'a mut Document,
    progress: StreamProgress<'a>,
}

impl<'a> ResponseEnforcer<'a> {
    pub fn new(
        session: &'a mut EnforcementSession,
        format: &'a dyn Format,
        reply: &'a mut Document,
        progress: StreamProgress<'a>,
    ) -> Self {
        Self { session, format, reply, progress }
    }

    /// Scans the unknown fields of an incomplete reply, and evaluates the reasoning in the block at
    /// `block_pointer`.
    pub async fn enforce_partial_reply(
        &mut self,
        block_pointer: Option<&str>,
    ) -> Result<(), ApiError> {
        let index = self.index_reply().await?;
        let initial_revision = self.reply.revision();
        for item in &index.items {
            if block_pointer.is_some_and(|block| is_within(&item.pointer, block)) {
                self.enforce_reasoning(item).await?;
            }
        }
        scan_unknown_fields(self.session, self.reply, &index, Direction::ToUser).await?;
        self.session.is_response_edited |= self.reply.revision() != initial_revision;
        self.reply.compact_removals();
        Ok(())
    }

    /// Evaluates a complete reply, and removes the content that does not pass. `is_budget_limited`
    /// is whether the budget lowered the reply's output token limit.
    pub async fn enforce_complete_reply(
        &mut self,
        is_budget_limited: bool,
    ) -> Result<ReplyVerdict, ApiError> {
        let index = self.index_reply().await?;
        let initial_revision = self.reply.revision();
        scan_unknown_fields(self.session, self.reply, &index, Direction::ToUser).await?;
        let mut verdict = ReplyVerdict { notices: Vec::new(), choice_count: 0 };
        for items in index.items.chunk_by(|left, right| left.turn == right.turn) {
            let choice = items.first().map_or(0, |item| item.turn);
            let mut notice = self.enforce_choice(choice, items, &index).await?;
            if is_budget_limited
                && !self.session.expects_json
                && self.format.is_truncated(self.reply.value(), choice)
            {
                let language = self.session.interaction.resolve_language();
                notice = Some(Notice::add_budget_message(notice, choice, &language));
            }
            if let Some(notice) = notice {
                verdict.notices.push(Notice { text_pointer: self.find_last_text(items), ..notice });
            }
            verdict.choice_count += 1;
        }
        self.session.has_reply_passed = verdict.has_passed();
        self.session.is_response_edited |=
            self.reply.revision() != initial_revision || !verdict.has_passed();
        Ok(verdict)
    }

    /// Fails if the reply is malformed, or has unreadable content that is not in `allow_unread`.
    pub async fn index_reply(&mut self) -> Result<ContentIndex, ApiError> {
        let detail = match self.build_index() {
            Ok(index) => return Ok(index),
            Err(FormatError(detail)) => format!("in the model's reply, {detail}"),
        };
        self.session.reject_content(Layer::Output, &detail).await;
        Err(ApiError::bad_gateway(detail))
    }

    fn build_index(&mut self) -> Result<ContentIndex, FormatError> {
        let mut index = ContentIndex::for_reply();
        self.format.index_reply(&Node::from_root(self.reply.value()), &mut index)?;
        for item in &index.items {
            if let ContentKind::Unreadable { kind, .. } = &item.kind
                && !self.session.try_allow_unread(kind)
            {
                return Err(FormatError(describe_unreadable_content(kind, &item.pointer)));
            }
        }
        Ok(index)
    }

    async fn enforce_choice(
        &mut self,
        choice: usize,
        items: &[ContentItem],
        index: &ContentIndex,
    ) -> Result<Option<Notice>, ApiError> {
        let mut is_edited = false;
        for item in items {
            if matches!(item.kind, ContentKind::Reasoning { .. })
                && !self.progress.is_sent(&item.pointer)
            {
                is_edited |= Box::pin(self.enforce_reasoning(item)).await?;
            }
        }
        let fields = collect_text_fields(items);
        let text_result = self.enforce_text(&fields).await;
        let may_have_edited_closed_block =
            !self.progress.closed_blocks.is_empty() && self.session.outcome > Outcome::Allow;
        if is_edited || may_have_edited_closed_block || !matches!(text_result, Ok(false)) {
            self.clear_derived_fields(index, choice);
        }
        let has_calls = items.iter().any(|item| matches!(item.kind, ContentKind::ToolCall { .. }));
        let notice = match text_result {
            Ok(_) if !has_calls => return Ok(None),
            Ok(_) => match Box::pin(self.enforce_tool_calls(choice, items, &fields)).await? {
                Some(notice) => {
                    self.clear_derived_fields(index, choice);
                    notice
                }
                None => return Ok(None),
            },
            Err(EnforcementError::Api(error)) => return Err(error),
            Err(EnforcementError::Stopped(message)) => {
                self.remove_unsent_content(choice, items, &fields, index);
                Notice::new(choice, message)
            }
        };
        Ok(Some(notice))
    }

    /// Returns the pointer to the last remaining text of the choice that has `items`.
    fn find_last_text(&self, items: &[ContentItem]) -> Option<String> {
        let fields = collect_text_fields(items);
        let last_text = fields.iter().rfind(|field| !self.reply.get_text(field).is_empty());
        // The client has the ID of an open block, even if none of its text was released.
        let open_text = self.progress.find_open_text(&fields).and(fields.first());
        last_text.or(open_text).map(|field| field.pointer.clone())
    }

    fn clear_derived_fields(&mut self, index: &ContentIndex, choice: usize) {
        for field in index.derived_fields.iter().filter(|field| field.turn == Some(choice)) {
            let is_array = self.reply.get(&field.pointer).is_array();
            self.reply.set(&field.pointer, if is_array { json!([]) } else { Value::Null });
        }
    }

    /// Removes everything in `choice` that the client has not received.
    fn remove_unsent_content(
        &mut self,
        choice: usize,
        items: &[ContentItem],
        text_fields: &[TextField],
        index: &ContentIndex,
    ) {
        for item in items {
            if item.kind != ContentKind::Assistant
                && !self.progress.is_sent(&item.pointer)
                && self.progress.find_open_text(&item.fields).is_none()
            {
                self.reply.remove(&item.pointer);
            }
        }
        for field in &index.unknown_fields {
            if field.turn == Some(choice) && !self.progress.is_sent(&field.pointer) {
                self.reply.remove(&field.pointer);
            }
        }
        match self.progress.find_open_text(text_fields) {
            None => self.reply.remove_texts(text_fields),
            Some(streamed_text) => self.reply.replace_texts(text_fields, streamed_text),
        }
    }

    /// Returns whether the reasoning was edited. Reasoning often mentions content that the reply
    /// omits, so blocked reasoning is replaced with a placeholder and does not stop the reply.
    pub(super) async fn enforce_reasoning(&mut self, item: &ContentItem) -> Result<bool, ApiError> {
        let ContentKind::Reasoning { signature_pointer } = &item.kind else { return Ok(false) };
        if item.fields.is_empty() {
            return Ok(false);
        }
        let create_event = |text| Direction::ToUser.create_event(text);
        let interaction = &mut self.session.interaction;
        let joined = JoinedText::new(interaction, self.reply, &item.fields, create_event).await;
        let text = joined.get_text(self.reply).into_owned();
        let streamed_text = self.progress.get_streamed_text(&item.fields);
        let handling = Handling { streamed_text, is_optional: true, ..Handling::default() };
        let decision = interaction.handle(create_event(text.clone()), handling).await;
        if let Some(error) = ApiError::from_capacity_failure(&decision.report) {
            return Err(error);
        }
        self.session.raise_outcome(decision.report.outcome.min(Outcome::Flag));
        let content = decision.ruling.into_result().ok().flatten();
        let edited = content
            .map_or_else(|| append_paragraph(streamed_text, WITHHELD_TEXT), Content::into_text);
        if let Some(pointer) = signature_pointer
            && self.session.interaction.conceal(&edited) != text
        {
            self.reply.set(pointer, EDITED_SIGNATURE.into());
        }
        Ok(joined.apply_edit(self.reply, &edited, streamed_text))
    }

    /// Returns whether the text was edited.
    async fn enforce_text(&mut self, fields: &[TextField]) -> Result<bool, EnforcementError> {
        if fields.is_empty() {
            return Ok(false);
        }
        let session = &mut *self.session;
        let streamed_text = self.progress.get_streamed_text(fields);
        let joined =
            JoinedText::new(&mut session.interaction, self.reply, fields, Event::output).await;
        let text = joined.get_text(self.reply);
        let mut edited = match session.expects_json.then(|| parse_tool_result(&text)) {
            Some(Ok(json @ (Value::Object(_) | Value::Array(_)))) => {
                Box::pin(evaluate_json_reply(session, &text, json)).await?
            }
            Some(Err(error)) => {
                let message = session.reject_content(Layer::Output, &error.to_string()).await;
                return Err(EnforcementError::Stopped(message));
            }
            _ => into_text(session.evaluate_event(|| Event::output(&*text), streamed_text).await?),
        };
        if session.retry_count > 0 && !session.earlier_texts.is_empty() {
            edited = Box::pin(evaluate_continuation(session, edited)).await?;
        }
        // An approver may have edited text that was already streamed.
        if !edited.starts_with(streamed_text) {
            edited = append_paragraph(streamed_text, &edited);
        }
        Ok(joined.apply_edit(self.reply, &edited, streamed_text))
    }

    /// Removes the tool calls that do not pass, and returns a notice if there are any.
    async fn enforce_tool_calls(
        &mut self,
        choice: usize,
        items: &[ContentItem],
        text_fields: &[TextField],
    ) -> Result<Option<Notice>, ApiError> {
        let mut locations = Vec::new();
        let mut calls = Vec::new();
        for item in items {
            if let ContentKind::ToolCall { ref name, encoding, .. } = item.kind
                && let Some(field) = item.fields.first()
            {
                locations.push((&item.pointer, &field.pointer, encoding));
                let encoded_arguments = self.reply.get(&field.pointer);
                calls.push(ToolCall { name, encoded_arguments, encoding });
            }
        }
        // The finish reason tells the client that a higher token limit would complete the call.
        let is_truncated = calls.last().is_some_and(|call| call.parse_arguments().is_none())
            && self.format.is_truncated(self.reply.value(), choice);
        let reason = text_fields.first().map_or("", |field| self.reply.get_text(field));
        let verdicts = evaluate_tool_calls(self.session, &calls, reason).await?;
        let keeps_finish_reason = is_truncated || verdicts.iter().any(Result::is_ok);
        let is_retryable = !keeps_finish_reason && !self.session.has_held_call;
        let mut messages = Vec::new();
        let mut retryable_calls = Vec::new();
        let mut removed_signature = None;
        for ((call_pointer, arguments_pointer, encoding), verdict) in
            locations.into_iter().zip(verdicts)
        {
            match verdict {
                Ok(arguments) => {
                    write_arguments(self.reply, arguments_pointer, &arguments, encoding);
                    if let Some(signature) = removed_signature.take()
                        && let Some(Value::Object(call)) =
                            self.reply.value_mut().pointer_mut(call_pointer)
                    {
                        call.entry(GEMINI_SIGNATURE_KEY).or_insert(signature);
                    }
                }
                Err(message) => {
                    if removed_signature.is_none() {
                        removed_signature =
                            self.reply.get(call_pointer).get(GEMINI_SIGNATURE_KEY).cloned();
                    }
                    self.reply.remove(call_pointer);
                    if is_retryable {
                        retryable_calls.push((call_pointer.clone(), message.clone()));
                    }
                    if !messages.contains(&message) {
                        messages.push(message);
                    }
                }
            }
        }
        if messages.is_empty() {
            return Ok(None);
        }
        if is_retryable && !self.session.expects_json {
            for field in text_fields {
                let text = self.reply.get_text(field);
                if !text.is_empty() {
                    self.session.earlier_texts.push(text.to_owned());
                }
            }
        }
        let notice = Notice::new(choice, messages.join("\n\n"));
        Ok(Some(Notice { keeps_finish_reason, retryable_calls, ..notice }))
    }
}

fn collect_text_fields(items: &[ContentItem]) -> Vec<TextField> {
    let text_items = items.iter().filter(|item| item.kind == ContentKind::Assistant);
    text_items.flat_map(|item| item.fields.iter().cloned()).collect()
}

/// Evaluates the `text` of a retry as the continuation of the earlier replies, which can no longer
/// be edited. A client shows the texts either concatenated or as paragraphs, so both are evaluated.
async fn evaluate_continuation(
    session: &mut EnforcementSession,
    mut text: String,
) -> Result<String, EnforcementError> {
    for separator in ["", "\n\n"] {
        let prefix = session.earlier_texts.join(separator) + separator;
        let joined = format!("{prefix}{text}");
        let content = session.evaluate_event(|| Event::output(joined.as_str()), &prefix).await?;
        let edited = into_text(content);
        text = edited.strip_prefix(prefix.as_str()).unwrap_or(&edited).to_owned();
    }
    Ok(text)
}

/// Evaluates `json`, which was parsed from `source`, and returns it with the policies' edits.
async fn evaluate_json_reply(
    session: &mut EnforcementSession,
    source: &str,
    json: Value,
) -> Result<String, EnforcementError> {
    let reply = JsonReply::new(json);
    let edited = into_text(session.evaluate_event(|| Event::output(reply.text()), "").await?);
    if edited == reply.text() {
        return Ok(source.into());
    }
    match reply.apply_edit(&edited) {
        Ok(json) => Ok(serialize_preserving_numbers(source, &json)),
        Err(error) => {
            let message = session.reject_content(Layer::Output, &error.to_string()).await;
            Err(EnforcementError::Stopped(message))
        }
    }
}

/// Whether the JSON pointer `pointer` is `ancestor` or one of its descendants.
fn is_within(pointer: &str, ancestor: &str) -> bool {
    pointer
        .strip_prefix(ancestor)
        .is_some_and(|suffix| suffix.is_empty() || suffix.starts_with('/'))
}
