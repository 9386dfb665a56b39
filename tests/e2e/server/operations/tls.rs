//! HTTPS, with certificates from `openssl`, and reqwest and curl as clients.

use std::os::unix::fs::symlink;
use std::sync::Arc;

use reqwest::redirect::Policy;
use reqwest::tls::TlsInfo;
use reqwest::{Certificate, Client};
use serde_json::Value;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use varco::internal::ControlExt;

use crate::server::support::*;
use crate::support::manual::{extract_code_blocks, read_repository_file};
use crate::support::stores::TestStore;
use crate::support::*;

const EC_KEY: &str = "ec -pkeyopt ec_paramgen_curve:P-256";

fn read_documented_table() -> String {
    let blocks = extract_code_blocks(&read_repository_file("docs/serving.md"), "toml");
    blocks.into_iter().find(|block| block.starts_with("[server.tls]")).unwrap()
}

fn run_program(project: &Project, program: &str, arguments: &str) -> ProcessOutput {
    let arguments: Vec<_> = arguments.split_whitespace().collect();
    run_successfully(&mut build_toolchain_command(project, program, &arguments))
}

/// A certificate for 127.0.0.1, with its chain and key in PEM.
struct KeyPair {
    leaf_der: Vec<u8>,
    chain: String,
    key: String,
}

/// Writes `root.crt`, and the intermediate `ca.crt` that it signs.
fn create_authority(project: &Project) {
    for (name, issuer) in [("root", ""), ("ca", "-CA root.crt -CAkey root.key")] {
        let arguments = format!(
            "req -x509 -nodes -newkey {EC_KEY} -subj /CN={name} -out {name}.crt \
             -keyout {name}.key -addext basicConstraints=critical,CA:TRUE {issuer}"
        );
        run_program(project, "openssl", &arguments);
    }
}

fn issue_key_pair(project: &Project, key_type: &str) -> KeyPair {
    let arguments = format!(
        "req -x509 -nodes -newkey {key_type} -subj /CN=leaf -out leaf.crt -keyout leaf.key \
         -CA ca.crt -CAkey ca.key -addext basicConstraints=CA:FALSE \
         -addext subjectAltName=IP:127.0.0.1"
    );
    run_program(project, "openssl", &arguments);
    run_program(project, "openssl", "x509 -in leaf.crt -outform DER -out leaf.der");
    let read_text = |name| std::fs::read_to_string(project.path(name)).unwrap();
    KeyPair {
        leaf_der: std::fs::read(project.path("leaf.der")).unwrap(),
        chain: read_text("leaf.crt") + &read_text("ca.crt"),
        key: read_text("leaf.key"),
    }
}

/// Replaces the files in `tls` as the kubelet updates a Secret: by renaming the symlink `..data`.
fn swap_secret(project: &Project, version: &str, pair: &KeyPair) {
    for (name, contents) in [("tls.crt", &pair.chain), ("tls.key", &pair.key)] {
        project.write(&format!("tls/{version}/{name}"), contents);
        let link = project.path(&format!("tls/{name}"));
        if !link.is_symlink() {
            symlink(format!("..data/{name}"), link).unwrap();
        }
    }
    symlink(version, project.path("tls/..data_tmp")).unwrap();
    std::fs::rename(project.path("tls/..data_tmp"), project.path("tls/..data")).unwrap();
}

struct TlsServer {
    server: TestServer,
    first_pair: KeyPair,
}

impl TlsServer {
    async fn start(server_keys: &str) -> Self {
        let store = Arc::new(TestStore::sqlite());
        create_authority(&store.project);
        let first_pair = issue_key_pair(&store.project, EC_KEY);
        swap_secret(&store.project, "..1", &first_pair);
        let toml =
            format!("{}[server]\n{server_keys}\n{}", build_base_config(), read_documented_table());
        let mode = WireMode { format: WireFormat::Chat, is_streaming: true };
        Self { server: TestServer::start_with_store(store, mode, &toml).await, first_pair }
    }

    fn project(&self) -> &Project {
        &self.server.store.project
    }

