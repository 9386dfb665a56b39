//! The keys of the agent tables that select policies. `varco-agent` owns and validates the rest.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde::de::IgnoredAny;

/// The keys that the chain reads from `[agent]` or from an `[agents.NAME]` table.
///
/// It lists the other keys too, so that a program without `varco-agent` rejects a misspelt
/// `handoffs` or `system_prompt`, which would weaken the chain.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "an agent's table")]
pub(crate) struct AgentScope {
    pub name: Option<String>,
    /// Policies read it as the fact `system_prompt`.
    pub system_prompt: Option<String>,
    pub policies: Option<Vec<String>>,
    pub handoffs: Vec<String>,
    description: IgnoredAny,
    prompt: IgnoredAny,
    prompt_version: IgnoredAny,
    models: IgnoredAny,
    tools: IgnoredAny,
    consults: IgnoredAny,
    explain: IgnoredAny,
    max_turns: IgnoredAny,
    hand_over_when_unsure: IgnoredAny,
}

/// Lists each agent with the name that events carry.
pub(crate) fn list_agents<'a>(
    main_agent: &'a AgentScope,
    subagents: &'a BTreeMap<String, AgentScope>,
) -> Vec<(Option<&'a String>, &'a AgentScope)> {
    let mut agents = vec![(main_agent.name.as_ref(), main_agent)];
    agents.extend(subagents.iter().map(|(name, agent)| (Some(name), agent)));
    agents
}
