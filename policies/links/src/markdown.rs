//! Determines from local context whether a position is in Markdown code, where no renderer creates
//! links. Ambiguous syntax is not treated as code.

use crate::context::Context;

/// Whether the name between `context` and `after` is in a fenced block or a code span.
pub fn is_in_code(context: &Context, after: &str) -> bool {
    (context.before.contains('`') || context.before.contains('~'))
        && (is_in_fence(context) || is_in_code_span(context, after))
}

fn is_fence_like(line: &str) -> bool {
    let line = line.trim_start_matches([' ', '\t', '>']);
    line.starts_with("```") || line.starts_with("~~~")
}

fn is_blank(line: &str) -> bool {
    line.bytes().all(|byte| matches!(byte, b' ' | b'\t' | b'\r'))
}

fn measure_indent(line: &str) -> usize {
    line.bytes().take_while(|&byte| byte == b' ').count()
}

/// Whether `line` may start an HTML block, in which backticks are literal text.
fn may_start_html(line: &str) -> bool {
    line.trim_start_matches(|first: char| first.is_ascii_digit() || " \t>-+*.)".contains(first))
        .starts_with('<')
}

/// The lines of `context` in reverse order, excluding a truncated first line.
fn list_lines_backwards<'a>(context: &Context<'a>) -> impl Iterator<Item = &'a str> + Clone {
    let whole_lines = if context.is_truncated {
        context.before.split_once('\n').map(|(_, lines)| lines)
    } else {
        Some(context.before)
    };
    whole_lines.into_iter().flat_map(|lines| lines.rsplit('\n'))
}

fn is_in_fence(context: &Context) -> bool {
    let mut lines = list_lines_backwards(context);
    // A line that is indented less than the fence ends the enclosing list item.
    let mut min_indent = measure_indent(context.get_line());
    let mut may_end_html = false;
    let mut is_own_line = true;
    let fence = loop {
        let Some(line) = lines.next() else { return false };
        // A carriage return alone also ends a line.
        if line.trim_end_matches('\r').contains('\r') || is_own_line && line.contains('\r') {
            return false;
        }
        may_end_html |= line.contains('>');
        if is_fence_like(line) {
            break line;
        }
        if !is_blank(line) {
            min_indent = min_indent.min(measure_indent(line));
        }
        is_own_line = false;
    };
    let (indent, marker) = fence.split_at(measure_indent(fence));
    let info = marker.trim_start_matches('`');
    let info = if info.len() == marker.len() { marker.trim_start_matches('~') } else { info };
    if is_own_line
        || indent.len() > min_indent.min(3)
        || info.len() == marker.len()
        || info.contains('`')
    {
        return false;
    }
    // An HTML block ends at a blank line or at a terminator that contains `>`.
    let may_be_in_html = context.is_truncated || lines.clone().any(may_start_html);
    let follows_blank =
        lines.clone().find(|line| is_blank(line) || may_start_html(line)).is_some_and(is_blank);
    if may_be_in_html && (may_end_html || !follows_blank) {
        return false;
    }
    // A fence without an info string may close a block, unless all earlier fences are paired.
    !is_blank(info) || !context.is_truncated && are_fences_paired(lines)
}

/// Whether all fences in `lines` are paired. `lines` is in reverse order, to the start of the text.
fn are_fences_paired<'a>(lines: impl Iterator<Item = &'a str>) -> bool {
    let mut expects_opener = false;
    for line in lines.filter(|line| line.contains("```") || line.contains("~~~")) {
        let Some(info) = line.strip_prefix("```") else { return false };
        if info.contains(['`', '\r']) || !expects_opener && !is_blank(info) {
            return false;
        }
        expects_opener = !expects_opener;
    }
    !expects_opener
}

fn is_in_code_span(context: &Context, after: &str) -> bool {
    let line = context.get_line();
    let Some(SpanState::Open { tick_count, content }) = parse_spans(line) else { return false };
    let (rest_of_span, closer) = after.split_at(after.find(['`', '\n']).unwrap_or(after.len()));
    // A stream buffers only the code spans that start with one of these characters.
    let has_plain_start = content
        .trim_start_matches('.')
        .chars()
        .next()
        .is_none_or(|first| first.is_ascii_alphanumeric() || "_$@#~/<([{-".contains(first));
    // A `|` may end a table cell before the span is closed.
    if count_backticks(closer) != tick_count
        || !has_plain_start
        || content.contains(['|', '`', '\r'])
        || rest_of_span.contains(['|', '\r'])
    {
        return false;
    }
    // An unpaired backtick on an earlier line of the paragraph would pair with this span's opener.
    let mut is_paragraph_start_visible = !context.is_truncated;
    for earlier in list_lines_backwards(context).skip(1) {
        if is_blank(earlier) || earlier.trim_end() == "```" {
            is_paragraph_start_visible = true;
            break;
        }
        if !matches!(parse_spans(earlier), Some(SpanState::Closed)) {
            return false;
        }
    }
    // If the pairing is unknown, a backtick directly after the name still prevents a link.
    is_paragraph_start_visible || rest_of_span.is_empty() && !content.contains(' ')
}

enum SpanState<'a> {
    Closed,
    Open { tick_count: usize, content: &'a str },
}

fn count_backticks(text: &str) -> usize {
    text.bytes().take_while(|&byte| byte == b'`').count()
}

/// The code span state at the end of `line`, or `None` if other syntax may have consumed a
/// backtick.
fn parse_spans(line: &str) -> Option<SpanState<'_>> {
    let mut rest = line;
    while let Some(index) = rest.find('`') {
        let (prose, opener) = rest.split_at(index);
        if may_consume_backtick(prose) {
            return None;
        }
        let tick_count = count_backticks(opener);
        let (_, content) = opener.split_at(tick_count);
        let Some(content_length) = content.find('`') else {
            return Some(SpanState::Open { tick_count, content });
        };
        let (content, closer) = content.split_at(content_length);
        if count_backticks(closer) != tick_count || content.contains(['|', '\r']) {
            return None;
        }
        (_, rest) = closer.split_at(tick_count);
    }
    (!may_consume_backtick(rest)).then_some(SpanState::Closed)
}

/// Whether a backtick after `prose` may be escaped, or be in a tag, a destination or a bare URL.
fn may_consume_backtick(prose: &str) -> bool {
    let last_word = prose.rsplit(' ').next().unwrap_or_default();
    let is_closed_destination = |destination: &str| {
        destination
            .find([')', '(', ' ', '\t', '\\'])
            .is_some_and(|end| destination.as_bytes().get(end) == Some(&b')'))
    };
    prose.ends_with('\\')
        || prose.contains('<')
        || last_word.contains('/') && last_word.len() > 1
        || last_word.to_ascii_lowercase().contains("www.")
        || prose.contains(']')
            && (prose.contains("]:") || !prose.split("](").skip(1).all(is_closed_destination))
}
