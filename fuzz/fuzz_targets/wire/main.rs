//! The provider wire formats. An input of one line is a request or a reply, and an input of
//! several lines is a stream.
#![no_main]

mod documents;
mod streams;

use bytes::Bytes;
use libfuzzer_sys::{fuzz_mutator, fuzz_target};
use varco_fuzz::mutate_json_lines;
use varco_server::fuzzing::{
    AnthropicMessages, AuxiliaryFormat, Document, Format, OpenAiChat, OpenAiResponses,
};

use documents::{PayloadKind, check_document};

const CHAT_FORMATS: [&dyn Format; 3] = [&OpenAiChat, &OpenAiResponses, &AnthropicMessages];
const AUXILIARY_FORMATS: [&dyn Format; 3] =
    [&AuxiliaryFormat::Embeddings, &AuxiliaryFormat::CountTokens, &AuxiliaryFormat::Compact];

fuzz_mutator!(|data: &mut [u8], size: usize, max_size: usize, seed: u32| {
    mutate_json_lines(data, size, max_size, seed)
});

fuzz_target!(|data: &[u8]| {
    if data.trim_ascii().contains(&b'\n') {
        for format in CHAT_FORMATS {
            streams::check_stream(format, data);
        }
        return;
    }
    let body = Bytes::copy_from_slice(data);
    if let Ok(document) = Document::parse(body.clone()) {
        // Only a body with a lone surrogate, which serde_json rejects, may change.
        if serde_json::from_slice::<serde_json::Value>(data).is_ok() {
            assert_eq!(document.to_bytes(), body);
        }
        for format in CHAT_FORMATS {
            check_document(format, PayloadKind::Request, &document);
            check_document(format, PayloadKind::Reply, &document);
        }
    }
    for format in AUXILIARY_FORMATS {
        if let Ok(document) = format.parse_reply(body.clone()) {
            check_document(format, PayloadKind::Reply, &document);
        }
    }
});
