//! The client of one repository.
//!
//! `oci_client` authenticates and uploads. Downloads use `reqwest` directly, because `oci_client`
//! reads manifests and error responses into memory with no size limit.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use oci_client::client::{ClientConfig, ClientProtocol};
use oci_client::errors::OciDistributionError;
use oci_client::manifest::{
    IMAGE_MANIFEST_MEDIA_TYPE, OCI_IMAGE_INDEX_MEDIA_TYPE, OCI_IMAGE_MEDIA_TYPE, OciDescriptor,
};
use oci_client::secrets::RegistryAuth;
use oci_client::{Client, RegistryOperation};
use reqwest::header::{ACCEPT, HeaderValue};
use reqwest::{Response, StatusCode};
use serde::Deserialize;

use crate::artifact::{Blobs, DIGEST_PREFIX, Manifest, compute_digest};
use crate::credentials::{Credentials, read_credentials};
use crate::reference::Reference;

const USER_AGENT: &str = concat!("varco/", env!("CARGO_PKG_VERSION"));
/// The size limit of a manifest, and of one page of tags.
const MAX_DOCUMENT_BYTES: usize = 4 << 20;
const MAX_TAG_PAGES: usize = 1000;
/// The timeout of one request, including its authentication.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(10);
/// The timeout of a blob's transfer increases by one second for each multiple of this size.
const MIN_BYTES_PER_SECOND: usize = 100_000;

/// Marks an error as a failed request, as opposed to invalid content.
#[derive(Debug, thiserror::Error)]
#[error("the request to {host} failed")]
pub struct RequestError {
    host: String,
}

pub struct Repository {
    reference: Reference,
    http: reqwest::Client,
    /// Only a loopback registry may use plain HTTP.
    uses_tls: bool,
    /// Anonymous until the registry returns 401.
    auth: RegistryAuth,
}

impl Repository {
    pub fn new(reference: &Reference) -> Result<Self> {
        let uses_tls = !reference.is_loopback();
        let mut builder = reqwest::Client::builder().user_agent(USER_AGENT).https_only(uses_tls);
        if reference.is_loopback() {
            builder = builder.no_proxy();
        }
        let http = builder.build()?;
        Ok(Self { reference: reference.clone(), http, uses_tls, auth: RegistryAuth::Anonymous })
    }

    /// Downloads the manifest at the tag or digest `version`.
    pub async fn pull_manifest(&mut self, version: &str) -> Result<Manifest> {
        let bytes = self.download(&format!("manifests/{version}"), MAX_DOCUMENT_BYTES, 0).await?;
        let bytes = bytes.context("the registry has no artifact with that name and version")?;
        let manifest = Manifest::parse(bytes)?;
        ensure!(
            !version.starts_with(DIGEST_PREFIX) || manifest.digest == version,
            "the registry returned the manifest {} instead of {version}",
            manifest.digest
        );
        Ok(manifest)
    }

    /// Downloads a blob, and verifies its digest. The caller must limit `descriptor.size`.
    pub async fn pull_blob(&mut self, descriptor: &OciDescriptor) -> Result<Arc<[u8]>> {
        let digest = &descriptor.digest;
        let size = usize::try_from(descriptor.size)?;
        let bytes = self.download(&format!("blobs/{digest}"), size, size).await?;
        let bytes = bytes.with_context(|| format!("the registry has no blob {digest}"))?;
        ensure!(compute_digest(&bytes) == *digest, "blob {digest} does not match its digest");
        Ok(bytes.into())
    }

    pub async fn list_tags(&mut self) -> Result<BTreeSet<String>> {
        #[derive(Deserialize)]
        struct TagPage {
            tags: Option<Vec<String>>,
        }

        let mut tags = BTreeSet::new();
        let mut path = String::from("tags/list");
        for _ in 0..MAX_TAG_PAGES {
            let Some(bytes) = self.download(&path, MAX_DOCUMENT_BYTES, 0).await? else {
                return Ok(tags);
            };
            let page: TagPage =
                serde_json::from_slice(&bytes).context("the tag list is invalid")?;
            let page = page.tags.unwrap_or_default();
            // A registry that ignores `last` repeats its only page.
            match page.last() {
                Some(last) if !tags.contains(last) => path = format!("tags/list?last={last}"),
                _ => return Ok(tags),
            }
            tags.extend(page);
        }
        bail!("the tag list has more than {MAX_TAG_PAGES} pages")
    }

