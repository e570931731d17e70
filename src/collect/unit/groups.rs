//! Takes a unit with `User=`, and compares its process's groups with those that a start would give
//! it now.

use std::collections::BTreeSet;

use futures::future::join_all;

use super::dated;
use super::declared::{Declared, list};
use crate::host::service::Service;
use crate::host::units::Unit;
use crate::model::Reading;
use crate::remote::bytes::quote;

const GROUP: &str = "/etc/group";
const PASSWD: &str = "/etc/passwd";
/// The tools that edit `/etc/group` keep the previous version here, with its mtime.
const PREVIOUS: &str = "/etc/group-";

/// The paths that [`readings`] will probably look at.
pub fn likely_paths(unit: &Unit) -> Vec<String> {
    match unit.get("User") {
        "" => Vec::new(),
        _ => [GROUP, PASSWD, PREVIOUS].map(str::to_owned).into(),
    }
}

/// The lines of `/etc/group` or `/etc/passwd`, as fields. Both have the name first and the id third.
struct Table<'a>(Vec<Vec<&'a str>>);

impl<'a> Table<'a> {
    fn parse(text: &'a str) -> Self {
        let rows = text.lines().map(|line| line.split(':').collect::<Vec<_>>());
        Self(rows.filter(|row| row.len() >= 4).collect())
    }

    fn row(&self, name_or_id: &str) -> Option<&[&'a str]> {
        let by = |field: usize| self.0.iter().find(|row| row[field] == name_or_id);
        by(0).or(by(2)).map(Vec::as_slice)
    }

    fn id(&self, name_or_id: &str) -> Option<u32> {
        let id = self.row(name_or_id).map_or(name_or_id, |row| row[2]);
        id.parse().ok()
    }

    fn name(&self, id: u32) -> String {
        let id = id.to_string();
        self.row(&id).map_or(&*id, |row| row[0]).to_owned()
    }

    fn groups_of(&self, user: &str) -> BTreeSet<u32> {
        let has_user = |row: &&Vec<&str>| row[3].split(',').any(|name| name.trim() == user);
        let rows = self.0.iter().filter(has_user);
        rows.filter_map(|row| row[2].parse().ok()).collect()
    }
}

/// Whether systemd chose the process's groups, and the process cannot have changed them.
fn is_set_by_systemd(service: &Service<'_>, unit: &Unit, settings: &[Declared]) -> bool {
    let user = &service.process.user;
    let is_privileged = |command: &&Declared| {
        let mut prefix = command.value.chars().take_while(|c| "-@:+!|".contains(*c));
        prefix.any(|c| c == '+' || c == '!')
    };
    let may_set =
        |s: &&Declared| s.value.to_uppercase().contains("SETGID") || s.value.contains('~');
    !unit.get("User").is_empty()
        && unit.get("DynamicUser") != "yes"
        && unit.get("PAMName").is_empty()
        && (user.uid != 0 && user.gid != 0 && user.groups.contains(&user.gid))
        && !service.process.setuid
        && !list(settings, "ExecStart").iter().any(is_privileged)
        && !list(settings, "AmbientCapabilities").iter().any(may_set)
}

