//! `confgap scan` of a real host, with alerts to a real Postfix and to nginx over HTTPS.

use std::fs;

use serde_json::{Value, json};

use crate::lab::{Lab, Scan};

#[test]
#[ignore = "needs the lab"]
fn an_edit_is_waived_then_announced_then_resolved() {
    let lab = Lab::up(&["web"]);
    let (address, home) = (lab.address("web"), lab.home());
    lab.play(
        "web",
        &format!("address={address}\n{}", include_str!("servers.sh")),
    );
    fs::write(
        home.join("ca.pem"),
        lab.play("web", "cat /etc/ssl/alerts.crt"),
    )
    .unwrap();
    let mail = |port: u16| {
        json!({
            "type": "mail", "server": address, "port": port, "ca_file": "ca.pem",
            "user": "confgap", "password_env": "PASSWORD",
            "from": "confgap@lab.test", "to": "ops@lab.test",
        })
    };
    let settings = json!({"history": "history.db", "alerts": {"destinations": {
        "starttls": mail(587),
        "implicit": mail(465),
        "hook": {"type": "webhook", "url_env": "HOOK", "ca_file": "ca.pem"},
        "untrusted": {"type": "webhook", "url_env": "HOOK"},
    }}});
    fs::write(home.join("confgap.yml"), settings.to_string()).unwrap();
    let waiver =
        "- {hosts: lab, path: /etc/nginx/conf.d/, reason: r, owner: o, expires: 2999-01-01}";
    fs::write(home.join("waivers.yml"), waiver).unwrap();

    let scan = |password: &str, args: &[&str]| {
        let mut command = lab.confgap();
        command.args(["-vv", "scan", "--probe", "nginx", "--format", "json", "-i"]);
        command.arg(lab.inventory()).args(args);
        command.env("NO_PROXY", &address).env("PASSWORD", password);
        command.env("HOOK", format!("https://{address}:8443/SECRET-hook"));
        let scan = Scan::from_output(&command.output().unwrap());
        assert!(!format!("{scan:?}").contains("SECRET"), "{scan:?}");
        scan
    };
    let posts = || -> Vec<Value> {
        let log = lab.play("web", "cat /var/log/hook.log");
        log.lines()
            .map(|line| serde_json::from_str(line).unwrap())
            .collect()
    };

    let clean = scan("SECRET-mail", &["--waivers", "waivers.yml"]);
    assert_eq!(clean.code, 0, "{clean:?}");
    assert_eq!(
        clean.report["sweep"]["waivers"]["in_force"][0]["owner"],
        "o"
    );

    lab.play("web", "site two");
    let waived = scan("SECRET-mail", &["--waivers", "waivers.yml"]);
    let finding = waived.service("web", "nginx");
    assert_eq!(
        (waived.code, &finding["waiver"]["reason"]),
        (0, &json!("r"))
    );
    let young = scan("SECRET-mail", &["--grace", "1h"]);
    assert_eq!(
        (young.code, &young.service("web", "nginx")["in_grace"]),
        (0, &json!(true))
    );
    assert_eq!(scan("SECRET-mail", &["--no-alerts"]).code, 2);
    let report = |args: &[&str]| {
        let output = lab.confgap().arg("report").args(args).output();
        output.unwrap().status.code().unwrap()
    };
    assert_eq!((report(&[]), report(&["--waivers", "waivers.yml"])), (2, 0));
    assert_eq!(posts().len(), 0);

    let refused = scan("SECRET-wrong", &[]);
    assert_eq!(refused.code, 2);
    for (name, cause) in [
        ("starttls", "535"),
        ("implicit", "535"),
        ("untrusted", "certificate"),
    ] {
        let is_warning =
            |line: &str| line.contains(&format!("{name}: 1 not")) && line.contains(cause);
        assert!(refused.stderr.lines().any(is_warning), "{}", refused.stderr);
    }

    lab.play(
        "web",
        "pause; systemctl reload nginx; soon serves two; pause",
    );
    let mended = scan("SECRET-mail", &[]);
    assert_eq!(mended.code, 0, "{mended:?}");
    let [new, resolved] = posts().try_into().unwrap();
    assert_eq!(new["hosts"][0]["window"]["id"], finding["window"]["id"]);
    let closed = &mended.service("web", "nginx")["closed_windows"][0];
    for field in [
        "id",
        "earliest_start",
        "start",
        "earliest_end",
        "end",
        "ended_by",
    ] {
        assert_eq!(
            resolved["hosts"][0]["window"][field], closed[field],
            "{field}"
        );
    }

    let mailbox = lab.play(
        "web",
        "all() { [ \"$(grep -c ^Subject: /var/mail/ops)\" = 4 ]; }; soon all; cat /var/mail/ops",
    );
    for subject in [
        "] nginx is stale on web",
        "[resolved] nginx is no longer stale on web",
    ] {
        let has_it =
            |line: &&str| line.starts_with("Subject: confgap: ") && line.ends_with(subject);
        assert_eq!(mailbox.lines().filter(has_it).count(), 2, "{mailbox}");
    }
    assert_eq!(mailbox.matches("with ESMTPSA").count(), 4, "{mailbox}");
    let history = fs::read(home.join("history.db")).unwrap();
    assert!(!String::from_utf8_lossy(&history).contains("SECRET"));
}
