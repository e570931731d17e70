//! Takes a unit's credentials, and compares each changed source with the copy that systemd made at
//! the start. The comparison runs on the host, so neither the content nor a hash of it is sent.

use std::collections::BTreeMap;

use futures::future::join_all;

use super::dated;
use super::declared::{Declared, list};
use crate::host::service::Service;
use crate::host::units::Unit;
use crate::model::{Gap, Reading, Remedy, Time, Times};
use crate::probe::dialect::unit::specify;
use crate::probe::{file_glob, name_matches};
use crate::remote::bytes::quote;
use crate::remote::fs::{Fs, Lookup, join};

/// Where systemd looks for a credential that is named without a path, in its order.
const STORES: [&str; 4] = [
    "/etc/credstore",
    "/run/credstore",
    "/usr/local/lib/credstore",
    "/usr/lib/credstore",
];
const MAX_FILES: usize = 100;
const COPY: &str = "the copy from its start";

struct Source {
    path: String,
    encrypted: bool,
    /// The service does not start without it.
    required: bool,
}

fn stores(encrypted: bool) -> Vec<String> {
    let own = STORES.iter().filter(|_| encrypted);
    let own = own.map(|store| format!("{store}.encrypted"));
    own.chain(STORES.map(str::to_owned)).collect()
}

pub async fn readings(
    service: &Service<'_>,
    unit: &Unit,
    settings: &[Declared],
) -> Vec<Result<Reading, Gap>> {
    let fs = &service.host.fs;
    let since = dated::launched(service, unit);
    let root = if service.host.system.read_only {
        "/proc/1/root"
    } else {
        ""
    };
    let copies = format!("{root}/run/credentials/{}", unit.name());
    let declared = [("LoadCredential", false), ("LoadCredentialEncrypted", true)];
    let declared = declared.into_iter().flat_map(|(key, encrypted)| {
        let values = list(settings, key).into_iter();
        values.filter_map(move |s| Some((specify(&s.value, unit.name())?, encrypted)))
    });
    let loaded = join_all(declared.map(async |(value, encrypted)| {
        let (id, path) = value.split_once(':').unwrap_or((&value, &value));
        let required = path.starts_with('/');
        let files = match required {
            true => in_path(fs, (id, path), &copies, since).await,
            false => Vec::from_iter(in_store(fs, path, encrypted).await.map(|p| (id.into(), p))),
        };
        let source = |(name, file): (String, String)| {
            let source = Source {
                required: required && file == path,
                path: file,
                encrypted,
            };
            (name, source)
        };
        files.into_iter().map(source).collect::<Vec<_>>()
    }));
    let mut sources = imported(fs, settings).await;
    sources.extend(loaded.await.into_iter().flatten());
    let checks = (sources.iter()).map(|source| compare(service, &copies, source, since));
    join_all(checks).await.into_iter().flatten().collect()
}

/// The credentials that `ImportCredential` takes from the stores, by name.
async fn imported(fs: &Fs<'_>, settings: &[Declared]) -> BTreeMap<String, Source> {
    let patterns = list(settings, "ImportCredential").into_iter();
    let patterns: Vec<_> = patterns.map(|s| file_glob(&s.value)).collect();
    let mut sources = BTreeMap::new();
    if patterns.is_empty() {
        return sources;
    }
    let stores = stores(true);
    let listings = join_all(stores.iter().map(|store| fs.list(store))).await;
    for (store, entries) in stores.iter().zip(listings) {
        let entries = entries.unwrap_or_default();
        let is_wanted = |name: &&String| patterns.iter().any(|p| name_matches(p, name));
        for name in entries.keys().filter(is_wanted) {
            sources.entry(name.clone()).or_insert(Source {
                path: join(store, name),
                encrypted: store.ends_with(".encrypted"),
                required: false,
            });
        }
    }
    sources
}

