//! The accept loop, with TLS handshakes, the connection limit, socket timeouts and graceful close.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt, copy, sink};
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsAcceptor;

use crate::error::ApiError;
use crate::limits::Permit;
use crate::routes;
use crate::state::{AppState, LifecycleStage};

const BACKLOG: u32 = 4096;
/// The maximum size of a request's headers, and of each read of its body.
const MAX_BUFFER_BYTES: usize = 256 << 10;
/// How long input is discarded before the socket closes, so that the client can read the response.
const LINGER_TIMEOUT: Duration = Duration::from_secs(2);
/// The paths that a connection beyond `max_connections` may request.
const PROBE_PATHS: [&str; 2] = ["/healthz", "/readyz"];
/// How long such a connection may take to send its request headers.
const PROBE_HEADER_TIMEOUT: Duration = Duration::from_millis(500);
/// How long such a connection may take for its TLS handshake.
const PROBE_HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(2);
/// The limit on such connections. Further ones are rejected unread.
const MAX_EXCESS_CONNECTIONS: u64 = 4096;
const ACCEPT_RETRY_DELAY: Duration = Duration::from_millis(100);
/// The content type of the record that starts a TLS connection.
const TLS_HANDSHAKE_RECORD: u8 = 22;

/// A TCP connection, with or without TLS.
trait Transport: AsyncRead + AsyncWrite + Send + Unpin {}

impl<Stream: AsyncRead + AsyncWrite + Send + Unpin> Transport for Stream {}

/// An accepted connection, before its TLS handshake.
struct PendingConnection {
    socket: TcpStream,
    /// `None` if the server uses plain HTTP.
    acceptor: Option<TlsAcceptor>,
}

impl PendingConnection {
    /// Returns `None` if the handshake fails, or takes longer than `handshake_timeout`.
    async fn establish_transport(self, handshake_timeout: Duration) -> Option<Box<dyn Transport>> {
        let Some(acceptor) = self.acceptor else { return Some(Box::new(self.socket)) };
        // Boxed, so that the TLS state does not enlarge the task of each connection.
        timeout(handshake_timeout, Box::pin(accept_tls(acceptor, self.socket))).await.ok()?
    }
}

async fn accept_tls(acceptor: TlsAcceptor, socket: TcpStream) -> Option<Box<dyn Transport>> {
    let mut first_byte = [0];
    if socket.peek(&mut first_byte).await.ok()? == 0 {
        return None;
    }
    if first_byte != [TLS_HANDSHAKE_RECORD] {
        let error = ApiError::bad_request("this port serves HTTPS; use an https:// URL");
        write_error_and_close(Box::new(socket), "400 Bad Request", &error).await;
        return None;
    }
    let result = acceptor.accept(socket).await;
    let stream =
        result.inspect_err(|error| tracing::info!("TLS handshake failed: {error}")).ok()?;
    Some(Box::new(stream))
}

pub fn bind_listener(address: SocketAddr) -> std::io::Result<TcpListener> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4()? } else { TcpSocket::new_v6()? };
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    socket.listen(BACKLOG)
}

pub async fn accept_connections(app: &Arc<AppState>, listener: TcpListener) -> Infallible {
    let router = routes::build_router(app.clone());
    loop {
        match listener.accept().await {
            Ok((socket, _)) => spawn_connection(app.clone(), router.clone(), socket),
            Err(error) => {
                // The usual cause is file descriptor exhaustion, which is transient.
                tracing::warn!("cannot accept a connection: {error}");
                sleep(ACCEPT_RETRY_DELAY).await;
            }
        }
    }
}

/// Acquires the permit before it spawns, so that connections are admitted in order of arrival.
fn spawn_connection(app: Arc<AppState>, router: Router, socket: TcpStream) {
    let snapshot = app.load_snapshot();
    let max_connections = snapshot.config().max_connections.get();
    let client_timeout = snapshot.config().client_timeout.0.unsigned_abs();
    let _ = socket.set_nodelay(true);
    // Closes the connection if the client stops reading.
    #[cfg(target_os = "linux")]
    let _ = socket2::SockRef::from(&socket).set_tcp_user_timeout(Some(client_timeout));
    let acceptor = snapshot.certificate().map(|certificate| certificate.get_acceptor());
    let pending = PendingConnection { socket, acceptor };
    match app.connections.try_acquire(1, max_connections.into()) {
        Some(permit) => {
            tokio::spawn(serve_connection(app, router, pending, permit, client_timeout))
        }
        None => tokio::spawn(serve_excess_connection(app, router, pending, max_connections)),
    };
}

