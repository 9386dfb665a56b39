//! Builds agents from the tables of `varco.toml`.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use varco::{PolicySet, Provider};
use varco_llm::{ModelEndpoint, resolve_failover_endpoints};

use crate::agent::Agent;
use crate::config::{AgentConfig, AgentsConfig};
use crate::error::AgentConfigError;
use crate::failover::FailoverTarget;
use crate::genai_model::ProviderModel;
use crate::prompt::render_system_prompt;
use crate::tools::mcp::{McpSelection, McpServer, derive_model_name};
use crate::tools::{Tool, http, is_portable_identifier};

impl Agent {
    /// Builds the agent of the `[agent]` table, with its models, tools and subagents, and connects
    /// to each MCP server. The configuration may name `custom_tools` in addition to its HTTP and MCP
    /// tools.
    ///
    /// # Errors
    ///
    /// Returns an error if an agent table is invalid, a secret is not set, or an MCP server is
    /// down.
    pub async fn from_config(
        policy_set: &PolicySet,
        custom_tools: impl IntoIterator<Item = Tool>,
    ) -> Result<Self, AgentConfigError> {
        Self::from_agents_config(&AgentsConfig::from_policy_set(policy_set)?, custom_tools).await
    }

    /// Validates the agent tables, except for the checks that need a secret or an MCP server.
    ///
    /// # Errors
    ///
    /// Returns the first such error that [`Self::from_config`] would return.
    pub async fn validate(policy_set: &PolicySet) -> Result<(), AgentConfigError> {
        let mut config = AgentsConfig::from_policy_set(policy_set)?;
        if config.models.iter().all(|model| model.policies_only) {
            return Ok(());
        }
        remove_external_dependencies(&mut config);
        Self::from_agents_config(&config, []).await.map(drop)
    }

    pub(crate) async fn from_agents_config(
        config: &AgentsConfig,
        custom_tools: impl IntoIterator<Item = Tool>,
    ) -> Result<Self, AgentConfigError> {
        let endpoints = resolve_failover_endpoints(&config.models).map_err(|error| {
            AgentConfigError::Model { reason: error.to_string(), name: error.model_name }
        })?;
        build_agent(config, &endpoints, custom_tools).await
    }
}

/// Edits `config` so that building it reads no secret and connects to no MCP server.
fn remove_external_dependencies(config: &mut AgentsConfig) {
    for model in &mut config.models {
        // A custom `base_url` has no default API key. Azure's absent one must remain an error.
        if model.base_url.is_some() || model.provider != Provider::Azure {
            model.base_url = Some("http://localhost".into());
        }
        model.headers_env.clear();
        model.api_key_env = None;
    }
    for tool in config.tools.values_mut() {
        tool.token_env = None;
    }
    if !config.mcp.is_empty() {
        config.mcp.clear();
        // These lists may name tools that only an MCP server can resolve.
        config.main_agent.tools = None;
        for subagent in config.subagents.values_mut() {
            subagent.tools = None;
        }
    }
}

/// Builds the agent of `config` like [`Agent::from_config`], on `endpoints` that are already
/// resolved. The agent shares their circuit breakers with their other users.
///
/// # Errors
///
/// Returns an error if an agent table is invalid, a secret is not set, or an MCP server is down.
pub async fn build_agent(
    config: &AgentsConfig,
    endpoints: &[ModelEndpoint],
    custom_tools: impl IntoIterator<Item = Tool>,
) -> Result<Agent, AgentConfigError> {
    let models = endpoints.iter().map(create_failover_target).collect::<Result<_, _>>()?;
    let mut factory =
        AgentFactory { config, models, tools: BTreeMap::new(), mcp_servers: Vec::new() };
    for tool in custom_tools {
        factory.register_tool(tool)?;
    }
    factory.register_configured_tools().await?;
    factory.create_main_agent()
}

fn create_failover_target(endpoint: &ModelEndpoint) -> Result<FailoverTarget, AgentConfigError> {
    let model = ProviderModel::from_endpoint(endpoint).map_err(|error| {
        AgentConfigError::Model { name: endpoint.config.name.clone(), reason: format!("{error:#}") }
    })?;
    Ok(FailoverTarget {
        model: Arc::new(model),
        circuit_breaker: endpoint.circuit_breaker.clone(),
        aliases: endpoint.config.aliases.clone(),
    })
}

