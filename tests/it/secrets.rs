//! What a user's own probe shows and stores of its files, on a process of this machine.

use std::fs;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::thread::sleep;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::read::DeflateDecoder;
use serde_json::Value;
use tempfile::TempDir;

use crate::baselines::list;
use crate::faults::Running;
use crate::history::postgres;
use crate::settings::{confgap, run};

const FORMATS: &str = "table json jsonl hosts csv markdown html junit sarif ocsf prometheus";

/// Secrets that no name gives away. Each `%` stands for one.
const LEAKS: [(&str, &str); 5] = [
    (".env", "export STRIPE=%\nURL=x://u:a@%/b@db/c\n"),
    (
        "pod.yml",
        "env:\n- name: DB_PASSWORD\n  value: %\nx: &a %\npassword: *a\n",
    ),
    ("ldap.conf", "bindpw %\n"),
    ("snmpd.conf", "rocommunity %\n"),
    ("app.toml", "[db]\nurl = 'x://u:a@ %@db/c'\n"),
];

/// A running service whose config is the folder `etc`.
struct App {
    home: TempDir,
    url: Option<String>,
    seconds: String,
    _service: Running,
}

impl App {
    fn new(probe: &str, files: &[(&str, &str)]) -> Self {
        let home = tempfile::tempdir().unwrap();
        fs::create_dir_all(home.path().join("work/etc")).unwrap();
        fs::create_dir_all(home.path().join("work/probes")).unwrap();
        for (name, text) in files {
            let path = home.path().join("work/etc").join(name);
            fs::write(path, text.replace('%', "hunter-one")).unwrap();
        }
        sleep(Duration::from_millis(300));
        let seconds = format!("600.{}", rand::random::<u32>());
        let app = Self {
            _service: Running::start(Command::new("sleep").arg(&seconds)),
            url: postgres::place_if_asked(),
            seconds,
            home,
        };
        app.probe(probe);
        sleep(Duration::from_millis(300));
        app
    }

    fn path(&self, name: &str) -> PathBuf {
        self.home.path().join("work").join(name)
    }

    /// In `more`, `@` stands for the working folder.
    fn probe(&self, more: &str) {
        let text = format!(
            "name: app\nprocess: {{name: sleep, title: '^sleep {}$'}}\n\
             files: ['@/etc/*', '@/etc/.env*']\n{more}\n",
            self.seconds
        );
        let text = text.replace("@/", self.path("").to_str().unwrap());
        fs::write(self.path("probes/app.yml"), text).unwrap();
    }

    fn edit(&self, files: &[(&str, &str)]) {
        for (name, text) in files {
            let path = self.path("etc").join(name);
            fs::write(path, text.replace('%', "hunter-two")).unwrap();
        }
    }

    #[track_caller]
    fn ends(&self, code: i32, line: &str) -> String {
        let mut command = confgap(self.home.path());
        command.env("PATH", std::env::var_os("PATH").unwrap());
        command.env(
            "CONFGAP_HISTORY",
            self.url.as_deref().unwrap_or("history.db"),
        );
        command.env("CONFGAP_HISTORY_KEY", postgres::KEY);
        command.args(line.split(' '));
        if line.starts_with("scan") || line.starts_with("baseline save") {
            command.args(["--local", "--probe-dir=probes", "--probe=app"]);
        }
        let (ended, out, err) = run(&mut command);
        assert_eq!(ended, code, "{line}\n{out}{err}");
        out + &err
    }

    #[track_caller]
    fn finding(&self, code: i32) -> Value {
        let text = self.ends(code, "scan --format json");
        let mut values = serde_json::Deserializer::from_str(&text).into_iter::<Value>();
        values.next().unwrap().unwrap()["hosts"][0]["services"][0].take()
    }

    /// The history's rows and fact caches, and the bytes of its files and of the recordings.
    fn stored(&self) -> String {
        let mut all = String::new();
        for pattern in ["history.db*", "recording/**/*"] {
            for path in glob::glob(self.path(pattern).to_str().unwrap()).unwrap() {
                all += &String::from_utf8_lossy(&fs::read(path.unwrap()).unwrap_or_default());
            }
        }
        if self.url.is_none() {
            all += &fact_caches(&self.path("history.db"));
        }
        all + &self.ends(0, "history export")
    }
}

/// The text of the fact caches in a SQLite history, which stores them compressed.
pub fn fact_caches(history: &Path) -> String {
    let history = rusqlite::Connection::open(history).unwrap();
    let sql = "SELECT value FROM shelf WHERE name LIKE 'facts/%'";
    let mut query = history.prepare(sql).unwrap();
    let mut all = String::new();
    for row in query.query_map([], |row| row.get::<_, String>(0)).unwrap() {
        let text = row.unwrap();
        let body = BASE64_STANDARD.decode(text.rsplit_once(' ').unwrap().1);
        let body = body.unwrap();
        DeflateDecoder::new(&*body)
            .read_to_string(&mut all)
            .unwrap();
    }
    all
}