async fn serve_connection(
    app: Arc<AppState>,
    router: Router,
    pending: PendingConnection,
    permit: Permit,
    client_timeout: Duration,
) {
    let transport = tokio::select! {
        biased;
        transport = pending.establish_transport(client_timeout) => transport,
        () = app.wait_for_stage(LifecycleStage::Draining) => None,
    };
    let Some(mut socket) = transport else { return };
    {
        let mut builder = http1::Builder::new();
        builder.timer(TokioTimer::new());
        builder.header_read_timeout(client_timeout).max_buf_size(MAX_BUFFER_BYTES);
        let service = TowerToHyperService::new(router);
        let mut connection =
            std::pin::pin!(builder.serve_connection(TokioIo::new(&mut socket), service));
        tokio::select! {
            biased;
            _ = connection.as_mut() => {}
            () = app.wait_for_stage(LifecycleStage::Draining) => {
                connection.as_mut().graceful_shutdown();
                tokio::select! {
                    _ = connection => {}
                    () = app.wait_for_stage(LifecycleStage::Stopped) => {}
                }
                drop(permit);
            }
        }
    }
    close_socket(socket, LINGER_TIMEOUT).await;
}

/// Serves one health check on a connection beyond `max_connections`, and rejects any other request.
async fn serve_excess_connection(
    app: Arc<AppState>,
    router: Router,
    pending: PendingConnection,
    max_connections: u32,
) {
    let Some(permit) = app.excess_connections.try_acquire(1, MAX_EXCESS_CONNECTIONS) else {
        // With TLS, a response would cost a handshake.
        if pending.acceptor.is_none() {
            reject_connection(Box::new(pending.socket), max_connections).await;
        }
        return;
    };
    let Some(mut socket) = pending.establish_transport(PROBE_HANDSHAKE_TIMEOUT).await else {
        return;
    };
    let router = TowerToHyperService::new(router);
    let service = service_fn(move |request: hyper::Request<hyper::body::Incoming>| {
        let is_probe = PROBE_PATHS.contains(&request.uri().path());
        let response = is_probe.then(|| router.call(request));
        // After a service error, hyper ends the connection without writing a response.
        async move {
            let Ok(response) = response.ok_or("the request is not a health check")?.await;
            Ok::<_, &str>(response)
        }
    });
    let mut builder = http1::Builder::new();
    builder.timer(TokioTimer::new()).header_read_timeout(PROBE_HEADER_TIMEOUT);
    builder.keep_alive(false).max_buf_size(MAX_BUFFER_BYTES);
    let result = builder.serve_connection(TokioIo::new(&mut socket), service).await;
    drop(permit);
    match result {
        Ok(()) => close_socket(socket, LINGER_TIMEOUT / 10).await,
        Err(_) => reject_connection(socket, max_connections).await,
    }
}

/// Writes a 503 response that names `max_connections`.
async fn reject_connection(socket: Box<dyn Transport>, max_connections: u32) {
    let message =
        format!("{max_connections} connections are open (`max_connections`); try again shortly");
    let head = "503 Service Unavailable\r\nretry-after: 1";
    write_error_and_close(socket, head, &ApiError::unavailable(message)).await;
}

/// `head` is the status code and reason, followed by any additional header lines.
async fn write_error_and_close(mut socket: Box<dyn Transport>, head: &str, error: &ApiError) {
    let body = error.to_json().to_string();
    let response = format!(
        "HTTP/1.1 {head}\r\nconnection: close\r\ncontent-type: application/json\r\n\
         content-length: {}\r\n\r\n{body}",
        body.len()
    );
    let _ = socket.write_all(response.as_bytes()).await;
    close_socket(socket, LINGER_TIMEOUT / 10).await;
}

/// Discards input first: closing with unread bytes sends a TCP reset, which drops the response.
async fn close_socket(mut socket: Box<dyn Transport>, linger_timeout: Duration) {
    let discard_input = async {
        // With TLS this writes an alert, so it can wait for the client too.
        socket.shutdown().await?;
        copy(&mut socket, &mut sink()).await
    };
    let _ = timeout(linger_timeout, discard_input).await;
}
