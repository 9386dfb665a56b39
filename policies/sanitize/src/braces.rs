//! Marks the delimiters of `{{ }}` and `{% %}`, nested to any depth, and keeps what they enclose.

use crate::code_spans::CodeSpans;
use crate::document::{Mark, Marks};

pub fn mark_braces(text: &str, marks: &mut Marks) {
    let code_spans = CodeSpans::new(text);
    let bytes = text.as_bytes();
    // The offsets of the open delimiters. A single brace or a `;` indicates code and clears them.
    let mut openers = Vec::new();
    let mut index = 0;
    while let Some(rest) = bytes.get(index..) {
        index += match rest {
            [] => break,
            [b'{', ..] if code_spans.contains(index) => {
                openers.clear();
                1
            }
            [b'{', ..] => push_openers(bytes, index, &mut openers),
            [first @ (b'}' | b'%'), b'}', ..] => {
                let expected = if *first == b'%' { b'%' } else { b'{' };
                let is_paired = |start: &mut usize| bytes.get(*start + 1) == Some(&expected);
                if let Some(start) = openers.pop_if(is_paired) {
                    marks.set_range(start..start + 2, Mark::Template);
                    marks.set_range(index..index + 2, Mark::Template);
                    2
                } else {
                    if *first == b'}' {
                        openers.clear();
                    }
                    1
                }
            }
            [b'}' | b';', ..] => {
                openers.clear();
                1
            }
            _ => 1,
        };
    }
}

/// Reads the run of `{` at `start`, and returns the number of bytes consumed.
fn push_openers(bytes: &[u8], start: usize, openers: &mut Vec<usize>) -> usize {
    let (before, rest) = bytes.split_at(start);
    let brace_count = rest.iter().take_while(|&&byte| byte == b'{').count();
    let content = rest.get(brace_count..).unwrap_or_default();
    let length = brace_count + usize::from(content.starts_with(b"%"));
    // An initialiser list or a JSON object is code, not a template.
    let is_code = before.ends_with(b"(")
        || before.ends_with(b"= ")
        || matches!(content.trim_ascii_start(), [b'"' | b'}', ..]);
    if is_code || length % 2 == 1 {
        openers.clear();
    }
    if !is_code {
        openers.extend((start + length % 2..start + length).step_by(2));
    }
    length
}