    /// Uploads `blobs`, and then `manifest` under each of `tags` in order.
    pub async fn push_artifact(
        &mut self,
        manifest: &Manifest,
        blobs: &Blobs,
        tags: &[&str],
    ) -> Result<()> {
        let timeout = blobs.values().map(|blob| compute_timeout(blob.len())).sum();
        let error = self.create_request_error();
        run_with_timeout(REQUEST_TIMEOUT.saturating_add(timeout), async {
            // Detects whether a loopback registry uses TLS.
            self.send_request("tags/list?n=1").await?;
            let client = self.create_client()?;
            let credentials = read_credentials(self.reference.host()).await;
            let result = self.upload_artifact(&client, &credentials, manifest, blobs, tags).await;
            result.map_err(|error| convert_client_error(error, &credentials))
        })
        .await
        .context(error)
    }

    async fn upload_artifact(
        &self,
        client: &Client,
        credentials: &Credentials,
        manifest: &Manifest,
        blobs: &Blobs,
        tags: &[&str],
    ) -> Result<(), OciDistributionError> {
        let target = self.reference.to_client_reference(self.reference.version());
        client.auth(&target, &credentials.auth, RegistryOperation::Push).await?;
        for (digest, bytes) in blobs {
            if !client.blob_exists(&target, digest).await.unwrap_or(false) {
                client.push_blob(&target, bytes.to_vec(), digest).await?;
            }
        }
        for tag in tags {
            let target = self.reference.to_client_reference(tag);
            let media_type = HeaderValue::from_static(OCI_IMAGE_MEDIA_TYPE);
            client.push_manifest_raw(&target, manifest.bytes.clone(), media_type).await?;
        }
        Ok(())
    }

    /// Returns the body of `path`, or `None` on status 404. `expected_bytes` extends the timeout.
    async fn download(
        &mut self,
        path: &str,
        max_bytes: usize,
        expected_bytes: usize,
    ) -> Result<Option<Vec<u8>>> {
        let error = self.create_request_error();
        run_with_timeout(compute_timeout(expected_bytes), async {
            let response = self.send_authenticated_request(path).await?;
            match response.status() {
                StatusCode::OK => read_body(response, max_bytes).await.map(Some),
                StatusCode::NOT_FOUND => Ok(None),
                status => bail!("the registry returned {status}"),
            }
        })
        .await
        .context(error)
    }

    /// Reads the credentials again after each 401, because tokens expire and passwords rotate.
    async fn send_authenticated_request(&mut self, path: &str) -> Result<Response> {
        let response = self.send_request(path).await?;
        if !is_access_denied(response.status()) {
            return Ok(response);
        }
        let credentials = read_credentials(self.reference.host()).await;
        let target = self.reference.to_client_reference(self.reference.version());
        let token = self
            .create_client()?
            .auth(&target, &credentials.auth, RegistryOperation::Pull)
            .await
            .map_err(|error| convert_client_error(error, &credentials))?;
        self.auth = token.map_or(credentials.auth.clone(), RegistryAuth::Bearer);
        let response = self.send_request(path).await?;
        if is_access_denied(response.status()) {
            return Err(create_access_error(&credentials));
        }
        Ok(response)
    }

