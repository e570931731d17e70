//! A config full of secrets, markup, terminal escapes and formulas.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use super::*;

/// Every secret holds this, and is otherwise as plain as a weak password.
const SECRET: &str = "hunter";
const MARKUP: &str = "<img src=x onerror=alert(1)>";

const CONFIG: &str = r#"
configure() {
  cert "$1" /etc/nginx/tls/site
  write /etc/nginx/conf.d/site.conf "
# password: huntercomment$1
map \$http_x_api_key \$client {
  huntermap$1 partner;
}
server {
  listen 8080;
  listen 8443 ssl;
  ssl_certificate /etc/nginx/tls/site.crt;
  ssl_certificate_key /etc/nginx/tls/site.key;
  set \$api_token hunterset$1;
  proxy_set_header Authorization 'Basic hunterbasic$1';
  proxy_set_header X-Api-Key
    hunterwrapped$1;
  fastcgi_param DB_PASSWORD hunterparam$1;
  fastcgi_param DATABASE_URL postgres://app:hunterurl$1@db/app;
  if (\$http_authorization != 'Bearer hunterif$1') { return 403; }
  location /s/ { secure_link_secret hunterlink$1; }
  location /q/ { return 302 /next?access_token=hunterquery$1; }
  ssl_ecdh_curve $3;
  add_header X-Markup '</script><img src=x onerror=alert(1)> <!channel> $1';
  add_header X-Escape '"$'\e[2J\e]0;owned\a\xc2\x9b\xe2\x80\xae'" $1';
  add_header X-Formula '
=HYPERLINK(1)$1';
}"
  write "/etc/nginx/conf.d/=cmd|<img src=x onerror=alert(1)>"$'\e[2J'"\$(touch owned).conf" "gzip_min_length $2;"
  write /etc/default/app "DB_PASSWORD=hunterenv$1
UNTELLING=hunterplain$1"
  write /etc/systemd/system/app.service "[Unit]
Description==HYPERLINK(1) <img src=x onerror=alert(1)> $1
[Service]
Environment=TOKEN=hunterunit$1
EnvironmentFile=/etc/default/app
ExecStart=/bin/sh -c 'while sleep 1000; do :; done' app --password hunterarg$1 -phuntershort$1"
  write /etc/ssh/sshd_config.d/site.conf "SetEnv API_SECRET=huntersshd$1
VersionAddendum =1+1 <img src=x onerror=alert(1)> $1"
}
"#;

const SETTINGS: &str = "alerts:
  destinations:
    slack: {type: slack, url: 'http://127.0.0.1:8025/slack'}
    hook: {type: webhook, url: 'http://127.0.0.1:8025/webhook', token: hunterhook}
    mail: {type: mail, from: a@example.org, to: b@example.org, server: 127.0.0.1, port: 2525, tls: none}
";

/// What is wrong with one output, in words.
fn faults(name: &str, text: &str, secrets: &[String]) -> Vec<String> {
    let mut found = Vec::new();
    let mut note = |what: &str, at: usize| {
        let near =
            text.floor_char_boundary(at.saturating_sub(60))..text.floor_char_boundary(at + 60);
        found.push(format!("{name} has {what}: {:?}", &text[near]));
    };
    for secret in secrets {
        text.match_indices(secret)
            .for_each(|(at, _)| note("a secret", at));
    }
    let format = name.rsplit(' ').next().unwrap();
    if format == "stored" {
        return found;
    }
    let obeyed = |c: char| (c.is_control() && !"\n\r\t".contains(c)) || c == '\u{202e}';
    text.match_indices(obeyed)
        .for_each(|(at, _)| note("a control character", at));
    for (at, _) in text.match_indices(MARKUP) {
        let (before, line) = (&text[..at], text[..at].rsplit('\n').next().unwrap());
        let fences = before.lines().filter(|l| l.trim_start().starts_with("```"));
        let is_code = fences.count() % 2 == 1 || line.matches('`').count() % 2 == 1;
        if ["html", "junit"].contains(&format) || (format == "markdown" && !is_code) {
            note("markup", at);
        }
    }
    if format == "csv" {
        for row in csv::Reader::from_reader(text.as_bytes()).records() {
            let row = row.unwrap();
            let formulas = row
                .iter()
                .filter(|cell| cell.starts_with(['=', '+', '-', '@']));
            found.extend(formulas.map(|cell| format!("{name} has a formula: {cell}")));
        }
    }
    found
}

