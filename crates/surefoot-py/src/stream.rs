//! Drawing the progress bar through `sys.stderr`, which in a notebook is no terminal.

use std::io::{IsTerminal, Result};

use indicatif::{ProgressDrawTarget, TermLike};
use pyo3::exceptions::PyKeyboardInterrupt;
use pyo3::prelude::*;

const REDRAWS_PER_SECOND: u8 = 8;

pub fn draw_target(use_terminal: bool) -> ProgressDrawTarget {
    if use_terminal && std::io::stderr().is_terminal() {
        ProgressDrawTarget::stderr()
    } else {
        ProgressDrawTarget::term_like_with_hz(Box::new(PythonStderr), REDRAWS_PER_SECOND)
    }
}

/// One line that is rewritten after a carriage return.
#[derive(Debug)]
struct PythonStderr;

fn with_stderr(call: impl for<'py> FnOnce(Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>>) -> Result<()> {
    Python::attach(|py| match call(py.import("sys")?.getattr("stderr")?) {
        // The bar drops errors, and the user's Ctrl-C must not go with them.
        Err(error) if error.is_instance_of::<PyKeyboardInterrupt>(py) => {
            py.import("_thread")?.call_method0("interrupt_main").map(drop)
        }
        outcome => outcome.map(drop),
    })
    .map_err(Into::into)
}

impl TermLike for PythonStderr {
    fn width(&self) -> u16 {
        100
    }

    fn move_cursor_up(&self, _: usize) -> Result<()> {
        Ok(())
    }

    fn move_cursor_down(&self, _: usize) -> Result<()> {
        Ok(())
    }

    fn move_cursor_right(&self, _: usize) -> Result<()> {
        Ok(())
    }

    fn move_cursor_left(&self, _: usize) -> Result<()> {
        Ok(())
    }

    fn write_line(&self, text: &str) -> Result<()> {
        self.write_str(&format!("{text}\n"))
    }

    fn write_str(&self, text: &str) -> Result<()> {
        with_stderr(|stream| stream.call_method1("write", (text,)))
    }

    fn clear_line(&self) -> Result<()> {
        self.write_str("\r")
    }

    fn flush(&self) -> Result<()> {
        with_stderr(|stream| stream.call_method0("flush"))
    }
}
