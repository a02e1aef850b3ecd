//! Splits the user's selectors into those that choose among changes and those that the pipeline
//! applies. The pipeline must let all events through that the differences depend on.

use anyhow::{Result, bail, ensure};

use super::collect::HistoryQuery;
use super::listing::ChangeQuery;
use super::subject::{HistorySubject, SubjectResource};
use crate::pipeline::RouteConfig;
use crate::select::SelectorValues;

/// The log is read this far past `--until`, for the answers to the last requests and for what
/// followed from them.
const FOLLOW_UP_MICROS: i64 = 3_600_000_000;

impl ChangeQuery {
    /// Leaves in `route` only the selectors that the pipeline is to apply.
    pub fn take_from(
        route: &mut RouteConfig,
        resource: Option<SubjectResource>,
        with_bookkeeping: bool,
    ) -> Result<Self> {
        let mut chosen = std::mem::take(&mut route.selectors);
        let mut namespace = std::mem::take(&mut chosen.namespace);
        namespace.retain(|_| !resource.as_ref().is_some_and(SubjectResource::is_cluster_wide));
        let namespaces = SelectorValues { namespace, ..SelectorValues::default() };
        // A dataset can then skip other rows. A Namespace is created, and all namespaces are listed,
        // from outside them.
        route.selectors.until = chosen.until.map(|it| it.saturating_add(FOLLOW_UP_MICROS));
        if namespaces.namespace.iter().any(|value| !value.starts_with('!')) {
            route.selectors.namespace = [&namespaces.namespace[..], &[String::new()]].concat();
            route.selectors.namespace.retain(|value| !value.starts_with('!'));
        }
        let mut selectors = chosen.resolve()?;
        selectors.watch_misses(route.redactor()?);
        let (namespaces, redactor) = (namespaces.resolve()?, route.redactor()?);
        Ok(Self { resource, namespaces, selectors, redactor, with_bookkeeping })
    }
}

impl HistoryQuery {
    /// Leaves in `route` only the selectors that the pipeline is to apply.
    pub fn take_from(route: &mut RouteConfig, subject: HistorySubject) -> Result<Self> {
        let mut chosen = std::mem::take(&mut route.selectors);
        let subject = in_namespace(subject, std::mem::take(&mut chosen.namespace))?;
        // A dataset can then skip the rows of other namespaces. Owners may have no namespace.
        if let Some(namespace) = subject.namespace.clone().filter(|own| !own.is_empty()) {
            route.selectors.namespace = vec![namespace, String::new()];
        }
        let mut selectors = chosen.resolve()?;
        selectors.watch_misses(route.redactor()?);
        // Credentials are hidden only after the comparison, so that a changed one is noticed.
        Ok(Self { subject, selectors, redactor: route.redactor()? })
    }
}

/// As with kubectl, `-n` does not matter for a resource that has no namespaces.
fn in_namespace(mut subject: HistorySubject, namespaces: Vec<String>) -> Result<HistorySubject> {
    match &namespaces[..] {
        [] => {}
        [namespace] => {
            let is_pattern = namespace.starts_with('!') || namespace.contains('*');
            ensure!(!is_pattern, "-n {namespace} is a pattern, but an object has one namespace");
            subject.namespace.get_or_insert_with(|| namespace.clone());
        }
        _ => bail!("-n has several values, but an object has one namespace"),
    }
    Ok(subject)
}
