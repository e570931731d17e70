//! `confgap.yml` and `confgap config`.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;

use chrono::TimeDelta;
use confgap::settings::{self, Channel, Settings, TEMPLATE};

/// confgap in `home/work`, with none of the caller's environment.
pub fn confgap(home: &Path) -> Command {
    fs::create_dir_all(home.join("work")).unwrap();
    let mut command = Command::new(env!("CARGO_BIN_EXE_confgap"));
    command.env_clear().env("HOME", home);
    command.current_dir(home.join("work"));
    command
}

/// The exit code, standard output and standard error.
pub fn run(command: &mut Command) -> (i32, String, String) {
    let output = command.output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    let code = output.status.code().unwrap();
    (code, text(output.stdout), text(output.stderr))
}

fn parse(text: &str) -> Settings {
    Settings::parse(text, Path::new("/etc/cg/confgap.yml")).unwrap()
}

fn uncommented() -> String {
    let lines = TEMPLATE.lines().filter_map(|line| line.strip_prefix("# "));
    lines.map(|line| format!("{line}\n")).collect()
}

#[test]
fn the_template_sets_nothing_until_it_is_uncommented() {
    let home = tempfile::tempdir().unwrap();
    let printed = run(confgap(home.path()).arg("config"));
    assert_eq!(printed, (0, TEMPLATE.to_owned(), String::new()));
    assert!(confgap::yaml::load(TEMPLATE).unwrap().is_null());

    let set = parse(&uncommented());
    assert_eq!(set.history.unwrap(), Path::new("/etc/cg/history.db"));
    assert_eq!(set.alerts.destinations.len(), 3);
}

#[test]
fn the_template_has_every_key_and_the_true_defaults() {
    let text = uncommented();
    let root = confgap::yaml::load(&text).unwrap();
    for key in settings::KEYS {
        assert!(root.get(key).is_some(), "{key}");
    }
    use settings::{ALERT_KEYS, DESTINATION_KEYS, MAIL_KEYS, SLACK_KEYS, WEBHOOK_KEYS};
    let nested = [
        ALERT_KEYS,
        DESTINATION_KEYS,
        MAIL_KEYS,
        SLACK_KEYS,
        WEBHOOK_KEYS,
    ];
    for key in nested.concat() {
        let is_shown = text.contains(&format!(" {key}:")) || text.contains(&format!("`{key}`"));
        assert!(is_shown, "{key}");
    }
    let (shown, default) = (parse(&text), Settings::default());
    assert_eq!(shown.fail_on, default.fail_on);
    assert_eq!(shown.grace, default.grace);
    assert_eq!(shown.alerts.owner_var, default.alerts.owner_var);
    let mail = |settings: Settings| match &settings.alerts.destinations[2].channel {
        Channel::Mail(mail) => (mail.tls, mail.port),
        _ => panic!("not mail"),
    };
    let without = text.replace("tls: starttls", "").replace("port: 587", "");
    assert_eq!(mail(shown), mail(parse(&without)));
}

#[test]
fn paths_start_at_the_file() {
    let set = parse("history: postgres://db/confgap\nprobe_dirs: [mine, /opt/p]\nwaivers: w.yml");
    assert_eq!(set.history.unwrap().to_str(), Some("postgres://db/confgap"));
    assert_eq!(set.probe_dirs, ["/etc/cg/mine", "/opt/p"].map(Path::new));
    assert_eq!(set.waivers.unwrap(), Path::new("/etc/cg/w.yml"));
}

#[test]
fn values_read_as_people_type_them() {
    for (text, minutes) in [
        ("0", 0),
        ("30m", 30),
        ("30M", 30),
        ("1h 30m", 90),
        ("2 hours", 120),
    ] {
        let grace = parse(&format!("grace: {text}")).grace;
        assert_eq!(grace, TimeDelta::minutes(minutes), "{text}");
    }
    for text in ["[high, library]", "library, HIGH"] {
        let fail_on = parse(&format!("fail_on: {text}")).fail_on;
        assert_eq!(fail_on.to_string(), "high,library");
    }
}