#[test]
#[ignore = "needs the lab"]
fn a_hostile_config_leaks_and_executes_nothing() {
    let lab = Lab::up(&["web1"]);
    fs::write(lab.home().join("confgap.yml"), SETTINGS).unwrap();
    let mut sink = lab.command("python3");
    sink.args(["-c", include_str!("sink.py")])
        .stderr(Stdio::null());
    let mut sink = sink
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let mut alerts = BufReader::new(sink.stdout.take().unwrap()).lines();
    assert_eq!(alerts.next().unwrap().unwrap(), "ready");

    let mut secrets = vec![SECRET.to_owned()];
    let mut outputs: BTreeMap<String, String> = BTreeMap::new();
    let apply = "systemctl daemon-reload; systemctl restart nginx app ssh; pause";
    let broken = "append /etc/nginx/conf.d/site.conf 'server { set $password two hunterbroken; }'
        fails systemctl reload nginx";
    for (step, script, code) in [
        ("clean", format!("configure one 10 prime256v1; {apply}"), 0),
        ("edited", "configure two 20 secp384r1".into(), 2),
        ("refused", broken.into(), 2),
        ("mended", format!("configure two 20 secp384r1; {apply}"), 0),
    ] {
        let key = lab.play(
            "web1",
            &format!("{CONFIG}\n{script}\nsed -n 3p /etc/nginx/tls/site.key"),
        );
        secrets.push(key.trim()[..20].to_owned());
        let mut command = scan(&lab);
        command.args([
            "-vv",
            "-e",
            "ansible_become_password=hunterbecome",
            "--record",
            step,
        ]);
        for (what, mut command) in [("scan", command), ("report", report(&lab))] {
            let (found, texts) = every_format(&lab, &mut command);
            assert_eq!(found, code, "{step} {what}: {}", texts["table"]);
            outputs.extend(
                texts
                    .into_iter()
                    .map(|(name, text)| (format!("{step} {what} {name}"), text)),
            );
        }
        let mut keep = |name: &str, bytes: &[u8]| {
            outputs.insert(
                format!("{step} {name}"),
                String::from_utf8_lossy(bytes).into_owned(),
            );
        };
        let run = |args: [&str; 2]| lab.confgap().args(args).output().unwrap().stdout;
        keep("explain", &run(["explain", "web1"]));
        keep("export stored", &run(["history", "export"]));
        for folder in [step, ".local/share/confgap"] {
            for file in fs::read_dir(lab.home().join(folder)).unwrap() {
                let path = file.unwrap().path();
                keep(
                    &format!("{} stored", path.file_name().unwrap().display()),
                    &fs::read(&path).unwrap(),
                );
            }
        }
    }
    drop(sink.stdin.take());
    for line in alerts {
        let [channel, text]: [String; 2] = serde_json::from_str(&line.unwrap()).unwrap();
        *outputs.entry(format!("alert {channel}")).or_default() += &text;
    }
    sink.wait().unwrap();

    // The text did get there, so its secrets had their chance.
    for (name, wanted) in [
        ("edited explain", "proxy_set_header <redacted:"),
        ("edited explain", "\\u{1b}]0;owned"),
        ("edited explain", "app.service"),
        ("edited explain", "VersionAddendum"),
        ("refused scan json", "invalid number of arguments"),
        ("mended history.db stored", "DB_PASSWORD"),
        ("mended report html", "onerror"),
        ("mended report markdown", "onerror"),
        ("mended report csv", "=cmd|"),
        ("alert slack", "onerror"),
        ("alert webhook", "onerror"),
        ("alert mail", "onerror"),
    ] {
        assert!(
            outputs[name].contains(wanted),
            "{name} lacks {wanted}:\n{}",
            outputs[name]
        );
    }
    let found = outputs
        .iter()
        .flat_map(|(name, text)| faults(name, text, &secrets));
    assert_eq!(Vec::from_iter(found).join("\n"), "");
    assert_eq!(lab.play("web1", "find / /tmp /run -xdev -name owned"), "");
    assert!(!lab.home().join("owned").exists());
}
