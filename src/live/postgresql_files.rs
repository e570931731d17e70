//! Takes a PostgreSQL server's running values, and gives the other files that it loads: access
//! rules and TLS files.

use std::collections::HashSet;

use futures::future::join_all;
use futures::join;

use super::postgresql::CHECK;
use super::result::CheckResult;
use super::sockets;
use crate::host::files::{Gathered, Reader};
use crate::host::service::Service;
use crate::model::{Reading, Remedy, Role, Time};
use crate::probe::dialect::Dialect;
use crate::probe::{has_wildcard, quantity};
use crate::remote::bytes::quote;
use crate::remote::fs::{join, parent};

const MAX_DEPTH: usize = 10;
const MAX_FILES: usize = 1000;

struct Wanted {
    path: String,
    /// The setting that names the file. `None` for a file of settings.
    key: Option<&'static str>,
    optional: bool,
}

/// `value` gives a setting's value, and `named` are the files in which the server found settings.
pub async fn gather(
    service: &Service<'_>,
    value: impl Fn(&str) -> Option<String>,
    named: &[&str],
) -> Gathered {
    let reader = Reader {
        host: service.host,
        fs: &service.fs,
        secrets: &service.probe.secrets,
    };
    let mut gathered = Gathered::default();
    let Some(data) = service.process.cwd.as_deref() else {
        return gathered;
    };
    let next_to_config = |name: &str| {
        join(
            service.config.roots.first().map_or(data, |r| parent(r)),
            name,
        )
    };
    let tls = value("ssl").is_some_and(|ssl| quantity::switch(&ssl) == Some(true));
    let defaults = [
        ("hba_file", next_to_config("pg_hba.conf")),
        ("ident_file", next_to_config("pg_ident.conf")),
        ("ssl_cert_file", "server.crt".into()),
        ("ssl_key_file", "server.key".into()),
        ("ssl_ca_file", String::new()),
        ("ssl_crl_file", String::new()),
        ("ssl_dh_params_file", String::new()),
    ];
    let mut wanted: Vec<Wanted> = (defaults.into_iter())
        .map(|(key, default)| (key, value(key).unwrap_or(default)))
        .filter(|(key, path)| !path.is_empty() && (tls || !key.starts_with("ssl")))
        .map(|(key, path)| (Some(key), join(data, &path)))
        .chain(named.iter().map(|path| (None, path.to_string())))
        .map(|(key, path)| Wanted {
            path,
            key,
            optional: key == Some("ident_file"),
        })
        .collect();
    let mut seen: HashSet<String> = service.facts.files.iter().map(|f| f.path.clone()).collect();
    for _ in 0..MAX_DEPTH {
        wanted.retain(|file| seen.len() < MAX_FILES && seen.insert(file.path.clone()));
        let fetch = wanted.iter().map(|file| match file.key {
            None => reader.fetch(&file.path, Role::Config, Some(Dialect::Postgresql)),
            Some(key) if key.starts_with("ssl") => reader.fetch(&file.path, Role::Reference, None),
            Some(_) => reader.fetch(&file.path, Role::Reference, Some(Dialect::Postgresql)),
        });
        let fetched = join_all(fetch).await;
        let mut next = Vec::new();
        for (
            mut file,
            Wanted {
                path,
                key,
                optional,
            },
        ) in fetched.into_iter().zip(wanted)
        {
            let rules = file.raw.as_deref().filter(|_| key.is_some());
            for (pattern, optional) in includes(rules.unwrap_or_default()) {
                let pattern = join(parent(&path), &pattern);
                let (paths, picked) = match has_wildcard(&pattern) {
                    true => service.fs.glob(&pattern).await,
                    false => (vec![pattern], Vec::new()),
                };
                for folder in &picked {
                    reader.watch(folder, Role::Reference, &mut gathered).await;
                }
                next.extend(paths.into_iter().map(|path| Wanted {
                    path,
                    key,
                    optional,
                }));
            }
            file.facts.named_by = key.map(str::to_owned);
            file.facts.optional = optional;
            gathered.add(&reader, file);
        }
        wanted = next;
    }
    gathered
}

/// The files that access rules include, and whether each is optional. `@name` names a list file.
fn includes(text: &str) -> Vec<(String, bool)> {
    let mut found = Vec::new();
    for setting in Dialect::Postgresql.parse(text) {
        let included = Dialect::Postgresql.includes(&setting).into_iter();
        found.extend(included.map(|path| (path, setting.is("include_if_exists"))));
        let words = setting
            .first()
            .split([' ', '\t', ','])
            .chain([&*setting.key]);
        // The value of an option may be a secret.
        let lists = words.take_while(|word| !word.contains('='));
        let lists = lists.filter_map(|word| word.strip_prefix('@').filter(|w| !w.is_empty()));
        found.extend(lists.map(|path| (path.to_owned(), false)));
    }
    found
}

pub fn last_change(gathered: &Gathered) -> Time {
    let changes = gathered.files.iter().flat_map(|file| {
        let links = file.way.iter().filter(|step| step.is_link);
        links.map(|step| step.times).chain(file.times)
    });
    changes.map(|times| times.ctime).max().unwrap_or_default()
}

/// Compares the served certificate with the one on disk. A reload that cannot use the new one keeps
/// the old one, and still counts as a load.
pub async fn certificate(
    service: &Service<'_>,
    gathered: &Gathered,
    port: Option<String>,
) -> Option<CheckResult> {
    let key = "ssl_cert_file";
    let mut files = gathered.files.iter();
    let file = files.find(|file| file.named_by.as_deref() == Some(key))?;
    if last_change(gathered) <= service.process.started || service.process.own_network {
        return None;
    }
    let (owned, found) = join!(sockets::listening(service), service.fs.resolve(&file.path));
    found.stat().filter(|stat| stat.is_regular())?;
    let address = owned
        .ok()?
        .into_iter()
        .find(|a| Some(a.port().to_string()) == port)?;
    let address = quote(&sockets::connect_address(address).to_string());
    let view = &service.fs.view;
    let path = quote(&format!("{}{}", view.prefix(), found.real));
    let describe = "openssl x509 -noout -fingerprint -sha256";
    let remote = service.host.remote;
    let (served, disk) = join!(
        remote.repeatable(format!(
            "timeout 5 openssl s_client -starttls postgres -connect {address} < /dev/null | {describe}"
        )),
        remote.repeatable(view.enter(&format!("{describe} -in {path}"))),
    );
    let print = |text: &str| Some(format!("SHA-256 {}", text.split_once('=')?.1.get(..23)?));
    let (Some(served), disk) = (print(&served.text), print(&disk.text)) else {
        let reason = "the host's openssl gave no certificate for the server's port";
        return Some(CheckResult::not_run("certificate", reason));
    };
    let reading = Reading {
        setting: key.to_owned(),
        source: Some(file.path.clone()),
        needs: disk.is_none().then_some(Remedy::FixConfig),
        ..Reading::new(CHECK, "certificate", Some(served), disk)
    };
    Some(CheckResult {
        readings: vec![reading],
        ..CheckResult::default()
    })
}

#[cfg(test)]
mod tests {
    #[test]
    fn rules_include_files_and_lists_of_names() {
        let text = "include_dir hba.d\nhost a,@dbs @admins ::1/128 ldap x=y @no # @none";
        let paths: Vec<String> = super::includes(text).into_iter().map(|(p, _)| p).collect();
        assert_eq!(paths, ["hba.d/*.conf", "dbs", "admins"]);
    }
}
