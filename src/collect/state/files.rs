//! Takes paths, and gives baseline items with their content, mode, owner and link target.

use std::collections::BTreeMap;

use futures::future::join_all;
use futures::join;

use super::paths::{fs_for, redactor, touched, unchanged_since, unreadable};
use super::text;
use crate::host::context::Host;
use crate::host::sums;
use crate::model::{Found, Item, PartFacts, Scope, Syntax, Time, text_id};
use crate::probe::Probe;
use crate::redact::private_key;
use crate::remote::fs::{Fs, Lookup, Resolved, file_name, parent};
use crate::remote::stat::Stat;

/// A longer file is only hashed.
const MAX_TEXT_BYTES: u64 = 512 << 10;
/// A longer file is compared by its size and its ctime.
const MAX_HASHED_BYTES: u64 = 256 << 20;

/// By path: how to read it, and its redacted text if a service's facts already have that.
pub type Wanted<'a> = BTreeMap<String, (Syntax, Option<&'a str>)>;

/// What one probe adds to a baseline's facts.
#[derive(Default)]
pub struct ProbeFacts {
    pub part: PartFacts,
    pub texts: BTreeMap<String, String>,
    /// The instances whose files were not all read.
    pub passed_over: Vec<String>,
}

enum FileRead {
    Found(Found, Option<String>),
    Missing(Time),
    Unread,
}

/// Whether the path is in a folder that is created again at each boot.
pub fn is_volatile(path: &str) -> bool {
    let folders = ["/run/", "/var/run/", "/proc/", "/sys/", "/dev/"];
    folders.iter().any(|folder| path.starts_with(folder))
}

/// Reads `wanted`, and whatever else the baseline has.
pub async fn read(
    host: &Host<'_>,
    fs: &Fs<'_>,
    probe: &Probe,
    wanted: Wanted<'_>,
    before: &Scope,
    collected: &mut ProbeFacts,
) {
    let own = wanted.iter().map(|(path, &(how, text))| (path, how, text));
    let earlier = (before.files.iter()).filter(|(path, _)| !wanted.contains_key(*path));
    let all: Vec<_> = (own.chain(earlier.map(|(path, &how)| (path, how, None)))).collect();
    let reads =
        (all.iter()).map(|&(path, syntax, text)| read_one(host, fs, probe, path, syntax, text));
    let part = &mut collected.part;
    for (&(path, syntax, _), read) in all.iter().zip(join_all(reads).await) {
        let leftover = !wanted.contains_key(path);
        if !leftover || matches!(read, FileRead::Found(..)) {
            part.scope.files.insert(path.clone(), syntax);
        }
        match read {
            FileRead::Found(mut found, text) => {
                found.leftover = leftover;
                found.item.text = text.as_deref().map(text_id);
                collected.texts.extend(found.item.text.clone().zip(text));
                part.found.insert(path.clone(), found);
            }
            FileRead::Missing(since) => _ = part.missing.insert(path.clone(), since),
            FileRead::Unread => part.gaps.push(unreadable(host, path)),
        }
    }
}

/// The link that `path` itself is, if it is one.
pub async fn link_at(host: &Host<'_>, path: &str) -> Option<Stat> {
    let (folder, _) = join!(host.fs.resolve(parent(path)), host.fs.resolve(path));
    let own = crate::remote::fs::join(&folder.real, file_name(path));
    (folder.stat().and(host.fs.known(&own))).filter(Stat::is_link)
}

async fn read_one(
    host: &Host<'_>,
    fs: &Fs<'_>,
    probe: &Probe,
    path: &str,
    syntax: Syntax,
    known: Option<&str>,
) -> FileRead {
    let (resolved, link) = join!(host.fs.resolve(path), link_at(host, path));
    let mut found = Found {
        touched: touched(&resolved),
        since: unchanged_since(&resolved),
        birth: (link.as_ref().or(resolved.stat())).and_then(|stat| stat.times.birth),
        ..Found::default()
    };
    let mut text = None;
    // A unit file that `systemctl link` brought in is covered nowhere else.
    let usual = ["/etc/systemd/", "/lib/", "/usr/lib/"];
    let is_linked_in = syntax == Syntax::Link
        && ["/etc/systemd/system", "/etc/systemd/user"].contains(&parent(path))
        && resolved.stat().is_some_and(Stat::is_regular)
        && !usual.iter().any(|top| resolved.real.starts_with(top));
    let syntax = if is_linked_in { Syntax::Unit } else { syntax };
    if let Some(link) = &link {
        found.item.about = format!("link: {}\n", link.target);
        // A reboot may change the target of such a link, so only the link is recorded.
        if syntax == Syntax::Link || is_volatile(&resolved.real) {
            found.since = link.times.ctime;
            return FileRead::Found(found, None);
        }
    }
    match &resolved.end {
        Lookup::Hidden => return FileRead::Unread,
        Lookup::Missing if link.is_some() => found.item.about += "leads to: nothing\n",
        Lookup::Missing => return FileRead::Missing(found.since),
        Lookup::Found(stat) if stat.is_folder() && probe.state().is_none() => {
            return FileRead::Missing(found.since);
        }
        Lookup::Found(stat) => {
            found.item.about += &about(stat);
            if stat.is_regular() && syntax != Syntax::Access {
                let file = (path, &resolved, stat);
                match content(host, fs, probe, file, syntax, known, &mut found.item).await {
                    Some(redacted) => text = redacted,
                    None => return FileRead::Unread,
                }
            }
        }
    }
    FileRead::Found(found, text)
}

