//! Builds the agent tables during a guard's load, so that they reload atomically with the policies.

use std::sync::Arc;

use varco::{ConfigExtension, LoadError, PolicySet};

use crate::agent::Agent;
use crate::config::{AgentTables, AgentsConfig};
use crate::tools::Tool;

/// Validates the keys and types of the agent tables on each load. It needs no secret and no
/// network.
pub struct AgentTablesExtension;

impl ConfigExtension for AgentTablesExtension {
    type Tables = AgentTables;
    type Value = ();

    async fn build(
        &self,
        _tables: AgentTables,
        _policy_set: &PolicySet,
        _previous: Option<&()>,
    ) -> Result<(), LoadError> {
        Ok(())
    }
}

/// Builds the configured agent on each load, as a [`ConfiguredAgent`]. If it cannot be built, the
/// previous agent and the previous policies stay active.
pub struct AgentExtension {
    custom_tools: Vec<Tool>,
}

impl AgentExtension {
    /// The configuration may name `custom_tools` in addition to its HTTP and MCP tools.
    pub fn new(custom_tools: impl IntoIterator<Item = Tool>) -> Self {
        Self { custom_tools: custom_tools.into_iter().collect() }
    }
}

/// The value of an [`AgentExtension`]. Get it with [`varco::Snapshot::extension`].
pub struct ConfiguredAgent {
    config: AgentsConfig,
    agent: Arc<Agent>,
}

impl ConfiguredAgent {
    /// The agent of the `[agent]` table.
    pub fn agent(&self) -> &Agent {
        &self.agent
    }
}

impl ConfigExtension for AgentExtension {
    type Tables = AgentTables;
    type Value = ConfiguredAgent;

    async fn build(
        &self,
        tables: AgentTables,
        policy_set: &PolicySet,
        previous: Option<&ConfiguredAgent>,
    ) -> Result<ConfiguredAgent, LoadError> {
        let config = AgentsConfig::new(tables, policy_set);
        // An unchanged agent keeps its MCP connections and its circuit breakers.
        if let Some(previous) = previous.filter(|previous| previous.config == config) {
            return Ok(ConfiguredAgent { config, agent: previous.agent.clone() });
        }
        let agent = Agent::from_agents_config(&config, self.custom_tools.clone())
            .await
            .map_err(|error| error.into_load_error(policy_set))?;
        Ok(ConfiguredAgent { config, agent: Arc::new(agent) })
    }
}
