//! What is sent, to whom and how often.

mod delivery;
mod mail;
mod scan;
pub mod servers;
mod stopped;
mod unchecked;

use std::path::Path;
use std::sync::Arc;

use confgap::history::History;
use confgap::model::*;
use confgap::policy::Policy;
use confgap::settings::Settings;
use serde_json::{Value, json};

use crate::waivers::scans::*;
use servers::Server;

const SITE: &str = "/etc/nginx/conf.d/site.conf";

/// A host's owner is its group, except that those in `stray` have none.
struct Owner(String);

impl Variables for Owner {
    fn get(&self, name: &str) -> Result<Option<Sourced<Value>>, String> {
        let value = match (name, &*self.0) {
            ("owner", "shared") => json!(["web", "db"]),
            ("owner", "broken") => return Err("`team` is undefined".into()),
            ("owner", group) if group != "stray" => json!(group),
            _ => return Ok(None),
        };
        let origin = "the test".into();
        Ok(Some(Sourced { value, origin }))
    }

    fn render(&self, template: &str) -> Result<String, String> {
        Ok(template.to_owned())
    }
}

/// Settings and a history, through which scans pass as they do in `confgap scan`.
struct Rig {
    folder: tempfile::TempDir,
    url: Option<String>,
    settings: Settings,
}

impl Rig {
    fn new(destinations: Value) -> Self {
        let text = json!({"alerts": {"destinations": destinations}}).to_string();
        Self {
            folder: tempfile::tempdir().unwrap(),
            url: crate::history::postgres::place_if_asked(),
            settings: Settings::parse(&text, Path::new("confgap.yml")).unwrap(),
        }
    }

    fn place(&self) -> std::path::PathBuf {
        (self.url.as_ref()).map_or(self.folder.path().join("history.db"), Into::into)
    }

    fn to(kind: &str, server: &Server) -> Self {
        Self::new(json!({"hook": {"type": kind, "url": server.url()}}))
    }

    /// Returns the warnings.
    fn scan(&self, hosts: Vec<HostReport>) -> String {
        self.run(scan(hosts), None)
    }

    /// With an `inventory`, the hosts are stored and the fleet's others are retired.
    fn run(&self, mut scan: Scan, inventory: Option<&[&str]>) -> String {
        let policy = Policy::load(&self.settings, now()).unwrap();
        scan.hosts.iter_mut().for_each(|host| policy.apply(host));
        let mut spooled = crate::formats::samples::spooled(&scan, 0);
        policy.summarise(&mut spooled);
        scan.sweep = spooled.sweep.clone();
        let host = |report: &HostReport| Host {
            name: report.host.clone(),
            groups: report.groups.clone().into(),
            vars: Arc::new(Owner(report.groups[0].clone())),
        };
        let hosts: Vec<Host> = scan.hosts.iter().map(host).collect();
        let history = History::open(&self.place()).unwrap();
        let warnings = tokio::runtime::Runtime::new().unwrap().block_on(async {
            history.begin("fleet", &scan.sweep).await.unwrap();
            for report in scan.hosts.iter().filter(|_| inventory.is_some()) {
                history.store(report, None).await.unwrap();
            }
            let names = inventory.unwrap_or_default().iter();
            let names: Vec<String> = names.map(|&name| name.into()).collect();
            history.finish(&scan.sweep, &names).await.unwrap();
            confgap::notify::send(&self.settings, &spooled, &hosts, &history, "fleet").await
        });
        let warnings = warnings.join("\n");
        assert!(!warnings.contains("SECRET"), "{warnings}");
        for file in std::fs::read_dir(self.folder.path()).unwrap() {
            let bytes = std::fs::read(file.unwrap().path()).unwrap_or_default();
            assert!(!String::from_utf8_lossy(&bytes).contains("SECRET"));
        }
        warnings
    }
}

fn edited(name: &str) -> HostReport {
    host(name, vec![stale("nginx", &[SITE])])
}

fn reloaded(name: &str) -> HostReport {
    let window = Window {
        earliest_end: Some(ago(10)),
        end: Some(ago(10)),
        ended_by: Some(Ending::Reload),
        ..stale("nginx", &[SITE]).window.unwrap()
    };
    let finding = Finding {
        closed_windows: vec![window],
        ..in_sync("nginx")
    };
    host(name, vec![finding])
}

/// A scan that began some hours after `now`.
fn later(hours: i64, hosts: Vec<HostReport>) -> Scan {
    let mut scan = scan(hosts);
    let at = now() + chrono::TimeDelta::hours(hours);
    (scan.sweep.started_at, scan.sweep.finished_at) = (at, at);
    scan.hosts.iter_mut().for_each(|host| host.scanned_at = at);
    scan
}

