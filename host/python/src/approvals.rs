//! The native side of `varco.Approvals`.

use pyo3::prelude::*;
use varco::approvals::Answer;

use crate::conversion::Json;
use crate::errors::{convert_approval_error, convert_store_error};
use crate::operation::Operation;
use crate::process::ProcessLocal;

#[pyclass(frozen, module = "varco._native")]
pub struct Approvals(pub ProcessLocal<varco::approvals::Approvals>);

#[pymethods]
impl Approvals {
    fn get(&self, id: String) -> PyResult<Operation> {
        let approvals = self.0.get()?.clone();
        Ok(Operation::new(async move {
            Json::from_serializable(approvals.get(&id).await.map_err(convert_approval_error)?)
        }))
    }

    fn list_pending(&self) -> PyResult<Operation> {
        let approvals = self.0.get()?.clone();
        Ok(Operation::new(async move {
            Json::from_serializable(approvals.list_pending().await.map_err(convert_store_error)?)
        }))
    }

    fn wait(&self, id: String) -> PyResult<Operation> {
        let approvals = self.0.get()?.clone();
        Ok(Operation::new(async move {
            Json::from_serializable(approvals.wait(&id).await.map_err(convert_approval_error)?)
        }))
    }

    fn decide(
        &self,
        id: String,
        is_approved: bool,
        edit: Option<Json>,
        operator: String,
        note: Option<String>,
    ) -> PyResult<Operation> {
        let approvals = self.0.get()?.clone();
        let answer = match (is_approved, edit) {
            (true, Some(edit)) => Answer::Edit(edit.0),
            (true, None) => Answer::Approve,
            (false, _) => Answer::Reject,
        };
        Ok(Operation::new(async move {
            let result = approvals.decide(&id, answer, &operator, note.as_deref()).await;
            Json::from_serializable(result.map_err(convert_approval_error)?)
        }))
    }
}
