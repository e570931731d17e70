//! Takes a process or a name, and gives the OpenRC service that it belongs to.

use std::collections::BTreeSet;

use futures::future::join_all;
use futures::join;

use super::context::Host;
use super::process::Process;
use crate::model::OpenRcFacts;

/// OpenRC notes each service's pid file, and `supervise-daemon` the pid of its child.
const STATE: &str = "cd /run/openrc && grep -s -H -e '^pidfile=/' daemons/*/*; \
                     cd /run/openrc && grep -s -H '^' options/*/pidfile options/*/child_pid";

/// The script of a service, which also says how to start it.
pub fn script(name: &str) -> String {
    format!("/etc/init.d/{name}")
}

/// The service whose daemon this is. A daemon can write any pid to its own pid file, so a process
/// that two services claim belongs to neither.
pub async fn of_process(host: &Host<'_>, process: &Process) -> Option<OpenRcFacts> {
    if !host.system.has_openrc {
        return None;
    }
    let state = host.remote.repeatable(STATE.into()).await;
    let claims = state.text.lines().map(async |line| {
        let (file, value) = line.split_once(':')?;
        let name = file.split('/').nth(1)?;
        let value = value.strip_prefix("pidfile=").unwrap_or(value);
        let text = match value.starts_with('/') {
            true => {
                let found = host.fs.resolve(value).await;
                found.stat().filter(|stat| stat.is_regular())?;
                host.fs.read_state(&found.real).await?
            }
            false => value.to_owned(),
        };
        (text.lines().next()?.trim().parse() == Ok(process.pid)).then_some(name)
    });
    let names: BTreeSet<&str> = join_all(claims).await.into_iter().flatten().collect();
    started(host, names.first().filter(|_| names.len() == 1)?).await
}

/// `None` unless OpenRC has started a service of this name.
pub async fn started(host: &Host<'_>, name: &str) -> Option<OpenRcFacts> {
    if !host.system.has_openrc {
        return None;
    }
    let link = [format!("/run/openrc/started/{name}")];
    let (marks, text) = join!(host.fs.lstat(&link), script_text(host, name));
    Some(OpenRcFacts {
        name: name.to_owned(),
        can_reload: text.as_deref().is_some_and(offers_reload),
        started_at: marks.first()?.as_ref()?.times.mtime,
    })
}

pub async fn script_text(host: &Host<'_>, name: &str) -> Option<String> {
    let found = host.fs.resolve(&script(name)).await;
    found.stat().filter(|stat| stat.is_regular())?;
    host.fs.read(&found.real).await
}

/// A script lists the commands that it has beside `start` and `stop`.
fn offers_reload(script: &str) -> bool {
    let assignments = script.lines().filter_map(|l| l.trim().split_once('='));
    let lists = assignments
        .filter(|(name, _)| matches!(*name, "extra_commands" | "extra_started_commands"));
    let mut words = lists.flat_map(|(_, list)| list.split([' ', '"', '\'']));
    words.any(|word| word == "reload")
}