fn hosts_of(alert: &Value) -> Vec<&str> {
    let hosts = alert["hosts"].as_array().unwrap().iter();
    hosts.map(|host| host["host"].as_str().unwrap()).collect()
}

#[track_caller]
fn only(server: &Server) -> Value {
    let [alert] = server.take_json().try_into().unwrap();
    alert
}

#[test]
fn an_incident_is_told_once_as_it_grows_and_as_it_ends() {
    let server = Server::http();
    let rig = Rig::to("webhook", &server);
    assert_eq!(
        rig.scan(vec![edited("web2"), edited("web3"), reloaded("web4")]),
        ""
    );
    let first = only(&server);
    assert_eq!(first["title"], "[low] nginx is stale on 2 hosts");
    assert_eq!(
        (&first["event"], &first["paths"]),
        (&json!("new"), &json!([SITE]))
    );
    assert_eq!(
        first["hosts"][0]["window"]["start"],
        "2026-08-11T11:00:00.000Z"
    );

    rig.scan(vec![edited("web2"), edited("web3")]);
    assert_eq!(server.take(), []);

    rig.scan(vec![edited("web1"), edited("web2"), edited("web3")]);
    let joined = only(&server);
    assert_eq!(
        (hosts_of(&joined), &joined["open"]),
        (vec!["web1"], &json!(3))
    );

    rig.scan(vec![reloaded("web1"), reloaded("web2"), edited("web3")]);
    let most = only(&server);
    assert_eq!(
        most["title"],
        "[resolved] nginx is no longer stale on 2 hosts"
    );
    assert_eq!(most["open"], 1);
    assert_eq!(most["hosts"][0]["window"]["ended_by"], "reload");

    for _ in 0..2 {
        rig.scan(["web1", "web2", "web3"].map(reloaded).into());
    }
    let last = only(&server);
    assert_eq!((hosts_of(&last), &last["open"]), (vec!["web3"], &json!(0)));
    for later in [joined, most, last] {
        assert_eq!(later["incident"], first["incident"]);
        assert_ne!(later["id"], first["id"]);
    }
}

#[test]
fn what_was_not_seen_is_not_resolved() {
    let server = Server::http();
    let rig = Rig::to("webhook", &server);
    let fleet = Some(&["web1", "web2"][..]);
    rig.run(scan(vec![edited("web1")]), fleet);
    only(&server);

    rig.scan(vec![unreachable("web1")]);
    rig.run(scan(vec![host("web2", vec![])]), fleet);
    rig.scan(vec![host(
        "web1",
        vec![Finding::unknown("nginx", "nginx.service")],
    )]);
    let mut other_probe = scan(vec![host("web1", vec![in_sync("sshd")])]);
    other_probe.sweep.probes.remove(0);
    rig.run(other_probe, None);
    let mut overtaken = scan(vec![host("web1", vec![in_sync("nginx")])]);
    overtaken.sweep.started_at = ago(90);
    rig.run(overtaken, None);
    assert_eq!(server.take(), []);

    rig.run(scan(vec![host("web2", vec![])]), Some(&["web2"]));
    assert_eq!(
        only(&server)["hosts"][0]["window"]["ended_by"],
        "host-retired"
    );
}

#[test]
fn a_rebuilt_host_is_not_called_mended() {
    let server = Server::http();
    let rig = Rig::to("slack", &server);
    for (machine, minutes, finding) in [
        ("a", 20, stale("nginx", &[SITE])),
        ("b", 0, in_sync("nginx")),
    ] {
        let mut scan = scan(vec![host("web1", vec![finding])]);
        (scan.sweep.started_at, scan.hosts[0].scanned_at) = (ago(minutes), ago(minutes));
        scan.hosts[0].system = Some(Identity {
            machine: Some(machine.into()),
            booted_at: ago(minutes * 10 + 5),
            ..Identity::default()
        });
        rig.run(scan, Some(&["web1"]));
    }
    let [_, (_, resolved)] = server.take().try_into().unwrap();
    assert!(
        resolved.contains("not fixed: the host was rebuilt"),
        "{resolved}"
    );
}

#[test]
fn a_failed_unit_and_a_cleared_window_are_resolved_too() {
    let server = Server::http();
    let rig = Rig::to("webhook", &server);
    for _ in 0..2 {
        rig.scan(vec![host(
            "web1",
            vec![stale("nginx", &[SITE]), failed("sshd")],
        )]);
    }
    rig.scan(vec![host("web1", vec![in_sync("nginx"), in_sync("sshd")])]);
    let expected = [
        "[low] nginx is stale on web1",
        "[low] sshd has failed on web1",
        "[resolved] nginx is no longer stale on web1",
        "[resolved] sshd is no longer failed on web1",
    ];
    assert_eq!(server.take_titles(), expected);
}

