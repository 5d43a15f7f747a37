//! Turns the claims that the gateway verified into a caller. No header is ever read for this.

use std::collections::HashMap;

use evenkeel_api::{Caller, Role};

#[derive(Clone, Debug)]
pub(crate) struct IdentityRules {
    pub user_claim: String,
    pub groups_claim: String,
    pub operator_group: Option<String>,
    pub reader_group: Option<String>,
    /// Only a group gives access, so end users' own tokens give none.
    pub backend_only: bool,
}

impl IdentityRules {
    pub fn caller(&self, claims: &HashMap<String, String>) -> Caller {
        // The gateway passes an array claim as "[one two]".
        let groups = claims.get(&self.groups_claim).map_or("", String::as_str);
        let groups = groups.strip_prefix('[').and_then(|list| list.strip_suffix(']')).unwrap_or(groups);
        let is_in = |group: &Option<String>| groups.split(' ').any(|name| Some(name) == group.as_deref());
        let role = is_in(&self.operator_group).then_some(Role::Operator);
        let role = role.or(is_in(&self.reader_group).then_some(Role::Reader));
        let user = claims.get(&self.user_claim).filter(|_| !self.backend_only).and_then(|id| id.parse().ok());
        Caller::new(user, role)
    }
}