pub fn about(stat: &Stat) -> String {
    let kind = match stat {
        _ if stat.is_regular() => "",
        _ if stat.is_folder() => "type: folder\n",
        _ => "type: special file\n",
    };
    let mode = stat.mode & 0o7777;
    format!("{kind}mode: {mode:04o}\nowner: {}:{}\n", stat.uid, stat.gid)
}

/// Sets the item's digest, and gives the text that may be kept. `None` if it cannot be read.
async fn content(
    host: &Host<'_>,
    fs: &Fs<'_>,
    probe: &Probe,
    (path, resolved, stat): (&str, &Resolved, &Stat),
    syntax: Syntax,
    known: Option<&str>,
    item: &mut Item,
) -> Option<Option<String>> {
    if stat.size > MAX_HASHED_BYTES {
        item.about += &format!("size: {}\nchanged: {}\n", stat.size, stat.times.ctime);
        return Some(None);
    }
    let real = &resolved.real;
    let only_hashed = (probe.state().iter()).any(|state| {
        let mut names = text::originals(path).chain(text::originals(real));
        names.any(|name| state.only_hashed.matches(name))
    });
    // A listed file may be one that a playbook ties to a service, wherever it is.
    let fs = match probe.state().is_some() && syntax != Syntax::Public {
        true => fs_for(fs, real),
        false => fs.clone(),
    };
    let (sum, raw) = match known.is_none() && !only_hashed && may_show(syntax, resolved, stat) {
        true => sum_and_text(&fs, real, stat).await,
        false => match host.sums.get(real, stat) {
            Some(sum) => (Some(sum), None),
            None => (fs.sha256(real).await, None),
        },
    };
    let raw = raw.filter(|raw| !raw.contains('\0'));
    let counted = match raw.as_deref().filter(|_| syntax == Syntax::Crontab) {
        // `crontab` writes the time of day into a comment.
        Some(raw) => text::without_comments(raw).collect::<Vec<_>>().join("\n"),
        None => sum?,
    };
    item.digest = Some(host.key.digest(counted.as_bytes()));
    let redacted = raw.and_then(|raw| text::stored(&redactor(host), probe, path, syntax, &raw));
    let known = known.filter(|_| stat.size <= MAX_TEXT_BYTES);
    Some(redacted.or(known.map(str::to_owned)))
}

/// A file's SHA-256, and its text unless it holds a private key. Most files take one request.
async fn sum_and_text(fs: &Fs<'_>, real: &str, stat: &Stat) -> (Option<String>, Option<String>) {
    let text = fs.read_without_keys(real).await;
    let text = text.filter(|text| !private_key::starts_in(text));
    if let Some(sum) = text.as_ref().and_then(|text| sums::of_whole(text, stat)) {
        return (Some(sum), text);
    }
    if text.is_some_and(|text| text.contains('\0')) {
        return (fs.sha256(real).await, None);
    }
    join!(fs.sha256(real), async {
        match fs.holds_private_key(real).await {
            true => None,
            false => fs.read(real).await,
        }
    })
}

fn may_show(syntax: Syntax, resolved: &Resolved, stat: &Stat) -> bool {
    let way = || resolved.way.iter().map(|(_, step)| step);
    // A user's link must not lead us to somebody else's file.
    let is_owners_file = way().all(|step| !step.is_link() || step.uid == 0 || step.uid == stat.uid);
    let is_public = stat.mode & 0o004 != 0 && way().all(|step| step.mode & 0o001 != 0);
    let allowed = match syntax {
        Syntax::Hashed | Syntax::Link | Syntax::Access => false,
        Syntax::Public => is_public,
        _ => is_owners_file,
    };
    allowed && stat.size <= MAX_TEXT_BYTES
}
