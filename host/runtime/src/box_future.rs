//! The return type of the large asynchronous functions.

use std::pin::Pin;

/// A future whose type is erased. An `async fn` is compiled again in each crate that awaits it, and
/// its state is part of each caller's future, which is copied when it moves. This has neither cost.
pub type BoxFuture<'a, T> = Pin<Box<dyn Future<Output = T> + Send + 'a>>;
