//! Takes a running unit, and finds links such as `current` that were pointed at another release
//! after it started. They may lead to its executable, its script or its working directory.

use std::sync::LazyLock;

use chrono::TimeDelta;
use futures::future::join_all;
use futures::join;
use regex::Regex;

use super::dated::{self, Changed};
use crate::host::service::Service;
use crate::host::units::Unit;
use crate::model::{Reading, Time, Weight};
use crate::remote::bytes::quote;
use crate::remote::fs::{Fs, Lookup, file_name, join, parent};
use crate::remote::stat;

const EXECUTABLE: &str = "executable";
const SCRIPT: &str = "script";
const WORKING_DIRECTORY: &str = "working directory";
/// An interpreter reads its script at most this long after the start.
const STARTUP: TimeDelta = TimeDelta::seconds(60);

static INTERPRETER: LazyLock<Regex> = LazyLock::new(|| {
    let names = "python|pypy|ruby|perl|php|node|nodejs|deno|bun|lua|luajit|tclsh|java|dotnet|mono|\
        sh|bash|dash|ksh|zsh";
    Regex::new(&format!("^({names})[0-9.]*$")).expect("a valid pattern")
});

pub async fn readings(service: &Service<'_>, unit: &Unit) -> Vec<Reading> {
    let process = &service.process;
    if process.contained
        || !unit.get("RootDirectory").is_empty()
        || !unit.get("RootImage").is_empty()
    {
        return Vec::new();
    }
    let command = unit.commands("ExecStart").next().unwrap_or_default();
    let words: Vec<String> = command.1.split(' ').map(str::to_owned).collect();
    let exe = process.exe.as_deref().unwrap_or_default();
    let script = script_of(exe, &process.args).or(script_of(command.0, &words));
    let script = script.and_then(|path| Some(join(process.cwd.as_ref()?, path)));
    let folder = unit.get("WorkingDirectory").trim_start_matches(['!', '-']);
    let paths = [
        (EXECUTABLE, Some(command.0).filter(|path| *path != exe)),
        (SCRIPT, script.as_deref().filter(|path| *path != command.0)),
        (WORKING_DIRECTORY, Some(folder)),
    ];
    let checks = paths.into_iter().filter_map(|(key, path)| {
        let path = path.filter(|path| path.starts_with('/'))?;
        Some(check(service, key, path.trim_end_matches('/')))
    });
    join_all(checks).await.into_iter().flatten().collect()
}

/// The script or archive that an interpreter was told to run.
fn script_of<'a>(program: &str, args: &'a [String]) -> Option<&'a String> {
    let args = args.iter().skip(1);
    let mut args = args.take_while(|arg| !matches!(arg.as_str(), "-c" | "-m" | "-e"));
    args.find(|arg| !arg.starts_with('-') && arg.contains(['/', '.']))
        .filter(|_| INTERPRETER.is_match(file_name(program)))
}

async fn check(service: &Service<'_>, key: &str, path: &str) -> Option<Reading> {
    let (host, process) = (service.host, &service.process);
    let now = host.fs.resolve(path).await;
    let links = (now.way.iter().filter(|_| now.stat().is_some()))
        .filter(|(_, stat)| stat.is_link() && stat.times.ctime > process.started);
    let links: Vec<Changed<'_>> = (links.map(|(link, stat)| (&**link, stat.times.ctime))).collect();
    let first = *links.first()?;
    let reading = |running: &str, disk: &str, link: Changed<'_>| {
        dated::reading("process", key, [Some(running), Some(disk)], link)
    };
    // No wrapper came in between, so the executable is exactly what the path led to at the start.
    let is_direct = key == EXECUTABLE && process.argv.first().is_some_and(|arg| arg == path);
    if let Some(exe) = (process.exe.as_ref()).filter(|exe| is_direct && **exe != now.real) {
        let (pid, new) = (process.pid, quote(&now.real));
        let compare = format!("cg_limit cmp -s /proc/{pid}/exe {new}");
        let same = host.remote.script(compare).await.ok();
        return (!same).then(|| reading(exe, &now.real, first));
    }
    let held = held_paths(service, key).await;
    let mut agreed = None;
    'links: for link in links {
        let target = host.fs.resolve(link.0).await.real;
        let rest = below(link.0, path).or(below(&target, &now.real));
        let rest = rest.unwrap_or_default();
        let new = format!("{target}{rest}");
        for held in &held {
            if below(&target, held).is_some() {
                agreed = Some(reading(&new, &new, link));
                continue 'links;
            }
            if let Some(old) = other_release(&host.fs, &target, rest, held).await {
                return Some(reading(&(old + rest), &new, link));
            }
        }
        if key == WORKING_DIRECTORY {
            continue;
        }
        if seems_unread(service, &target, rest, link.1).await {
            return Some(Reading {
                weight: Weight::Support,
                ..reading("an earlier release", &new, link)
            });
        }
        agreed = Some(reading(&new, &new, link));
    }
    agreed
}

