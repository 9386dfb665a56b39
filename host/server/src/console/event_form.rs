//! The playground's form, and its conversion to a caller and an event.

use std::collections::BTreeSet;

use serde::Deserialize;
use serde_json::{Map, Value, json};
use varco::internal::json_api::{parse_tool_json, parse_tool_result};
use varco::{Caller, Event, Layer};

use super::format::parse_optional_field;
use super::session::ConsoleSession;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct EventForm {
    pub layer: Option<Layer>,
    pub text: String,
    pub tool: String,
    pub user: String,
    pub agent: String,
    /// Comma-separated role names.
    pub roles: String,
    /// A JSON object, or blank.
    pub facts: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct PolicyTables {
    policy: Vec<Value>,
}

impl EventForm {
    /// Returns the message for the operator if a field is invalid.
    pub fn parse_event(&self, session: &ConsoleSession) -> Result<(Caller, Event), String> {
        let mut event = self.parse_content()?;
        if let Some(facts) = parse_optional_field(&self.facts) {
            let facts: Map<String, Value> = parse_tool_json(&facts)
                .map_err(|error| format!("The facts must be a JSON object: {error}."))?;
            for (name, value) in facts {
                event = event.with_fact(name, value);
            }
        }
        let caller = Caller {
            tenant: session.operator.tenant.clone(),
            user: parse_optional_field(&self.user),
            agent: self.parse_agent(session)?,
            roles: self.roles.split(',').filter_map(parse_optional_field).collect(),
            ..Caller::default()
        };
        Ok((caller, event))
    }

    fn parse_content(&self) -> Result<Event, String> {
        // Browsers submit every line ending as CRLF.
        let text = self.text.replace("\r\n", "\n");
        let tool = parse_optional_field(&self.tool)
            .ok_or("Enter the tool's name in Tool: policies decide a call or a result by it.");
        Ok(match self.layer.unwrap_or(Layer::Input) {
            Layer::Perimeter => Event::perimeter(text.len()),
            Layer::Input => Event::input(text),
            Layer::Output => Event::output(text),
            Layer::ToolCall => {
                let tool = tool?;
                let arguments = parse_tool_json::<Map<_, _>>(&text).map_err(|error| {
                    format!(
                        "A call's arguments must be a JSON object, such as {{\"amount\": 80}}: \
                         {error}."
                    )
                })?;
                Event::tool_call(tool, arguments.into())
            }
            Layer::ToolResult => {
                let tool = tool?;
                let result = parse_tool_result(&text)
                    .map_err(|error| format!("The result cannot be read: {error}."))?;
                Event::tool_result(tool, json!({}), result)
            }
        })
    }

    /// An unknown agent would get every policy, and so a verdict that no real caller gets.
    fn parse_agent(&self, session: &ConsoleSession) -> Result<Option<String>, String> {
        let Some(agent) = parse_optional_field(&self.agent) else { return Ok(None) };
        let known_agents = list_known_agents(session);
        if known_agents.contains(&agent) {
            return Ok(Some(agent));
        }
        let hint = match known_agents.into_iter().reduce(|list, name| list + ", " + &name) {
            Some(list) => format!("The configuration names {list}."),
            None => "The configuration names none, so leave Agent empty.".into(),
        };
        Err(format!("There is no agent named `{agent}`. {hint}"))
    }
}

/// Lists the agents that have a table, or that a credential or an `access` policy names.
fn list_known_agents(session: &ConsoleSession) -> BTreeSet<String> {
    let snapshot = &session.snapshot;
    let mut names: BTreeSet<_> =
        snapshot.agents().iter_agents().filter_map(|(name, _)| name.cloned()).collect();
    let config = snapshot.config();
    names.extend(config.keys.iter().flat_map(|key| key.agents.clone()));
    names.extend(config.jwts.iter().flat_map(|jwt| jwt.agents.clone()));
    let document = snapshot.guard.policy_set().config_document();
    let documents = document.bundle_document().into_iter().chain([document]);
    let tables = documents.filter_map(|document| document.deserialize::<PolicyTables>().ok());
    for table in tables.flat_map(|tables| tables.policy) {
        if table.get("use").is_some_and(|source| source == "access")
            && let Some(Value::Object(agents)) = table.pointer("/settings/agents")
        {
            names.extend(agents.keys().cloned());
        }
    }
    names.remove("*");
    names
}
