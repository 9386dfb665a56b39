//! The interface between a guard and the engine that runs its policies' local models.
//!
//! `varco-inference` has the engine. Pass it to
//! [`GuardBuilder::local_models`](crate::GuardBuilder::local_models).

pub use varco_runtime::{
    InferenceFuture, InferenceOutput, LocalModel, LocalModelConfig, LocalModelProvider,
    LocalModelSpec, Prediction, Task,
};
