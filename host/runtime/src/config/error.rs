//! The error of a load.

use std::fmt;
use std::ops::Range;

/// An error that rejected a configuration.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct LoadError {
    /// The configuration's name.
    pub file: String,
    /// The cause.
    pub message: String,
    /// The configuration's text, and the byte range of the error in it.
    pub excerpt: Option<(String, Range<usize>)>,
    /// Whether the same source may load later, as when an MCP server is unavailable. A watched
    /// source is then loaded again every 10 s.
    pub is_transient: bool,
}

impl LoadError {
    /// Creates an error in `file`, with no position.
    pub fn new(file: &str, message: String) -> Self {
        Self::from_cause(file, message)
    }

    /// Creates an error in `file`, with no position, whose message is `cause` and its sources.
    pub(crate) fn from_cause(file: &str, cause: impl fmt::Display) -> Self {
        Self {
            file: file.into(),
            message: format!("{cause:#}"),
            excerpt: None,
            is_transient: false,
        }
    }

    /// Sets the position to the byte range `span` of `text`.
    #[must_use]
    pub fn at(self, text: &str, span: Option<Range<usize>>) -> Self {
        Self { excerpt: span.map(|span| (text.into(), span)), ..self }
    }

    /// The 1-based line number of the error, if it has a position.
    pub fn line(&self) -> Option<usize> {
        let (text, span) = self.excerpt.as_ref()?;
        Some(text.bytes().take(span.start).filter(|&byte| byte == b'\n').count() + 1)
    }
}

impl fmt::Display for LoadError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.line() {
            Some(line) => write!(f, "{}:{line}: {}", self.file, self.message),
            None => write!(f, "{}: {}", self.file, self.message),
        }
    }
}

impl std::error::Error for LoadError {}