/// The file of that name in the stores. If there is none, the place where it would have been.
async fn in_store(fs: &Fs<'_>, name: &str, encrypted: bool) -> Option<String> {
    let paths: Vec<String> = stores(encrypted).iter().map(|s| join(s, name)).collect();
    let found = join_all(paths.iter().map(|path| fs.resolve(path))).await;
    let present = found.iter().position(|file| file.end != Lookup::Missing);
    let absent = (0..paths.len()).filter(|&at| found[at].real == paths[at]);
    let absent = absent.max_by_key(|&at| dated::last_change(fs, &found[at]));
    Some(paths[present.or(absent)?].clone())
}

/// The name and path of each credential at a path. A folder gives `ID_FILE` for each file below it.
async fn in_path(
    fs: &Fs<'_>,
    (id, path): (&str, &str),
    copies: &str,
    since: Time,
) -> Vec<(String, String)> {
    let mut files = Vec::new();
    let mut changed = Vec::new();
    let mut open = vec![(id.to_owned(), path.to_owned())];
    for _ in 0..MAX_FILES {
        let Some((name, path)) = open.pop() else {
            break;
        };
        let found = fs.resolve(&path).await;
        if !found.stat().is_some_and(|stat| stat.is_folder()) {
            files.push((name, path));
            continue;
        }
        let entries = fs.list(&found.real).await.unwrap_or_default();
        open.extend((entries.keys()).map(|entry| (format!("{name}_{entry}"), join(&path, entry))));
        if dated::last_change(fs, &found) > Some(since) {
            changed.push((name + "_", path));
        }
    }
    // A folder that changed may have lost a file, which only its copy still names.
    for (prefix, folder) in changed.iter().rev().filter(|_| open.is_empty()) {
        for name in fs.list(copies).await.unwrap_or_default().keys() {
            let is_known = files.iter().any(|(known, _)| known == name);
            if let Some(entry) = name.strip_prefix(prefix).filter(|_| !is_known) {
                files.push((name.clone(), join(folder, entry)));
            }
        }
    }
    files
}

/// Returns `None` for a source that has not changed since the start.
async fn compare(
    service: &Service<'_>,
    copies: &str,
    (name, source): (&String, &Source),
    since: Time,
) -> Option<Result<Reading, Gap>> {
    let (host, path) = (service.host, &source.path);
    let found = host.fs.resolve(path).await;
    // A folder that is moved into place gets a new ctime, and its files do not.
    let folders = found.way.iter().map(|(_, stat)| stat.times);
    let moved = folders.filter(|times| times.ctime - times.mtime > Times::TOGETHER);
    let mut times =
        (dated::last_change(&host.fs, &found).into_iter()).chain(moved.map(|t| t.ctime));
    let at = times.find(|at| *at > since)?;
    let (new, copy) = (quote(&found.real), quote(&join(copies, name)));
    let test = match &found.end {
        // A source in memory is often removed on purpose, once the service has started.
        Lookup::Missing if path.starts_with("/run/") || path.starts_with("/tmp/") => return None,
        Lookup::Missing => "false".to_owned(),
        Lookup::Found(stat) if !stat.is_regular() => return None,
        _ if source.encrypted => {
            let name = quote(name);
            let decrypt = format!("cg_limit systemd-creds decrypt --name={name} {new} -");
            format!("{decrypt} > /dev/null || exit 2; {decrypt} | cmp -s - {copy}")
        }
        _ => format!("cg_limit cmp -s {new} {copy}"),
    };
    let folder = quote(copies);
    let script = format!(
        "([ -x {folder} ] || [ ! -e {folder} ] || exit 2; [ -e {copy} ] || exit 3; {test})"
    );
    let exists = found.end != Lookup::Missing;
    let values = match host.remote.script(script).await.status {
        0 => [Some(COPY); 2],
        1 => [Some(COPY), exists.then_some("other content")],
        3 => [None, exists.then_some("present")],
        _ => {
            let reason = format!("the credential {path} is newer, and could not be compared");
            return Some(Err(match host.system.uid {
                0 => Gap::new(reason, "check that it can be read and decrypted"),
                _ => Gap::privilege(reason),
            }));
        }
    };
    let mut reading = dated::reading("process", &format!("credential {name}"), values, (path, at));
    reading.setting = "LoadCredential".into();
    if source.required && !exists {
        reading.needs = Some(Remedy::FixConfig);
    }
    Some(Ok(reading))
}
