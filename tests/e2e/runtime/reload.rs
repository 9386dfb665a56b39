//! A reload is atomic, however the files are replaced.

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::symlink;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use tokio::task::JoinSet;
use varco::{Caller, Guard, GuardBuilder, Source, Status};

use crate::support::*;

/// Formats two policies that each label every text with `name`.
fn format_config_version(name: &str) -> String {
    let format_label_policy = |policy| {
        format_patterns_policy(
            policy,
            &format!("regexes = ['.'], action = 'label', labels.{policy} = '{name}'"),
        )
    };
    format_label_policy("first") + &format_label_policy("second")
}

async fn get_active_version(guard: &Guard) -> String {
    let report = check_input(guard, "x").await.report;
    assert!(report.errors.is_empty());
    report.labels.into_values().collect()
}

async fn load_watched_guard(builder: GuardBuilder, project: &Project, file: &str) -> Guard {
    builder.load(Source::file(project.path(file))).await.unwrap()
}

/// Calls `change`, and waits for a new status that satisfies `predicate`.
async fn wait_for_status(
    guard: &Guard,
    change: impl FnOnce(),
    predicate: fn(&Status) -> bool,
) -> Status {
    let mut status = guard.status();
    let previous_status = status.borrow().clone();
    change();
    let changed = status.wait_for(|status| *status != previous_status && predicate(status));
    tokio::time::timeout(TEST_TIMEOUT, changed).await.unwrap().unwrap().clone()
}

async fn expect_reload(guard: &Guard, change: impl FnOnce()) {
    wait_for_status(guard, change, |status| status.error.is_none()).await;
}

async fn expect_rejected_reload(guard: &Guard, change: impl FnOnce()) -> String {
    let digest = guard.policy_set().digest.clone();
    let status = wait_for_status(guard, change, |status| status.error.is_some()).await;
    assert_eq!((&status.digest, &guard.policy_set().digest), (&digest, &digest));
    status.error.unwrap().to_string()
}

/// Replaces `file` in each supported way, alternating between two contents. `get_state` returns the
/// expected state of the contents that are loaded.
async fn assert_reloads_on_each_replacement(
    project: &Project,
    file: &str,
    [contents_a, contents_b]: [&[u8]; 2],
    [state_a, state_b]: [&str; 2],
    get_state: impl AsyncFn(&Guard) -> String,
) {
    project.write(file, contents_a);
    let guard = load_watched_guard(create_guard_builder(), project, "etc/varco.toml").await;
    let path = project.path(file);

    expect_reload(&guard, || project.write(file, contents_b)).await;
    assert_eq!(get_state(&guard).await, state_b, "written in place");

    project.write("etc/next", contents_a);
    expect_reload(&guard, || fs::rename(project.path("etc/next"), &path).unwrap()).await;
    assert_eq!(get_state(&guard).await, state_a, "renamed over");

    assert_contains(
        &expect_rejected_reload(&guard, || fs::remove_file(&path).unwrap()).await,
        "cannot read",
    );
    expect_rejected_reload(&guard, || project.write(file, "")).await;
    expect_rejected_reload(&guard, || project.write(file, &contents_b[..15])).await;
    assert_eq!(get_state(&guard).await, state_a, "deleted, emptied and truncated");
    expect_reload(&guard, || project.write(file, contents_b)).await;
    assert_eq!(get_state(&guard).await, state_b, "recreated");

    expect_rejected_reload(&guard, || fs::remove_dir_all(path.parent().unwrap()).unwrap()).await;
    expect_reload(&guard, || project.write(file, contents_a)).await;
    assert_eq!(get_state(&guard).await, state_a, "parent directory recreated");
}

#[tokio::test]
async fn configuration_reloads_on_each_replacement() {
    let [config_a, config_b] = [format_config_version("a"), format_config_version("b")];
    let contents = [config_a.as_bytes(), config_b.as_bytes()];
    assert_reloads_on_each_replacement(
        &Project::empty(),
        "etc/varco.toml",
        contents,
        ["aa", "bb"],
        get_active_version,
    )
    .await;
}

