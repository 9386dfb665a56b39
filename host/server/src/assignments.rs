//! Lists the policies of each agent, and the tenants whose credentials reach that agent.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::Serialize;
use varco::{PolicyInfo, PolicySet};
use varco_agent::internal::AgentsConfig;

use crate::auth::{can_select_agent, get_default_agent};
use crate::config::{Claim, ServerConfig, ServerConfigError};

/// The policies that apply to the requests of one agent.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct PolicyAssignment {
    /// The agent's name, or `None` for an `[agent]` that has none.
    pub agent: Option<String>,
    /// The tenants of the credentials that can reach the agent.
    pub tenants: BTreeSet<String>,
    /// Whether one of those credentials takes its tenant from the request or the token.
    pub any_tenant: bool,
    /// The policies that apply, in evaluation order.
    pub policies: Vec<Arc<str>>,
    /// The policies that the agent's `policies` list omits.
    pub skipped: Vec<Arc<str>>,
}

impl PolicyAssignment {
    /// Returns the agent's name for display.
    pub fn format_agent(&self) -> &str {
        self.agent.as_deref().unwrap_or("(default)")
    }

    /// Returns the tenants for display, or `None` if there are none.
    pub fn format_tenants(&self) -> Option<String> {
        let mut names: Vec<_> = self.tenants.iter().map(String::as_str).collect();
        if self.any_tenant {
            names.push("(any)");
        }
        (!names.is_empty()).then(|| names.join(", "))
    }
}

/// The keys of a `[[key]]` or `[[jwt]]` table that determine its tenant and its agents.
struct CredentialScope<'a> {
    tenant: Option<&'a String>,
    has_variable_tenant: bool,
    agents: &'a [String],
    /// Whether a token's claim can list any agent.
    has_variable_agents: bool,
}

/// Lists the assignments of the `varco.toml` that `policy_set` was loaded from, by agent name.
///
/// # Errors
///
/// Returns an error if a server or agent table is invalid.
pub fn list_policy_assignments(
    policy_set: &PolicySet,
) -> Result<Vec<PolicyAssignment>, ServerConfigError> {
    let config = ServerConfig::from_tables(policy_set.config_document().deserialize()?)?;
    Ok(build_assignments(policy_set, &config, &AgentsConfig::from_policy_set(policy_set)?))
}

pub(crate) fn build_assignments(
    policy_set: &PolicySet,
    config: &ServerConfig,
    agents: &AgentsConfig,
) -> Vec<PolicyAssignment> {
    let mut assignments = BTreeMap::new();
    for (agent, _) in agents.iter_agents() {
        assignments.insert(agent, create_assignment(policy_set, agent));
    }
    for scope in list_credential_scopes(config) {
        for agent in list_reachable_agents(&scope, agents) {
            let assignment =
                assignments.entry(agent).or_insert_with(|| create_assignment(policy_set, agent));
            assignment.tenants.extend(scope.tenant.cloned());
            assignment.any_tenant |= scope.has_variable_tenant;
        }
    }
    assignments.into_values().collect()
}

fn create_assignment(policy_set: &PolicySet, agent: Option<&String>) -> PolicyAssignment {
    let list_names =
        |policies: Vec<&PolicyInfo>| policies.iter().map(|policy| policy.name.clone()).collect();
    let (applied, skipped) = policy_set.partition_policies(agent.map(String::as_str));
    PolicyAssignment {
        agent: agent.cloned(),
        tenants: BTreeSet::new(),
        any_tenant: false,
        policies: list_names(applied),
        skipped: list_names(skipped),
    }
}

fn list_credential_scopes(config: &ServerConfig) -> impl Iterator<Item = CredentialScope<'_>> {
    let keys = config.keys.iter().map(|key| CredentialScope {
        tenant: key.tenant.as_ref(),
        has_variable_tenant: key.may_set.contains(&Claim::Tenant),
        agents: &key.agents,
        has_variable_agents: false,
    });
    let issuers = config.jwts.iter().map(|jwt| CredentialScope {
        tenant: jwt.tenant.as_ref().filter(|_| jwt.claims.tenant.is_none()),
        has_variable_tenant: jwt.claims.tenant.is_some(),
        agents: &jwt.agents,
        has_variable_agents: jwt.claims.agents.is_some(),
    });
    keys.chain(issuers)
}

/// Returns the agents that a request can select, and those that they hand off to or consult.
fn list_reachable_agents<'a>(
    scope: &CredentialScope<'a>,
    agents: &'a AgentsConfig,
) -> BTreeSet<Option<&'a String>> {
    let mut pending = vec![get_default_agent(scope.agents, agents)];
    for (name, _) in agents.iter_agents() {
        let is_selectable = name.is_some_and(|name| can_select_agent(scope.agents, name, agents));
        if is_selectable || scope.has_variable_agents {
            pending.push(name);
        }
    }
    let mut reachable = BTreeSet::new();
    while let Some(agent) = pending.pop() {
        if reachable.insert(agent)
            && let Some((_, config)) = agents.iter_agents().find(|(name, _)| *name == agent)
        {
            pending.extend(config.handoffs.iter().chain(&config.consults).map(Some));
        }
    }
    reachable
}
