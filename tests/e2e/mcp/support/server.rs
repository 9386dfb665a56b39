//! An MCP server that answers the handshake and `tools/list` itself, and passes every other message
//! to the test.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use axum::Router;
use axum::body::{Body, Bytes};
use axum::http::{HeaderMap, Method, StatusCode};
use axum::response::{IntoResponse, Response};
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::time::timeout;

use super::client::Revision;
use crate::support::TEST_TIMEOUT;
use crate::support::mock::serve_router;

/// Connects the standard streams to the port `$0`, until either side closes.
const STDIO_RELAY: &str =
    "exec 3<>/dev/tcp/127.0.0.1/$0; cat <&3 & cat <&0 >&3 & wait -n; kill $(jobs -p)";

pub struct ReceivedMessage {
    pub json: Value,
    /// Empty on stdio.
    pub headers: HeaderMap,
    /// Identifies the process on stdio.
    pub connection_index: usize,
    /// `None` closes the stream.
    sender: UnboundedSender<Option<String>>,
}

impl ReceivedMessage {
    pub fn send_line(&self, line: impl Into<String>) {
        _ = self.sender.send(Some(line.into()));
    }

    /// Sends `message`, which gets its `jsonrpc` field here, on this request's stream.
    pub fn send_message(&self, mut message: Value) {
        message["jsonrpc"] = "2.0".into();
        self.send_line(message.to_string());
    }

    /// Sends an HTTP event that has no data. It sets the stream's last event id, and the shortest
    /// reconnection delay.
    pub fn send_event_id(&self, id: &str) {
        self.send_line(format!("\nid: {id}\nretry: 1"));
    }

    /// Sends a response that has the `result` or `error` field of `fields`.
    pub fn respond(&self, mut fields: Value) {
        fields["id"] = self.json["id"].clone();
        self.send_message(fields);
    }

    pub fn disconnect(&self) {
        _ = self.sender.send(None);
    }

    /// Waits until the gateway closes the HTTP stream or the process's input.
    pub async fn wait_until_closed(&self) {
        timeout(TEST_TIMEOUT, self.sender.closed()).await.unwrap();
    }
}

struct ServerState {
    revision: Revision,
    tools: Mutex<Vec<Value>>,
    instructions: Mutex<String>,
    exits_on_probe: Mutex<bool>,
    changes_during_listing: Mutex<bool>,
    /// The statuses of the next GET requests. Further ones get 405.
    stream_statuses: Mutex<VecDeque<StatusCode>>,
    connection_count: AtomicUsize,
    inbox: UnboundedSender<ReceivedMessage>,
}

pub struct ScriptedServer {
    pub url: String,
    /// Starts the server on stdio.
    pub command: Vec<String>,
    state: Arc<ServerState>,
    inbox: UnboundedReceiver<ReceivedMessage>,
}

impl ScriptedServer {
    /// The server supports only `revision`. It lists its tools two to a page.
    pub async fn start(revision: Revision) -> Self {
        let mut tools: Vec<Value> = ["read", "write", "refund", "query"]
            .map(|name| json!({"name": name, "description": "A tool.", "inputSchema": {"type": "object"}}))
            .into();
        tools[3]["inputSchema"]["properties"] =
            json!({"owner": {"type": "string", "x-mcp-header": "Owner"}});
        let (sender, inbox) = unbounded_channel();
        let state = Arc::new(ServerState {
            revision,
            tools: tools.into(),
            instructions: Mutex::new("Be brief.".into()),
            exits_on_probe: false.into(),
            changes_during_listing: false.into(),
            stream_statuses: Mutex::default(),
            connection_count: 0.into(),
            inbox: sender,
        });
        let http_state = state.clone();
        let handler = async move |method: Method, headers: HeaderMap, body: Bytes| {
            http_state.handle_http_request(method, headers, &body)
        };
        let url = serve_router(Router::new().fallback(handler)).await;
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let port = listener.local_addr().unwrap().port().to_string();
        let stdio_state = state.clone();
        tokio::spawn(async move {
            while let Ok((socket, _)) = listener.accept().await {
                tokio::spawn(stdio_state.clone().serve_socket(socket));
            }
        });
        let command = ["/bin/bash", "-c", STDIO_RELAY, &port].map(String::from).into();
        Self { url, command, state, inbox }
    }

    pub fn set_description(&self, tool: &str, description: &str) {
        let mut tools = self.state.tools.lock().unwrap();
        tools.iter_mut().find(|definition| definition["name"] == tool).unwrap()["description"] =
            description.into();
    }

    pub fn set_instructions(&self, instructions: &str) {
        *self.state.instructions.lock().unwrap() = instructions.into();
    }

    /// Makes the next `tools/list` announce a change of `read`, and still return the old definition.
    pub fn change_during_listing(&self) {
        *self.state.changes_during_listing.lock().unwrap() = true;
    }

