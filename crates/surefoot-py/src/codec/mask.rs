//! Action masks that come beside an observation. `_masks.py` knows their forms.

use pyo3::intern;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyDict, PyMapping};
use surefoot::env::Space;

/// Turns masks for one action space into flags. It costs nothing until there is a mask.
pub struct MaskReader {
    reader: PyOnceLock<Py<PyAny>>,
    /// Whether earlier masks tell what one of zeros means.
    remembers: bool,
}

impl MaskReader {
    /// For the masks of one kind of environment.
    pub fn for_envs() -> Self {
        Self { reader: PyOnceLock::new(), remembers: true }
    }

    /// For masks that have nothing to do with each other.
    pub fn for_arguments() -> Self {
        Self { reader: PyOnceLock::new(), remembers: false }
    }

    /// Reads the mask for one observation, or for a batch of `rows`, and says whether there is one.
    pub fn read(
        &self,
        actions: &Space,
        mask: &Bound<PyAny>,
        rows: Option<usize>,
        flags: &mut Vec<bool>,
    ) -> PyResult<bool> {
        if mask.is_none() {
            return Ok(false);
        }
        let py = mask.py();
        let reader = self.reader.get_or_try_init(py, || {
            let arguments = (pythonize::pythonize(py, actions)?, self.remembers);
            py.import("surefoot._masks")?.call_method1("MaskReader", arguments).map(Bound::unbind)
        })?;
        let bytes = reader.bind(py).call_method1(intern!(py, "read"), (mask, rows))?;
        flags.clear();
        flags.extend(bytes.extract::<&[u8]>()?.iter().map(|&byte| byte != 0));
        Ok(true)
    }
}

/// The mask in one environment's `info`, if there is one.
pub fn mask_in<'py>(info: &Bound<'py, PyAny>) -> PyResult<Option<Bound<'py, PyAny>>> {
    let py = info.py();
    for key in [intern!(py, "action_mask"), intern!(py, "action_masks")] {
        let mask = match info.cast::<PyDict>() {
            Ok(info) if info.is_empty() => break,
            Ok(info) => info.get_item(key)?,
            Err(_) if info.cast::<PyMapping>().is_ok() => Some(info.call_method1("get", (key,))?),
            Err(_) => break,
        };
        if let Some(mask) = mask.filter(|mask| !mask.is_none()) {
            return Ok(Some(mask));
        }
    }
    Ok(None)
}
