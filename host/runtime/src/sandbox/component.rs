//! Static validation of a policy file, without compiling or running it.

use std::borrow::Cow;

use anyhow::{Context, Result, bail, ensure};
use sha2::{Digest as _, Sha256};
use wasmparser::{Chunk, Parser, Payload};

use crate::capabilities::Grant;
use crate::digest::Digest;

const PACKAGE_PREFIX: &str = "varco:policy/";
const POLICY_INTERFACE: &str = "varco:policy/policy";
/// Minor versions of the WIT package are backward compatible.
const MAJOR_VERSION: &str = "1.";
const WASI_PACKAGES: [&str; 6] = ["cli", "clocks", "filesystem", "io", "random", "sockets"];

/// A component that exports the policy interface, and imports only interfaces that the host links.
pub struct PolicyFile {
    /// The path or the stock name, for progress messages.
    pub name: String,
    pub bytes: Cow<'static, [u8]>,
    pub sha256: Digest,
    pub required_grants: Vec<Grant>,
    /// The version of the WIT package that the component is built for.
    pub interface_version: String,
    /// Whether the component is part of the program.
    pub is_stock: bool,
}

impl PolicyFile {
    pub fn parse(name: &str, bytes: Cow<'static, [u8]>) -> Result<Self> {
        let sha256 = Sha256::digest(&bytes).into();
        Self::parse_with_digest(name, bytes, sha256)
    }

    /// `sha256` must be the digest of `bytes`, since it is their key in the code cache.
    pub fn parse_stock(name: &str, bytes: &'static [u8], sha256: Digest) -> Result<Self> {
        Ok(Self { is_stock: true, ..Self::parse_with_digest(name, bytes.into(), sha256)? })
    }

    fn parse_with_digest(name: &str, bytes: Cow<'static, [u8]>, sha256: Digest) -> Result<Self> {
        ensure!(
            !Parser::is_core_wasm(&bytes),
            "the file is a core WebAssembly module, not a component; build it for wasm32-wasip2"
        );
        ensure!(Parser::is_component(&bytes), "the file is not a WebAssembly component");
        let (imports, exports) =
            list_imports_and_exports(&bytes).context("the file is corrupt or truncated")?;

        let mut exports = exports.into_iter().map(split_version);
        let Some((_, version)) = exports.find(|(name, _)| *name == POLICY_INTERFACE) else {
            bail!("the component is not a Varco policy: it does not export `{POLICY_INTERFACE}`");
        };
        ensure!(
            version.starts_with(MAJOR_VERSION),
            "the policy uses interface version {version}, and this host runs {MAJOR_VERSION}x"
        );

        let mut required_grants = Vec::new();
        for import in imports {
            required_grants.extend(resolve_grant(import)?);
        }
        let interface_version = version.into();
        Ok(Self {
            name: name.into(),
            sha256,
            bytes,
            required_grants,
            interface_version,
            is_stock: false,
        })
    }
}

/// Returns the grant that `import` requires, or `None` if every policy may import it.
fn resolve_grant(import: &str) -> Result<Option<Grant>> {
    let (name, version) = split_version(import);
    if let Some(interface) = name.strip_prefix(PACKAGE_PREFIX)
        && version.starts_with(MAJOR_VERSION)
    {
        let grant = Grant::ALL.into_iter().find(|grant| grant.name() == interface);
        if grant.is_some() || matches!(interface, "types" | "patterns" | "log" | "clock") {
            return Ok(grant);
        }
    }
    if let Some((package, _)) = name.strip_prefix("wasi:").and_then(|name| name.split_once('/'))
        && WASI_PACKAGES.contains(&package)
    {
        return Ok(None);
    }
    bail!("the component imports `{import}`, which a policy cannot be granted")
}

fn split_version(name: &str) -> (&str, &str) {
    name.split_once('@').unwrap_or((name, "none"))
}

/// Returns the import names and the export names of the outermost component. Skips nested modules
/// and components without reading them.
pub fn list_imports_and_exports(mut bytes: &[u8]) -> Result<(Vec<&str>, Vec<&str>)> {
    let mut imports = Vec::new();
    let mut exports = Vec::new();
    let mut parser = Parser::new(0);
    loop {
        let Chunk::Parsed { mut consumed, payload } = parser.parse(bytes, true)? else {
            bail!("a section is incomplete");
        };
        match payload {
            Payload::End(_) => return Ok((imports, exports)),
            Payload::ModuleSection { unchecked_range, .. }
            | Payload::ComponentSection { unchecked_range, .. } => {
                consumed += unchecked_range.len();
            }
            Payload::ComponentImportSection(section) => {
                for import in section {
                    imports.push(import?.name.name);
                }
            }
            Payload::ComponentExportSection(section) => {
                for export in section {
                    exports.push(export?.name.name);
                }
            }
            _ => {}
        }
        bytes = bytes.get(consumed..).context("a section is incomplete")?;
    }
}
