//! A Rust future that Python polls, from a blocked thread or from an asyncio task.

use std::cell::Cell;
use std::io::{Read, Write};
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::net::UnixStream;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};
use std::time::{Duration, Instant};

use futures_lite::future::Boxed;
use parking_lot::Mutex;
use pyo3::IntoPyObjectExt;
use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;

use crate::gil::run_detached;
use crate::process::{ProcessLocal, get_runtime};

/// How often a blocked thread runs Python's signal handlers.
const SIGNAL_CHECK_INTERVAL: Duration = Duration::from_millis(50);

/// Converts an operation's result, once the thread holds the GIL again.
type Output = Box<dyn FnOnce(Python<'_>) -> PyResult<Py<PyAny>> + Send>;

thread_local! {
    /// Whether an asyncio task is polling an operation on this thread.
    static IS_IN_ASYNCIO_TASK: Cell<bool> = const { Cell::new(false) };
    /// An exception, such as `KeyboardInterrupt`, that the current operation must raise.
    static INTERRUPT: Cell<Option<PyErr>> = const { Cell::new(None) };
}

/// Returns whether the current operation yields to an event loop while it waits.
pub fn is_in_asyncio_task() -> bool {
    IS_IN_ASYNCIO_TASK.get()
}

/// Makes the operation that this thread is polling raise `error`.
pub fn interrupt_operation(error: PyErr) {
    INTERRUPT.set(Some(error));
}

/// A future that has not been polled to completion. Dropping it cancels the future.
#[pyclass(frozen, module = "varco._native")]
pub struct Operation(ProcessLocal<Mutex<Option<Boxed<Output>>>>);

impl Operation {
    pub fn new<T>(future: impl Future<Output = PyResult<T>> + Send + 'static) -> Self
    where
        T: for<'py> IntoPyObject<'py> + Send + 'static,
    {
        let future = async move {
            let result = future.await;
            Box::new(move |py: Python<'_>| result?.into_py_any(py)) as Output
        };
        Self(ProcessLocal::new(Mutex::new(Some(Box::pin(future)))))
    }

    fn take_future(&self) -> PyResult<Boxed<Output>> {
        let future = self.0.get()?.lock().take();
        future.ok_or_else(|| PyRuntimeError::new_err("the operation has ended"))
    }
}

#[pymethods]
impl Operation {
    /// Blocks the thread until the result is ready.
    fn wait(&self, py: Python<'_>) -> PyResult<Py<PyAny>> {
        let _context = get_runtime()?.enter();
        let mut future = self.take_future()?;
        wait_for_future(py, future.as_mut())?(py)
    }

    /// Polls once. Returns a tuple of the result, or `None` if it is not ready. In that case
    /// `notifier`, if given, later reports `token`.
    #[pyo3(signature = (notifier=None, token=0))]
    fn poll(
        &self,
        py: Python<'_>,
        notifier: Option<&Notifier>,
        token: u64,
    ) -> PyResult<Option<(Py<PyAny>,)>> {
        let waker = match notifier {
            Some(notifier) => Arc::new(TokenWaker { queue: notifier.0.clone(), token }).into(),
            None => Waker::noop().clone(),
        };
        let _context = get_runtime()?.enter();
        let mut future = self.take_future()?;
        match drive_detached(py, true, || poll_future(future.as_mut(), &waker))? {
            Poll::Ready(output) => Ok(Some((output(py)?,))),
            Poll::Pending => {
                *self.0.get()?.lock() = Some(future);
                Ok(None)
            }
        }
    }

    /// Drops the future, and so releases its interaction.
    fn cancel(&self) {
        if let Ok(slot) = self.0.get() {
            let future = slot.lock().take();
            drop(ProcessLocal::new(future));
        }
    }
}

type PinnedFuture<'a, T> = Pin<&'a mut (dyn Future<Output = T> + Send + 'a)>;

/// Blocks the thread until `future` is ready. The caller must have entered the runtime.
pub fn wait_for_future<T: Send>(py: Python<'_>, mut future: PinnedFuture<'_, T>) -> PyResult<T> {
    loop {
        let poll = drive_detached(py, false, || block_until_signal_check(future.as_mut()))?;
        if let Poll::Ready(output) = poll {
            return Ok(output);
        }
        py.check_signals()?;
    }
}

/// Calls `drive` without the GIL. Fails if a callback was interrupted meanwhile.
fn drive_detached<T: Send>(
    py: Python<'_>,
    is_asyncio: bool,
    drive: impl FnOnce() -> Poll<T> + Send,
) -> PyResult<Poll<T>> {
    let was_asyncio = IS_IN_ASYNCIO_TASK.replace(is_asyncio);
    let poll = run_detached(py, drive);
    IS_IN_ASYNCIO_TASK.set(was_asyncio);
    INTERRUPT.take().map_or(Ok(poll), Err)
}

fn poll_future<T>(future: PinnedFuture<'_, T>, waker: &Waker) -> Poll<T> {
    future.poll(&mut Context::from_waker(waker))
}

fn block_until_signal_check<T>(mut future: PinnedFuture<'_, T>) -> Poll<T> {
    // Most checks are ready at once, and need no waker.
    if let Poll::Ready(output) = poll_future(future.as_mut(), Waker::noop()) {
        return Poll::Ready(output);
    }
    let waker = Arc::new(ThreadWaker(std::thread::current())).into();
    let deadline = Instant::now() + SIGNAL_CHECK_INTERVAL;
    loop {
        let poll = poll_future(future.as_mut(), &waker);
        let timeout = deadline.saturating_duration_since(Instant::now());
        if poll.is_ready() || timeout.is_zero() {
            return poll;
        }
        std::thread::park_timeout(timeout);
    }
}

struct ThreadWaker(std::thread::Thread);

impl Wake for ThreadWaker {
    fn wake(self: Arc<Self>) {
        self.0.unpark();
    }
}

/// Wakes the operations of one event loop through a socket, so that no waker needs the GIL.
#[pyclass(frozen, module = "varco._native")]
pub struct Notifier(Arc<WakeQueue>);

struct WakeQueue {
    tokens: Mutex<Vec<u64>>,
    /// Readable while `tokens` is not empty.
    reader: UnixStream,
    writer: UnixStream,
}

#[pymethods]
impl Notifier {
    #[new]
    fn new() -> PyResult<Self> {
        let (reader, writer) = UnixStream::pair()?;
        reader.set_nonblocking(true)?;
        writer.set_nonblocking(true)?;
        Ok(Self(Arc::new(WakeQueue { tokens: Mutex::default(), reader, writer })))
    }

    fn fileno(&self) -> RawFd {
        self.0.reader.as_raw_fd()
    }

    /// Returns the tokens of the operations that were woken since the last call.
    fn take_tokens(&self) -> PyResult<Vec<u64>> {
        // In a forked child, this would consume the parent's notification.
        get_runtime()?;
        let mut tokens = self.0.tokens.lock();
        // The socket holds at most one byte, and `WouldBlock` means that it is empty.
        _ = (&self.0.reader).read(&mut [0]);
        Ok(std::mem::take(&mut tokens))
    }
}

struct TokenWaker {
    queue: Arc<WakeQueue>,
    token: u64,
}

impl Wake for TokenWaker {
    fn wake(self: Arc<Self>) {
        let mut tokens = self.queue.tokens.lock();
        if tokens.is_empty() {
            // The socket is empty and both ends are open, so the write cannot fail.
            _ = (&self.queue.writer).write(&[0]);
        }
        tokens.push(self.token);
    }
}