#[test]
fn grace_and_waivers_hold_an_alert_back_until_they_end() {
    let server = Server::http();
    let mut rig = Rig::to("webhook", &server);
    for minutes in [180, 90] {
        rig.settings.grace = chrono::TimeDelta::minutes(minutes);
        rig.scan(vec![edited("web1")]);
    }
    rig.settings.grace = chrono::TimeDelta::minutes(30);
    let file = rig.folder.path().join("waivers.yml");
    let waiver = "- {hosts: web, probe: nginx, reason: r, owner: o, expires: 2026-08-11}";
    std::fs::write(&file, waiver).unwrap();
    rig.settings.waivers = Some(file.clone());
    rig.scan(vec![edited("web1")]);
    assert_eq!(server.take(), []);

    std::fs::write(&file, waiver.replace("08-11", "08-10")).unwrap();
    rig.scan(vec![edited("web1")]);
    assert_eq!(only(&server)["event"], "new");
}

#[test]
fn each_destination_hears_of_its_own_hosts() {
    let [web, rest, all] = [(); 3].map(|()| Server::http());
    let to_web = json!({"type": "webhook", "url": web.url(), "owners": "web"});
    let rig = Rig::new(json!({
        "web": to_web,
        "rest": {"type": "webhook", "url": rest.url(), "unclaimed": true},
        "all": {"type": "webhook", "url": all.url()},
    }));
    let names = ["broken1", "db1", "shared1", "stray1", "web1"];
    let warnings = rig.scan(names.map(edited).into());
    assert_eq!(
        warnings,
        "`owner` of broken1 counts as not set: `team` is undefined"
    );
    assert_eq!(hosts_of(&only(&web)), ["shared1", "web1"]);
    assert_eq!(hosts_of(&only(&rest)), ["broken1", "db1", "stray1"]);
    assert_eq!(hosts_of(&only(&all)), names);

    let warnings = Rig::new(json!({"web": to_web})).scan(vec![edited("db1"), edited("stray1")]);
    assert!(warnings.starts_with("no destination takes the alerts of db1 and 1 more"));
}

#[test]
fn a_threshold_passes_what_is_severe_or_of_unknown_content() {
    let server = Server::http();
    let rig = Rig::new(json!({"p": {"type": "webhook", "url": server.url(), "alert_on": "high"}}));
    let sshd =
        |name, severity, what| host(name, vec![exposing(stale("sshd", &[name]), severity, what)]);
    rig.scan(vec![
        edited("web1"),
        sshd("known1", Severity::Medium, Some("Banner")),
        sshd("unknown1", Severity::Medium, None),
        sshd("severe1", Severity::High, Some("PasswordAuthentication")),
    ]);
    let expected = [
        "[high] sshd is stale on severe1",
        "[medium] sshd is stale on unknown1",
    ];
    assert_eq!(server.take_titles(), expected);
}

#[test]
fn a_test_alert_goes_to_each_destination_and_is_not_kept() {
    use crate::settings::{confgap, run};
    let (hook, slack, smtp) = (Server::http(), Server::http(), Server::smtp());
    let home = tempfile::tempdir().unwrap();
    let test = || run(confgap(home.path()).args(["config", "--test-alerts"]));
    assert!(test().2.contains("no destination"));
    let settings = json!({"alerts": {"destinations": {
        "hook": {"type": "webhook", "url": hook.url(), "owners": "web"},
        "mail": {
            "type": "mail", "server": "127.0.0.1", "port": smtp.port, "tls": "none",
            "from": "confgap@example.org", "to": "ops@example.org",
        },
        "slack": {"type": "slack", "url": slack.url()},
    }}});
    std::fs::write(home.path().join("work/confgap.yml"), settings.to_string()).unwrap();
    assert_eq!(
        test(),
        (
            0,
            "hook: sent\nmail: sent\nslack: sent\n".into(),
            String::new()
        )
    );
    assert_eq!(only(&hook)["event"], "test");
    for server in [&slack, &smtp] {
        let [(_, body)] = server.take().try_into().unwrap();
        assert!(
            body.contains("[test] confgap can send alerts here"),
            "{body}"
        );
    }

    hook.answer(&["403 Forbidden"]);
    let (code, out, err) = test();
    assert!(
        code == 1 && out.starts_with("hook: not sent: it answered 403"),
        "{out}"
    );
    assert!(out.ends_with("slack: sent\n") && !format!("{out}{err}").contains("SECRET"));
    assert!(!home.path().join(".local").exists());
}
