//! Errors in both directions. A Python exception that crosses Rust comes out as the same object.

use std::sync::{Mutex, PoisonError};

use pyo3::exceptions::{PyException, PyKeyboardInterrupt, PyOSError, PyTypeError, PyValueError};
use pyo3::prelude::*;
use surefoot::Error;
use surefoot::env::EnvError;

pyo3::create_exception!(
    surefoot,
    SurefootError,
    PyException,
    "A failure that is no fault of an argument or a file."
);

/// The `KeyboardInterrupt` or `SystemExit` behind an [`Error::Interrupted`] that is on its way out.
static INTERRUPTION: Mutex<Option<PyErr>> = Mutex::new(None);

/// Keeps `error`, to raise it again when Rust has wound down.
pub fn interruption(error: PyErr) -> Error {
    let _earlier = INTERRUPTION.lock().unwrap_or_else(PoisonError::into_inner).replace(error);
    Error::Interrupted
}

/// An exception from the package's own Python code, whose types mean what the library's errors do.
pub fn from_python(error: PyErr) -> Error {
    Python::attach(|py| match error.value(py) {
        value if value.is_exact_instance_of::<PyValueError>() => Error::Invalid(value.to_string()),
        value if value.is_exact_instance_of::<PyTypeError>() => Error::WrongType(value.to_string()),
        _ => from_user(error).into(),
    })
}

/// An exception from the user's code, to be passed on untouched.
pub fn from_user(error: PyErr) -> EnvError {
    if Python::attach(|py| error.is_instance_of::<PyException>(py)) {
        error.into()
    } else {
        interruption(error).into()
    }
}

pub fn to_python(error: Error) -> PyErr {
    let message = error.to_string();
    match error {
        Error::Invalid(_) => PyValueError::new_err(message),
        Error::WrongType(_) => PyTypeError::new_err(message),
        Error::Io { path, source } => match source.raw_os_error().filter(|_| cfg!(unix)) {
            Some(number) => PyOSError::new_err((number, source.to_string(), path.into_os_string())),
            None => std::io::Error::new(source.kind(), message).into(),
        },
        Error::Format { .. } => PyOSError::new_err(message),
        Error::Env(inner) => {
            inner.downcast::<PyErr>().map_or_else(|_| SurefootError::new_err(message), |error| *error)
        }
        Error::Interrupted => {
            let cause = INTERRUPTION.lock().unwrap_or_else(PoisonError::into_inner).take();
            cause.unwrap_or_else(|| PyKeyboardInterrupt::new_err(()))
        }
    }
}

/// Runs `work` attached to Python, for a caller that expects an environment's error.
pub fn in_python<T>(work: impl FnOnce(Python) -> PyResult<T>) -> Result<T, EnvError> {
    Python::attach(work).map_err(from_user)
}

/// Calls `object.close()` from a destructor, where an error can only be printed.
pub fn close(object: &Py<PyAny>) {
    Python::try_attach(|py| {
        // The destructor may run while an exception is on its way up.
        let pending = PyErr::take(py);
        if let Err(error) = object.call_method0(py, "close") {
            error.write_unraisable(py, Some(object.bind(py)));
        }
        if let Some(error) = pending {
            error.restore(py);
        }
    });
}
