//! Takes a service whose namespaces the scan may not see, and adds a gap if that service has other
//! files under its config paths than the host has. Any user may read a process's table of mounts.

use futures::future::join_all;

use super::{mountinfo, mounts};
use crate::host::service::Service;
use crate::model::{Gap, Role};

/// The process's mounts, if the scan has to read its files as the host has them. They are cached,
/// so an early call saves a round.
pub async fn table(service: &Service<'_>) -> Option<String> {
    let is_hidden = service.process.exe.is_none() && service.fs.view.root_of.is_none();
    if !is_hidden || service.probe.is_kernel() {
        return None;
    }
    mountinfo::read(service.host, service.process.pid).await
}

pub async fn check(service: &mut Service<'_>) {
    let Some(theirs) = table(service).await else {
        return;
    };
    let ours = mounts::table(service.host).await.unwrap_or_default();
    let [ours, theirs] = [&ours, &theirs].map(|table| Vec::from_iter(mountinfo::parse(table)));
    let facts = &service.facts;
    let files = facts.files.iter().map(|it| (&it.path, it.role));
    let all = files.chain(facts.folders.iter().map(|it| (&it.path, it.role)));
    // systemd reads the others, with the host's mounts.
    let own = all.filter(|(_, role)| !matches!(role, Role::Unit | Role::Environment));
    let found = join_all(own.map(|(path, _)| service.fs.resolve(path))).await;
    // Many units have a /dev of their own.
    let found = (found.iter()).filter(|it| !it.stat().is_some_and(|stat| stat.is_device()));
    let is_elsewhere = |path: &&str| {
        let places = mountinfo::locate(&ours, path).zip(mountinfo::locate(&theirs, path));
        places.is_some_and(|(ours, theirs)| ours != theirs)
    };
    let mut paths = found.flat_map(|it| {
        let links = it.way.iter().filter(|(_, stat)| stat.is_link());
        links.map(|(path, _)| &**path).chain([&*it.real])
    });
    if let Some(path) = paths.find(is_elsewhere) {
        let reason = format!("its own mounts put another file in the place of {path}");
        service.facts.gaps.push(Gap::privilege(reason));
    }
}
