//! A cluster's roles and bindings: who is granted which rules.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::Path;

use anyhow::{Context, Result, ensure};

use super::objects::{self, GrantedRule, RbacObject, Reference};

/// Every cluster binds these to all users or all service accounts, and restores them at each start.
const DEFAULT_BINDINGS: [&str; 5] = [
    "system:basic-user",
    "system:cluster-trust-bundle-discovery",
    "system:discovery",
    "system:public-info-viewer",
    "system:service-account-issuer-discovery",
];

const HOW_TO_MAKE: &str =
    "kubectl get roles,clusterroles,rolebindings,clusterrolebindings -A -o yaml";

/// An object's namespace and name. The namespace of a cluster-wide one is empty.
pub type ObjectKey = (String, String);

/// The roles and bindings of a file. Of two objects with one key the later counts, as it does for
/// `kubectl apply`.
#[derive(Default)]
pub struct Grants {
    roles: BTreeMap<ObjectKey, RbacObject>,
    pub(super) bindings: BTreeMap<ObjectKey, RbacObject>,
    /// The bindings that name each user or service account, by its full name.
    pub(super) by_user: BTreeMap<String, BTreeSet<ObjectKey>>,
    pub(super) by_group: BTreeMap<String, BTreeSet<ObjectKey>>,
}

impl Grants {
    pub fn load(path: &Path) -> Result<Self> {
        let grants = objects::read(path).and_then(Self::new);
        grants.with_context(|| format!("cannot read RBAC objects from {}", path.display()))
    }

    fn new(objects: Vec<RbacObject>) -> Result<Self> {
        let mut grants = Self::default();
        for mut object in objects {
            let (kind, name) = (object.kind.as_str(), object.metadata.name.clone());
            let is_binding = match kind {
                "Role" | "ClusterRole" => false,
                "RoleBinding" | "ClusterRoleBinding" => true,
                _ => continue,
            };
            ensure!(!name.is_empty(), "a {kind} has no metadata.name");
            if kind.starts_with("Cluster") {
                object.metadata.namespace.clear();
            } else {
                let has_namespace = !object.metadata.namespace.is_empty();
                ensure!(has_namespace, "the {kind} {name:?} has no metadata.namespace");
            }
            let role = &object.role_ref;
            let has_role =
                role.kind == "ClusterRole" || (role.kind == "Role" && kind == "RoleBinding");
            ensure!(!is_binding || has_role, "the {kind} {name:?} has no valid roleRef");
            let objects = if is_binding { &mut grants.bindings } else { &mut grants.roles };
            objects.insert((object.metadata.namespace.clone(), name), object);
        }
        ensure!(
            !grants.bindings.is_empty(),
            "it has no bindings; give the output of: {HOW_TO_MAKE}"
        );
        grants.index_subjects()?;
        Ok(grants)
    }

    fn index_subjects(&mut self) -> Result<()> {
        for (key, binding) in &self.bindings {
            let (home, binding_name) = key;
            let is_default = home.is_empty() && DEFAULT_BINDINGS.contains(&binding_name.as_str());
            for Reference { kind, name, namespace } in &binding.subjects {
                let bound = match kind.as_str() {
                    "Group" if is_default => continue,
                    "Group" => self.by_group.entry(name.clone()),
                    "User" => self.by_user.entry(name.clone()),
                    _ => {
                        let namespace = if namespace.is_empty() { home } else { namespace };
                        ensure!(
                            kind == "ServiceAccount" && !namespace.is_empty(),
                            "the subject {name:?} of the {} {binding_name:?} is no User, Group, or \
                             ServiceAccount with a namespace",
                            binding.kind
                        );
                        self.by_user.entry(format!("system:serviceaccount:{namespace}:{name}"))
                    }
                };
                bound.or_default().insert(key.clone());
            }
        }
        Ok(())
    }

    /// The names that any rule lists.
    pub fn resource_names(&self) -> HashSet<String> {
        let rules = self.roles.values().flat_map(|role| &role.rules);
        rules.flat_map(|rule| &rule.resource_names).cloned().collect()
    }

    /// The rules that `binding` grants, or `None` if its role is not among the objects.
    pub(super) fn rules_of(&self, binding: &RbacObject) -> Option<Vec<&GrantedRule>> {
        let namespace =
            if binding.role_ref.kind == "Role" { &binding.metadata.namespace } else { "" };
        let role = self.roles.get(&(namespace.to_owned(), binding.role_ref.name.clone()))?;
        let (mut rules, mut waiting) = (Vec::new(), vec![role]);
        let mut reached = BTreeSet::from([&role.metadata.name]);
        while let Some(role) = waiting.pop() {
            rules.extend(&role.rules);
            // A running cluster has filled an aggregated role's rules in. A manifest has not.
            let unfilled = role.aggregation_rule.as_ref().filter(|_| role.rules.is_empty());
            let Some(aggregation) = unfilled else { continue };
            for part in self.roles.values().take_while(|part| part.metadata.namespace.is_empty()) {
                let mut selectors = aggregation.cluster_role_selectors.iter();
                if selectors.any(|selector| selector.matches(&part.metadata.labels))
                    && reached.insert(&part.metadata.name)
                {
                    waiting.push(part);
                }
            }
        }
        Some(rules)
    }
}