fn keys(finding: &Value) -> Vec<&str> {
    let differences = list(&finding["differences"]).iter();
    let mut keys = Vec::from_iter(differences.map(|d| d["key"].as_str().unwrap()));
    keys.sort_unstable();
    keys
}

#[track_caller]
fn assert_hidden(text: &str) {
    let line = text.lines().find(|line| line.contains("hunter"));
    assert_eq!(line, None);
}

#[test]
fn no_value_reaches_an_output_a_recording_a_baseline_or_the_history() {
    let validator = "dump: {command: [sh, -c, 'cat @/etc/ldap.conf; exit 1']}";
    let app = App::new(validator, &LEAKS);
    app.ends(0, "scan");
    // The scans of a rejected config are not cached.
    assert_hidden(&app.stored());
    app.ends(0, "baseline save");
    app.edit(&LEAKS);
    let finding = app.finding(2);
    assert_eq!(list(&finding["changes"]).len(), LEAKS.len());
    assert_eq!(
        keys(&finding),
        ["STRIPE", "URL", "db.url", "env.0.value", "password", "x"]
    );
    assert_eq!(finding["remedy"], "fix-config");
    for format in FORMATS.split(' ') {
        assert_hidden(&app.ends(2, &format!("scan --baseline --format {format}")));
    }
    assert_hidden(&app.ends(2, "scan --baseline --explain --record recording"));
    assert_hidden(&app.ends(2, "report --min-duration 0 --format json"));
    let stored = app.stored();
    assert!(stored.contains("STRIPE") && app.path("recording").exists());
    assert_hidden(&stored);
}

#[test]
fn a_validator_that_does_not_take_its_options_has_rejected_nothing() {
    let files = [("app.conf", "mode %\n")];
    let validator = "dump: {command: [sh, -c, 'cat @/said; exit 1']}";
    let app = App::new(validator, &files);
    app.edit(&files);
    for (said, is_rejected) in [
        ("chronyd: invalid option -- 'p'\nUsage: chronyd", false),
        ("nginx: invalid option: \"T\"", false),
        ("promtool: error: unknown long flag '--lint'", false),
        ("Warning: no locale\nError: unknown flag: --check", false),
        ("line 3: unknown option 'mode'", true),
    ] {
        fs::write(app.path("said"), said).unwrap();
        let remedy = app.finding(2)["remedy"].take();
        assert_eq!(remedy == "fix-config", is_rejected, "{said}");
    }
}

#[test]
fn security_marks_and_needs_restart_work_on_keys() {
    let marks = "security: {high: allow}\napply: {signal: HUP, reload: true, needs-restart: port}";
    for (dialect, file, text, changed) in [
        (
            "plain",
            "a.conf",
            "allow %\nport %\nbindpw x",
            ["allow", "port"],
        ),
        (
            "plain",
            "a.yml",
            "s: {allow: a%, port: a%}",
            ["s.allow", "s.port"],
        ),
        (
            "ini",
            "a",
            "[s]\nallow=%\nport=%\n[t]\nport=1",
            ["s.allow", "s.port"],
        ),
        (
            "json",
            "a",
            r#"{"allow": "%", "port": "%"}"#,
            ["allow", "port"],
        ),
    ] {
        let app = App::new(&format!("dialect: {dialect}\n{marks}"), &[(file, text)]);
        app.ends(0, "scan");
        app.edit(&[(file, text)]);
        let finding = app.finding(2);
        assert_eq!(keys(&finding), changed);
        assert_eq!(
            [&finding["severity"], &finding["remedy"]],
            ["high", "restart"]
        );
        assert_hidden(&finding.to_string());
    }
}

