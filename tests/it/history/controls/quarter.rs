//! A quarter's history, and its control matrix in Chromium. The history, the pages and the
//! screenshots stay in `target/tmp/formats/controls`.

use std::fs;

use confgap::report::{self, Document, Format, Options};
use confgap::settings::Settings;

use super::*;

const SETTINGS: &str = "\
history: history.db
fleet: prod
profiles:
  all: [sshd-hardened, sysctl-hardened, nginx-hardened, postgresql-hardened]
expect:
  all:
    sshd.maxauthtries:
      max: 3
      title: A connection gets few attempts to log in
      severity: high
      controls: [PCI DSS 8.3.4, SOC 2 CC6.1]
";
const HOSTS: &str = "app1 app2 app3 bastion db1 db2 web1 web2 web3 web4 web5 web6";

/// The hour of the scan on this day, where 1 October 2025 is day 1.
fn night(day: i32) -> f64 {
    f64::from((50 + day) * 24 + 2)
}

fn a_value_that_meets(conditions: &[Condition]) -> &str {
    match conditions.last().unwrap() {
        Condition::Equals(value) | Condition::Min(value) | Condition::Max(value) => value,
        Condition::OneOf(values) => &values[0],
        Condition::Excludes(items) => match &*items[0] {
            "SSLv2" => "TLSv1.2 TLSv1.3",
            "*-cbc*" => "chacha20-poly1305@openssh.com,aes256-gcm@openssh.com,aes256-ctr",
            "hmac-md5*" => "hmac-sha2-512-etm@openssh.com,hmac-sha2-256-etm@openssh.com",
            _ => "sntrup761x25519-sha512@openssh.com,curve25519-sha256",
        },
        _ => "on",
    }
}

/// web3 allows root logins for eight days, the bastion has a waiver for X11, db2 is down for three
/// days, app2 is reloaded once, and the limit on attempts is lowered on day 62.
fn report_of(name: &str, day: i32, expectations: &[Expectation]) -> HostReport {
    let controls = controls_for(expectations, name);
    if name == "db2" && (45..48).contains(&day) {
        return HostReport {
            controls,
            ..down(name)
        };
    }
    let reloads: &[i32] = match name {
        "web3" => &[20, 28],
        "app2" => &[70],
        _ => &[],
    };
    let reload = reloads.iter().rfind(|&&at| at <= day);
    let sshd = loaded("sshd", reload.map_or(-100., |&at| night(at) - 12.));
    let mut services = vec![sshd, clean("sysctl")];
    services.extend(name.starts_with("web").then(|| clean("nginx")));
    services.extend(name.starts_with("db").then(|| clean("postgresql")));
    let mut findings = services.clone();
    for it in expectations {
        let Some(service) = services.iter().find(|service| service.probe == it.probe) else {
            continue;
        };
        let is_attempts = it.key == "maxauthtries";
        if is_attempts && it.control.profile.is_some() == (day >= 62) {
            continue;
        }
        let value = a_value_that_meets(&it.conditions);
        let finding = met(service, &it.key, if is_attempts { "3" } else { value });
        let finding = changed(finding, |checked| {
            let conditions = it.conditions.iter().map(Condition::to_string);
            checked.expected = Vec::from_iter(conditions).join(" and ");
            (checked.control, checked.sampled) = (it.control.clone(), it.probe == "sysctl");
            if ["sysctl", "postgresql"].contains(&&*it.probe) || value.contains('@') {
                checked.source = Some(ValueSource::Live);
            }
        });
        findings.push(match (name, &*it.key) {
            ("web3", ROOT) if (20..28).contains(&day) => missed(finding, "yes"),
            ("bastion", "x11forwarding") => waived(missed(finding, "yes"), night(120)),
            _ => finding,
        });
    }
    HostReport {
        controls,
        ..host(name, findings)
    }
}

/// The record with each host repeated under other names.
fn enlarged(mut record: Record, copies: usize) -> Record {
    let name = |host: &str, copy: usize| format!("{host}-{copy:03}.example.com").into();
    let hosts = std::mem::take(&mut record.hosts);
    for copy in 0..copies {
        record.hosts.extend(hosts.iter().map(|host| HostRecord {
            host: name(&host.host, copy),
            ..host.clone()
        }));
    }
    for control in record.controls.iter_mut().flatten() {
        let (hosts, mut all) = (control.hosts.load(), Vec::new());
        for copy in 0..copies {
            all.extend(hosts.iter().map(|host| HostControl {
                host: name(&host.host, copy),
                ..host.clone()
            }));
        }
        control.hosts = confgap::model::LazyList::InMemory(all);
    }
    (record.windows, record.incidents) = Default::default();
    record
}

#[test]
#[ignore = "needs Chromium"]
fn a_quarter_of_controls_can_be_read_and_printed() {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("formats/controls");
    let _ = fs::remove_dir_all(&folder);
    fs::create_dir_all(&folder).unwrap();
    let path = folder.join("confgap.yml");
    fs::write(&path, SETTINGS).unwrap();
    let settings = Settings::parse(SETTINGS, &path).unwrap();
    let mut expectations = [settings.profiles, settings.expect].concat();
    expectations.iter_mut().for_each(|it| it.hosts = None);
    let history = History::with_key(&folder.join("history.db"), None).unwrap();
    for day in 0..=93 {
        let hosts = HOSTS.split(' ');
        let reports = Vec::from_iter(hosts.map(|name| report_of(name, day, &expectations)));
        let probes = ["nginx", "postgresql", "sshd", "sysctl"];
        pass(night(day), reports)
            .probes(&probes)
            .store(&history, None);
    }
    drop(history);

    let line = "report --config confgap.yml --controls --since 2025-10 --until 2025-12 \
                --format json --output html=quarter.html";
    let mut command = Home::with_a_file().command(env!("CARGO_BIN_EXE_confgap"));
    let ran = Ran::of(command.current_dir(&folder).args(line.split_whitespace()));
    assert_eq!(ran.code, 2, "{}", ran.err);
    let record: Record = serde_json::from_str(&ran.out).unwrap();
    for (name, copies) in [("large.html", 42), ("huge.html", 90)] {
        let (record, mut html) = (enlarged(record.clone(), copies), Vec::new());
        let document = Document::of_record(&record);
        report::write(&mut html, Format::Html, &document, &Options::default()).unwrap();
        fs::write(folder.join(name), html).unwrap();
    }
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/formats/controls.py");
    let mut python = Command::new("python3");
    assert!(
        python
            .args(["-B", script])
            .arg(&folder)
            .status()
            .unwrap()
            .success()
    );
}
