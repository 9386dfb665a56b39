//! Locates Markdown code, in which tags and braces are content.

use std::ops::Range;

/// The ranges between backtick runs of equal length, on one line unless they are fences.
pub struct CodeSpans(Vec<Range<usize>>);

impl CodeSpans {
    pub fn new(text: &str) -> Self {
        let mut spans = Vec::new();
        let mut opener: Option<Range<usize>> = None;
        let mut index = 0;
        while let Some(rest) = text.get(index..)
            && let Some(offset) = rest.find('`')
        {
            let (between, rest) = rest.split_at(offset);
            let start = index + offset;
            index = start + rest.bytes().take_while(|&byte| byte == b'`').count();
            opener.take_if(|opener| opener.len() < 3 && between.contains('\n'));
            if let Some(closed) = opener.take_if(|opener| opener.len() == index - start) {
                spans.push(closed.start..index);
            } else if opener.is_none() && !between.ends_with(char::is_alphanumeric) {
                // After a letter, a backtick is an apostrophe, as in "it`s".
                opener = Some(start..index);
            }
        }
        Self(spans)
    }

    pub fn contains(&self, offset: usize) -> bool {
        let index = self.0.partition_point(|span| span.end <= offset);
        self.0.get(index).is_some_and(|span| span.contains(&offset))
    }
}
