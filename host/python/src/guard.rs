//! The native side of `varco.Guard`.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;

use parking_lot::RwLock;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use varco::{Layer, Purpose, Source};

use crate::agent::{AgentRun, RunOptions, ToolCatalogs};
use crate::approvals::Approvals;
use crate::callback::Callback;
use crate::conversion::{CallerFields, Json};
use crate::decision::convert_decision;
use crate::errors::{ClosedError, convert_approval_error, convert_load_error, convert_store_error};
use crate::interaction::Interaction;
use crate::operation::Operation;
use crate::process::ProcessLocal;
use crate::session::{SessionHandle, SessionRegistry};

/// Loads the file at `path`, or else the configuration `toml`. Each of `policies` has a name, its
/// layers and its callback. The result is a [`Guard`].
#[pyfunction]
pub fn load_guard(
    path: Option<PathBuf>,
    toml: String,
    policies: Vec<(String, Vec<String>, Py<PyAny>)>,
    facts: HashMap<String, Py<PyAny>>,
) -> PyResult<Operation> {
    let mut builder = varco_integrations::create_builder(Purpose::Service);
    for (name, layer_names, function) in policies {
        let callback = Callback::new(function);
        let layers = parse_layers(&name, &layer_names)?;
        builder =
            builder.async_closure(&name, layers, move |event| callback.clone().check_event(event));
    }
    for (name, function) in facts {
        let callback = Callback::new(function);
        builder = builder.fact(&name, move |event| callback.clone().call_function(event));
    }
    let source = path.map_or_else(|| Source::memory(toml), Source::file);
    Ok(Operation::new(async move {
        let guard = builder.load(source).await.map_err(convert_load_error)?;
        Ok(Guard {
            guard: ProcessLocal::new(RwLock::new(Some(guard))),
            sessions: Arc::default(),
            catalogs: Arc::default(),
        })
    }))
}

/// As in `varco.toml`, `tool` selects both sides of the tool layer.
fn parse_layers(policy_name: &str, names: &[String]) -> PyResult<Vec<Layer>> {
    let is_named = |layer: Layer, name: &str| {
        layer.name() == name
            || (name == "tool" && matches!(layer, Layer::ToolCall | Layer::ToolResult))
    };
    let is_known = |name: &String| Layer::ALL.iter().any(|&layer| is_named(layer, name));
    if names.is_empty() || !names.iter().all(is_known) {
        let choices = Layer::ALL.map(Layer::name).join("`, `");
        return Err(PyValueError::new_err(format!(
            "policy `{policy_name}` has the layers {names:?}; use one or more of `{choices}`"
        )));
    }
    let layers = Layer::ALL.into_iter();
    Ok(layers.filter(|&layer| names.iter().any(|name| is_named(layer, name))).collect())
}

#[pyclass(frozen, module = "varco._native")]
pub struct Guard {
    /// `None` once it is closed.
    guard: ProcessLocal<RwLock<Option<varco::Guard>>>,
    sessions: Arc<SessionRegistry>,
    catalogs: Arc<ToolCatalogs>,
}

impl Guard {
    fn read_guard<T>(&self, read: impl FnOnce(&varco::Guard) -> T) -> PyResult<T> {
        let guard = self.guard.get()?.read();
        guard.as_ref().map(read).ok_or_else(|| ClosedError::new_err("the guard is closed"))
    }
}

#[pymethods]
impl Guard {
    fn begin(&self, caller: CallerFields) -> PyResult<Interaction> {
        let caller = caller.into_caller()?;
        let interaction = self.read_guard(|guard| guard.begin(caller))?;
        Ok(Interaction(SessionHandle::new(interaction, &self.sessions)))
    }

    fn begin_run(&self, caller: CallerFields, options: RunOptions) -> PyResult<AgentRun> {
        let caller = caller.into_caller()?;
        let interaction = self.read_guard(|guard| guard.begin(caller))?;
        Ok(AgentRun::new(interaction, options, self.catalogs.clone(), &self.sessions))
    }

    /// The result has the interaction, the approval and the decision.
    fn resume(&self, approval_id: String) -> PyResult<Operation> {
        let guard = self.read_guard(Clone::clone)?;
        let sessions = self.sessions.clone();
        Ok(Operation::new(async move {
            let (interaction, resumed) =
                guard.resume(&approval_id).await.map_err(convert_approval_error)?;
            let content = resumed.approval.final_content().clone().into_value();
            Ok((
                Interaction(SessionHandle::new(interaction, &sessions)),
                Json::from_serializable(resumed.approval)?,
                convert_decision(resumed.decision, content)?,
            ))
        }))
    }

    fn get_approvals(&self) -> PyResult<Approvals> {
        self.read_guard(|guard| Approvals(ProcessLocal::new(guard.control().approvals())))
    }

    /// Returns the digest of the active version, and the error of the latest reload.
    fn get_status(&self) -> PyResult<(String, Option<String>)> {
        let status = self.read_guard(|guard| guard.status().borrow().clone())?;
        Ok((status.digest, status.error.map(|error| error.to_string())))
    }

    fn flush(&self) -> PyResult<Operation> {
        let control = self.read_guard(varco::Guard::control)?;
        Ok(Operation::new(async move { control.flush().await.map_err(convert_store_error) }))
    }

    /// Does nothing if the guard is closed, or belongs to the parent process.
    fn close(&self) -> Option<Operation> {
        let guard = self.guard.get().ok()?.write().take()?;
        let sessions = self.sessions.clone();
        Some(Operation::new(async move {
            sessions.close_sessions().await;
            guard.control().close().await.map_err(convert_store_error)
        }))
    }
}
