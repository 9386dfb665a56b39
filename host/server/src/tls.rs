//! The server's TLS certificate, which reloads when its files change.
//!
//! It reloads independently of `varco.toml`, so that a refused policy set does not delay a renewal,
//! and a broken certificate does not delay a policy change.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use parking_lot::Mutex;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::crypto::aws_lc_rs;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::rustls::{self, InconsistentKeys};

use crate::config::{ServerConfigError, TlsConfig};

/// Polling follows symlink swaps, and works on file systems that send no events.
pub const CERTIFICATE_POLL_INTERVAL: Duration = Duration::from_millis(500);
const MAX_FILE_BYTES: u64 = 1 << 20;

/// The contents of the two files, or the error of reading them.
type ReadResult = Result<PemFiles, String>;

#[derive(Clone, PartialEq)]
struct PemFiles {
    certificates: Vec<u8>,
    key: Vec<u8>,
}

/// The latest valid certificate and key from one pair of paths.
pub struct ReloadingCertificate {
    pub paths: TlsConfig,
    state: Mutex<CertificateState>,
}

struct CertificateState {
    acceptor: TlsAcceptor,
    /// The result of the latest poll.
    polled: ReadResult,
    /// The result that was last activated or refused.
    processed: ReadResult,
    error: Option<String>,
}

impl ReloadingCertificate {
    pub fn load(paths: TlsConfig) -> Result<Self, ServerConfigError> {
        let files = read_files(&paths);
        let acceptor =
            create_acceptor(&paths, &files).map_err(|reason| ServerConfigError::Tls { reason })?;
        let state =
            CertificateState { acceptor, polled: files.clone(), processed: files, error: None };
        Ok(Self { paths, state: Mutex::new(state) })
    }

    pub fn get_acceptor(&self) -> TlsAcceptor {
        self.state.lock().acceptor.clone()
    }

    /// Returns why the current files are not in use, if they were refused.
    pub fn get_error(&self) -> Option<String> {
        self.state.lock().error.clone()
    }

    /// Activates the files if they have changed and are valid. Blocks the thread.
    ///
    /// A partly written chain can be valid without its intermediates, so contents are processed only
    /// once two consecutive polls have read them.
    pub fn poll_files(&self) {
        let files = read_files(&self.paths);
        {
            let mut state = self.state.lock();
            let is_stable = std::mem::replace(&mut state.polled, files.clone()) == files;
            if !is_stable || state.processed == files {
                return;
            }
        }
        let result = create_acceptor(&self.paths, &files);
        let mut state = self.state.lock();
        state.processed = files;
        match result {
            Ok(acceptor) => {
                tracing::info!("TLS certificate reloaded");
                state.acceptor = acceptor;
                state.error = None;
            }
            Err(error) => {
                tracing::error!("the previous TLS certificate stays active: {error}");
                state.error = Some(error);
            }
        }
    }
}

fn read_files(paths: &TlsConfig) -> ReadResult {
    let read = |path: &Path| {
        read_file(path).map_err(|error| format!("cannot read {}: {error:#}", path.display()))
    };
    Ok(PemFiles { certificates: read(&paths.certificate_file)?, key: read(&paths.key_file)? })
}

fn read_file(path: &Path) -> Result<Vec<u8>> {
    let metadata = path.metadata()?;
    ensure!(metadata.is_file(), "it is not a regular file");
    ensure!(metadata.len() <= MAX_FILE_BYTES, "the file is larger than 1 MiB");
    let bytes = std::fs::read(path)?;
    Ok(bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes).into())
}

fn create_acceptor(paths: &TlsConfig, files: &ReadResult) -> Result<TlsAcceptor, String> {
    let config = build_config(paths, files.as_ref()?).map_err(|error| format!("{error:#}"))?;
    Ok(Arc::new(config).into())
}

/// Discards the PEM parser's errors, which can quote a line of the key.
fn build_config(paths: &TlsConfig, files: &PemFiles) -> Result<rustls::ServerConfig> {
    let certificate_path = paths.certificate_file.display();
    let key_path = paths.key_file.display();
    let chain = parse_chain(&files.certificates).with_context(|| {
        format!("{certificate_path} is not a complete certificate chain in PEM")
    })?;
    let key = PrivateKeyDer::from_pem_slice(&files.key)
        .map_err(|_| anyhow!("{key_path} has no complete, unencrypted private key in PEM"))?;
    let mut config =
        rustls::ServerConfig::builder_with_provider(aws_lc_rs::default_provider().into())
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_single_cert(chain, key)
            .map_err(|error| match error {
                rustls::Error::InconsistentKeys(InconsistentKeys::KeyMismatch) => {
                    anyhow!(
                        "{key_path} is not the key of the first certificate in {certificate_path}"
                    )
                }
                error => anyhow!("cannot use {certificate_path} with {key_path}: {error}"),
            })?;
    config.alpn_protocols = vec![b"http/1.1".into()];
    Ok(config)
}

fn parse_chain(pem: &[u8]) -> Option<Vec<CertificateDer<'static>>> {
    // The parser ignores a `BEGIN` line that is cut short, like any text between sections.
    let last_line = pem.trim_ascii_end().rsplit(|byte| *byte == b'\n').next()?;
    if last_line.starts_with(b"-") && !last_line.starts_with(b"-----END ") {
        return None;
    }
    let chain: Vec<_> = CertificateDer::pem_slice_iter(pem).collect::<Result<_, _>>().ok()?;
    (!chain.is_empty()).then_some(chain)
}
