//! The marker trait of extractors that authenticate a request.

/// The type of credential that a route requires.
#[derive(Clone, Copy)]
pub enum SecurityScheme {
    Client,
    Operator,
    ConsoleSession,
}

/// An extractor that rejects every request without a valid credential of type `SCHEME`.
pub trait Authenticator {
    const SCHEME: SecurityScheme;
}
