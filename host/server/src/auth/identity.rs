//! An authenticated client, and the claims that it is authorized to make about the caller.

use varco::Caller;
use varco_agent::internal::AgentsConfig;

use crate::config::{Api, Claim, KeyConfig};
use crate::error::ApiError;

const ANY_AGENT: &str = "*";
const MAX_ID_BYTES: usize = 256;

#[derive(Default)]
pub struct Identity {
    /// The key's name or the token's issuer. `None` if no credentials are configured.
    pub(super) name: Option<String>,
    pub(super) tenant: Option<String>,
    pub(super) user: Option<String>,
    pub(super) roles: Vec<String>,
    pub(super) agents: Vec<String>,
    pub(super) allowed_claims: Vec<Claim>,
    /// `None` allows every API.
    pub(super) apis: Option<Vec<Api>>,
}

impl Identity {
    /// The identity of a loopback client when no credentials are configured.
    pub fn new_local() -> Self {
        let allowed_claims =
            vec![Claim::Tenant, Claim::User, Claim::Roles, Claim::Attributes, Claim::Facts];
        Self { allowed_claims, agents: vec![ANY_AGENT.into()], ..Self::default() }
    }

    pub fn from_key(key: &KeyConfig) -> Self {
        let KeyConfig { name, tenant, user, roles, agents, may_set, apis, .. } = key.clone();
        Self { name: Some(name), tenant, user, roles, agents, allowed_claims: may_set, apis }
    }

    pub fn authorize_api(&self, api: Api) -> Result<(), ApiError> {
        if self.apis.as_ref().is_none_or(|apis| apis.contains(&api)) {
            return Ok(());
        }
        let name = api.name();
        Err(ApiError::forbidden(format!("this credential's `apis` does not include `{name}`")))
    }

    pub fn can_set_claim(&self, claim: Claim) -> bool {
        self.allowed_claims.contains(&claim)
    }

    /// Validates the `claimed` caller, and fills its unset fields from this identity.
    pub fn authorize_caller(
        &self,
        claimed: Caller,
        has_facts: bool,
        agents: &AgentsConfig,
    ) -> Result<Caller, ApiError> {
        self.authorize_claims(&claimed, has_facts)?;
        validate_id_lengths(&claimed)?;
        if let Some(agent) = &claimed.agent
            && !can_select_agent(&self.agents, agent, agents)
        {
            return Err(ApiError::forbidden(
                "the requested agent is not in this credential's `agents`",
            ));
        }
        let default_agent = get_default_agent(&self.agents, agents);
        Ok(Caller {
            key: self.name.clone().or(claimed.key),
            tenant: claimed.tenant.or_else(|| self.tenant.clone()),
            user: claimed.user.or_else(|| self.user.clone()),
            roles: if claimed.roles.is_empty() { self.roles.clone() } else { claimed.roles },
            agent: claimed.agent.or_else(|| default_agent.cloned()),
            ..claimed
        })
    }

    fn authorize_claims(&self, claimed: &Caller, has_facts: bool) -> Result<(), ApiError> {
        for (claim, is_claimed) in [
            (Claim::Tenant, claimed.tenant.is_some() && claimed.tenant != self.tenant),
            (Claim::User, claimed.user.is_some() && claimed.user != self.user),
            (Claim::Roles, !claimed.roles.is_empty() && claimed.roles != self.roles),
            (Claim::Attributes, claimed.attributes.is_some()),
            (Claim::Facts, has_facts),
        ] {
            if is_claimed && !self.can_set_claim(claim) {
                return Err(ApiError::forbidden(format!(
                    "this credential may not set `{}`; a key's `may_set` must list it",
                    claim.name()
                )));
            }
        }
        Ok(())
    }

    /// Whether this identity could have made a request as `caller`.
    pub fn can_act_as(&self, caller: &Caller) -> bool {
        (self.name.is_none() || self.name == caller.key)
            && (self.can_set_claim(Claim::Tenant) || self.tenant == caller.tenant)
            && (self.can_set_claim(Claim::User) || self.user == caller.user)
    }
}

/// Returns the agent of a request that names none, for a credential whose `agents` is `allowed`.
pub fn get_default_agent<'a>(
    allowed: &'a [String],
    agents: &'a AgentsConfig,
) -> Option<&'a String> {
    allowed.iter().find(|agent| *agent != ANY_AGENT).or(agents.main_agent.name.as_ref())
}

/// Whether a request may name `agent`, with a credential whose `agents` is `allowed`.
pub fn can_select_agent(allowed: &[String], agent: &String, agents: &AgentsConfig) -> bool {
    if allowed.contains(agent) || get_default_agent(allowed, agents) == Some(agent) {
        return true;
    }
    // The wildcard excludes an agent with its own policy list, which may be less strict.
    let has_policy_list =
        agents.subagents.get(agent).is_some_and(|config| config.policies.is_some());
    !has_policy_list && allowed.iter().any(|name| name == ANY_AGENT)
}

fn validate_id_lengths(caller: &Caller) -> Result<(), ApiError> {
    for (name, id) in [
        ("tenant", &caller.tenant),
        ("user", &caller.user),
        ("key", &caller.key),
        ("agent", &caller.agent),
        ("conversation", &caller.conversation),
        ("language", &caller.language),
    ] {
        if id.as_ref().is_some_and(|id| id.len() > MAX_ID_BYTES) {
            let message = format!("`{name}` has more than {MAX_ID_BYTES} bytes");
            return Err(ApiError::bad_request(message));
        }
    }
    Ok(())
}
