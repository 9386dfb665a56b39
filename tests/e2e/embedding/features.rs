//! The Cargo features that each crate enables in its dependencies.

/// Lists the crates that `package` alone compiles with `features`, one on each line with its own.
fn list_dependencies(package: &str, features: &str) -> String {
    let output = std::process::Command::new(env!("CARGO"))
        .args(["tree", "--offline", "--edges", "normal,no-proc-macro", "--prefix", "none"])
        .args(["--format", "{p} {f}", "--package", package, "--features", features])
        .current_dir(env!("CARGO_MANIFEST_DIR"))
        .output()
        .unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

/// Whether building `package` alone, with `features`, enables serde_json's `json_feature`.
fn enables_json_feature(package: &str, features: &str, json_feature: &str) -> bool {
    let tree = list_dependencies(package, features);
    let serde_json = tree.lines().find(|line| line.starts_with("serde_json ")).unwrap();
    serde_json.contains(json_feature)
}

fn enables_preserve_order(package: &str, features: &str) -> bool {
    enables_json_feature(package, features, "preserve_order")
}

#[test]
fn only_the_binary_enables_arbitrary_precision() {
    let packages = ["varco", "varco-server", "varco-store", "varco-facts", "varco-cli"];
    let results = packages.map(|package| enables_json_feature(package, "", "arbitrary_precision"));
    assert_eq!(results, [false, false, false, false, true]);
}

#[test]
fn embedding_does_not_enable_preserve_order() {
    assert!(!enables_preserve_order("varco", ""));
    assert!(!enables_preserve_order("varco", "stock"));
}

#[test]
fn binaries_enable_preserve_order() {
    assert!(enables_preserve_order("varco-server", ""));
    assert!(enables_preserve_order("varco-cli", ""));
}

#[test]
fn embedding_compiles_no_registry_client() {
    for (package, features, is_expected) in [("varco", "stock", false), ("varco-cli", "", true)] {
        let tree = list_dependencies(package, features);
        for name in ["oci-client ", "docker_credential ", "reqwest "] {
            assert_eq!(tree.lines().any(|line| line.starts_with(name)), is_expected, "{name}");
        }
    }
}