    /// Creates a client that trusts only the root, so the server must send the intermediate.
    fn create_client(&self) -> Client {
        let root = Certificate::from_pem(&std::fs::read(self.project().path("root.crt")).unwrap());
        let builder = Client::builder().tls_certs_only([root.unwrap()]).tls_info(true);
        builder.redirect(Policy::none()).build().unwrap()
    }

    /// Returns the leaf certificate of the connection that `client` uses, and `/v1/status`.
    async fn get_status(&self, client: &Client) -> (Vec<u8>, Value) {
        let response = client.get(format!("{}/v1/status", self.server.url)).send().await.unwrap();
        let info = response.extensions().get::<TlsInfo>().unwrap();
        (info.peer_certificate().unwrap().into(), response.json().await.unwrap())
    }

    /// Waits until the status's `field` has `substring`, and returns the certificate that is in use.
    async fn wait_for_error(&self, field: &str, substring: &str) -> Vec<u8> {
        let client = self.create_client();
        wait_until(async || {
            let (_, status) = self.get_status(&client).await;
            status[field].as_str()?.contains(substring).then_some(())
        })
        .await;
        self.get_status(&self.create_client()).await.0
    }

    async fn wait_for_certificate(&self, pair: &KeyPair) {
        wait_until(async || {
            let (leaf_der, status) = self.get_status(&self.create_client()).await;
            (leaf_der == pair.leaf_der && status["certificate_error"].is_null()).then_some(())
        })
        .await;
    }

