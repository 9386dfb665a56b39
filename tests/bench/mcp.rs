//! Measures the latency that the MCP gateway adds to a read-only call, with the default store and
//! audit. The server returns a fixed excerpt of a licence text.

use std::io::{BufRead, BufReader, Write};
use std::process::{ChildStdin, ChildStdout, Command, Stdio};

use anyhow::{Context, Result, ensure};
use axum::{Json, Router};
use serde_json::{Value, json};

use crate::server::{ChildGuard, ServerProcess};
use crate::timing::measure_median_us;

pub const STDIO_SERVER_FLAG: &str = "--mcp-stdio-server";
pub const HTTP_SERVER_FLAG: &str = "--mcp-http-server";
const SAMPLE_TEXT: &str = include_str!("../../LICENSE-APACHE");
const RESULT_SIZES: [usize; 2] = [200, 2000];
const VERSION: &str = "2026-07-28";
const CONFIGURATIONS: [(&str, &str); 3] = [
    ("`secrets`", "[[policy]]\nuse = 'secrets'\n"),
    (
        "`secrets`, `pii`, `injection`",
        "[[policy]]\nuse = 'secrets'\n[[policy]]\nuse = 'pii'\n[[policy]]\nuse = 'injection'\n",
    ),
    ("The `coding` preset", include_str!("../../host/cli/src/presets/coding.toml")),
];

pub async fn run_benchmark() -> Result<()> {
    let executable = std::env::current_exe()?;
    let mut http_server = StdioClient::spawn(Command::new(&executable).arg(HTTP_SERVER_FLAG))?;
    let mut server_url = String::new();
    http_server.stdout.read_line(&mut server_url)?;
    let server_url = server_url.trim_end();
    println!(
        "\n| MCP gateway | Result bytes | stdio: direct µs | Added | HTTP: direct µs | Added |"
    );
    println!("{}|", "| --- ".repeat(6));
    for (label, policies) in CONFIGURATIONS {
        let directory = tempfile::tempdir()?;
        std::fs::write(directory.path().join("varco.toml"), policies)?;
        let mut command = Command::new(env!("CARGO_BIN_EXE_varco"));
        command.args(["mcp", "--read-only", "read", "--"]).arg(&executable).arg(STDIO_SERVER_FLAG);
        let mut guarded_client = StdioClient::spawn(command.current_dir(&directory))?;
        let mut direct_client =
            StdioClient::spawn(Command::new(&executable).arg(STDIO_SERVER_FLAG))?;
        let table =
            format!("[mcp.files]\nurl = '{server_url}'\nexpose = true\nread_only = ['read']\n");
        let gateway = ServerProcess::start(&format!("{policies}\n{table}"), server_url)?;
        let gateway_url = format!("{}/mcp/files", gateway.url);
        for byte_count in RESULT_SIZES {
            let request = build_call(byte_count);
            let stdio_us = direct_client.measure_call(&request).await?;
            let stdio_added_us = guarded_client.measure_call(&request).await? - stdio_us;
            let http_us = measure_http_call(server_url, &request).await?;
            let http_added_us = measure_http_call(&gateway_url, &request).await? - http_us;
            println!(
                "| {label} | {byte_count} | {stdio_us:.0} | {stdio_added_us:.0} | {http_us:.0} | \
                 {http_added_us:.0} |"
            );
        }
    }
    Ok(())
}

fn build_call(byte_count: usize) -> Value {
    let metadata = json!({
        "io.modelcontextprotocol/protocolVersion": VERSION,
        "io.modelcontextprotocol/clientCapabilities": {},
        "example/toolUseId": "toolu_01",
    });
    let arguments = json!({"path": "LICENSE", "bytes": byte_count});
    let params = json!({"name": "read", "arguments": arguments, "_meta": metadata});
    json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params})
}

fn build_response(request: &Value) -> Value {
    let result = match request.get("method").and_then(Value::as_str) {
        Some("server/discover") => json!({"supportedVersions": [VERSION], "capabilities": {}}),
        Some("tools/list") => {
            json!({"tools": [{"name": "read", "inputSchema": {"type": "object"}}]})
        }
        _ => {
            let byte_count = request.pointer("/params/arguments/bytes").and_then(Value::as_u64);
            let text = SAMPLE_TEXT.get(400..400 + byte_count.unwrap_or_default() as usize);
            let metadata =
                json!({"io.modelcontextprotocol/serverInfo": {"name": "files", "version": "1"}});
            json!({"content": [{"type": "text", "text": text}], "_meta": metadata})
        }
    };
    json!({"jsonrpc": "2.0", "id": request.get("id"), "result": result})
}

/// Returns the median latency of `call`, whose every response must be the server's own.
async fn measure_verified_us(
    request: &Value,
    mut call: impl AsyncFnMut() -> Result<String>,
) -> Result<f64> {
    let expected = build_response(request).to_string();
    ensure!(call().await?.trim_end() == expected, "the first response is not the server's");
    let mut mismatch_count = 0;
    let median_us = measure_median_us(&[()], async |()| {
        let is_expected = call().await.is_ok_and(|response| response.trim_end() == expected);
        mismatch_count += usize::from(!is_expected);
    })
    .await;
    ensure!(mismatch_count == 0, "{mismatch_count} responses are not the server's");
    Ok(median_us)
}

/// Serves on standard input and output, in a child process.
pub fn run_stdio_server() -> Result<()> {
    let mut stdout = std::io::stdout().lock();
    for line in std::io::stdin().lines() {
        stdout.write_all(format!("{}\n", build_response(&line?.parse()?)).as_bytes())?;
    }
    Ok(())
}

struct StdioClient {
    stdin: ChildStdin,
    stdout: BufReader<ChildStdout>,
    _process: ChildGuard,
}

impl StdioClient {
    fn spawn(command: &mut Command) -> Result<Self> {
        let mut process = ChildGuard(command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?);
        let stdin = process.0.stdin.take().context("stdin is not piped")?;
        let stdout = process.0.stdout.take().context("stdout is not piped")?;
        Ok(Self { stdin, stdout: BufReader::new(stdout), _process: process })
    }

    async fn measure_call(&mut self, request: &Value) -> Result<f64> {
        let line = format!("{request}\n");
        measure_verified_us(request, async || {
            self.stdin.write_all(line.as_bytes())?;
            let mut response = String::new();
            self.stdout.read_line(&mut response)?;
            Ok(response)
        })
        .await
    }
}

/// Prints its URL and serves there, in a child process.
pub async fn run_http_server() -> Result<()> {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
    println!("http://{}", listener.local_addr()?);
    let handler = async |Json(request): Json<Value>| Json(build_response(&request));
    Ok(axum::serve(listener, Router::new().fallback(handler)).await?)
}

async fn measure_http_call(url: &str, request: &Value) -> Result<f64> {
    let client = reqwest::Client::new();
    measure_verified_us(request, async || {
        let post = client.post(url).json(request).header("mcp-protocol-version", VERSION);
        let post = post.header("mcp-method", "tools/call").header("mcp-name", "read");
        Ok(post.send().await?.text().await?)
    })
    .await
}
