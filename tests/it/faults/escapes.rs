//! A host's text never steers a terminal, and never names a file on the controller.

use clap::ValueEnum;
use confgap::report::Format;

use super::*;
use crate::settings::confgap;

/// Clears the screen, sets the title, does both in C1, overwrites the line, and turns it around.
const STEERING: &str =
    "\x1b[2J\x1b]0;t\x07\u{9b}2J\u{9d}0;t\u{9c}\r\x08\x7f\u{202e}\u{2067}\u{200f}\u{61c}\u{2028}";
const SEEN: &str = "hostile";

#[track_caller]
fn assert_harmless(what: &str, output: &Output) -> String {
    let text = String::from_utf8([&output.stdout[..], &output.stderr].concat()).unwrap();
    // Colours are forced, since without them every escape is stripped on the way out.
    let colour = regex::Regex::new("\x1b\\[[0-9;]*m").unwrap();
    let text = colour.replace_all(&text, "").replace("\r\n", "\n");
    let steers = |c: char| (c.is_control() && c != '\t') || (!c.is_ascii() && STEERING.contains(c));
    let bad = text.lines().find(|line| line.contains(steers));
    assert_eq!(bad, None, "{what}");
    text
}

fn formats() -> impl Iterator<Item = String> {
    let formats = Format::value_variants().iter();
    formats.map(|format| format.to_possible_value().unwrap().get_name().to_owned())
}

/// Every string that is free text on a host, and so not an enum, a time or a probe's name.
fn poison(value: &mut Value, key: &str) {
    let fixed = [
        "probe", "probes", "role", "kind", "weight", "needs", "key_id",
    ];
    let is_time = |text: &str| chrono::DateTime::parse_from_rfc3339(text).is_ok();
    match value {
        Value::Object(map) => map.iter_mut().for_each(|(key, value)| poison(value, key)),
        Value::Array(items) => items.iter_mut().for_each(|item| poison(item, key)),
        Value::String(text) if !fixed.contains(&key) && !is_time(text) => {
            *text += &format!("{SEEN}{STEERING}");
        }
        _ => {}
    }
}

#[test]
fn no_fact_reaches_a_terminal_as_an_escape() {
    let home = tempfile::tempdir().unwrap();
    let folder = home.path().join("recording");
    fs::create_dir(&folder).unwrap();
    let cases = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/recordings/cases");
    let mut names = Vec::new();
    for entry in fs::read_dir(cases).unwrap().map(Result::unwrap) {
        let mut recorded: Value = serde_json::from_slice(&fs::read(entry.path()).unwrap()).unwrap();
        let name = entry
            .file_name()
            .to_string_lossy()
            .replace(".facts.json", "");
        recorded["host"] = name.clone().into();
        poison(&mut recorded["facts"], "");
        recorded["facts"]["system"]["machine"] = format!("{name}{STEERING}").into();
        fs::write(folder.join(entry.file_name()), recorded.to_string()).unwrap();
        names.push(name);
    }
    let run = |line: &str| {
        let mut command = confgap(home.path());
        command.env("CLICOLOR_FORCE", "1").arg("-vv");
        let output = ended(command.args(line.split(' ')).args(["--history", "h.db"]));
        let text = assert_harmless(line, &output);
        assert_ne!(output.status.code(), Some(1), "{line}: {text}");
        text.contains(SEEN)
    };
    let mut shown = 0;
    for format in formats() {
        shown += usize::from(run(&format!(
            "scan --replay ../recording --explain --format {format}"
        )));
        run(&format!(
            "report --since 2000-01-01 --min-duration 0 --explain --format {format}"
        ));
    }
    assert!(shown >= formats().count() - 1, "{shown}");
    assert!(
        names
            .iter()
            .filter(|name| run(&format!("explain {name}")))
            .count()
            > 3
    );
    run("history list");
    assert!(run("history export"));
}

#[test]
fn no_complaint_or_file_name_steers_a_terminal_or_leaves_the_recording() {
    let mut fleet = Fleet::new();
    let said = fleet.write("said", format!("{SEEN}{STEERING}end\n"));
    let say = format!("cat {}", said.display());
    fleet.host_behind("at-login", &say);
    fleet.host_behind("on-stderr", &format!("{say} >&2"));
    let sudo = executable(&fleet.path("shells/sudo"), &say);
    let escalation = "ansible_become=true ansible_become_user=somebody ansible_become_exe";
    let escalation = format!("{escalation}={}", sudo.display());
    fleet.host("at-become", "plain", "stale", &escalation);
    let proxy = format!(
        "-F none -o ProxyCommand=\"{}\"",
        fleet.path("shells/on-stderr").display()
    );
    fleet.inventory += &format!("by-proxy ansible_host=127.0.0.1 ansible_ssh_args='{proxy}'\n");
    fleet.write("named/main.conf", "include ../named/../named/*.part\n");
    let part = format!("named/{SEEN}{STEERING}.part");
    fleet.write(&part, "level 1\n");
    fleet.host("../../named", "plain", "named", "");
    fleet.start();
    let run = |args: &[&str]| {
        let mut command = fleet.command(1536);
        command.env("CLICOLOR_FORCE", "1");
        command.args(["-vv", "--history=h.db", "--record=record", "--explain"]);
        assert_harmless(&args.join(" "), &ended(command.args(args)))
    };
    run(&[]);
    fleet.write(&part, format!("level {SEEN}{STEERING}\n"));
    let outputs: Vec<String> = formats().map(|f| format!("--output={f}=out/{f}")).collect();
    fs::create_dir(fleet.path("home/work/out")).unwrap();
    let table = run(&Vec::from_iter(outputs.iter().map(String::as_str)));
    assert!(table.matches(SEEN).count() >= 5, "{table}");
    for format in formats() {
        let file = fleet.path("home/work/out").join(&format);
        assert_harmless(&format, &ended(Command::new("cat").arg(file)));
    }

    let mut find = Command::new("find");
    find.arg(fleet.path("")).args(["-name", "*.facts.json"]);
    let found = String::from_utf8(ended(find.args(["-printf", "%h\\n"])).stdout).unwrap();
    let record = fleet.path("home/work/record");
    assert_eq!(Vec::from_iter(found.lines()), [record.to_str().unwrap(); 7]);
}