/// Creates each agent from the models and tools that its table selects.
struct AgentFactory<'a> {
    config: &'a AgentsConfig,
    models: Vec<FailoverTarget>,
    /// The closures and HTTP tools, by name.
    tools: BTreeMap<String, Tool>,
    mcp_servers: Vec<Arc<McpServer>>,
}

impl<'a> AgentFactory<'a> {
    fn register_tool(&mut self, tool: Tool) -> Result<(), AgentConfigError> {
        match self.tools.insert(tool.name.clone(), tool) {
            Some(previous) => Err(AgentConfigError::DuplicateTool { name: previous.name }),
            None => Ok(()),
        }
    }

    /// Registers the tools of the `[tools.NAME]` and `[mcp.NAME]` tables.
    async fn register_configured_tools(&mut self) -> Result<(), AgentConfigError> {
        let config = self.config;
        for (name, tool_config) in &config.tools {
            let tool = http::create_tool(name, tool_config).map_err(|error| {
                AgentConfigError::Tool { name: name.clone(), reason: format!("{error:#}") }
            })?;
            self.register_tool(tool)?;
        }
        for (name, server_config) in config.iter_agent_servers() {
            let server = McpServer::connect(name, server_config, &config.directory).await.map_err(
                |error| AgentConfigError::McpServer {
                    name: name.clone(),
                    reason: format!("{error:#}"),
                },
            )?;
            self.mcp_servers.push(server.into());
        }
        Ok(())
    }

    /// Creates the agent of `[agent]`, with each `[agents.NAME]` as a subagent.
    fn create_main_agent(&self) -> Result<Agent, AgentConfigError> {
        let main_config = &self.config.main_agent;
        let server_names = self.config.iter_agent_servers().map(|(name, _)| name);
        let all_tool_names: Vec<String> = self.tools.keys().chain(server_names).cloned().collect();
        let mut main_agent = self.create_agent(main_config, &all_tool_names).map_err(|error| {
            AgentConfigError::Agent { table: "agent".into(), reason: format!("{error:#}") }
        })?;
        main_agent.name.clone_from(&main_config.name);
        for (name, config) in &self.config.subagents {
            if main_agent.name.as_ref() == Some(name) {
                return Err(AgentConfigError::DuplicateAgent { name: name.clone() });
            }
            let create_error =
                |reason| AgentConfigError::Agent { table: format!("agents.{name}"), reason };
            if config.name.is_some() || config.max_turns.is_some() {
                return Err(create_error(
                    "`name` and `max_turns` are valid only in [agent]".into(),
                ));
            }
            let subagent = self
                .create_agent(config, &[])
                .map_err(|error| create_error(format!("{error:#}")))?;
            main_agent = main_agent.with_subagent(name, subagent);
        }
        Ok(main_agent)
    }

    /// Creates the agent of `config`. It has `default_tool_names` if `config.tools` is not set.
    fn create_agent(&self, config: &AgentConfig, default_tool_names: &[String]) -> Result<Agent> {
        let mut agent = Agent::from_models(self.select_models(config.models.as_deref())?)
            .explain(config.explain)
            .hand_over_when_unsure(config.hand_over_when_unsure.unwrap_or(true));
        if let Some(max_turns) = config.max_turns {
            agent = agent.max_turns(max_turns.get().into());
        }
        let tool_names = config.tools.as_deref().unwrap_or(default_tool_names);
        for name in tool_names {
            match self.tools.get(name) {
                Some(tool) => agent = agent.tool(tool.clone()),
                None => {
                    ensure!(self.is_mcp_name(name), "there is no tool or MCP server named `{name}`")
                }
            }
        }
        agent.mcp_selections = self.select_mcp_tools(tool_names);
        reserve_tool_names(&mut agent)?;
        for name in &config.handoffs {
            agent = agent.tool(Tool::for_handoff(name, self.get_agent_description(name)?));
        }
        for name in &config.consults {
            agent = agent.tool(Tool::for_consultation(name, self.get_agent_description(name)?));
        }
        for Tool { name, .. } in &agent.tools {
            ensure!(
                is_portable_identifier(name),
                "invalid tool name `{name}`: providers accept 1 to 64 letters, digits, `_` and `-`"
            );
        }
        configure_prompt(agent, config)
    }

