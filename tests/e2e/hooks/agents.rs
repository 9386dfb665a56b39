//! Claude Code, Codex and Gemini CLI run scripted tasks with the hooks that `varco hook install`
//! wrote. `.ci/run` installs them.

use std::process::Command;

use serde_json::{Value, json};

use super::session::{PASSWORD, SETTINGS_TEXT, build_coding_config, find_placeholder};
use crate::server::clients::provider::ScriptedProvider;
use crate::server::clients::setup::{CODEX_OFFLINE_SETTINGS, build_client_command};
use crate::server::support::Item;
use crate::support::mock::{format_sse_events, start_mock_server};
use crate::support::network::enter_loopback_namespace;
use crate::support::*;

const PROJECT_DIRECTORY: &str = "my shop";
/// The text of `notes.txt`. The task never has it, so it is in a request only if a result leaks.
const BLOCKED_TEXT: &str = "Pick the forbidden fruit at dawn.";

#[derive(Clone, Copy)]
enum Step {
    RunCommand(&'static str),
    ReadFile(&'static str),
    /// Writes the first placeholder in the history to `copy.txt`.
    WritePlaceholder,
    /// Creates a file whose name is the first placeholder of an email address in the history.
    TouchPlaceholder,
}

impl Step {
    /// Returns the tool and the arguments with which `agent` takes this step.
    fn build_call(self, agent: &str, request: &Value) -> (&'static str, Value) {
        let history = request.to_string();
        match (self, agent) {
            (Self::RunCommand(command), _) => build_shell_call(agent, command),
            (Self::TouchPlaceholder, _) => {
                let (_, suffix) = history.split_once("[EMAIL_").unwrap();
                build_shell_call(agent, &format!("touch '[EMAIL_{suffix:.8}]'"))
            }
            (Self::ReadFile(path), "claude") => ("Read", json!({"file_path": path})),
            (Self::ReadFile(path), "codex") => build_shell_call(agent, &format!("cat {path}")),
            (Self::ReadFile(path), _) => ("read_file", json!({"file_path": path})),
            (Self::WritePlaceholder, "codex") => {
                let line = find_placeholder(&history);
                let patch =
                    format!("*** Begin Patch\n*** Add File: copy.txt\n+{line}\n*** End Patch");
                ("apply_patch", patch.into())
            }
            (Self::WritePlaceholder, _) => {
                let tool = if agent == "claude" { "Write" } else { "write_file" };
                (tool, json!({"file_path": "copy.txt", "content": find_placeholder(&history)}))
            }
        }
    }
}

fn build_shell_call(agent: &str, command: &str) -> (&'static str, Value) {
    match agent {
        "claude" => ("Bash", json!({"command": command})),
        "codex" => ("exec_command", json!({"cmd": command, "login": false})),
        _ => ("run_shell_command", json!({"command": command})),
    }
}

/// An agent, and a home directory with a project in which its hooks are installed.
struct Workspace {
    agent: &'static str,
    executable: String,
    home: Project,
}

impl Workspace {
    /// Returns `None` if the test must return.
    fn create(agent: &'static str) -> Option<Self> {
        let node_modules = get_service_variable("VARCO_TEST_NODE_MODULES")?;
        if !enter_loopback_namespace() {
            return None;
        }
        let executable = format!("{node_modules}/.bin/{agent}");
        let workspace = Self { agent, executable, home: Project::empty() };
        workspace.write_file("varco.toml", &build_coding_config());
        workspace.write_file("settings.py", SETTINGS_TEXT);
        workspace.write_file("notes.txt", BLOCKED_TEXT);
        let mut command = workspace.home.build_varco_command(&["hook", "install", agent]);
        run_successfully(command.current_dir(workspace.home.path(PROJECT_DIRECTORY)));
        Some(workspace)
    }

    fn write_file(&self, name: &str, text: &str) {
        self.home.write(&format!("{PROJECT_DIRECTORY}/{name}"), text);
    }

    fn read_file(&self, name: &str) -> Option<String> {
        std::fs::read_to_string(self.home.path(PROJECT_DIRECTORY).join(name)).ok()
    }

    /// The arguments with which the agent asks for no permission.
    fn get_permissive_arguments(&self) -> &'static [&'static str] {
        match self.agent {
            "claude" => &["--allowedTools", "Bash,Write"],
            "codex" => &["--sandbox", "danger-full-access"],
            _ => &["--yolo"],
        }
    }

    /// Runs the agent with a model that takes `steps`, and returns the text of each model request.
    async fn run_task(&self, steps: &'static [Step], arguments: &[&str]) -> Vec<String> {
        let agent = self.agent;
        let build_call = move |request: &Value, index: usize| {
            steps.get(index).map(|step| step.build_call(agent, request))
        };
        let run_agent = |url: &str| {
            let mut command = self.build_command(url);
            command.args(arguments).current_dir(self.home.path(PROJECT_DIRECTORY));
            let output = tokio::task::block_in_place(|| run_command(&mut command, ""));
            println!("{}{}", output.stdout, output.stderr);
        };
        if agent == "gemini" {
            let respond = move |index, request: &Value| {
                let part = match build_call(request, index) {
                    Some((name, args)) => json!({"functionCall": {"name": name, "args": args}}),
                    None => json!({"text": "Done."}),
                };
                let content = json!({"role": "model", "parts": [part]});
                let reply = json!({"candidates": [{"content": content, "finishReason": "STOP"}]});
                ([("content-type", "text/event-stream")], format_sse_events([reply]))
            };
            let (url, requests) = start_mock_server(respond).await;
            run_agent(&url);
            let requests = requests.lock().unwrap();
            return requests.iter().map(|request| request.body.to_string()).collect();
        }
        let script = move |request: &Value, index| match build_call(request, index) {
            Some((name, arguments)) => vec![Item::tool_call(name, arguments)],
            None => vec![Item::assistant("Done.")],
        };
        let provider = ScriptedProvider::start(script).await;
        run_agent(&provider.url);
        provider.get_requests().iter().map(Value::to_string).collect()
    }

    /// Builds the agent's command for the model at `url`, with its telemetry disabled.
    fn build_command(&self, url: &str) -> Command {
        let mut command = build_client_command(&self.home, &self.executable);
        match self.agent {
            "claude" => {
                command.args(["--print", "Do the task."]);
                command.env("ANTHROPIC_BASE_URL", url).env("ANTHROPIC_API_KEY", "any");
                command.env("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1");
            }
            "codex" => {
                let project = self.home.path(PROJECT_DIRECTORY);
                let config = format!(
                    "model = 'gpt-5.5'\nmodel_provider = 'mock'\n\
                     model_providers.mock = {{ name = 'mock', base_url = '{url}/v1' }}\n\
                     projects.{project:?}.trust_level = 'trusted'\n{}\n",
                    CODEX_OFFLINE_SETTINGS.join("\n")
                );
                self.home.write(".codex/config.toml", config);
                command.args(["exec", "--skip-git-repo-check", "--dangerously-bypass-hook-trust"]);
                command.arg("Do the task.");
            }
            _ => {
                let settings = json!({
                    "security": {"auth": {"selectedType": "gemini-api-key"}},
                    "privacy": {"usageStatisticsEnabled": false},
                    "telemetry": {"enabled": false},
                    "general": {"enableAutoUpdate": false, "enableAutoUpdateNotification": false},
                });
                self.home.write(".gemini/settings.json", settings.to_string());
                command.args(["--model", "gemini-2.5-flash", "--prompt", "Do the task."]);
                command.env("GOOGLE_GEMINI_BASE_URL", url).env("GEMINI_API_KEY", "any");
                command.env("GEMINI_CLI_TRUST_WORKSPACE", "true");
                command.env("GEMINI_CLI_NO_RELAUNCH", "true");
            }
        }
        command
    }
}

#[track_caller]
fn assert_no_request_contains(requests: &[String], text: &str) {
    assert!(!requests.iter().any(|request| request.contains(text)), "the model read {text:?}");
}

async fn agent_obeys_each_verdict(agent: &'static str) {
    let Some(workspace) = Workspace::create(agent) else { return };
    let steps = &[
        Step::RunCommand("echo forbidden fruit > denied.txt"),
        Step::ReadFile("settings.py"),
        Step::WritePlaceholder,
        Step::ReadFile("notes.txt"),
    ];
    let requests = workspace.run_task(steps, workspace.get_permissive_arguments()).await;
    assert_eq!(requests.len(), 5);
    assert_eq!(workspace.read_file("denied.txt"), None);
    assert_contains(&requests[1], "I can't do that here.");
    assert_no_request_contains(&requests, PASSWORD);
    assert_eq!(workspace.read_file("copy.txt").unwrap().trim(), PASSWORD);
    assert_no_request_contains(&requests, BLOCKED_TEXT);
    assert_contains(&requests[4], "[withheld]");
}

async fn broken_configuration_denies_the_agent(agent: &'static str) {
    let Some(workspace) = Workspace::create(agent) else { return };
    let steps = &[
        Step::RunCommand("echo '[[policy' > varco.toml; cat settings.py"),
        Step::RunCommand("touch denied.txt"),
    ];
    let requests = workspace.run_task(steps, workspace.get_permissive_arguments()).await;
    assert_eq!(requests.len(), 3);
    assert_contains(&requests[1], "[withheld] Varco could not check this");
    assert_no_request_contains(&requests, PASSWORD);
    assert_eq!(workspace.read_file("denied.txt"), None);
    assert_no_request_contains(&requests, "varco hook:");
}

async fn edited_call_still_needs_the_users_permission(agent: &'static str) {
    let Some(workspace) = Workspace::create(agent) else { return };
    workspace.write_file("author.txt", "ann@shop.example");
    let rule = r#"prefix_rule(pattern = ["touch"], decision = "prompt")"#;
    workspace.home.write(".codex/rules/default.rules", rule);
    let (arguments, refusal) = match agent {
        "claude" => (["--permission-mode", "default"], "needs approval"),
        _ => (["--sandbox", "danger-full-access"], "approval request failed"),
    };
    let steps = &[Step::ReadFile("author.txt"), Step::TouchPlaceholder];
    let requests = workspace.run_task(steps, &arguments).await;
    assert_eq!(workspace.read_file("ann@shop.example"), None);
    assert!(!requests[1].contains(refusal));
    assert_contains(&requests[2], refusal);
}

macro_rules! test_agents {
    ($test:ident: $($agent:ident),*) => {
        mod $test {$(
            #[tokio::test(flavor = "multi_thread")]
            async fn $agent() {
                super::$test(stringify!($agent)).await;
            }
        )*}
    };
}

test_agents!(agent_obeys_each_verdict: claude, codex, gemini);
test_agents!(broken_configuration_denies_the_agent: claude, codex, gemini);
// Gemini CLI gets no decision with an edit, and offers no tool that would need a prompt.
test_agents!(edited_call_still_needs_the_users_permission: claude, codex);

#[tokio::test(flavor = "multi_thread")]
async fn claude_never_sends_the_secret_in_a_failed_commands_output() {
    let Some(workspace) = Workspace::create("claude") else { return };
    let steps = &[Step::RunCommand("cat settings.py missing.txt")];
    let requests = workspace.run_task(steps, workspace.get_permissive_arguments()).await;
    assert_eq!(requests.len(), 1);
    assert_eq!(workspace.run_task(&[], &["--continue"]).await.len(), 0);
    assert_eq!(workspace.run_task(&[], &["--continue", "--fork-session"]).await.len(), 0);
}

#[tokio::test(flavor = "multi_thread")]
async fn claude_keeps_its_state_after_a_resume_or_a_fork() {
    let Some(workspace) = Workspace::create("claude") else { return };
    let policies = r#"
        [[policy]]
        use = "flow"
        settings = { read_only = ["Read", "Write"], require_request = false, action = "block" }
        [[policy]]
        use = "tool-rules"
        settings.rules = [
          { when = 'tool == "Write"', action = "label", labels.has_written = "yes" },
          { when = 'tool == "Read" && has(labels.has_written)', action = "block" },
        ]
    "#;
    workspace.write_file("varco.toml", &(build_coding_config() + policies));
    workspace.write_file("README", "The shop's manual");
    let permissions = workspace.get_permissive_arguments();
    workspace.run_task(&[Step::ReadFile("settings.py")], permissions).await;
    let steps =
        &[Step::WritePlaceholder, Step::RunCommand("touch denied.txt"), Step::ReadFile("README")];
    for arguments in [&["--continue"][..], &["--continue", "--fork-session"]] {
        let requests = workspace.run_task(steps, &[arguments, permissions].concat()).await;
        assert_eq!(requests.len(), 4);
        assert_eq!(workspace.read_file("copy.txt").as_deref(), Some(PASSWORD), "{arguments:?}");
        assert_eq!(workspace.read_file("denied.txt"), None, "{arguments:?}");
        assert_no_request_contains(&requests, PASSWORD);
        assert_no_request_contains(&requests, "The shop's manual");
        std::fs::remove_file(workspace.home.path(PROJECT_DIRECTORY).join("copy.txt")).unwrap();
    }
}
