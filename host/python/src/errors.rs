//! Converts errors to the package's exceptions.

use pyo3::{PyErr, import_exception};
use varco::Outcome;

use crate::decision::{DecisionFields, DecisionObject};

import_exception!(varco.errors, ApprovalClosedError);
import_exception!(varco.errors, ApprovalError);
import_exception!(varco.errors, ApprovalNotFoundError);
import_exception!(varco.errors, ApprovalPendingError);
import_exception!(varco.decision, Blocked);
import_exception!(varco.errors, ClosedError);
import_exception!(varco.decision, Held);
import_exception!(varco.errors, LoadError);
import_exception!(varco.errors, StoreError);

pub fn convert_load_error(error: varco::LoadError) -> PyErr {
    let line = error.line();
    LoadError::new_err((error.to_string(), error.file, line))
}

pub fn convert_store_error(error: varco::store::StoreError) -> PyErr {
    StoreError::new_err(error.to_string())
}

pub fn convert_approval_error(error: varco::approvals::ApprovalError) -> PyErr {
    use varco::approvals::ApprovalError::{Closed, NotFound, Store, Undecided};
    let message = error.to_string();
    match error {
        NotFound => ApprovalNotFoundError::new_err(message),
        Closed(_) => ApprovalClosedError::new_err(message),
        Undecided => ApprovalPendingError::new_err(message),
        Store(error) => convert_store_error(error),
        _ => ApprovalError::new_err(message),
    }
}

/// Creates the `Blocked` or `Held` exception of a decision that does not pass.
pub fn create_stop_error(fields: DecisionFields) -> PyErr {
    if fields.0 == Outcome::Hold.name() {
        Held::new_err((DecisionObject(fields),))
    } else {
        Blocked::new_err((DecisionObject(fields),))
    }
}
