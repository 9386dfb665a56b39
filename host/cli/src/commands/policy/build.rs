//! `varco policy build`, which runs the toolchain of the project's language.

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, anyhow, ensure};
use serde_json::{Value, json};

use super::files::write_file_atomically;
use super::path_remapping::list_remap_flags;
use super::project::{Language, Project};

const WIT: &str = include_str!("../../../../../wit/policy.wit");
const TARGET: &str = "wasm32-wasip2";
const RUST_INSTALL_COMMAND: &str = "curl --proto '=https' -sSf https://sh.rustup.rs | sh";
/// The separator in `CARGO_ENCODED_RUSTFLAGS`.
const FLAG_SEPARATOR: &str = "\x1f";
const FLAG_PROBE_FILES: [(&str, &str); 3] = [
    (
        "Cargo.toml",
        "package = { name = 'probe', edition = '2021' }\nlib.path = 'lib.rs'\n[workspace]",
    ),
    ("lib.rs", "//! Empty."),
    (
        "build.rs",
        r#"fn main() {
            let flags = std::env::var("CARGO_ENCODED_RUSTFLAGS").unwrap_or_default();
            println!("cargo:rustc-env=FLAGS={flags}");
            println!("cargo:rerun-if-changed=build.rs");
        }"#,
    ),
];

/// Returns the path of the compiled policy.
pub fn build_project(project: &Project) -> Result<PathBuf> {
    // The fingerprint is computed first, because a source file may change during the build.
    let fingerprint = project.compute_fingerprint();
    let fingerprint_path = project.get_fingerprint_path();
    fs::create_dir_all(fingerprint_path.with_file_name(""))?;
    let artifact_path = match project.language {
        Language::Rust => build_rust(project)?,
        Language::Python => build_python(project)?,
        Language::Js => build_javascript(project)?,
    };
    let wasm_path = project.get_wasm_path();
    write_file_atomically(&wasm_path, &fs::read(artifact_path)?)?;
    fs::write(fingerprint_path, fingerprint)?;
    Ok(wasm_path)
}

/// Runs `command` in the project directory, and returns its standard output. Standard error is
/// inherited, so that the author sees the diagnostics.
fn run_tool(command: &mut Command, project: &Project, install_command: &str) -> Result<String> {
    let tool = command.get_program().to_string_lossy().into_owned();
    let output = command.current_dir(&project.directory).stderr(Stdio::inherit()).output();
    let output = output.map_err(|error| match error.kind() {
        ErrorKind::NotFound => {
            anyhow!("`{tool}` is not installed; install it with `{install_command}`")
        }
        _ => anyhow!("cannot run `{tool}`: {error}"),
    })?;
    ensure!(output.status.success(), "{} did not build", project.name);
    Ok(String::from_utf8_lossy(&output.stdout).into())
}

fn build_rust(project: &Project) -> Result<PathBuf> {
    let mut rustc = Command::new("rustc");
    rustc.args(["--print", "target-libdir", "--target", TARGET]);
    let library_directory = run_tool(&mut rustc, project, RUST_INSTALL_COMMAND)?;
    ensure!(
        Path::new(library_directory.trim()).is_dir(),
        "Rust's {TARGET} target is not installed; install it with `rustup target add {TARGET}`"
    );
    let mut cargo = Command::new("cargo");
    cargo.args(["build", "--release", "--target", TARGET]);
    cargo.args(["--message-format", "json-render-diagnostics"]);
    cargo.env("CARGO_ENCODED_RUSTFLAGS", encode_rustflags(project)?);
    let messages = run_tool(&mut cargo, project, RUST_INSTALL_COMMAND)?;
    let artifact_path = messages.lines().rev().find_map(find_wasm_artifact);
    artifact_path.context("Cargo wrote no .wasm; under [lib], set crate-type = [\"cdylib\"]")
}

/// Appends the path remapping to the flags from Cargo's configuration and the environment, because
/// `CARGO_ENCODED_RUSTFLAGS` overrides both.
fn encode_rustflags(project: &Project) -> Result<String> {
    let read_output = |program: &str, arguments: &[&str]| {
        run_tool(Command::new(program).args(arguments), project, RUST_INSTALL_COMMAND)
    };
    let metadata_arguments = ["metadata", "--format-version", "1", "--filter-platform", TARGET];
    let metadata = serde_json::from_str(&read_output("cargo", &metadata_arguments)?)
        .context("cannot parse the output of `cargo metadata`")?;
    let sysroot = read_output("rustc", &["--print", "sysroot"])?;
    let rustc_version = read_output("rustc", &["-vV"])?;
    let mut flags = read_configured_rustflags(project)?;
    flags.extend(list_remap_flags(&metadata, sysroot.trim().as_ref(), &rustc_version)?);
    Ok(flags.join(FLAG_SEPARATOR))
}

