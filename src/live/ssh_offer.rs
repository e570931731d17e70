//! Takes an SSH server, and compares what it offers before login with its dump (`sshd -T`).

use std::net::SocketAddr;

use chrono::TimeDelta;
use futures::future::join_all;

use super::result::CheckResult;
use super::{sockets, ssh_dump};
use crate::host::context::Host;
use crate::host::service::Service;
use crate::model::{Reading, SshOffer};
use crate::transport::read_offer;

const CHECK: &str = "handshake";
/// Older releases leave some settings out of the dump.
const OLDEST_TESTED: (u32, u32) = (8, 4);

/// Each login method, and the settings that turn it on.
const METHODS: [(&str, &[&str]); 5] = [
    ("password", &["PasswordAuthentication"]),
    ("publickey", &["PubkeyAuthentication"]),
    (
        "keyboard-interactive",
        &[
            "KbdInteractiveAuthentication",
            "ChallengeResponseAuthentication",
        ],
    ),
    ("gssapi-with-mic", &["GSSAPIAuthentication"]),
    ("hostbased", &["HostbasedAuthentication"]),
];

/// The offer and `SSH_CONNECTION` of our own login, if it came through this server.
pub async fn own_login<'a>(host: &Host<'a>, pid: u32) -> Option<(&'a SshOffer, Vec<String>)> {
    let offer = host.offer?;
    let lineage: Vec<_> = host.system.lineage(host.system.shell).collect();
    let server = lineage.iter().position(|task| task.pid == pid)?;
    // sudo clears the variable, but the process that started sudo still has it.
    let paths: Vec<String> = lineage[..server]
        .iter()
        .map(|t| format!("/proc/{}/environ", t.pid))
        .collect();
    let environments = join_all(paths.iter().map(|path| host.fs.read(path))).await;
    let mut variables = environments
        .iter()
        .flatten()
        .flat_map(|text| text.split('\0'));
    let ends = variables.find_map(|variable| variable.strip_prefix("SSH_CONNECTION="))?;
    let ends: Vec<String> = ends.split(' ').map(str::to_owned).collect();
    (ends.len() == 4).then_some((offer, ends))
}

/// Arguments that make the dump apply the `Match` blocks that matched our own login.
pub async fn dump_arguments(service: &Service<'_>) -> Vec<String> {
    let Some((offer, ends)) = own_login(service.host, service.process.pid).await else {
        return Vec::new();
    };
    let (user, client, server, port) = (&offer.user, &ends[0], &ends[2], &ends[3]);
    let login = format!("user={user},host={client},addr={client},laddr={server},lport={port}");
    vec!["-C".into(), login]
}

pub async fn check(service: &Service<'_>, owned: &[SocketAddr]) -> CheckResult {
    if !service.probe.live.ssh_offer {
        return CheckResult::default();
    }
    let asked;
    let login = own_login(service.host, service.process.pid).await;
    let login = login.filter(|_| !has_loaded_since_login(service));
    let (offer, own) = match (login, owned.first()) {
        (Some((offer, _)), _) => (offer, true),
        (None, Some(&address)) if !service.process.own_network && service.dump.is_some() => {
            let stream = service
                .host
                .remote
                .tcp(sockets::connect_address(address))
                .await;
            asked = match stream {
                Ok(stream) => read_offer(stream, "root").await,
                Err(reason) => Err(reason),
            };
            match &asked {
                Ok(offer) => (offer, false),
                Err(reason) => return CheckResult::not_run(CHECK, reason),
            }
        }
        _ => return CheckResult::not_run(CHECK, "its socket or its dump is not available"),
    };
    let mut result = match &service.dump {
        Some(dump) => compare_if_readable(service, offer, own, dump).await,
        None => CheckResult::not_run(CHECK, "there is no dump to compare with"),
    };
    if rereads_host_keys(&offer.version) {
        result.rereads = ssh_dump::KEY_FILES.into();
    } else if let Some(dump) = &service.dump {
        result.gathered = ssh_dump::other_key_files(service, dump).await;
    }
    result
}

/// Whether the server may have loaded its config after our own handshake. A scan can wait a long
/// time between its login and its first round.
fn has_loaded_since_login(service: &Service<'_>) -> bool {
    let system = &service.host.system;
    let mut lineage = system.lineage(system.shell);
    let connection = lineage.find(|task| task.parent == service.process.pid);
    // The start of a process is known only to a few hundredths of a second.
    let login = connection.map(|task| system.started(task) - TimeDelta::milliseconds(50));
    let mut events = service.facts.events.iter();
    login.is_some_and(|login| events.any(|event| event.at >= login))
}

/// Before OpenSSH 9.8, each connection's process reads the host keys from disk.
pub fn rereads_host_keys(version: &str) -> bool {
    release(version).is_some_and(|release| release < (9, 8))
}

fn release(version: &str) -> Option<(u32, u32)> {
    let (_, rest) = version.split_once("OpenSSH_")?;
    let mut numbers = rest.split(|c: char| !c.is_ascii_digit());
    Some((numbers.next()?.parse().ok()?, numbers.next()?.parse().ok()?))
}