    async fn connect_socket(&self) -> TcpStream {
        TcpStream::connect(self.server.url.strip_prefix("https://").unwrap()).await.unwrap()
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn clients_use_https() {
    let tls = TlsServer::start("").await;
    let server = &tls.server;
    let url = &server.url;
    for versions in ["--tls-max 1.2", "--tlsv1.3"] {
        let arguments = format!("-sS --noproxy * --cacert root.crt {versions} {url}/readyz");
        assert_eq!(run_program(tls.project(), "curl", &arguments).stdout, "ready\n");
    }

    let reply = "A long reply. ".repeat(5000);
    server.upstream.set_next_reply(MockReply::new(&[Item::assistant(&reply)]));
    let body = server.build_body(&[Item::user(&format!("My card is {CARD_NUMBER}"))]);
    let request = tls.create_client().post(format!("{url}/v1/chat/completions")).json(&body);
    let response = server.send_and_parse(request).await;
    assert!(response.reply.text == reply, "{}", response.status);
    assert_contains(&server.upstream.last_request().body.to_string(), "My card is [CARD]");

    let sign_in = tls.create_client().post(format!("{url}/console/sign-in"));
    let response = send_request(sign_in.body(format!("key={APPROVER_KEY}"))).await;
    assert_contains(response.headers["set-cookie"].to_str().unwrap(), "; Secure");

    let response = send_request(Client::new().get(url.replace("https", "http"))).await;
    assert_eq!(response.status, 400);
    assert_contains(&response.body, "use an https:// URL");
}

#[tokio::test]
async fn links_default_to_https() {
    let guard = load_guard(&(build_base_config() + &read_documented_table())).await;
    assert_eq!(guard.control().public_url(), "https://127.0.0.1:8080");
}

#[tokio::test(flavor = "multi_thread")]
async fn certificate_reloads_only_when_valid() {
    let tls = TlsServer::start("client_timeout = '10m'").await;
    let project = tls.project();
    let persistent_client = tls.create_client();
    tls.get_status(&persistent_client).await;

    // A refused configuration does not delay a renewal.
    let config = std::fs::read_to_string(project.path("varco.toml")).unwrap();
    project.write("varco.toml", config.replace(&read_documented_table(), ""));
    tls.wait_for_error("reload_error", "[server.tls] cannot be added or removed").await;
    let second_pair = issue_key_pair(project, "rsa:2048");
    swap_secret(project, "..2", &second_pair);
    tls.wait_for_certificate(&second_pair).await;
    assert_eq!(tls.get_status(&persistent_client).await.0, tls.first_pair.leaf_der);

    let third_pair = issue_key_pair(project, "ed25519");
    project.write("tls/tls.crt", &third_pair.chain);
    let served = tls.wait_for_error("certificate_error", "is not the key of the first").await;
    assert_eq!(served, second_pair.leaf_der);
    project.write("tls/tls.crt", third_pair.chain.split_at(third_pair.chain.len() - 100).0);
    project.write("tls/tls.key", &third_pair.key);
    let served = tls.wait_for_error("certificate_error", "not a complete certificate chain").await;
    assert_eq!(served, second_pair.leaf_der);
    let metrics = send_request(persistent_client.get(format!("{}/metrics", tls.server.url))).await;
    assert_contains(&metrics.body, "varco_certificate_reload_failed 1");

    // A refused certificate does not delay a change of the configuration.
    project.write("varco.toml", config + "# A comment.\n");
    wait_until(async || {
        tls.get_status(&persistent_client).await.1["reload_error"].is_null().then_some(())
    })
    .await;
    project.write("tls/tls.crt", format!("\u{feff}{}", third_pair.chain.replace('\n', "\r\n")));
    tls.wait_for_certificate(&third_pair).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn stalled_handshake_delays_neither_other_clients_nor_shutdown() {
    let mut tls =
        TlsServer::start("client_timeout = '1h'\ndrain = '1h'\nmax_connections = 2").await;
    let mut sockets = Vec::new();
    // Each attempt adds a stalled handshake, so the later requests are beyond `max_connections`.
    for (path, expected_status) in [("/v1/status", 200), ("/v1/status", 503), ("/healthz", 200)] {
        wait_until(async || {
            let mut socket = tls.connect_socket().await;
            socket.write_all(&[22, 3, 1]).await.unwrap();
            sockets.push(socket);
            let request = tls.create_client().get(format!("{}{path}", tls.server.url));
            let response = request.timeout(TEST_TIMEOUT).send().await.ok()?;
            (response.status() == expected_status).then_some(())
        })
        .await;
    }
    tls.server.send_sigterm();
    let closed = tokio::time::timeout(TEST_TIMEOUT, sockets[0].read(&mut [0])).await;
    assert_eq!(closed.unwrap().unwrap_or(0), 0);
    assert!(tls.server.wait_for_exit());
}

#[tokio::test(flavor = "multi_thread")]
async fn stalled_handshake_times_out() {
    let tls = TlsServer::start("client_timeout = '100ms'").await;
    let mut socket = tls.connect_socket().await;
    let closed = tokio::time::timeout(TEST_TIMEOUT, socket.read(&mut [0])).await;
    assert_eq!(closed.unwrap().unwrap(), 0);
}

#[test]
fn unusable_files_are_reported_at_startup() {
    let project = Project::new(&(build_base_config() + &read_documented_table()));
    let output = project.run(&["validate"], "");
    assert_eq!(output.status, 0);
    assert_contains(&output.stderr, "[server.tls] is not fully validated");
    assert_contains(&project.run(&["serve"], "").stderr, "[server.tls]: cannot read");

    create_authority(&project);
    let KeyPair { chain, key, .. } = issue_key_pair(&project, EC_KEY);
    let intermediate_offset = chain.rfind("-----BEGIN").unwrap();
    let other_key = std::fs::read_to_string(project.path("ca.key")).unwrap();
    for (chain, key, expected_error) in [
        ("", &*key, "is not a complete certificate chain"),
        (&key, &key, "is not a complete certificate chain"),
        (chain.split_at(intermediate_offset + 7).0, &key, "is not a complete certificate chain"),
        (&chain, key.split_at(key.len() / 2).0, "has no complete, unencrypted private key"),
        (&chain, &other_key, "is not the key of the first certificate"),
    ] {
        project.write("tls/tls.crt", chain);
        project.write("tls/tls.key", key);
        let output = project.run(&["validate"], "");
        assert_eq!(output.status, 2, "{expected_error}");
        assert_contains(&output.stderr, expected_error);
    }
    for name in ["tls/tls.crt", "tls/tls.key"] {
        project.write(name, format!("{key}{chain}"));
    }
    assert_eq!(project.run(&["validate"], "").status, 0);
}