#[tokio::test]
async fn policy_file_reloads_on_each_replacement() {
    let project = Project::empty();
    project.write("etc/varco.toml", format_policy("../lib/p.wasm", "grants = ['facts']"));
    let get_outcome =
        async |guard: &Guard| check_input(guard, "hello").await.report.outcome.to_string();
    let contents = [get_guest_wasm("faulty"), get_guest_wasm("probe")];
    assert_reloads_on_each_replacement(
        &project,
        "lib/p.wasm",
        contents,
        ["allow", "flag"],
        get_outcome,
    )
    .await;
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn partially_written_configuration_is_not_loaded() {
    let project = Project::new(&format_config_version("a"));
    let guard = load_watched_guard(create_guard_builder(), &project, "varco.toml").await;
    let next_config = format_config_version("b");
    // Warms the code cache, so that a premature reload would finish well before the sleep ends.
    let _cache_warmer = load_guard(&next_config).await;
    let (first_half, rest) = next_config.split_at(next_config.rfind("[[policy]]").unwrap());
    let mut file = File::create(project.path("varco.toml")).unwrap();
    file.write_all(first_half.as_bytes()).unwrap();
    tokio::time::sleep(Duration::from_secs(3)).await;
    assert_eq!(get_active_version(&guard).await, "aa");
    expect_reload(&guard, move || file.write_all(rest.as_bytes()).unwrap()).await;
    assert_eq!(get_active_version(&guard).await, "bb");
}

#[tokio::test]
async fn partial_configuration_in_unwatched_directory_is_not_loaded() {
    let project = Project::empty();
    project.write("etc/varco.toml", format_config_version("a"));
    let guard = load_watched_guard(create_guard_builder(), &project, "etc/varco.toml").await;
    let next_config = format_config_version("b");
    let _cache_warmer = load_guard(&next_config).await;
    let (first_half, _) = next_config.split_at(next_config.rfind("[[policy]]").unwrap());
    expect_rejected_reload(&guard, || fs::remove_dir_all(project.path("etc")).unwrap()).await;
    // Written in another directory and then linked, so that the watcher cannot see the write.
    project.write("elsewhere/varco.toml", first_half);
    symlink("elsewhere", project.path("etc")).unwrap();
    tokio::time::sleep(Duration::from_millis(300)).await;
    assert_eq!(get_active_version(&guard).await, "aa");
    expect_reload(&guard, || project.write("etc/varco.toml", &next_config)).await;
    assert_eq!(get_active_version(&guard).await, "bb");
}

/// The kubelet links each file through `..data`, renames a new link over it, and deletes the old
/// directory.
#[tokio::test]
async fn kubernetes_config_map_reloads_atomically() {
    let project = Project::empty();
    let publish_config_map = |directory: &str, name: &str, guest_name: &str| {
        project.write(
            &format!("{directory}/varco.toml"),
            format_config_version(name) + &format_policy("p.wasm", "grants = ['facts']"),
        );
        project.write(&format!("{directory}/p.wasm"), get_guest_wasm(guest_name));
        let old_directory = fs::canonicalize(project.path("..data"));
        symlink(directory, project.path("..data_tmp")).unwrap();
        fs::rename(project.path("..data_tmp"), project.path("..data")).unwrap();
        if let Ok(old_directory) = old_directory {
            fs::remove_dir_all(old_directory).unwrap();
        }
    };
    publish_config_map("..0", "a", "faulty");
    for file in ["varco.toml", "p.wasm"] {
        symlink(format!("..data/{file}"), project.path(file)).unwrap();
    }
    let guard = load_watched_guard(create_guard_builder(), &project, "varco.toml").await;
    for (directory, name, guest_name) in
        [("..1", "b", "probe"), ("..2", "a", "faulty"), ("..3", "a", "probe")]
    {
        expect_reload(&guard, || publish_config_map(directory, name, guest_name)).await;
        assert_eq!(get_active_version(&guard).await, name.repeat(2));
        assert_eq!(&*guard.policy_set().policies().last().unwrap().name, guest_name);
    }
}

#[tokio::test]
async fn reload_compiles_only_changed_policies() {
    let engine = create_engine(None, 4);
    let project = Project::new(&format_config_version("a"));
    let guard = load_watched_guard(Guard::builder().engine(&engine), &project, "varco.toml").await;
    assert_eq!(engine.compilation_count(), 3);

    let toml =
        format_config_version("a") + &format_policy("new/calm.wasm", "settings.max_marks = 1");
    expect_rejected_reload(&guard, || project.write("varco.toml", &toml)).await;
    expect_reload(&guard, || project.write("new/calm.wasm", get_guest_wasm("calm"))).await;
    assert_eq!(engine.compilation_count(), 5);

    expect_reload(&guard, || project.write("varco.toml", toml.clone() + "message = 'Hush.'")).await;
    assert_eq!(engine.compilation_count(), 5);
    expect_reload(&guard, || project.write("varco.toml", toml.replace("marks = 1", "marks = 2")))
        .await;
    assert_eq!(engine.compilation_count(), 6);
}

/// Runs interactions while `reloads` runs, and asserts that each one uses a single configuration
/// version.
async fn run_under_load(guard: &Guard, reloads: impl Future<Output = ()>) {
    let is_done = Arc::new(AtomicBool::new(false));
    let mut workers = JoinSet::new();
    for _ in 0..2 {
        let guard = guard.clone();
        let is_done = is_done.clone();
        workers.spawn(async move {
            let mut seen_versions = std::collections::BTreeSet::new();
            while !is_done.load(Ordering::Relaxed) {
                let mut interaction = guard.begin(Caller::default());
                let input_report = interaction.input("x").await.report;
                tokio::time::sleep(Duration::from_millis(1)).await;
                let output_report = interaction.output("x").await.report;
                assert!(input_report.errors.is_empty() && output_report.errors.is_empty());
                seen_versions.insert(
                    input_report
                        .labels
                        .into_values()
                        .chain(output_report.labels.into_values())
                        .collect::<String>(),
                );
            }
            seen_versions
        });
    }
    reloads.await;
    is_done.store(true, Ordering::Relaxed);
    for seen_versions in workers.join_all().await {
        assert_eq!(Vec::from_iter(seen_versions), ["aaaa", "bbbb"]);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn reloads_under_load_are_atomic() {
    let project = Project::new(&format_config_version("a"));
    let guard = load_watched_guard(create_guard_builder(), &project, "varco.toml").await;
    let _cache_warmer = load_guard(&format_config_version("b")).await;
    let reloads = async {
        for name in ["b", "a"].into_iter().cycle().take(1000) {
            let status = wait_for_status(
                &guard,
                || project.write("varco.toml", format_config_version(name)),
                |_| true,
            )
            .await;
            assert_eq!((status.error, get_active_version(&guard).await), (None, name.repeat(2)));
        }
    };
    run_under_load(&guard, reloads).await;
}
