//! Stops destructive shell commands.
//!
//! `tools` extracts the commands from a call. `interpreter` evaluates them abstractly, with the
//! `markers` in place of text that is only known at run time, and passes each simple command to
//! `rules` and `checks`.

mod checks;
mod command;
mod context;
mod credentials;
mod escapes;
mod filters;
mod findings;
mod interpreter;
mod markers;
mod options;
mod output;
mod paths;
mod project;
mod rules;
mod scope;
mod settings;
mod syntax;
mod tools;
mod variables;

use varco_sdk::{Configure, Event, Result, Setup, Verdict, policy};

use context::Context;
use findings::Findings;
use interpreter::Interpreter;
use project::Project;
use settings::Settings;

struct ShellPolicy(Settings);

impl Configure for ShellPolicy {
    type Settings = Settings;

    fn configure(settings: Settings, _: &mut Setup) -> Result<Self> {
        settings.validate()?;
        Ok(Self(settings))
    }
}

#[policy(layers = [ToolCall])]
fn check(ShellPolicy(settings): &ShellPolicy, event: &Event) -> Result<Verdict> {
    let tool = event.tool.as_ref().ok_or("`event.tool` is missing at the `tool.call` layer")?;
    let mut findings = Findings::new(settings);
    let mut budget = interpreter::BUDGET;
    for invocation in tools::extract_invocations(settings, tool) {
        let project = Project::locate(settings, &event.caller, invocation.directory.as_deref());
        let context = Context::new(settings, &project, &mut findings);
        Interpreter::new(context, &mut budget).run_invocation(invocation);
    }
    Ok(findings.into_verdict())
}