async fn compare_if_readable(
    service: &Service<'_>,
    offer: &SshOffer,
    own: bool,
    dump: &str,
) -> CheckResult {
    let unreadable = ssh_dump::unreadable(dump).join(", ");
    let lack = format!("the dump has no usable value for {unreadable}");
    let is_old = release(&offer.version).is_some_and(|release| release < OLDEST_TESTED);
    if !unreadable.is_empty() && !is_old {
        return CheckResult::not_understood(CHECK, &lack);
    }
    let mut result = compare(service, offer, own, dump).await;
    (result.notes).extend((!unreadable.is_empty()).then_some(lack));
    result
}

async fn compare(service: &Service<'_>, offer: &SshOffer, own: bool, dump: &str) -> CheckResult {
    let dump = ssh_dump::settings(dump);
    let disk = |key: &str| dump.get(&*key.to_lowercase()).copied();
    let mut pairs: Vec<(&str, String, String)> = Vec::new();

    // The server adds these names by itself.
    let is_real = |name: &&str| {
        !["ext-info-", "kex-strict-", "gss-"]
            .iter()
            .any(|p| name.starts_with(p))
    };
    let list = |names: &[String]| {
        names
            .iter()
            .map(String::as_str)
            .filter(is_real)
            .collect::<Vec<_>>()
            .join(",")
    };
    for (key, offered) in [
        ("KexAlgorithms", &offer.kex),
        ("Ciphers", &offer.ciphers),
        ("MACs", &offer.macs),
    ] {
        // Old versions print nothing or the bare `+name` for a list that they have not assembled.
        let declared = disk(key).filter(|list| !list.starts_with(['+', '-', '^']));
        pairs.extend(declared.map(|declared| (key, list(offered), declared.to_owned())));
    }
    if let Some(allowed) = disk("HostKeyAlgorithms").filter(|l| !l.starts_with(['+', '-', '^'])) {
        let offered = &offer.host_key_algorithms;
        let kept = offered
            .iter()
            .filter(|name| *name == "null" || allowed.split(',').any(|a| a == *name));
        pairs.push((
            "HostKeyAlgorithms",
            list(offered),
            list(&kept.cloned().collect::<Vec<_>>()),
        ));
    }
    let yes_no = |yes: bool| if yes { "yes" } else { "no" }.to_owned();
    if let Some(declared) = disk("Compression") {
        let offered = offer.compression.iter().any(|name| name != "none");
        pairs.push(("Compression", yes_no(offered), yes_no(declared != "no")));
    }
    if let Some(declared) = disk("VersionAddendum").filter(|text| *text != "none") {
        let comment = offer
            .version
            .split_once(' ')
            .map_or("none", |(_, comment)| comment);
        let shown = if comment.ends_with(declared) {
            declared
        } else {
            comment
        };
        pairs.push(("VersionAddendum", shown.to_owned(), declared.to_owned()));
    }

    // Methods and banner depend on Match blocks, which the dump applied only for our own login.
    let matches: Vec<String> = service
        .config
        .all("Match")
        .map(|p| p.setting.value().to_lowercase())
        .collect();
    let beyond_dump = |criteria: &String| {
        criteria.contains("version")
            || criteria.contains("rdomain")
            || criteria.contains("invalid-user")
            || (criteria.contains("host") && disk("UseDNS") == Some("yes"))
    };
    let comparable = if own {
        !matches.iter().any(beyond_dump)
    } else {
        matches.is_empty()
    };
    if let Some(methods) = offer.methods.as_ref().filter(|_| comparable) {
        let chains = disk("AuthenticationMethods").unwrap_or("any");
        let starts_a_chain = |method: &str| {
            chains == "any"
                || chains
                    .split(' ')
                    .any(|c| c.split([',', ':']).next() == Some(method))
        };
        for (method, keys) in METHODS.iter().filter(|(_, keys)| disk(keys[0]).is_some()) {
            let enabled = keys.iter().any(|key| disk(key) == Some("yes"));
            let key = if enabled && chains != "any" {
                "AuthenticationMethods"
            } else {
                keys[0]
            };
            let values = [
                methods.iter().any(|m| m == method),
                enabled && starts_a_chain(method),
            ];
            let [running, declared] = values.map(|yes| match key == keys[0] {
                true => yes_no(yes),
                false => format!("{method} {}", if yes { "first" } else { "not first" }),
            });
            pairs.push((key, running, declared));
        }
        // The banner's text is read at each login, so only whether there is one can be stale.
        let has_text = match disk("Banner") {
            Some("none") | None => false,
            Some(path) => service
                .fs
                .resolve(path)
                .await
                .stat()
                .is_some_and(|stat| stat.size > 0),
        };
        let shown = offer.banner.as_ref().is_some_and(|text| !text.is_empty());
        pairs.push(("Banner", yes_no(shown), yes_no(has_text)));
    }
    let reading = |(key, running, declared): (&str, String, String)| Reading {
        source: service
            .config
            .all(key)
            .next()
            .map(|placed| placed.file.to_string()),
        ..Reading::new(CHECK, key, Some(running), Some(declared))
    };
    CheckResult {
        readings: pairs.into_iter().map(reading).collect(),
        ..CheckResult::default()
    }
}
