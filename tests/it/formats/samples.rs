//! Scans and records to render.

use chrono::TimeDelta;
use confgap::history::{Query, select_from};
use confgap::model::*;
use confgap::spool::{HostSpool, SpooledScan};
use serde_json::Value;

/// Markup, links, terminal escapes and quotes, each of which must stay text.
pub const PAYLOAD: &str = "</script><img src=x onerror=alert(1)>]]>\"'&\u{1b}]0;x\u{7}\u{9b}2J\u{202e}\u{ffff}\0\
    \r\n# [a](http://x.invalid) www.x.invalid @all `` \\| | {0} *b*;=1+1\n```\n<b>\\";

pub fn at(text: &str) -> Time {
    serde_json::from_value(format!("2026-{text}Z").into()).unwrap()
}

pub fn now() -> Time {
    at("09-03T08:00:00.250")
}

pub fn clean(probe: &str, unit: &str) -> Finding {
    Finding {
        unit: Some(unit.to_owned()),
        verdict: Verdict::InSync,
        started_at: Some(at("08-02T04:10:07.120")),
        loaded_at: Some(at("08-02T04:10:07.120")),
        ..Finding::unknown(probe, unit)
    }
}

fn window(id: &str, path: &str, earliest_start: Time, start: Time) -> Window {
    Window {
        id: id.to_owned(),
        earliest_start,
        start,
        earliest_end: None,
        end: None,
        ended_by: None,
        paths: vec![path.to_owned()],
    }
}

fn closed(id: &str, path: &str, start: Time, end: Time) -> Window {
    Window {
        earliest_end: Some(end - TimeDelta::seconds(2)),
        end: Some(end),
        ended_by: Some(Ending::Reload),
        ..window(id, path, start - TimeDelta::hours(20), start)
    }
}

pub fn stale(probe: &str, unit: &str, path: &str, start: Time) -> Finding {
    let clean = clean(probe, unit);
    let loaded = at("08-02T04:10:07.120");
    Finding {
        verdict: Verdict::Stale,
        remedy: Remedy::Reload,
        command: Some(format!("systemctl reload {unit}")),
        severity: Some(Severity::Low),
        window: Some(window(
            &format!("{:012x}", start.millis()),
            path,
            loaded.max(start - TimeDelta::days(3)),
            start,
        )),
        changes: vec![Change {
            path: path.to_owned(),
            container_path: None,
            kind: ChangeKind::Modified,
            at: start,
            ctime_only: false,
            digest: Some("5d41402abc4b2a76".to_owned()),
            diff: None,
        }],
        evidence: vec![
            Evidence {
                text: format!("{path} was modified"),
                at: Some(start),
            },
            Evidence {
                text: format!(
                    "it changed {} after the last load",
                    span_text(start - loaded)
                ),
                at: None,
            },
        ],
        runbook: Some(Runbook {
            config_mtime: Some(start),
            config_path: Some(path.to_owned()),
            service_start: Some(loaded),
            dump: Some(format!("{probe} -T accepts the config on disk")),
        }),
        ..clean
    }
}

pub fn host(name: &str, status: Status, services: Vec<Finding>) -> HostReport {
    let unreached = HostReport::failure(
        name,
        &["prod".to_owned()],
        Failure::new(Stage::Connect, ""),
        now(),
    );
    HostReport {
        status,
        error: None,
        clock_offset_ms: Some(12),
        services,
        ..unreached
    }
}

pub fn scan(hosts: Vec<HostReport>) -> Scan {
    let probe = |name: &str| ProbeVersion {
        name: name.to_owned(),
        digest: "9f86d081".to_owned(),
    };
    let sweep = Sweep {
        id: "s1".to_owned(),
        version: "1.2.3".to_owned(),
        operator: "ops@control".to_owned(),
        started_at: now() - TimeDelta::seconds(2),
        finished_at: now() + TimeDelta::seconds(1),
        inventory: vec!["prod.ini".to_owned()],
        inventory_digest: Some("2c26b46b".to_owned()),
        probes: ["nginx", "sshd", "systemd-unit"].map(probe).into(),
        ..Sweep::default()
    };
    Scan {
        schema: SCHEMA,
        sweep,
        hosts,
    }
}