    /// On loopback, changes the protocol if the registry accepts the connection but not the request.
    async fn send_request(&mut self, path: &str) -> Result<Response> {
        let result = self.send_request_once(path, self.uses_tls).await;
        let may_need_other_protocol = match &result {
            Ok(response) => response.status() == StatusCode::BAD_REQUEST,
            Err(error) => self.uses_tls || !error.is_connect(),
        };
        if may_need_other_protocol && self.reference.is_loopback() {
            match self.send_request_once(path, !self.uses_tls).await {
                Ok(response) if response.status() != StatusCode::BAD_REQUEST => {
                    self.uses_tls = !self.uses_tls;
                    return Ok(response);
                }
                // Status 400 is the usual response of a TLS server to plain HTTP.
                Err(error) if result.is_ok() => return Err(error.into()),
                _ => {}
            }
        }
        Ok(result?)
    }

    async fn send_request_once(&self, path: &str, uses_tls: bool) -> reqwest::Result<Response> {
        let scheme = if uses_tls { "https" } else { "http" };
        let target = self.reference.to_client_reference(self.reference.version());
        let url =
            format!("{scheme}://{}/v2/{}/{path}", target.resolve_registry(), target.repository());
        let media_types =
            [OCI_IMAGE_MEDIA_TYPE, IMAGE_MANIFEST_MEDIA_TYPE, OCI_IMAGE_INDEX_MEDIA_TYPE, "*/*"];
        let request = self.http.get(url).header(ACCEPT, media_types.join(", "));
        let request = match &self.auth {
            RegistryAuth::Anonymous => request,
            RegistryAuth::Basic(username, password) => request.basic_auth(username, Some(password)),
            RegistryAuth::Bearer(token) => request.bearer_auth(token),
        };
        // The URL of a redirect may contain a signature.
        request.send().await.map_err(reqwest::Error::without_url)
    }

    fn create_client(&self) -> Result<Client> {
        let mut config = ClientConfig { user_agent: USER_AGENT, ..ClientConfig::default() };
        if !self.uses_tls {
            config.protocol = ClientProtocol::Http;
        }
        if self.reference.is_loopback() {
            // Only an explicit proxy disables that of the environment. This one is never used for
            // the registry, which `no_proxy` exempts.
            config.http_proxy = Some(format!("http://{}", self.reference.host()));
            config.no_proxy =
                Some(format!("localhost,127.0.0.0/8,{}", self.reference.get_hostname()));
        }
        Ok(Client::try_from(config)?)
    }

    fn create_request_error(&self) -> RequestError {
        RequestError { host: self.reference.host().into() }
    }
}

fn compute_timeout(byte_count: usize) -> Duration {
    REQUEST_TIMEOUT + Duration::from_secs((byte_count / MIN_BYTES_PER_SECOND) as u64)
}

pub async fn run_with_timeout<T>(
    timeout: Duration,
    operation: impl Future<Output = Result<T>>,
) -> Result<T> {
    let result = tokio::time::timeout(timeout, operation).await;
    result.ok().with_context(|| format!("timed out after {} s", timeout.as_secs()))?
}

async fn read_body(mut response: Response, max_bytes: usize) -> Result<Vec<u8>> {
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(reqwest::Error::without_url)? {
        ensure!(body.len() + chunk.len() <= max_bytes, "the response exceeds {max_bytes} bytes");
        body.extend_from_slice(&chunk);
    }
    Ok(body)
}

fn is_access_denied(status: StatusCode) -> bool {
    matches!(status, StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN)
}

fn create_access_error(credentials: &Credentials) -> anyhow::Error {
    anyhow!("the registry denied access: {}", credentials.explanation)
}

/// Omits URLs, which may contain an upload's token, and truncates the registry's message.
fn convert_client_error(error: OciDistributionError, credentials: &Credentials) -> anyhow::Error {
    match error {
        OciDistributionError::AuthenticationFailure(_)
        | OciDistributionError::UnauthorizedError { .. }
        | OciDistributionError::ServerError { code: 401 | 403, .. } => {
            create_access_error(credentials)
        }
        OciDistributionError::ServerError { code, message, .. } => {
            anyhow!("the registry returned status {code}: {:.200}", message.trim())
        }
        OciDistributionError::RequestError(error) => error.without_url().into(),
        error => anyhow!("{:.200}", error.to_string()),
    }
}
