//! The manual's links and examples.

mod embedding;
mod manual;
