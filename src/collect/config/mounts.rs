//! Takes a service's files and folders, and adds the mounts that were put over them since its start.
//!
//! A mount changes no file's times. systemd notes when each mount appears, so that time is used.

use std::collections::{BTreeSet, HashMap};
use std::path::Path;

use chrono::TimeDelta;
use futures::future::join_all;

use super::mountinfo::{self, Mount};
use crate::host::context::Host;
use crate::host::service::Service;
use crate::model::{Gap, Role, Step, Time, Times};
use crate::remote::bytes::quote_all;
use crate::remote::fs::Fs;

/// These are mounted before any service starts. Asking about them would slow down every scan.
const AT_BOOT: [&str; 6] = ["/", "/usr", "/run", "/dev", "/proc", "/sys"];

/// The host's mount table. It is cached, so an early call saves a round.
pub async fn table(host: &Host<'_>) -> Option<String> {
    mountinfo::read(host, host.system.shell).await
}

/// The mount points that hide other files, and are not mounted on demand.
pub fn points(table: &str) -> BTreeSet<String> {
    let mounts = HashMap::<_, _>::from_iter(mountinfo::parse(table).map(|it| (it.id, it)));
    let hides_files = |mount: &&Mount<'_>| {
        let Some(below) = mounts.get(mount.parent) else {
            return false;
        };
        let is_on_itself = mount.device == below.device
            && (Path::new(&*mount.point).strip_prefix(&*below.point))
                .is_ok_and(|rest| Path::new(&*below.root).join(rest) == Path::new(&*mount.root));
        !(is_on_itself || mount.is_automount || below.is_automount)
    };
    let points = mounts.values().filter(hides_files);
    let points = points.filter(|mount| !AT_BOOT.contains(&&*mount.point));
    points.map(|mount| mount.point.to_string()).collect()
}

/// Adds a gap for each file that a unit's chroot still mounts, although the original was replaced.
/// Its times never change again, and a reload reads the old text.
pub async fn check_chroot(service: &mut Service<'_>) {
    if !service.process.contained || service.container.is_some() || service.unit.is_none() {
        return;
    }
    let table = mountinfo::read(service.host, service.process.pid)
        .await
        .unwrap_or_default();
    for Mount { root, point, .. } in mountinfo::parse(&table) {
        if root.ends_with("//deleted") && service.facts.files.iter().any(|file| file.path == point)
        {
            service.facts.gaps.push(Gap::new(
                format!("its chroot mounts an old {point}, which has since been replaced"),
                "mount it again and restart; on Red Hat, restart named-chroot-setup for BIND",
            ));
        }
    }
}

/// What is known so far about the mounts above one service's files.
#[derive(Default)]
pub struct Mounts {
    /// When each point was mounted, if that was after the service's start.
    dates: HashMap<String, Option<Time>>,
    files_done: BTreeSet<String>,
}

impl Mounts {
    /// Adds each such mount to the way of the files and folders below it. A later call covers
    /// those that were found meanwhile. `fs` is the view in which they were read.
    pub async fn add(&mut self, service: &mut Service<'_>, fs: &Fs<'_>) {
        let host = service.host;
        // A container's mounts are made before its process starts.
        if service.process.contained || !host.system.has_systemd {
            return;
        }
        let read = async || points(&table(host).await.unwrap_or_default());
        let points = host.mount_points.get_or_init(read).await;
        if points.is_empty() {
            return;
        }
        let facts = &service.facts;
        let files = facts.files.iter().map(|it| (&it.path, it.role));
        let all = files.chain(facts.folders.iter().map(|it| (&it.path, it.role)));
        let all = Vec::from_iter(all.filter(|(path, _)| !self.files_done.contains(*path)));
        let points_above = async |&(path, role): &(&String, Role)| {
            let found = match role {
                Role::Unit | Role::Environment => host.fs.resolve(path).await,
                _ => fs.resolve(path).await,
            };
            let passed = found
                .way
                .iter()
                .map(|(path, _)| &**path)
                .chain([&*found.real]);
            let passed = passed.filter(|it| points.contains(*it)).map(str::to_owned);
            (path.clone(), Vec::from_iter(passed))
        };
        let above: HashMap<_, _> = (join_all(all.iter().map(points_above)).await)
            .into_iter()
            .collect();
        let new = above.values().flatten();
        let new = BTreeSet::from_iter(new.filter(|it| !self.dates.contains_key(*it)).cloned());
        let dates = mounted_since_start(service, &new).await;
        for point in new {
            self.dates.insert(point.clone(), dates.get(&point).copied());
        }

        let facts = &mut service.facts;
        let files = facts.files.iter_mut().map(|it| (&it.path, &mut it.way));
        let folders = facts.folders.iter_mut().map(|it| (&it.path, &mut it.way));
        for (path, way) in files.chain(folders) {
            let points = above.get(path).into_iter().flatten();
            way.extend(points.filter_map(|point| Some(step(point, self.dates[point]?))));
        }
        self.files_done.extend(above.into_keys());
    }
}

fn step(point: &str, at: Time) -> Step {
    Step {
        path: point.to_owned(),
        is_link: false,
        is_mount: true,
        times: Times {
            mtime: at,
            ctime: at,
            birth: None,
        },
        parent_mtime: at,
        newest_birth: None,
    }
}

/// Those of the points that were mounted after the process started, and that it can see.
async fn mounted_since_start(
    service: &Service<'_>,
    points: &BTreeSet<String>,
) -> HashMap<String, Time> {
    let (host, process) = (service.host, &service.process);
    if points.is_empty() {
        return HashMap::new();
    }
    let script = format!(
        "systemctl show -p Where,ActiveEnterTimestampMonotonic -- {}",
        quote_all(points)
    );
    let output = host.remote.script(script).await;
    let dated = |unit: &str| {
        let value = |key: &str| unit.lines().find_map(|line| line.strip_prefix(key));
        let micros = value("ActiveEnterTimestampMonotonic=")?.parse().ok()?;
        let at = host.system.kernel_boot + TimeDelta::microseconds(micros);
        (at > process.started).then_some((value("Where=")?.to_owned(), at))
    };
    let mut dates: HashMap<String, Time> = output.text.split("\n\n").filter_map(dated).collect();
    if process.own_mounts
        && !dates.is_empty()
        && let Some(own) = mountinfo::read(host, process.pid).await
    {
        let own = self::points(&own);
        dates.retain(|point, _| own.contains(point));
    }
    dates
}