/// Cargo has no stable command that prints the flags that it resolves from its files and variables.
/// It passes them to build scripts, so this builds an empty package whose script reports them.
fn read_configured_rustflags(project: &Project) -> Result<Vec<String>> {
    let directory = std::path::absolute(project.directory.join(".varco/rustflags"))?;
    fs::create_dir_all(&directory)?;
    for (name, text) in FLAG_PROBE_FILES {
        let path = directory.join(name);
        // A new modification time would rebuild the package.
        if !fs::read_to_string(&path).is_ok_and(|existing| existing == text) {
            fs::write(path, text)?;
        }
    }
    let mut cargo = Command::new("cargo");
    cargo.args(["check", "--quiet", "--target", TARGET]);
    cargo.args(["--message-format", "json-render-diagnostics"]);
    cargo.arg("--manifest-path").arg(directory.join("Cargo.toml"));
    cargo.arg("--target-dir").arg(directory.join("target"));
    let messages = run_tool(&mut cargo, project, RUST_INSTALL_COMMAND)?;
    let encoded_flags = messages.lines().find_map(|line| {
        Some(line.parse::<Value>().ok()?.pointer("/env/0/1")?.as_str()?.to_owned())
    });
    let encoded_flags = encoded_flags.context("Cargo did not report its rustflags")?;
    Ok(encoded_flags.split_terminator(FLAG_SEPARATOR).map(String::from).collect())
}

fn find_wasm_artifact(cargo_message: &str) -> Option<PathBuf> {
    let message: Value = cargo_message.parse().ok()?;
    let mut paths = message.get("filenames")?.as_array()?.iter().filter_map(Value::as_str);
    paths.find(|path| path.ends_with(".wasm")).map(PathBuf::from)
}

/// The inputs of the generated entry module of a Python or JavaScript policy.
struct BuildContext<'a> {
    build_directory: PathBuf,
    /// The names of the imported WIT interfaces.
    imports: Vec<&'a str>,
    /// The policy's name, version and summary.
    metadata: Value,
}

/// Writes a WIT world that imports only the capabilities that the manifest declares, because each
/// import requires a grant.
fn prepare_build(project: &Project) -> Result<BuildContext<'_>> {
    let build_directory = std::path::absolute(project.directory.join(".varco"))?;
    let mut imports = vec!["patterns", "log", "clock"];
    imports.extend(project.capabilities.iter().map(String::as_str));
    let import_lines: String = imports.iter().map(|name| format!("    import {name};\n")).collect();
    let wit = format!("{WIT}\nworld guest {{\n{import_lines}    export policy;\n}}\n");
    fs::write(build_directory.join("policy.wit"), wit)?;
    let metadata =
        json!({"name": project.name, "version": project.version, "summary": project.summary});
    Ok(BuildContext { build_directory, imports, metadata })
}

fn build_python(project: &Project) -> Result<PathBuf> {
    let BuildContext { build_directory, imports, metadata } = prepare_build(project)?;
    let entry_module = format!(
        "import policy\nfrom varco_sdk._exports import exported\n\
         from wit_world.imports import {}\n\nPolicy = exported(**{metadata})\n",
        imports.join(", ")
    );
    fs::write(build_directory.join("varco_main.py"), entry_module)?;
    let mut tool = Command::new("componentize-py");
    tool.args(["--quiet", "-d", ".varco/policy.wit", "-w", "guest", "componentize", "varco_main"]);
    tool.args(["-p", ".varco", "-p", ".", "-o", ".varco/built.wasm"]);
    run_tool(&mut tool, project, "pip install componentize-py==0.25.1")?;
    Ok(build_directory.join("built.wasm"))
}

fn build_javascript(project: &Project) -> Result<PathBuf> {
    let BuildContext { build_directory, imports, metadata } = prepare_build(project)?;
    let version = WIT.lines().find_map(|line| line.strip_prefix("package varco:policy@"));
    let version = version.unwrap_or_default().trim_end_matches(';');
    let import_lines: String = imports
        .iter()
        .map(|name| format!("import * as {name} from \"varco:policy/{name}@{version}\";\n"))
        .collect();
    let entry_module = format!(
        "{import_lines}import {{ exported }} from \"../sdk/exports.js\";\n\
         import definition from \"../policy.js\";\n\n\
         export const policy = exported(definition, {metadata}, {{ {} }});\n",
        imports.join(", ")
    );
    fs::write(build_directory.join("main.js"), entry_module)?;
    fs::write(build_directory.join("bundle.js"), "export default { external: [/^varco:/] };\n")?;
    let local_jco = build_directory.with_file_name("node_modules/.bin/jco");
    let mut tool = Command::new(if local_jco.exists() { local_jco } else { "jco".into() });
    tool.args(["componentize", ".varco/main.js", "--bundle"]);
    tool.args(["--bundle-config", ".varco/bundle.js", "--wit", ".varco/policy.wit"]);
    tool.args(["--world-name", "guest", "--disable", "all", "--out", ".varco/built.wasm"]);
    run_tool(&mut tool, project, "npm install")?;
    Ok(build_directory.join("built.wasm"))
}