#[test]
fn the_first_place_that_has_a_file_wins() {
    let home = tempfile::tempdir().unwrap();
    let home = home.path();
    let write = |path: &str, fleet: &str| {
        fs::create_dir_all(home.join(path).parent().unwrap()).unwrap();
        fs::write(home.join(path), format!("\u{feff}fleet: {fleet}\r\n")).unwrap();
    };
    let check = || {
        let mut command = confgap(home);
        command.args(["config", "--check"]);
        command
    };
    let reads = |command: &mut Command, fleet: &str| {
        let (code, out, err) = run(command);
        assert!(
            code == 0 && out.contains(&format!("fleet: {fleet}\n")),
            "{out}{err}"
        );
        err
    };
    assert!(run(&mut check()).2.contains("no settings file was found"));
    write(".config/confgap/confgap.yml", "user");
    reads(&mut check(), "user");
    write("xdg/confgap/confgap.yaml", "xdg");
    reads(check().env("XDG_CONFIG_HOME", home.join("xdg")), "xdg");
    write("work/confgap.yml", "here");
    reads(&mut check(), "here");
    write("env.yml", "env");
    reads(check().env("CONFGAP_CONFIG", "../env.yml"), "env");
    write("flag.yml", "flag");
    let flag = ["--config", "../flag.yml"];
    reads(
        check().env("CONFGAP_CONFIG", "../env.yml").args(flag),
        "flag",
    );

    fs::set_permissions(home.join("work"), fs::Permissions::from_mode(0o1777)).unwrap();
    assert!(reads(&mut check(), "user").contains("anyone can write to this folder"));
    reads(check().args(["--config", "confgap.yml"]), "here");

    let (code, _, err) = run(check().env("CONFGAP_CONFIG", "absent.yml"));
    assert!(
        code == 1 && err.contains("absent.yml: cannot be read"),
        "{err}"
    );
}

#[test]
fn a_mistake_is_an_error_at_its_line_and_shows_no_secret() {
    let to = |body: &str| format!("alerts:\n  destinations:\n    x:\n      {body}");
    let mail = "type: mail\n      from: a@example.org\n      server: mx\n      to: b@example.org";
    for (text, expected) in [
        (
            "fleet: a\nfail-on: high".into(),
            "line 2: the key `fail-on` is not known",
        ),
        ("fleet: a\nfail-on: high".into(), "did you mean `fail_on`?"),
        (
            "grace: 1h\nfleet: a\ngrace: 2h".into(),
            "line 3: the key `grace` is given twice",
        ),
        (
            "grace: 30".into(),
            "line 1: `grace` is not valid: expected a duration with its unit",
        ),
        ("grace: 1:30".into(), "`grace` is not valid"),
        ("fail_on: [low, high]".into(), "expected one severity"),
        ("fleet: no".into(), "must be text, not a boolean"),
        ("- fleet".into(), "must be a mapping, not a list"),
        (
            to("type: teams"),
            "line 4: the destination `x` needs a `type`",
        ),
        (to("type: slack"), "`url` or `url_env` is missing"),
        (
            to("type: slack\n      url: hooks/SECRET"),
            "line 5: `url` is not valid",
        ),
        (
            to("type: slack\n      url_env: https://h/SECRET"),
            "name of an environment variable",
        ),
        (
            to("type: slack\n      to: SECRET"),
            "line 5: the key `to` is not known",
        ),
        (
            to("{type: slack, url:https://h/SECRET}"),
            "the key on this line is not known",
        ),
        (
            to("type: slack\n      url: \"https://h/SECRET"),
            "not valid YAML",
        ),
        (
            to(&format!("{mail}\n      password: SECRET")),
            "`user` goes together with",
        ),
        (
            to(&format!("{mail}\n      port: 70000")),
            "line 8: `port` is not valid",
        ),
        (
            to(&mail.replace("b@example.org", "\"b@example.org\\nBcc: c@x\"")),
            "line 7: `to` must",
        ),
        (
            to(&format!(
                "{mail}\n      user: u\n      password: SECRET\n      tls: none"
            )),
            "line 10: `tls` is none, which would send the password in clear",
        ),
    ] {
        let error = Settings::parse(&text, Path::new("confgap.yml")).err();
        let error = error.unwrap_or_else(|| panic!("accepted: {text}")).render();
        assert!(
            error.contains(expected) && !error.contains("SECRET"),
            "{text}\n{error}"
        );
    }
}
