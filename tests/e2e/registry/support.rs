//! A registry process, and a project that publishes to it.

use std::net::TcpStream;
use std::process::{Child, Stdio};
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::support::network::enter_loopback_namespace;
use crate::support::*;

/// Each test has its own network namespace, so the port is fixed.
pub const REGISTRY_HOST: &str = "127.0.0.1:5000";
pub const POLICY_REFERENCE: &str = "oci://127.0.0.1:5000/shop/calm:1";
pub const BUNDLE_REFERENCE: &str = "oci://127.0.0.1:5000/shop/guard:prod";
const MANIFEST_MEDIA_TYPE: &str = "application/vnd.oci.image.manifest.v1+json";

/// `docker-registry`, and a project that has `calm.wasm` and the key `signing.key`.
pub struct TestRegistry {
    pub project: Project,
    /// The `[trust]` table for `signing.key`.
    pub trust: String,
    pub oras_path: String,
    registry_path: String,
    process: Option<Child>,
}

impl TestRegistry {
    /// Returns `None` if the test must return: it was skipped, or has run in a network namespace.
    pub fn start() -> Option<Self> {
        let mut registry = Self::create()?;
        registry.start_process(&[]);
        Some(registry)
    }

    /// Like [`Self::start`], but starts no process.
    pub fn create() -> Option<Self> {
        let registry_path = get_service_variable("VARCO_TEST_REGISTRY")?;
        let oras_path = get_service_variable("VARCO_TEST_ORAS")?;
        if !enter_loopback_namespace() {
            return None;
        }
        let project = Project::empty();
        project.write("calm.wasm", get_guest_wasm("calm"));
        let config = json!({
            "version": "0.1",
            "http": {"addr": REGISTRY_HOST},
            "storage": {"filesystem": {"rootdirectory": project.path("storage")}},
        });
        project.write("registry.yml", config.to_string());
        let trust = run_varco(&project, "policy keygen signing.key").stdout;
        Some(Self { project, trust, oras_path, registry_path, process: None })
    }

    /// `variables` override the registry's configuration.
    pub fn start_process(&mut self, variables: &[(&str, &str)]) {
        let mut command = self.project.build_command(&self.registry_path);
        command.args(["serve", "registry.yml"]).envs(variables.iter().copied());
        self.process = Some(command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap());
        let start = Instant::now();
        while TcpStream::connect(REGISTRY_HOST).is_err() {
            assert!(start.elapsed() < TEST_TIMEOUT, "the registry does not listen");
            std::thread::sleep(Duration::from_millis(10));
        }
    }

    pub fn stop_process(&mut self) {
        if let Some(mut process) = self.process.take() {
            _ = process.kill();
            _ = process.wait();
        }
    }

    /// Runs `oras` with the space-separated `arguments`. It uses plain HTTP only for `localhost`.
    #[track_caller]
    pub fn run_oras(&self, arguments: &str) -> ProcessOutput {
        let mut command = self.project.build_command(&self.oras_path);
        command.args(arguments.split(' ')).env("HOME", self.project.path(""));
        run_successfully(&mut command)
    }

    /// Signs `calm.wasm`, pushes it to [`POLICY_REFERENCE`], and returns the reference by digest.
    pub fn push_signed_policy(&self) -> String {
        run_varco(&self.project, "policy sign calm.wasm --key signing.key");
        let arguments = format!("policy push calm.wasm {POLICY_REFERENCE}");
        run_varco(&self.project, &arguments).stdout.trim().into()
    }

    /// Runs `varco bundle` with `arguments` and the signing key, and returns the new digest.
    #[track_caller]
    pub fn run_bundle_command(&self, arguments: &str) -> String {
        let output = run_varco(&self.project, &format!("bundle {arguments} --key signing.key"));
        output.stdout.trim().split_once('@').unwrap().1.into()
    }

    /// Pushes `toml` to [`BUNDLE_REFERENCE`], and returns its digest.
    #[track_caller]
    pub fn push_bundle(&self, toml: &str) -> String {
        self.project.write("bundle.toml", toml);
        self.run_bundle_command(&format!("push bundle.toml {BUNDLE_REFERENCE}"))
    }

    /// Overwrites the stored bytes of a blob, as a fault of the registry's storage would.
    pub fn overwrite_blob(&self, digest: &str, bytes: &[u8]) {
        let hex = digest.strip_prefix("sha256:").unwrap();
        let path = format!("storage/docker/registry/v2/blobs/sha256/{hex:.2}/{hex}/data");
        assert!(self.project.path(&path).exists(), "{path}");
        self.project.write(&path, bytes);
    }
}

impl Drop for TestRegistry {
    fn drop(&mut self) {
        self.stop_process();
    }
}

fn format_manifest_url(version: &str) -> String {
    format!("http://{REGISTRY_HOST}/v2/shop/guard/manifests/{version}")
}

pub fn create_http_client() -> reqwest::Client {
    reqwest::Client::builder().no_proxy().timeout(TEST_TIMEOUT).build().unwrap()
}

/// Returns the manifest at the tag or digest `version` of the bundles' repository.
pub async fn get_bundle_manifest(version: &str) -> Value {
    let request = create_http_client().get(format_manifest_url(version));
    let response = request.header("accept", MANIFEST_MEDIA_TYPE).send().await.unwrap();
    response.error_for_status().unwrap().json().await.unwrap()
}

/// Overwrites the tag of [`BUNDLE_REFERENCE`], as anyone with write access to the registry can.
pub async fn put_bundle_manifest(manifest: &Value) {
    let request = create_http_client().put(format_manifest_url("prod"));
    let request = request.header("content-type", MANIFEST_MEDIA_TYPE).body(manifest.to_string());
    request.send().await.unwrap().error_for_status().unwrap();
}

/// Runs `varco` with the space-separated `arguments`, and asserts that it succeeds.
#[track_caller]
pub fn run_varco(project: &Project, arguments: &str) -> ProcessOutput {
    run_successfully(&mut project.build_varco_command(&Vec::from_iter(arguments.split(' '))))
}

/// Asserts that `varco` with the space-separated `arguments` exits with 2 and `expected_error`.
#[track_caller]
pub fn assert_varco_fails(project: &Project, arguments: &str, expected_error: &str) {
    let output = project.run(&Vec::from_iter(arguments.split(' ')), "");
    assert_eq!(output.status, 2, "{}", output.stderr);
    assert_contains(&output.stderr, expected_error);
}

/// Formats two policies that replace "left" and "right" with `version`, so that one decision shows
/// whether both come from the same bundle.
pub fn format_versioned_policies(version: &str) -> String {
    let format_one = |word| {
        let settings =
            format!("phrases = ['{word}'], action = 'redact', replacement = '{version}'");
        format_patterns_policy(word, &settings)
    };
    format_one("left") + &format_one("right")
}
