//! Takes a path on the host, and gives the file's text or the time since which it is unchanged.

use std::sync::Arc;

use chrono::TimeDelta;

use crate::discover::RULES;
use crate::host::context::Host;
use crate::host::files::Reader;
use crate::model::{Gap, Time};
use crate::probe::Globs;
use crate::redact::Redactor;
use crate::remote::fs::{Fs, Lookup, MAX_FILE_BYTES, Resolved, parent};
use crate::remote::stat::Stat;

/// The words that a host's redactor has masked are also removed from the services' messages. That
/// must not happen to the ordinary words of a cron job, so the state has redactors of its own.
pub fn redactor(host: &Host<'_>) -> Redactor {
    Redactor::new(host.key.clone())
}

pub fn unreadable(host: &Host<'_>, path: &str) -> Gap {
    let reader = Reader {
        host,
        fs: &host.fs,
        secrets: &Globs::default(),
    };
    reader.unreadable(path)
}

/// A time since which neither the file nor a link or folder in its path has changed.
pub fn unchanged_since(resolved: &Resolved) -> Time {
    let way = &resolved.way;
    // A folder that is moved gets a new ctime and keeps its mtime, and its parent gets a new mtime.
    let may_be_new = |(path, stat): &&(Arc<str>, Stat)| {
        let above = way
            .iter()
            .find(|(other, _)| other != path && **other == *parent(path));
        let above = above.map(|(_, above)| above.times.mtime + TimeDelta::seconds(1));
        stat.is_link() || (stat.times.ctime != stat.times.mtime && above >= Some(stat.times.ctime))
    };
    let last = resolved.stat().or(way.last().map(|(_, stat)| stat));
    let steps = way.iter().filter(may_be_new).map(|(_, stat)| stat);
    let times = steps.chain(last).map(|stat| stat.times.ctime);
    times.max().unwrap_or_default()
}

/// The last time at which the file was changed, or was clearly moved to its path.
pub fn touched(resolved: &Resolved) -> Time {
    let way = &resolved.way;
    // A folder's ctime moves for many reasons, but only a move stamps its parent in the same instant.
    let was_placed = |(path, stat): &&(Arc<str>, Stat)| {
        let mut above = way.iter().filter(|(other, _)| other != path);
        let above = above.find(|(other, _)| **other == *parent(path));
        let apart = above.map(|(_, above)| (above.times.mtime - stat.times.ctime).abs());
        let at_once = apart.is_some_and(|apart| apart <= TimeDelta::milliseconds(10));
        stat.is_link() || (at_once && stat.times.ctime != stat.times.mtime)
    };
    let steps = way.iter().filter(was_placed).map(|(_, stat)| stat);
    let times = steps.chain(resolved.stat()).map(|stat| stat.times.ctime);
    times.max().unwrap_or_default()
}

/// The way to read a file. Keeping its access time takes processes on the host, and that of one of
/// the system's own files is never evidence of a load.
pub fn fs_for<'a>(fs: &Fs<'a>, real: &str) -> Fs<'a> {
    match RULES.never_paths.matches(real) {
        true => fs.clone().keeping_no_access_time(),
        false => fs.clone(),
    }
}

/// A file's text, or `None` if there is no such regular file, and since when that is so.
pub type WholeFile = Result<(Option<String>, Time), Gap>;

pub async fn read_whole(host: &Host<'_>, path: &str) -> WholeFile {
    let resolved = host.fs.resolve(path).await;
    read_resolved(host, &fs_for(&host.fs, &resolved.real), path, &resolved).await
}

/// As [`read_whole`], for a file that sshd reads at any login. Its access time shows no load.
pub async fn read_login_file(host: &Host<'_>, path: &str) -> WholeFile {
    let fs = host.fs.clone().keeping_no_access_time();
    read_resolved(host, &fs, path, &fs.resolve(path).await).await
}

async fn read_resolved(host: &Host<'_>, fs: &Fs<'_>, path: &str, file: &Resolved) -> WholeFile {
    let text = match &file.end {
        Lookup::Hidden => return Err(unreadable(host, path)),
        Lookup::Found(stat) if stat.is_regular() => {
            let text = match stat.size <= MAX_FILE_BYTES as u64 {
                true => fs.read(&file.real).await,
                false => None,
            };
            Some(text.ok_or_else(|| unreadable(host, path))?)
        }
        _ => None,
    };
    Ok((text, unchanged_since(file)))
}
