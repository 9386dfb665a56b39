//! Formats errors for a terminal.

use miette::{GraphicalReportHandler, LabeledSpan, NamedSource};
use varco::LoadError;
use varco_channels::internal::escape_control_characters;

/// The exit status of a usage or configuration error, the same as clap's.
pub const EXIT_USAGE_ERROR: u8 = 2;

/// Formats `error` with its causes. A configuration error includes the source line.
pub fn format_error(error: &anyhow::Error) -> String {
    let message = format!("error: {}", escape_control_characters(&format!("{error:#}")));
    let Some(LoadError { file, excerpt: Some((text, span)), .. }) = error.downcast_ref() else {
        return message;
    };
    let report = miette::miette!(labels = [LabeledSpan::underline(span.clone())], "{message}")
        .with_source_code(NamedSource::new(file, text.clone()));
    let mut rendered = String::new();
    let handler = GraphicalReportHandler::new().with_wrap_lines(false);
    match handler.render_report(&mut rendered, &*report) {
        Ok(()) => rendered.trim_end().into(),
        Err(_) => message,
    }
}