    /// Returns the models with `names`, in that order, or all models if `names` is `None`.
    fn select_models(&self, names: Option<&[String]>) -> Result<Vec<FailoverTarget>> {
        let mut selected = if names.is_some() { Vec::new() } else { self.models.clone() };
        for name in names.unwrap_or_default() {
            let previous_count = selected.len();
            for target in &self.models {
                if target.model.name() == name || target.aliases.contains(name) {
                    selected.push(target.clone());
                }
            }
            ensure!(selected.len() > previous_count, "there is no [[model]] named `{name}`");
        }
        ensure!(!selected.is_empty(), "the agent has no model; add a [[model]] table");
        Ok(selected)
    }

    /// Returns whether `name` is that of an MCP server, or of one of its tools.
    fn is_mcp_name(&self, name: &str) -> bool {
        self.mcp_servers.iter().any(|server| {
            server.name == name || server.list_tools().iter().any(|tool| tool.name == name)
        })
    }

    /// Selects the MCP tools with `names`. The name of a server selects all of its tools.
    fn select_mcp_tools(&self, names: &[String]) -> Vec<McpSelection> {
        let mut selections = Vec::new();
        for server in &self.mcp_servers {
            let listed_names = server.list_tools().into_iter().map(|tool| tool.name.clone());
            let selected_names: BTreeSet<_> =
                listed_names.filter(|name| names.contains(name)).collect();
            let selects_all = names.contains(&server.name);
            if selects_all || !selected_names.is_empty() {
                selections.push(McpSelection {
                    server: server.clone(),
                    tool_names: (!selects_all).then_some(selected_names),
                    reserved_names: BTreeSet::new(),
                });
            }
        }
        selections
    }

    fn get_agent_description(&self, name: &str) -> Result<&'a str> {
        let (_, config) = self
            .config
            .iter_agents()
            .find(|(agent_name, _)| agent_name.map(String::as_str) == Some(name))
            .with_context(|| format!("there is no agent named `{name}`"))?;
        Ok(config.description.as_deref().unwrap_or_default())
    }
}

/// Reserves each tool name of `agent` for the source that has it now. Policies identify a tool by
/// its name, so two sources must not share one.
fn reserve_tool_names(agent: &mut Agent) -> Result<()> {
    let mut all_names: BTreeSet<_> = agent.tools.iter().map(|tool| tool.name.clone()).collect();
    let mut names_by_selection = Vec::new();
    for selection in &agent.mcp_selections {
        let mut own_names = BTreeSet::new();
        for tool in selection.list_tools() {
            let model_name = derive_model_name(&tool.name);
            if all_names.contains(&model_name) {
                bail!(AgentConfigError::DuplicateTool { name: tool.name.clone() });
            }
            own_names.insert(model_name);
        }
        all_names.extend(own_names.iter().cloned());
        names_by_selection.push(own_names);
    }
    for (selection, own_names) in agent.mcp_selections.iter_mut().zip(&names_by_selection) {
        selection.reserved_names = &all_names - own_names;
    }
    Ok(())
}

/// Applies the prompt keys of `config`. The template lists the tools, so `agent` must already have
/// them.
fn configure_prompt(mut agent: Agent, config: &AgentConfig) -> Result<Agent> {
    match (&config.system_prompt, &config.prompt) {
        (Some(_), Some(_)) => bail!("`system_prompt` and `prompt` are mutually exclusive"),
        (Some(system_prompt), None) => agent = agent.system_prompt(system_prompt),
        (None, Some(prompt)) => {
            let system_prompt =
                render_system_prompt(prompt, &agent.tools).context("cannot render `prompt`")?;
            agent = agent.system_prompt(system_prompt);
            agent.prompt_config = Some(prompt.clone());
            agent.unsure_reply = Some(prompt.when_unsure.clone()).filter(|reply| !reply.is_empty());
        }
        (None, None) => {}
    }
    if let Some(version) = &config.prompt_version {
        agent = agent.prompt_version(version);
    }
    Ok(agent)
}
