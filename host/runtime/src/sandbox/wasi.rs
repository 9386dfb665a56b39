//! A WASI implementation with no files, sockets, environment or sleep. Language runtimes import
//! WASI even if the policy does not use it.

use std::sync::Arc;

use bytes::Bytes;
use parking_lot::Mutex;
use wasmtime::component::{Linker, Resource, ResourceTable};
use wasmtime_wasi::cli::{IsTerminal, StdoutStream};
use wasmtime_wasi::p2::{DynPollable, OutputStream, Pollable, StreamResult};
use wasmtime_wasi::{WasiCtx, WasiCtxView, WasiView};

use crate::failure::FailureKind;
use crate::limits::{KIB, MAX_OUTPUT_BYTES};

pub fn add_to_linker<T: WasiView>(linker: &mut Linker<T>) -> wasmtime::Result<()> {
    wasmtime_wasi::p2::add_to_linker_async(linker)?;
    // A sleeping guest uses no CPU time, so it would never time out.
    let mut clock = linker.allow_shadowing(true).instance("wasi:clocks/monotonic-clock@0.2.12")?;
    for name in ["subscribe-instant", "subscribe-duration"] {
        clock.func_wrap(name, |_, (_,): (u64,)| -> wasmtime::Result<(Resource<DynPollable>,)> {
            Err(FailureKind::Trap.with_detail("the policy tried to sleep").into())
        })?;
    }
    Ok(())
}

pub struct WasiState {
    context: WasiCtx,
    handles: ResourceTable,
}

impl WasiState {
    pub fn new(output: &GuestOutput) -> Self {
        let context = WasiCtx::builder()
            .stdout(output.clone())
            .stderr(output.clone())
            .allow_tcp(false)
            .allow_udp(false)
            .allow_ip_name_lookup(false)
            .max_random_size(64 * KIB as u64)
            .build();
        let mut handles = ResourceTable::new();
        handles.set_max_capacity(256);
        Self { context, handles }
    }

    pub fn has_open_handles(&self) -> bool {
        !self.handles.is_empty()
    }

    pub fn as_view(&mut self) -> WasiCtxView<'_> {
        WasiCtxView { ctx: &mut self.context, table: &mut self.handles }
    }
}

/// A guest's stdout, stderr and log. GuestOutput beyond `MAX_OUTPUT_BYTES` is dropped without an
/// error.
#[derive(Clone, Default)]
pub struct GuestOutput(Arc<Mutex<Vec<u8>>>);

impl GuestOutput {
    pub fn append_bytes(&self, bytes: &[u8]) {
        let mut buffer = self.0.lock();
        let remaining_bytes = MAX_OUTPUT_BYTES.saturating_sub(buffer.len());
        buffer.extend(bytes.iter().take(remaining_bytes));
    }

    pub fn to_text(&self) -> String {
        String::from_utf8_lossy(&self.0.lock()).trim().to_owned()
    }
}

impl IsTerminal for GuestOutput {
    fn is_terminal(&self) -> bool {
        false
    }
}

impl StdoutStream for GuestOutput {
    fn p2_stream(&self) -> Box<dyn OutputStream> {
        Box::new(self.clone())
    }

    /// Only WASI 0.3 writes this way, and it is not linked.
    fn async_stream(&self) -> Box<dyn tokio::io::AsyncWrite + Send + Sync> {
        Box::new(tokio::io::sink())
    }
}

impl OutputStream for GuestOutput {
    fn write(&mut self, bytes: Bytes) -> StreamResult<()> {
        self.append_bytes(&bytes);
        Ok(())
    }

    fn flush(&mut self) -> StreamResult<()> {
        Ok(())
    }

    fn check_write(&mut self) -> StreamResult<usize> {
        Ok(MAX_OUTPUT_BYTES)
    }
}

#[wasmtime_wasi::async_trait]
impl Pollable for GuestOutput {
    async fn ready(&mut self) {}
}