pub const SITE: &str = "/etc/nginx/conf.d/site.conf";

pub fn stale_nginx(late: i64) -> Finding {
    stale(
        "nginx",
        "nginx.service",
        SITE,
        at("08-25T14:02:11.500") + TimeDelta::seconds(late),
    )
}

fn exposed_sshd() -> Finding {
    let mut sshd = stale(
        "sshd",
        "ssh.service",
        "/etc/ssh/sshd_config",
        at("08-11T09:31:44.502"),
    );
    let difference = Difference {
        key: "PasswordAuthentication".to_owned(),
        running: Some("yes".to_owned()),
        disk: Some("no".to_owned()),
    };
    sshd.changes[0].diff = Some("--- loaded\n+++ on disk\n@@ -1,2 +1,2 @@\n Port 22\n-PasswordAuthentication yes\n+PasswordAuthentication no\n".to_owned());
    Finding {
        confidence: Confidence::Confirmed,
        severity: Some(Severity::High),
        security: Some(Exposure {
            exposed: vec![difference.to_string()],
            content_known: true,
        }),
        differences: vec![difference],
        ..sshd
    }
}

fn unreachable(name: &str, address: &str) -> HostReport {
    let setting = |name: &str, value: &str, origin: &str| UsedSetting {
        name: name.to_owned(),
        value: value.to_owned(),
        origin: origin.to_owned(),
    };
    let failure = Failure {
        settings: vec![
            setting("host", address, "prod.ini"),
            setting("port", "2222", "group_vars/edge.yml"),
        ],
        ..Failure::new(Stage::Connect, "connection refused")
            .hint("check that sshd listens on that port")
    };
    HostReport::failure(name, &[], failure, now())
}

/// One of everything that a scan can say.
pub fn mixed() -> Scan {
    let waiver = |hosts: &str, expires| Waiver {
        hosts: hosts.to_owned(),
        probe: Some("systemd-unit".to_owned()),
        instance: None,
        paths: Vec::new(),
        reason: "restart booked in CHG-1042".to_owned(),
        owner: "payments".to_owned(),
        settings: Vec::new(),
        approved_by: None,
        ticket: None,
        expires: at(expires),
    };
    let (in_force, expired) = (
        waiver("app1", "09-30T23:59:59"),
        waiver("old*", "07-31T23:59:59"),
    );
    let (nginx, sshd) = (
        || clean("nginx", "nginx.service"),
        || clean("sshd", "ssh.service"),
    );
    let mended = Finding {
        closed_windows: vec![closed(
            "c105ed000001",
            SITE,
            at("08-14T11:02:13"),
            at("08-19T16:40:07.120"),
        )],
        ..nginx()
    };
    let waived = Finding {
        remedy: Remedy::Restart,
        command: Some("systemctl restart pay.service".to_owned()),
        waiver: Some(in_force.clone()),
        ..stale(
            "systemd-unit",
            "pay.service",
            "/etc/default/pay",
            at("08-30T17:20:00"),
        )
    };
    let library = Finding {
        kind: Kind::Library,
        remedy: Remedy::Restart,
        ..stale(
            "libraries",
            "cron.service",
            "/usr/lib/libssl.so.3",
            at("09-01T06:25:00"),
        )
    };
    let failed = Finding {
        verdict: Verdict::NotRunning,
        failed: true,
        remedy: Remedy::FixConfig,
        severity: Some(Severity::Low),
        evidence: vec![Evidence {
            text: "nginx: [emerg] unknown directive \"lisen\"".to_owned(),
            at: Some(at("09-02T22:15:09")),
        }],
        ..nginx()
    };
    let unread = Finding {
        verdict: Verdict::Unknown,
        gaps: vec![Gap::privilege("/etc/ssh/sshd_config cannot be read")],
        ..sshd()
    };
    let warned = Finding {
        warnings: vec!["a restart would fail: port 8443 is taken".to_owned()],
        ..nginx()
    };
    let mut scan = scan(vec![
        host("web1", Status::Stale, vec![stale_nginx(0), sshd()]),
        host("web2", Status::Stale, vec![stale_nginx(4), exposed_sshd()]),
        host("web3", Status::InSync, vec![mended, sshd()]),
        host("web4", Status::Failed, vec![failed, sshd()]),
        HostReport {
            notes: vec!["the journal is not kept".to_owned()],
            ..host("web5", Status::InSync, vec![warned, sshd()])
        },
        host("app1", Status::Stale, vec![waived, sshd()]),
        host("app2", Status::InSync, vec![library, sshd()]),
        host("db1", Status::Unknown, vec![unread]),
        unreachable("edge1", "192.0.2.1"),
        unreachable("edge2", "192.0.2.2"),
        HostReport::failure(
            "win1",
            &[],
            Failure::new(Stage::Skipped, "it is reached by winrm"),
            now(),
        ),
    ]);
    scan.sweep.waivers = Waivers {
        in_force: vec![in_force],
        expired: vec![expired],
        unused: Vec::new(),
    };
    scan
}

