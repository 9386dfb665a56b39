//! Converts text, JSON and callers between Python and Rust.

use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedStr;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyBool, PyDict, PyFloat, PyInt, PyList, PyString, PyTuple, PyType};
use pyo3::{IntoPyObjectExt, intern};
use serde::Serialize;
use serde_json::{Map, Number, Value};
use varco::internal::limits::MAX_JSON_DEPTH;
use varco::internal::numbers::convert_to_exact_f64;

/// Above the runtime's limit, so that the runtime blocks and records a document that exceeds it.
const MAX_CONVERSION_DEPTH: usize = 2 * MAX_JSON_DEPTH;

/// A `str`, in which each surrogate is replaced with U+FFFD, since UTF-8 cannot encode it.
pub struct Text(pub PyBackedStr);

impl FromPyObject<'_, '_> for Text {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        let string = object.cast::<PyString>()?.to_owned();
        if string.to_str().is_ok() {
            return string.try_into().map(Self);
        }
        let py = object.py();
        let replaced = py
            .import("re")?
            .call_method1(intern!(py, "sub"), (r"[\ud800-\udfff]", "\u{fffd}", string))?;
        replaced.extract().map(Self)
    }
}

/// A JSON value. In Python it is what `json.loads` returns, and may also have tuples and `Decimal`s.
pub struct Json(pub Value);

impl Json {
    pub fn from_serializable(value: impl Serialize) -> PyResult<Self> {
        let value = serde_json::to_value(value);
        value.map(Self).map_err(|error| PyValueError::new_err(error.to_string()))
    }
}

impl FromPyObject<'_, '_> for Json {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        extract_value(&object, MAX_CONVERSION_DEPTH).map(Self)
    }
}

impl<'py> IntoPyObject<'py> for Json {
    type Target = PyAny;
    type Output = Bound<'py, PyAny>;
    type Error = PyErr;

    fn into_pyobject(self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        create_object(py, &self.0)
    }
}

fn get_decimal_type(py: Python<'_>) -> PyResult<&Bound<'_, PyType>> {
    static DECIMAL_TYPE: PyOnceLock<Py<PyType>> = PyOnceLock::new();
    DECIMAL_TYPE.import(py, "decimal", "Decimal")
}

/// No error quotes `object`, which may be sensitive.
fn extract_value(object: &Bound<'_, PyAny>, max_depth: usize) -> PyResult<Value> {
    let py = object.py();
    let Some(child_depth) = max_depth.checked_sub(1) else {
        let message = format!("the value is cyclic, or nests more than {MAX_JSON_DEPTH} levels");
        return Err(PyValueError::new_err(message));
    };
    if object.is_none() {
        Ok(Value::Null)
    } else if object.is_instance_of::<PyString>() {
        Ok(object.extract::<Text>()?.0.as_str().into())
    } else if let Ok(flag) = object.cast::<PyBool>() {
        Ok(flag.is_true().into())
    } else if object.is_instance_of::<PyInt>() {
        match object.extract::<i64>() {
            Ok(integer) => Ok(integer.into()),
            Err(_) => parse_number(&py.get_type::<PyInt>().call1((object,))?),
        }
    } else if let Ok(float) = object.cast::<PyFloat>() {
        Number::from_f64(float.value()).map(Value::Number).ok_or_else(create_non_finite_error)
    } else if let Ok(dict) = object.cast::<PyDict>() {
        let mut fields = Map::new();
        // Another thread may change `dict`, and iteration would then panic.
        for (key, value) in dict.copy()? {
            if !key.is_instance_of::<PyString>() {
                return Err(create_type_error("a JSON key", &key));
            }
            let key = key.extract::<Text>()?.0.to_string();
            fields.insert(key, extract_value(&value, child_depth)?);
        }
        Ok(fields.into())
    } else if object.is_instance_of::<PyList>() || object.is_instance_of::<PyTuple>() {
        object.try_iter()?.map(|item| extract_value(&item?, child_depth)).collect()
    } else if object.is_instance(get_decimal_type(py)?)? {
        parse_number(object)
    } else {
        Err(create_type_error("a JSON value", object))
    }
}

fn parse_number(number: &Bound<'_, PyAny>) -> PyResult<Value> {
    number.str()?.to_str()?.parse().map(Value::Number).map_err(|_| create_non_finite_error())
}

fn create_non_finite_error() -> PyErr {
    PyValueError::new_err("JSON has no NaN or infinity")
}

fn create_type_error(expected: &str, object: &Bound<'_, PyAny>) -> PyErr {
    match object.get_type().name() {
        Ok(name) => PyTypeError::new_err(format!("an object of type `{name}` is not {expected}")),
        Err(error) => error,
    }
}

fn create_object<'py>(py: Python<'py>, value: &Value) -> PyResult<Bound<'py, PyAny>> {
    match value {
        Value::Null => Ok(py.None().into_bound(py)),
        Value::Bool(flag) => flag.into_bound_py_any(py),
        Value::Number(number) => create_number(py, number),
        Value::String(text) => text.into_bound_py_any(py),
        Value::Array(items) => {
            let items = items.iter().map(|item| create_object(py, item));
            items.collect::<PyResult<Vec<_>>>()?.into_bound_py_any(py)
        }
        Value::Object(fields) => {
            let dict = PyDict::new(py);
            for (key, value) in fields {
                dict.set_item(key, create_object(py, value)?)?;
            }
            Ok(dict.into_any())
        }
    }
}

/// A number that a `float` would round becomes a `Decimal`.
fn create_number<'py>(py: Python<'py>, number: &Number) -> PyResult<Bound<'py, PyAny>> {
    let literal = number.as_str();
    if let Some(integer) = number.as_i64() {
        integer.into_bound_py_any(py)
    } else if !literal.contains(['.', 'e', 'E']) {
        py.get_type::<PyInt>().call1((literal,))
    } else if let Some(float) = convert_to_exact_f64(literal).and_then(|exact| exact.as_f64()) {
        float.into_bound_py_any(py)
    } else {
        get_decimal_type(py)?.call1((literal,))
    }
}

/// The fields of `varco.Caller`, in order.
#[derive(FromPyObject)]
pub struct CallerFields(
    Option<String>,
    Option<String>,
    Option<String>,
    Option<Vec<String>>,
    Option<String>,
    Option<String>,
    Option<String>,
    Option<Json>,
);

impl CallerFields {
    pub fn into_caller(self) -> PyResult<varco::Caller> {
        let Self(tenant, user, key, roles, agent, conversation, language, attributes) = self;
        let attributes = attributes.map(|attributes| require_object("attributes", attributes));
        Ok(varco::Caller {
            tenant,
            user,
            key,
            roles: roles.unwrap_or_default(),
            agent,
            conversation,
            language,
            attributes: attributes.transpose()?.map(Into::into),
        })
    }
}

/// Returns `json`, or a `TypeError` that names `parameter` if it is not an object.
pub fn require_object(parameter: &str, json: Json) -> PyResult<Value> {
    if !json.0.is_object() {
        return Err(PyTypeError::new_err(format!("`{parameter}` must be a dict")));
    }
    Ok(json.0)
}
