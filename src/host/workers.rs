//! Takes a service, and finds the child processes whose start shows a load.

use futures::future::join_all;

use super::process;
use super::service::Service;
use crate::model::Time;
use crate::probe::Globs;
use crate::probe::schema::OldestChild;
use crate::remote::system::Task;

/// The child whose start shows the last load.
pub async fn worker<'a>(service: &Service<'a>) -> Option<&'a Task> {
    let current = current(service).await.into_iter();
    match service.probe.loaded.newest_child {
        Some(_) => current.max_by_key(|child| child.ticks),
        None => current.min_by_key(|child| child.ticks),
    }
}

/// The children that the probe takes for workers, without those that are shutting down.
pub async fn current<'a>(service: &Service<'a>) -> Vec<&'a Task> {
    let rules = &service.probe.loaded;
    let Some(rule) = rules.newest_child.as_ref().or(rules.oldest_child.as_ref()) else {
        return Vec::new();
    };
    let system = &service.host.system;
    let children: Vec<_> = system.children(service.process.pid).collect();
    let titles = join_all(children.iter().map(|c| process::title(service.host, c.pid))).await;
    let current = children
        .iter()
        .zip(&titles)
        .filter(|(_, t)| is_current(rule, t));
    current.map(|(child, _)| *child).collect()
}

pub fn is_current(rule: &OldestChild, title: &Option<String>) -> bool {
    title.as_ref().is_some_and(|title| {
        !title.is_empty()
            && rule.title.as_ref().is_none_or(|p| p.is_match(title))
            && !rule.except.as_ref().is_some_and(|p| p.is_match(title))
    })
}

/// The start time of the oldest child that has one of these names.
pub fn oldest_child(service: &Service<'_>, names: &Globs) -> Option<Time> {
    let system = &service.host.system;
    let children = system.children(service.process.pid);
    let named = children.filter(|child| names.matches(&child.name));
    named.map(|child| system.started(child)).min()
}