#[test]
fn show_values_shows_what_is_not_named_like_a_secret() {
    for (dialect, text) in [
        ("ini", "[s]\nlevel = %\npassword = hidden%\n[t]\nlevel = 1"),
        ("toml", "[s]\nlevel = '%'\npassword = 'hidden%'"),
        ("json", r#"{"s": {"level": "%", "password": "hidden%"}}"#),
    ] {
        let app = App::new(
            &format!("dialect: {dialect}\nshow-values: true"),
            &[("a", text)],
        );
        app.ends(0, "scan");
        app.edit(&[("a", text)]);
        let finding = app.finding(2);
        assert_eq!(keys(&finding), ["s.level", "s.password"]);
        let text = finding.to_string();
        assert!(
            text.contains("s.level: running hunter-one, on disk hunter-two"),
            "{text}"
        );
        assert!(!text.contains("hiddenhunter"), "{text}");
    }
}

#[test]
fn a_live_check_keeps_sections_apart_and_shows_only_the_values_that_were_asked_for() {
    let live = "dialect: ini\nlive: {values: [{running: {file: '@/answer', format: json}, complete: true}]}";
    let app = App::new(live, &[("a", "[s]\nk = %\nmode = fast\n[t]\nk = 1")]);
    let answer = |text: &str| fs::write(app.path("answer"), text).unwrap();
    answer(r#"{"s": {"k": "hunter-one", "mode": "fast"}, "t": {"k": 1}}"#);
    app.ends(0, "scan");
    let text = app.ends(2, "scan --expect app.mode=slow --format json");
    assert!(
        text.contains("expected slow, running fast, on disk fast"),
        "{text}"
    );
    assert_hidden(&text);

    answer(r#"{"other": "hunter-one"}"#);
    let finding = app.finding(3);
    assert_eq!(finding["verdict"], "unknown");
    assert!(
        finding["gaps"]
            .to_string()
            .contains("the service and its files have no setting in common")
    );

    answer(r#"{"s": {"k": "hunter-zero", "mode": "fast"}, "t": {"k": 1}}"#);
    let finding = app.finding(2);
    assert_eq!(keys(&finding), ["s.k"]);
    assert_hidden(&finding.to_string());
}

#[test]
fn text_from_an_old_history_is_not_shown_beside_keys() {
    let files = [("a.ini", "bindpw = %")];
    let app = App::new("show-values: true", &files);
    app.ends(0, "scan");
    app.probe("");
    app.edit(&files);
    let finding = app.finding(2);
    assert_eq!(finding["confidence"], "confirmed");
    assert_hidden(&finding.to_string());
}

#[test]
fn pruning_texts_removes_every_value_and_keeps_the_windows() {
    let probe = "show-values: true\nsecurity: {high: [bindpw, rocommunity]}\n\
                 dump: {command: [sh, -c, 'cat @/etc/ldap.conf; exit 1']}";
    let app = App::new(probe, &LEAKS);
    app.ends(0, "scan");
    app.ends(0, "baseline save");
    app.edit(&LEAKS);
    app.ends(2, "scan --baseline");
    app.edit(&[("snmpd.conf", "rocommunity hunter-three\n")]);
    app.ends(2, "scan --baseline");
    app.ends(0, "baseline save");
    let window = app.finding(2)["window"]["id"].take();

    app.ends(0, "history prune --texts --dry-run");
    assert!(app.stored().contains("hunter-one"));
    app.ends(0, "history prune --texts");
    assert_hidden(&app.stored());
    let report = app.ends(2, "report --min-duration 0 --format json");
    assert!(report.contains(window.as_str().unwrap()) && report.contains("bindpw"));

    app.probe("");
    let finding = app.finding(2);
    assert_eq!(finding["window"]["id"], window);
    assert_eq!(finding["confidence"], "confirmed");
    assert_hidden(&app.ends(2, "scan --baseline --explain"));
    assert_hidden(&app.stored());
}

#[test]
fn text_from_an_old_history_is_not_shown_for_a_removed_file_or_in_drift() {
    let app = App::new(
        "show-values: true",
        &[("a.ini", "bindpw = %"), ("b", "bindpw %")],
    );
    app.ends(0, "scan");
    app.ends(0, "baseline save");
    app.probe("");
    app.edit(&[("a.ini", "bindpw = %")]);
    assert_hidden(&app.ends(2, "scan --baseline --format json"));
    fs::remove_file(app.path("etc/b")).unwrap();
    let finding = app.finding(2);
    assert_eq!(list(&finding["changes"]).len(), 2);
    assert_hidden(&finding.to_string());
}

#[test]
fn an_expectation_on_a_bare_key_sees_the_difference_in_its_section() {
    let app = App::new("dialect: ini", &[("a", "[s]\nmode = fast")]);
    app.ends(0, "scan");
    app.edit(&[("a", "[s]\nmode = slow")]);
    let text = app.ends(2, "scan --expect app.mode=slow --format json");
    assert!(text.contains("expected slow, running <redacted:"), "{text}");
}

#[test]
fn an_answer_in_an_unknown_form_is_unknown_and_is_not_quoted() {
    let json = "values: [{running: {file: '@/answer', format: json}, optional: true}]";
    let lines = "values: [{running: {file: '@/answer', match: ['^(?P<key>k)=(?P<value>.*)'], \
                 other-lines: '^#'}, optional: true}]";
    for (live, known) in [(json, r#"{"k": 1}"#), (lines, "# values\nk=1")] {
        let app = App::new(&format!("live: {{{live}}}"), &[("a", "k = 1")]);
        fs::write(app.path("answer"), known).unwrap();
        app.ends(0, "scan");
        fs::write(app.path("answer"), "k is hunter-one").unwrap();
        let finding = app.finding(3).to_string();
        assert!(finding.contains("could not be understood"), "{finding}");
        assert_hidden(&finding);
    }
}
