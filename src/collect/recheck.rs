//! Takes a service's facts, and gives whether its files and its process stayed as they were read.

use futures::future::join_all;

use crate::host::context::Host;
use crate::host::files::Seen;
use crate::host::service::Service;
use crate::model::ServiceFacts;
use crate::remote::fs::Fs;

/// File times that must be unchanged when the scan ends, each with the view that they were read in.
pub type FilesToRecheck<'a> = Vec<(Fs<'a>, Seen)>;

/// Says early what [`is_stable`] will ask for, which may save it a round.
pub fn announce<'a>(service: &Service<'_>, files: impl Iterator<Item = (&'a Fs<'a>, &'a Seen)>) {
    let Host { remote, fs, .. } = service.host;
    remote.will_recheck(&fs.view, vec![folder_of(service.process.pid)]);
    for (fs, seen) in files {
        remote.will_recheck(&fs.view, paths(seen));
    }
}

fn paths(seen: &Seen) -> Vec<String> {
    seen.iter().map(|(path, _)| path.clone()).collect()
}

fn folder_of(pid: u32) -> String {
    format!("/proc/{pid}")
}

pub async fn is_stable(host: &Host<'_>, facts: &ServiceFacts, files: &FilesToRecheck<'_>) -> bool {
    let unchanged = async |(fs, seen): &(Fs<'_>, Seen)| {
        let again = fs.lstat(&paths(seen)).await;
        let mut pairs = again.iter().zip(seen);
        pairs.all(|(stat, (_, ctime))| stat.as_ref().is_some_and(|s| s.times.ctime == *ctime))
    };
    let process = Vec::from_iter(facts.process.iter().map(|it| folder_of(it.pid)));
    let (files, alive) = futures::join!(
        join_all(files.iter().map(unchanged)),
        host.fs.lstat(&process),
    );
    // The processes were listed first, so a later write may have been loaded without our seeing it.
    let recent = host.system.now..host.system.now + chrono::TimeDelta::minutes(1);
    !files.contains(&false) && !alive.contains(&None) && !recent.contains(&facts.last_change())
}