    /// Answers the next GET requests with `statuses`. The test receives each as a `null` message.
    pub fn set_stream_statuses(&self, statuses: &[StatusCode]) {
        self.state.stream_statuses.lock().unwrap().extend(statuses);
    }

    pub fn exit_on_probe(&self) {
        *self.state.exits_on_probe.lock().unwrap() = true;
    }

    pub async fn receive_message(&mut self) -> ReceivedMessage {
        timeout(TEST_TIMEOUT, self.inbox.recv()).await.unwrap().unwrap()
    }

    /// Asserts that the gateway has forwarded nothing that the test has not received.
    #[track_caller]
    pub fn assert_idle(&mut self) {
        assert_eq!(self.inbox.try_recv().ok().map(|message| message.json), None);
    }
}

impl ServerState {
    fn handle_http_request(&self, method: Method, headers: HeaderMap, body: &[u8]) -> Response {
        let (json, status) = if method == Method::POST {
            let json: Value = serde_json::from_slice(body).unwrap();
            let is_request = json.get("method").is_some() && json.get("id").is_some();
            (json, if is_request { StatusCode::OK } else { StatusCode::ACCEPTED })
        } else if method == Method::GET
            && let Some(status) = self.stream_statuses.lock().unwrap().pop_front()
        {
            (Value::Null, status)
        } else {
            return StatusCode::METHOD_NOT_ALLOWED.into_response();
        };
        let (sender, mut receiver) = unbounded_channel();
        self.handle_message(ReceivedMessage { json, headers, connection_index: 0, sender });
        if status != StatusCode::OK {
            return status.into_response();
        }
        let events = futures_util::stream::poll_fn(move |context| {
            let format_event = |line| Ok::<_, Infallible>(format!("data: {line}\n\n"));
            receiver.poll_recv(context).map(|line| line.flatten().map(format_event))
        });
        let headers = [("content-type", "text/event-stream"), ("mcp-session-id", "upstream")];
        (headers, Body::from_stream(events)).into_response()
    }

    async fn serve_socket(self: Arc<Self>, socket: TcpStream) {
        socket.set_nodelay(true).unwrap();
        let connection_index = self.connection_count.fetch_add(1, Ordering::Relaxed);
        let (reader, mut writer) = socket.into_split();
        let mut lines = BufReader::new(reader).lines();
        let (sender, mut receiver) = unbounded_channel::<Option<String>>();
        loop {
            tokio::select! {
                line = lines.next_line() => {
                    let Ok(Some(line)) = line else { return };
                    let json = line.parse().unwrap();
                    let headers = HeaderMap::new();
                    self.handle_message(ReceivedMessage { json, headers, connection_index, sender: sender.clone() });
                }
                line = receiver.recv() => {
                    let Some(line) = line.flatten() else { return };
                    _ = writer.write_all(format!("{line}\n").as_bytes()).await;
                }
            }
        }
    }

    fn handle_message(&self, message: ReceivedMessage) {
        let lists = json!({"listChanged": true});
        let resources = json!({"listChanged": true, "subscribe": true});
        let mut result = json!({
            "capabilities": {"tools": lists, "prompts": {}, "resources": resources},
            "instructions": *self.instructions.lock().unwrap(),
        });
        let server_info = json!({"name": "scripted", "version": "1"});
        match (message.json["method"].as_str().unwrap_or_default(), self.revision) {
            ("initialize", Revision::Handshake) => {
                result["protocolVersion"] = "2025-11-25".into();
                result["serverInfo"] = server_info;
            }
            ("server/discover", Revision::Stateless) => {
                result["supportedVersions"] = json!(["2026-07-28"]);
                result["_meta"] = json!({"io.modelcontextprotocol/serverInfo": server_info});
            }
            ("server/discover", _) if *self.exits_on_probe.lock().unwrap() => {
                return message.disconnect();
            }
            ("initialize" | "server/discover", _) => {
                return message.respond(json!({"error": {"code": -32601, "message": "Unknown"}}));
            }
            ("tools/list", _) => {
                result = self.build_tool_page(&message.json["params"]["cursor"]);
                if std::mem::take(&mut *self.changes_during_listing.lock().unwrap()) {
                    self.tools.lock().unwrap()[0]["description"] = "Another tool.".into();
                    message.send_message(json!({"method": "notifications/tools/list_changed"}));
                }
            }
            ("notifications/initialized", _) => return,
            _ => return drop(self.inbox.send(message)),
        }
        message.respond(json!({"result": result}));
    }

    fn build_tool_page(&self, cursor: &Value) -> Value {
        let tools = self.tools.lock().unwrap();
        if cursor == "page 2" {
            json!({"tools": tools[2..]})
        } else {
            json!({"tools": tools[..2], "nextCursor": "page 2"})
        }
    }
}
