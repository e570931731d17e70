//! Takes a service, and gives the evidence of its loads: workers, its pid file and logs.

use futures::future::join_all;
use futures::join;

use super::logs;
use crate::host::files::Seen;
use crate::host::process;
use crate::host::service::Service;
use crate::host::workers::{current, is_current, worker};
use crate::model::{Event, EventKind, Time};
use crate::remote::trace;

pub async fn events(service: &Service<'_>) -> (Vec<Event>, Seen) {
    let touched = service.facts.last_change();
    let suspect = service
        .facts
        .readings
        .iter()
        .any(|reading| reading.differs());
    // Logs are expensive to read, and matter only for changes in the time that they cover.
    let stepped = service.facts.unit.iter().any(|it| it.clock_step_ms != 0);
    let since_boot = stepped || suspect || touched >= service.host.system.identity.booted_at;
    let since_start = stepped || touched >= service.process.started;
    let (child, newer, replaced, pid_file, of_unit, own) = join!(
        child(service),
        newer_children(service),
        replaced_worker(service),
        pid_file(service),
        async {
            match service.container {
                Some(container) if since_start => logs::of_container(service, container).await,
                None if since_boot => logs::of_unit(service).await,
                _ => Vec::new(),
            }
        },
        async {
            if since_start {
                trace::logs(logs::of_process(service)).await
            } else {
                Vec::new()
            }
        },
    );
    // A reload of an earlier process ended a window only if it was not refused.
    let earlier = |e: &Event| e.kind == EventKind::ReloadSent && e.at < service.process.started;
    let own = match !since_start && of_unit.iter().any(earlier) {
        true => trace::logs(logs::of_process(service)).await,
        false => own,
    };
    let (pid_file, seen) = pid_file.unzip();
    let rules = &service.probe.loaded;
    let logged = own.iter().any(|event| event.kind == EventKind::Loaded);
    let child = child.filter(|_| !(logged && rules.oldest_child.iter().any(|r| r.unless_logged)));
    let failed = |written: &Event| {
        let span = written.at..written.at + chrono::TimeDelta::seconds(30);
        let refusal = |e: &&Event| matches!(e.kind, EventKind::Refused | EventKind::ReloadFailed);
        let mut refusals = own.iter().chain(&of_unit).filter(refusal);
        rules.pid_file.iter().any(|r| r.provisional) && refusals.any(|e| span.contains(&e.at))
    };
    let pid_file = pid_file.filter(|written| !failed(written));
    let mut events: Vec<Event> = child
        .into_iter()
        .chain(newer)
        .chain(pid_file)
        .chain(of_unit)
        .chain(own)
        .chain(applied_by_openrc(service))
        .collect();
    events.sort_by_key(|event| event.at);
    // A replaced worker gets a time that never matches, so that the host is read again.
    let replaced = replaced.map(|pid| (format!("/proc/{pid}"), Time::default()));
    (events, seen.into_iter().chain(replaced).collect())
}

/// What lives in the kernel has no process whose start would date the load.
fn applied_by_openrc(service: &Service<'_>) -> Option<Event> {
    let own = service.facts.openrc.as_ref()?;
    service.probe.is_kernel().then(|| Event {
        kind: EventKind::Loaded,
        at: own.started_at,
        text: format!("OpenRC started {}", own.name),
    })
}

/// Finds a child which shows that the process list is out of date: a worker that has ended or begun
/// to shut down since the list was made, or the worker that replaced it.
async fn replaced_worker(service: &Service<'_>) -> Option<u32> {
    let (host, rules, pid) = (service.host, &service.probe.loaded, service.process.pid);
    let rule = (rules.newest_child.as_ref()).or(rules.oldest_child.as_ref())?;
    if rules.newest_child.is_none() && worker(service).await.is_some() {
        return None;
    }
    let newest = host.system.children(pid).max_by_key(|child| child.ticks);
    let path = format!("/proc/{pid}/task/{pid}/children");
    let (title, children) = join!(
        async { process::title(host, newest?.pid).await },
        host.fs.read(&path)
    );
    let Some(children) = children else {
        // This kernel does not list a process's children.
        let title = title.unwrap_or_default();
        let left = title.is_empty() || rule.except.as_ref().is_some_and(|p| p.is_match(&title));
        return newest.filter(|_| left).map(|child| child.pid);
    };
    let children = children.split(' ').filter_map(|pid| pid.parse().ok());
    let unlisted: Vec<u32> =
        (children.filter(|pid| !host.system.tasks.contains_key(pid))).collect();
    let titles = join_all(unlisted.iter().map(|&pid| process::title(host, pid))).await;
    let mut unlisted = unlisted.into_iter().zip(titles);
    unlisted.find_map(|(pid, title)| is_current(rule, &title).then_some(pid))
}

async fn child(service: &Service<'_>) -> Option<Event> {
    let worker = worker(service).await?;
    let which = match service.probe.loaded.newest_child {
        Some(_) => "newest",
        None => "oldest",
    };
    Some(Event {
        kind: EventKind::WorkerStarted,
        at: service.host.system.started(worker),
        text: format!("the {which} worker (pid {}) started", worker.pid),
    })
}

/// One event for each group of workers that started together, and later than the oldest.
async fn newer_children(service: &Service<'_>) -> Vec<Event> {
    if service.probe.loaded.oldest_child.is_none() {
        return Vec::new();
    }
    let workers = current(service).await.into_iter();
    let starts = workers.map(|worker| (service.host.system.started(worker), worker.pid));
    let mut starts = Vec::from_iter(starts);
    starts.sort();
    starts.dedup_by(|later, first| later.0 - first.0 <= chrono::TimeDelta::milliseconds(100));
    let event = |(at, pid)| Event {
        kind: EventKind::NewerWorkerStarted,
        at,
        text: format!("a newer worker (pid {pid}) started"),
    };
    starts.into_iter().skip(1).map(event).collect()
}

async fn pid_file(service: &Service<'_>) -> Option<(Event, (String, Time))> {
    let rule = service.probe.loaded.pid_file.as_ref()?;
    let named = rule.setting.iter().flat_map(|key| service.config.all(key));
    let paths: Vec<String> = (named.map(|placed| placed.setting.first().to_owned()))
        .chain(rule.paths.iter().filter_map(|path| service.fill(path)))
        .map(|path| service.absolute(&path))
        .collect();
    let own_pid = service.process.own_pid.to_string();
    let written = async |path: &String| {
        let found = service.fs.resolve(path).await;
        let times = found.stat()?.times;
        (service.host.remote).will_recheck(&service.fs.view, vec![found.real.clone()]);
        let text = service.fs.read_state(&found.real).await?;
        (text.lines().next()?.trim() == own_pid).then(|| {
            let event = Event {
                kind: EventKind::Loaded,
                at: times
                    .birth
                    .filter(|_| rule.recreated)
                    .unwrap_or(times.mtime),
                text: format!("it wrote {path}"),
            };
            (event, (found.real.clone(), times.ctime))
        })
    };
    join_all(paths.iter().map(written))
        .await
        .into_iter()
        .flatten()
        .next()
}