/// The rest of `path`, if it is `folder` or lies in it.
fn below<'a>(folder: &str, path: &'a str) -> Option<&'a str> {
    let rest = path.strip_prefix(folder)?;
    (rest.is_empty() || rest.starts_with('/')).then_some(rest)
}

/// The paths that can show which release the process runs, the most reliable first.
async fn held_paths(service: &Service<'_>, key: &str) -> Vec<String> {
    // A process can change its folder and its open files at any time.
    service.host.remote.record_uncheckable();
    let process = &service.process;
    let mut paths = Vec::from_iter(process.cwd.clone());
    if key != WORKING_DIRECTORY {
        let folder = format!("/proc/{}/fd", process.pid);
        let open = service.host.fs.list(&folder).await.unwrap_or_default();
        let files = open.values().map(|stat| stat.target.clone());
        let files = files.filter(|path| path.starts_with('/')).take(50);
        paths = (process.exe.clone().into_iter().chain(paths).chain(files)).collect();
    }
    let bare = |path: &String| path.trim_end_matches(" (deleted)").to_owned();
    paths.iter().map(bare).collect()
}

/// The part of a name before its version number.
fn stem(name: &str) -> Option<&str> {
    Some(name.split_once(|c: char| c.is_ascii_digit())?.0)
}

/// The start of `held`, if it differs from `target` in exactly one name; and those two names.
fn counterpart<'a>(target: &'a str, held: &'a str) -> Option<(String, [&'a str; 2])> {
    let depth = target.split('/').count();
    let parts: Vec<&str> = held.split('/').take(depth).collect();
    let pairs = target.split('/').zip(parts.iter().copied());
    match pairs.filter(|(new, old)| new != old).collect::<Vec<_>>()[..] {
        [(new, old)] if parts.len() == depth => Some((parts.join("/"), [new, old])),
        _ => None,
    }
}

/// The release that holds `held`, if it is another version of `target` and not another program.
async fn other_release(fs: &Fs<'_>, target: &str, rest: &str, held: &str) -> Option<String> {
    let (old, [new_name, old_name]) = counterpart(target, held)?;
    let copy = fs.resolve(&format!("{old}{rest}")).await;
    let is_release = if stem(new_name).is_some() && stem(new_name) == stem(old_name) {
        true
    } else if copy.end == Lookup::Missing {
        !fs.exists(&old).await
    } else if rest.is_empty() {
        let (new, old) = join!(fs.list(target), fs.list(&old));
        let (new, old) = (new?, old?);
        new.keys().any(|name| old.contains_key(name))
    } else {
        true
    };
    is_release.then_some(old)
}

/// An interpreter closes its script. So only access times can tell a link that was pointed at a new
/// release from one that was written again.
async fn seems_unread(service: &Service<'_>, target: &str, rest: &str, linked: Time) -> bool {
    let start = match (rest, stem(file_name(target))) {
        ("", Some(stem)) => stem,
        ("", None) => file_name(target),
        _ => "",
    };
    let (own, start) = (format!("{target}{rest}"), join(parent(target), start));
    let script = format!(
        "cg_limit stat -c '%i|%x|%z' -- {} {}*{}",
        quote(&own),
        quote(&start),
        quote(rest)
    );
    let output = service.host.remote.script(script).await;
    let copies = output.text.lines().filter_map(|line| {
        let [inode, read, changed] = line.split('|').collect::<Vec<_>>()[..] else {
            return None;
        };
        let changed = stat::time(changed)?;
        let read = stat::time(read).filter(|read| changed < *read && *read <= linked);
        Some((inode, read, changed))
    });
    let copies: Vec<_> = copies.collect();
    let Some(&(inode, read, changed)) = copies.first() else {
        return false;
    };
    let started = service.process.started;
    let mut others = copies.iter().filter(|copy| copy.0 != inode);
    match read {
        _ if changed > started => true,
        Some(read) if read >= started => false,
        Some(_) => others.any(|copy| read < copy.1 && copy.1 <= Some(started + STARTUP)),
        None => others.next().is_some(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_release_differs_in_one_name() {
        let old = |target, held| counterpart(target, held).map(|(path, _)| path);
        assert_eq!(old("/r/2/web", "/r/1/web/log").unwrap(), "/r/1/web");
        assert_eq!(old("/opt/app-2", "/usr/bin/python3"), None);
        assert_eq!(old("/opt/app-2", "/"), None);
    }

    #[test]
    fn only_an_interpreter_has_a_script() {
        let script = |line: &str| {
            let args: Vec<String> = line.split(' ').map(str::to_owned).collect();
            script_of(&args[0], &args).cloned()
        };
        assert_eq!(script("/bin/python3.11 -W ignore a.py").unwrap(), "a.py");
        assert_eq!(script("java -Xmx1g -jar /a/b.jar").unwrap(), "/a/b.jar");
        assert_eq!(script("python3 -m http.server"), None);
        assert_eq!(script("nginx /etc/nginx.conf"), None);
    }
}
