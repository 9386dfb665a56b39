//! Applies the `policies` list of each agent to the chain.

use anyhow::{Context, Result, ensure};

use crate::chain::Policy;
use crate::config::AgentScope;

/// Exempts each agent that has a `policies` list from the policies that are neither in it nor
/// `required`.
pub fn apply_agent_policy_lists(
    policies: &mut [Policy],
    agents: &[(Option<&String>, &AgentScope)],
) -> Result<()> {
    for (agent_name, agent) in agents {
        let Some(selected_names) = &agent.policies else { continue };
        ensure!(
            !selected_names.is_empty() || policies.iter().any(|policy| policy.info.required),
            "an agent's `policies` is empty, and no policy is `required`; list at least one policy"
        );
        for name in selected_names {
            validate_selected_name(policies, name)?;
        }
        for policy in policies.iter_mut() {
            let is_selected = selected_names.iter().any(|name| **name == *policy.info.name);
            if !is_selected && !policy.info.required {
                policy.exempt_agents.push(agent_name.cloned());
            }
        }
    }

    // A tool result stays in the conversation, where every agent reads it after a handoff.
    let is_handoff_target = |name| agents.iter().any(|(_, agent)| agent.handoffs.contains(name));
    let mut handoff_agents = Vec::new();
    for (name, agent) in agents {
        if !agent.handoffs.is_empty() || name.is_some_and(is_handoff_target) {
            handoff_agents.push(name.cloned());
        }
    }
    for policy in policies {
        if handoff_agents.iter().any(|name| !policy.exempt_agents.contains(name)) {
            policy.handoff_agents.clone_from(&handoff_agents);
        }
    }
    Ok(())
}

fn validate_selected_name(policies: &[Policy], name: &str) -> Result<()> {
    let selected =
        policies.iter().find(|policy| *policy.info.name == *name).with_context(|| {
            format!("an agent's `policies` has `{name}`, and no policy has that name")
        })?;
    let kind = &selected.kind;
    let unnamed_count =
        policies.iter().filter(|other| other.fingerprint.is_some() && other.kind == *kind).count();
    ensure!(
        selected.fingerprint.is_none() || unnamed_count == 1,
        "an agent's `policies` has `{name}`, and {unnamed_count} `{kind}` policies have no \
         `name`; add `name = \"{name}\"` to the intended one"
    );
    Ok(())
}