pub async fn readings(
    service: &Service<'_>,
    unit: &Unit,
    settings: &[Declared],
) -> Option<Vec<Reading>> {
    if !is_set_by_systemd(service, unit, settings) {
        return None;
    }
    let (host, held) = (service.host, &service.process.user);
    let since = dated::launched(service, unit);
    let found = join_all([GROUP, PASSWD, PREVIOUS].map(|path| host.fs.resolve(path))).await;
    let [group_at, passwd_at] =
        [0, 1].map(|at| dated::last_change(&host.fs, &found[at]).filter(|at| *at > since));
    group_at.or(passwd_at)?;
    let paths = [GROUP, PASSWD, PREVIOUS, "/etc/nsswitch.conf"];
    let texts = join_all(paths.map(|path| host.fs.read(path))).await;
    let [groups, users] = [texts[0].as_deref()?, texts[1].as_deref()?].map(Table::parse);
    let [previous, nsswitch] = [2, 3].map(|at| texts[at].as_deref().unwrap_or_default());
    let account = users.row(unit.get("User"));
    if account.is_some_and(|row| row[2].parse() != Ok(held.uid)) {
        return None;
    }
    let user = account.map_or(unit.get("User"), |row| row[0]);
    let reading = |key: &str, values: [Option<&str>; 2], changed| Reading {
        setting: "Group".into(),
        ..dated::reading("process", key, values, changed)
    };
    let mut readings = Vec::new();

    let (primary, changed) = match unit.get("Group") {
        "" => (
            account.and_then(|row| row[3].parse().ok()),
            passwd_at.map(|at| (PASSWD, at)),
        ),
        name => (groups.id(name), group_at.map(|at| (GROUP, at))),
    };
    if let Some((primary, changed)) = primary.zip(changed) {
        let [running, disk] = [held.gid, primary].map(|id| groups.name(id));
        let values = [Some(&*running), Some(&*disk)];
        readings.push(reading("primary group", values, changed));
    }
    let Some(mut at) = group_at else {
        return Some(readings);
    };

    let listed = groups.groups_of(user);
    let previous = Table::parse(previous);
    let extra = unit.get("SupplementaryGroups").split_whitespace();
    let extra: Vec<Option<u32>> = extra.map(|name| groups.id(name)).collect();
    let expected = listed.iter().chain(extra.iter().flatten());
    let mut expected: BTreeSet<u32> = expected.copied().collect();
    let mut running: BTreeSet<u32> = held.groups.iter().copied().collect();
    // A group that /etc/group never had may come from a directory, such as LDAP.
    let all_local = is_local(nsswitch) && !extra.contains(&None);
    let has = |table: &Table<'_>, id: &u32| table.row(&id.to_string()).is_some();
    running
        .retain(|id| all_local || expected.contains(id) || has(&groups, id) || has(&previous, id));
    for id in primary.iter().chain([&held.gid]) {
        running.remove(id);
        expected.remove(id);
    }
    // A directory or a systemd user record can also make the user a member of a local group.
    if !running.is_subset(&expected) {
        let all = format!("cg_limit id -G -- {}", quote(user));
        let all = host.remote.script(all).await.text;
        let all = all.split_whitespace().filter_map(|id| id.parse().ok());
        expected.extend(all.filter(|id| running.contains(id)));
    }
    // If the last edit did not concern this user, the one before it did at the latest.
    let earlier = found[2].stat().map(|stat| stat.times.mtime);
    if let Some(earlier) = earlier.filter(|at| *at > since && previous.groups_of(user) == listed) {
        at = at.min(earlier);
    }
    let [running, disk] = [running, expected].map(|ids| {
        let names: Vec<String> = ids.iter().map(|id| groups.name(*id)).collect();
        (!names.is_empty()).then(|| names.join(" "))
    });
    let values = [running.as_deref(), disk.as_deref()];
    readings.push(reading("groups", values, (GROUP, at)));
    Some(readings)
}

/// Whether `nsswitch.conf` takes groups only from this host.
fn is_local(nsswitch: &str) -> bool {
    let lines = nsswitch.lines().filter_map(|line| line.split('#').next());
    let sources = lines.filter_map(|l| l.strip_prefix("group:").or(l.strip_prefix("initgroups:")));
    let mut sources = sources.flat_map(str::split_whitespace);
    sources.all(|source| matches!(source, "files" | "systemd") || source.contains('='))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_member_is_matched_by_its_whole_name() {
        let groups = Table::parse("a:x:5:web,db\nb:x:6:web2\n+\nc:x:7:\n");
        assert_eq!(groups.groups_of("web"), BTreeSet::from([5]));
        let ids = ["c", "99", "ldap"].map(|name| groups.id(name));
        assert_eq!(ids, [Some(7), Some(99), None]);
    }

    #[test]
    fn a_directory_is_not_local() {
        assert!(is_local("group: files [SUCCESS=merge] systemd # sss"));
        assert!(!is_local("passwd: files\ngroup:\tfiles sss"));
    }
}
