//! Decides which tool calls may run.

mod condition;
mod listing;
mod numbers;
mod operators;
#[cfg(test)]
mod tests;
mod variables;

use std::collections::BTreeMap;

use jsonschema::Validator;
use varco_sdk::{
    Configure, Decider, Event, Finding, Labels, Message, Outcome, Result, Setup, Tool, Value,
    Verdict, policy, settings,
};

use condition::{CelEnvironment, Condition};

const INVALID_ARGUMENTS_MESSAGE: [(&str, &str); 2] = [
    ("en", "That action was refused because its details are missing or in the wrong form."),
    ("it", "L'azione è stata rifiutata perché i suoi dati mancano o sono nel formato sbagliato."),
];

/// Well below the host's limit on a reason. Further rules are reported only in the findings.
const MAX_REASON_BYTES: usize = 2048;

#[settings]
struct Settings {
    /// The allow list of tool names. If it is unset, every tool is allowed.
    allow: Option<Vec<String>>,
    /// A JSON Schema for each tool's arguments.
    #[serde(default)]
    schemas: BTreeMap<String, Value>,
    /// Conditions on the call. Every one is evaluated, and the most severe action applies.
    #[serde(default)]
    rules: Vec<Rule>,
}

#[settings]
struct Rule {
    /// A condition in CEL.
    when: String,
    /// The action when `when` is true.
    action: Action,
    /// The name of the rule in reasons and findings. The default is `rules[INDEX]`.
    name: Option<String>,
    /// The message for the user and the model on a hold or block.
    #[serde(default)]
    message: Message,
    /// Labels to set when `when` is true.
    #[serde(default)]
    labels: Labels,
}

#[settings]
#[derive(Clone, Copy, PartialEq)]
enum Action {
    /// Only set `labels`.
    Label,
    /// Allow the call, and flag it for review.
    Flag,
    /// Hold the call for an operator's approval.
    Hold,
    /// Hold the call for the end user's confirmation.
    Confirm,
    /// Block the call.
    Block,
}

struct CompiledRule {
    name: String,
    condition: Condition,
    rule: Rule,
}

struct RuleSet {
    allow: Option<Vec<String>>,
    schemas: BTreeMap<String, Validator>,
    environment: CelEnvironment,
    rules: Vec<CompiledRule>,
}

impl Configure for RuleSet {
    type Settings = Settings;

    fn configure(settings: Settings, _: &mut Setup) -> Result<Self> {
        let Settings { allow, schemas, rules } = settings;
        if allow.is_none() && schemas.is_empty() && rules.is_empty() {
            return Err("no restriction is configured: set `allow`, `schemas` or `rules`".into());
        }
        let options = jsonschema::options()
            .should_validate_formats(true)
            .should_ignore_unknown_formats(false);
        let environment = CelEnvironment::new()?;
        let mut compiled_rules = Vec::new();
        for (index, rule) in rules.into_iter().enumerate() {
            compiled_rules.push(compile_rule(&environment, index, rule)?);
        }
        let mut validators = BTreeMap::new();
        for (tool, schema) in schemas {
            let validator =
                options.build(&schema).map_err(|error| format!("schemas.{tool}: {error}"))?;
            validators.insert(tool, validator);
        }
        Ok(Self { allow, schemas: validators, environment, rules: compiled_rules })
    }
}

fn compile_rule(environment: &CelEnvironment, index: usize, rule: Rule) -> Result<CompiledRule> {
    let path = format!("rules[{index}]");
    if rule.action == Action::Label && rule.labels.is_empty() {
        return Err(format!("{path}: action `label` needs `labels`").into());
    }
    let condition = environment
        .compile_condition(&rule.when)
        .map_err(|error| format!("{path}.when: {error}"))?;
    Ok(CompiledRule { name: rule.name.clone().unwrap_or(path), condition, rule })
}

#[policy(layers = [ToolCall])]
fn check(rule_set: &RuleSet, event: &Event) -> Result<Verdict> {
    if event.labels.contains_key(listing::LABEL) {
        let block_rules = rule_set.rules.iter().filter(|rule| rule.rule.action == Action::Block);
        let conditions: Vec<_> = block_rules.map(|rule| &rule.condition).collect();
        let allow = rule_set.allow.as_deref();
        return Ok(listing::list_denied_tools(event, allow, &rule_set.environment, &conditions));
    }
    let tool = event.tool.as_ref().ok_or("`event.tool` is missing at the `tool.call` layer")?;
    if rule_set.allow.as_ref().is_some_and(|allowed| !allowed.contains(&tool.name)) {
        let verdict = Verdict::block(
            "the tool is not on the allow list; \
             to let it run, add its name to this policy's `settings.allow`",
        );
        return Ok(verdict.finding(Finding::new("tool_not_allowed")));
    }
    if let Some(name) = tool.select_name(rule_set.schemas.keys().map(String::as_str))
        && let Some(schema) = rule_set.schemas.get(name)
        && let Err(error) = schema.validate(tool.arguments.value())
    {
        // Report only the schema path, because the validator's message quotes the arguments.
        let reason = format!("the arguments fail the schema at {}", error.schema_path());
        let finding = Finding::new("invalid_arguments");
        return Ok(Verdict::block(reason).message(INVALID_ARGUMENTS_MESSAGE).finding(finding));
    }
    Ok(apply_rules(rule_set, event, tool))
}

fn apply_rules(rule_set: &RuleSet, event: &Event, tool: &Tool) -> Verdict {
    let conditions = rule_set.rules.iter().map(|rule| &rule.condition);
    let scope = rule_set.environment.build_scope(conditions, event, tool);
    let mut verdict = Verdict::allow();
    let mut applied_actions = Vec::new();
    for CompiledRule { name, condition, rule } in &rule_set.rules {
        let result = condition.evaluate_for_tool(&scope, event, &tool.name);
        let (outcome, kind, reason, message) = match result {
            Ok(false) => continue,
            Ok(true) => {
                applied_actions.push(rule.action);
                verdict.labels.extend(rule.labels.clone());
                let outcome = match rule.action {
                    Action::Label => Outcome::Allow,
                    Action::Flag => Outcome::Flag,
                    Action::Hold | Action::Confirm => Outcome::Hold,
                    Action::Block => Outcome::Block,
                };
                let reason = format!("{name} applies: {:.200}", rule.when);
                (outcome, "rule", reason, rule.message.clone())
            }
            // Block instead of returning an error: the model controls the arguments, so with
            // `on_error = "allow"` it could bypass the rule by causing an error.
            Err(cause) => {
                let reason = format!("{name} cannot be evaluated: {cause}");
                (Outcome::Block, "unevaluable", reason, INVALID_ARGUMENTS_MESSAGE.into())
            }
        };
        verdict.findings.push(Finding::new(kind).detail(name));
        if outcome > verdict.outcome || verdict.reason.is_none() {
            verdict = Verdict { outcome, reason: Some(reason), message, ..verdict };
        } else if outcome == Outcome::Hold
            && verdict.outcome == Outcome::Hold
            && let Some(reasons) = &mut verdict.reason
            && reasons.len() < MAX_REASON_BYTES
        {
            // An approval waives every rule that holds the call, so the reason lists them all.
            *reasons += &format!("; {reason}");
        }
    }
    verdict.decider = if !applied_actions.contains(&Action::Confirm) {
        Decider::Operator
    } else if applied_actions.contains(&Action::Hold) {
        Decider::Both
    } else {
        Decider::User
    };
    verdict
}
