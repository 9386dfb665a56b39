//! Controls which users and roles may access each agent.

use std::collections::{BTreeMap, BTreeSet};

use varco_sdk::{Configure, Event, Finding, Result, Setup, Verdict, policy, settings};

const WILDCARD: &str = "*";
const DENIED_MESSAGE: [(&str, &str); 2] = [
    ("en", "You don't have access to this assistant. Sign in, or ask an operator for access."),
    ("it", "Non hai accesso a questo assistente. Accedi, oppure chiedi l'accesso a un operatore."),
];

#[settings]
struct Settings {
    /// The access list of each agent. The key `*` applies to every unlisted agent.
    agents: BTreeMap<String, AccessList>,
    /// Users who are denied access to every agent.
    #[serde(default)]
    banned: BTreeSet<String>,
}

#[settings]
#[derive(Default)]
#[serde(default)]
struct AccessList {
    /// The allowed user IDs. `*` matches any authenticated user.
    users: BTreeSet<String>,
    /// The allowed roles. A caller needs at least one.
    roles: BTreeSet<String>,
    /// Whether to allow every caller, including anonymous ones.
    public: bool,
}

struct AccessPolicy(Settings);

impl Configure for AccessPolicy {
    type Settings = Settings;

    fn configure(settings: Settings, _: &mut Setup) -> Result<Self> {
        if settings.agents.is_empty() {
            return Err("`agents` is empty, so every request would be blocked".into());
        }
        Ok(Self(settings))
    }
}

#[policy(layers = [Perimeter])]
fn check(AccessPolicy(settings): &AccessPolicy, event: &Event) -> Verdict {
    let caller = &event.caller;
    let user = caller.user.as_deref().filter(|user| !user.is_empty());
    let access_list = caller.agent.as_deref().and_then(|agent| settings.agents.get(agent));
    let allows_caller = |access_list: &AccessList| {
        access_list.public
            || user.is_some_and(|user| {
                access_list.users.contains(user) || access_list.users.contains(WILDCARD)
            })
            || caller.roles.iter().any(|role| access_list.roles.contains(role))
    };
    let is_banned = user.is_some_and(|user| settings.banned.contains(user));
    let (kind, reason) = match access_list.or(settings.agents.get(WILDCARD)) {
        _ if is_banned => ("banned", "the user is listed in `banned`"),
        Some(access_list) if allows_caller(access_list) => return Verdict::allow(),
        Some(_) => {
            ("not_admitted", "the agent's access list contains neither the user nor their roles")
        }
        None => ("unknown_agent", "the agent is not listed in `agents`"),
    };
    Verdict::block(reason).message(DENIED_MESSAGE).finding(Finding::new(kind))
}

#[test]
fn only_listed_callers_are_allowed() {
    let agents = varco_sdk::json!({
        "faq": {"public": true},
        "shop": {"users": ["*"]},
        "office": {"users": ["ann"], "roles": ["staff"]},
    });
    let policy =
        varco_sdk::testing::load(POLICY, varco_sdk::json!({"agents": agents, "banned": ["eve"]}))
            .unwrap();
    for (agent, user, role, expected_kind) in [
        (Some("faq"), None, "", None),
        (Some("faq"), Some("eve"), "staff", Some("banned")),
        (Some("shop"), Some("bob"), "", None),
        (Some("shop"), Some(""), "", Some("not_admitted")),
        (Some("office"), Some("ann"), "", None),
        (Some("office"), Some("bob"), "staff", None),
        (Some("office"), Some("*"), "guest", Some("not_admitted")),
        (Some("lab"), Some("ann"), "staff", Some("unknown_agent")),
        (None, Some("ann"), "staff", Some("unknown_agent")),
    ] {
        let agent = agent.map(Into::into);
        let user = user.map(Into::into);
        let caller =
            varco_sdk::Caller { agent, user, roles: vec![role.into()], ..Default::default() };
        let verdict = policy.check(&Event::perimeter(1).by(caller.clone())).unwrap();
        assert_eq!(
            verdict.findings.first().map(|finding| &*finding.kind),
            expected_kind,
            "{caller:?}"
        );
        assert_eq!(verdict.outcome.passes(), expected_kind.is_none());
    }
}