/// The scan with `PAYLOAD` in every text that comes from a host, an inventory or a user.
pub fn hostile() -> Scan {
    const WORDS: [&str; 9] = [
        "status",
        "kind",
        "verdict",
        "confidence",
        "remedy",
        "severity",
        "stage",
        "ended_by",
        "version",
    ];
    fn poison(value: &mut Value) {
        match value {
            Value::String(text) if !text.starts_with("2026-") => {
                *text = format!("=cmd|{text}{PAYLOAD}")
            }
            Value::Array(items) => items.iter_mut().for_each(poison),
            Value::Object(map) => map
                .iter_mut()
                .filter(|(key, _)| !WORDS.contains(&key.as_str()))
                .for_each(|(_, value)| poison(value)),
            _ => {}
        }
    }
    let mut value = serde_json::to_value(mixed()).unwrap();
    poison(&mut value);
    serde_json::from_value(value).unwrap()
}

/// Hosts that share a weekly rollout. Every tenth has not loaded the last one.
pub fn fleet(hosts: i64, rollouts: i64) -> Scan {
    let hosts = (0..hosts).map(|n| {
        let mut nginx = if n % 10 == 0 {
            stale_nginx(n)
        } else {
            clean("nginx", "nginx.service")
        };
        let earlier = (1..=rollouts).map(|week| {
            let start = at("08-25T14:00:00") - TimeDelta::weeks(week) + TimeDelta::seconds(n);
            closed(
                &format!("{week:012x}"),
                SITE,
                start,
                start + TimeDelta::hours(1 + (n * week) % 90),
            )
        });
        nginx.closed_windows = earlier.rev().collect();
        let status = if n % 10 == 0 {
            Status::Stale
        } else {
            Status::InSync
        };
        host(&format!("web{n:04}.example.com"), status, vec![nginx])
    });
    scan(hosts.collect())
}

/// Holds this many of the scan's reports in memory, and the others in a file.
pub fn spooled(scan: &Scan, in_memory: usize) -> SpooledScan {
    let mut hosts = HostSpool::holding(in_memory);
    scan.hosts.iter().for_each(|host| hosts.push(host));
    let sweep = scan.sweep.clone();
    SpooledScan { sweep, hosts }
}

pub fn record_of(scan: &Scan) -> Record {
    select_from(&spooled(scan, usize::MAX), &Query::default()).unwrap()
}

/// What a month of history that ended in `scan` would answer.
pub fn month_of(scan: &Scan) -> Record {
    let mut record = record_of(scan);
    let from = at("08-04T08:00:00");
    record.version = scan.sweep.version.clone();
    record.source.history = Some("/var/lib/confgap/history.db".to_owned());
    record.period.from = from;
    record.sweeps.insert(
        0,
        Sweep {
            started_at: from,
            ..scan.sweep.clone()
        },
    );
    for host in &mut record.hosts {
        host.observed
            .iter_mut()
            .for_each(|period| period.from = from);
        host.unobserved
            .iter_mut()
            .for_each(|stretch| stretch.from = at("08-29T08:00:00"));
    }
    if let Some(host) = record.hosts.get_mut(4) {
        host.unobserved.push(Unobserved {
            from: at("08-08T02:00:00"),
            to: at("08-10T09:00:00"),
            ongoing: false,
            probe: None,
            cause: UnobservedReason::NotScanned,
            reason: "no scan covered it".into(),
        });
    }
    record
}
