//! The invariants of assembling a provider's stream, and of writing the client's.

use std::convert::Infallible;
use std::time::Duration;

use bytes::Bytes;
use serde_json::{Value, json};
use varco_fuzz::block_on;
use varco_server::fuzzing::{
    ContentKind, Document, EventWriter, Format, StreamProgress, UpstreamStream,
    write_remaining_events,
};

use crate::documents::{PayloadKind, check_document, index_payload};

/// Each of `lines` that starts with `{` is an event's data. The others are left as SSE framing.
pub fn check_stream(format: &dyn Format, lines: &[u8]) {
    let mut body = Vec::new();
    for line in lines.split(|byte| *byte == b'\n') {
        if line.starts_with(b"{") {
            body.extend([b"data: ", line, b"\n\n"].concat());
        } else {
            body.extend([line, b"\n"].concat());
        }
    }
    let reply = assemble_reply(format, &body, body.len());
    let chunk_bytes = 1 + body.len() % 97;
    // A line with invalid framing fails its whole chunk, even if it follows the final event.
    let has_only_events = str::from_utf8(lines)
        .is_ok_and(|text| !text.contains('\r') && text.lines().all(|line| line.starts_with('{')));
    if reply.is_some() || has_only_events {
        assert_eq!(assemble_reply(format, &body, chunk_bytes), reply, "chunks of {chunk_bytes}");
    }
    let Some(reply) = reply else { return };
    check_document(format, PayloadKind::Reply, &Document::from_value(reply.clone()));
    let Some(evaluated_texts) = list_texts(format, &reply) else { return };

    let codec = format.stream_codec();
    let mut writer = EventWriter::default();
    codec.write_start(&reply, &mut writer);
    write_remaining_events(codec, &reply, StreamProgress::default(), json!({}), &mut writer)
        .unwrap();
    let relayed = writer.take_bytes().unwrap();
    // A client that assembles the relayed stream gets no text that the policies did not see.
    let received = assemble_reply(format, &relayed, relayed.len());
    for text in received.and_then(|reply| list_texts(format, &reply)).unwrap_or_default() {
        let is_evaluated = evaluated_texts.iter().any(|evaluated| evaluated.contains(&text));
        assert!(is_evaluated, "{text:?} is not in {evaluated_texts:?} of {reply}");
    }
}

/// Returns `None` if the stream is refused.
fn assemble_reply(format: &dyn Format, body: &[u8], chunk_bytes: usize) -> Option<Value> {
    let chunks: Vec<_> =
        body.chunks(chunk_bytes).map(Bytes::copy_from_slice).map(Ok::<_, Infallible>).collect();
    let body = reqwest::Body::wrap_stream(futures_util::stream::iter(chunks));
    block_on(async {
        let mut stream =
            UpstreamStream::new(http::Response::new(body).into(), Duration::from_secs(60));
        let mut reply = Document::from_value(json!({}));
        while !stream.read_event(format.stream_codec(), &mut reply).await.ok()? {}
        Some(reply.value().clone())
    })
}

/// Returns the joined text of each item of `reply`, or `None` if the format refuses it.
fn list_texts(format: &dyn Format, reply: &Value) -> Option<Vec<String>> {
    let mut texts = Vec::new();
    for item in index_payload(format, PayloadKind::Reply, reply)?.items {
        if matches!(item.kind, ContentKind::Unreadable { .. }) {
            return None;
        }
        let values = item.fields.iter().filter_map(|field| reply.pointer(&field.pointer));
        let format_value = |value: &Value| value.as_str().map_or(value.to_string(), Into::into);
        texts.push(values.filter(|value| !value.is_null()).map(format_value).collect());
    }
    texts.retain(|text: &String| !text.is_empty());
    Some(texts)
}
