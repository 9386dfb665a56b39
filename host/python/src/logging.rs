//! Queues Varco's warnings and errors for Python's `logging`.
//!
//! The thread that logs may hold a lock, so it must not wait for the GIL. A Python thread reads
//! the queue instead.

use std::io::Write;
use std::sync::LazyLock;
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};

use parking_lot::Mutex;
use pyo3::prelude::*;
use tracing::{Level, Metadata};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt::MakeWriter;
use tracing_subscriber::prelude::*;

/// Further records are dropped until the reader catches up.
const MAX_QUEUED_RECORDS: usize = 1024;

/// Whether the record is an error, and its text.
type LogRecord = (bool, String);

/// `None` stops the reader.
struct LogQueue {
    sender: SyncSender<Option<LogRecord>>,
    receiver: Mutex<Receiver<Option<LogRecord>>>,
}

static QUEUE: LazyLock<LogQueue> = LazyLock::new(|| {
    let (sender, receiver) = sync_channel(MAX_QUEUED_RECORDS);
    LogQueue { sender, receiver: Mutex::new(receiver) }
});

/// Queues each write as one record. The subscriber writes each event in one call.
struct QueueWriter {
    is_error: bool,
}

impl Write for QueueWriter {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        let text = String::from_utf8_lossy(bytes).trim().to_owned();
        _ = QUEUE.sender.try_send(Some((self.is_error, text)));
        Ok(bytes.len())
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

struct QueueWriterFactory;

impl MakeWriter<'_> for QueueWriterFactory {
    type Writer = QueueWriter;

    fn make_writer(&self) -> QueueWriter {
        QueueWriter { is_error: false }
    }

    fn make_writer_for(&self, metadata: &Metadata<'_>) -> QueueWriter {
        QueueWriter { is_error: *metadata.level() == Level::ERROR }
    }
}

/// Other crates' events are omitted, because they may quote content.
pub fn install_subscriber() {
    let format = tracing_subscriber::fmt::layer().without_time().with_level(false);
    let format = format.with_target(false).with_ansi(false).with_writer(QueueWriterFactory);
    let filter = Targets::new().with_target("varco", Level::WARN);
    let subscriber = tracing_subscriber::registry().with(format).with(filter);
    // This library has its own copy of `tracing`, so no other subscriber can exist.
    _ = tracing::subscriber::set_global_default(subscriber);
}

/// Waits for the next record. Returns `None` after [`stop_logging`].
#[pyfunction]
pub fn receive_log_record(py: Python<'_>) -> Option<LogRecord> {
    py.detach(|| QUEUE.receiver.lock().recv().ok().flatten())
}

/// Stops the reader once it has received the queued records.
#[pyfunction]
pub fn stop_logging(py: Python<'_>) {
    py.detach(|| _ = QUEUE.sender.send(None));
}
