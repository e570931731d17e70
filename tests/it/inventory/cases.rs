//! Inventories and templates whose expected results were recorded from ansible-core.

use std::fs;
use std::path::Path;

use serde_json::{Map, Value};

use super::{Folder, command, hosts, in_project, stderr};

fn lines(path: &Path) -> Vec<String> {
    let text = fs::read_to_string(path).unwrap_or_default();
    text.lines().map(String::from).collect()
}

fn check(case: &Path) {
    let mut run = command(&case.join("input"));
    run.args(lines(&case.join("args"))).arg("--show-secrets");
    let environment = lines(&case.join("env"));
    run.envs(environment.iter().filter_map(|line| line.split_once('=')));
    let place = case.display();
    let Ok(expected) = fs::read_to_string(case.join("expected.json")) else {
        assert!(case.join("expected-error").exists(), "{place}");
        return assert!(stderr(&mut run, 1).contains("error: "), "{place}");
    };
    let expected: Value = serde_json::from_str(&expected).unwrap();
    let found = hosts(&mut run);
    let mut order: Vec<_> = found.iter().map(|h| h["host"].as_str().unwrap()).collect();
    for (name, host) in order.iter().zip(&found) {
        for field in ["groups", "vars"] {
            assert_eq!(
                host[field], expected["hosts"][name][field],
                "{place}: {name}"
            );
        }
        if let Some(rendered) = expected["rendered"].get(name) {
            assert_eq!(&host["rendered"], rendered, "{place}: {name}");
        }
    }
    if expected["order_varies"] == true {
        order.sort_unstable();
    }
    assert_eq!(Value::from(order), expected["order"], "{place}");
}

#[test]
fn inventories_read_as_in_ansible() {
    let cases = fs::read_dir(in_project("tests/inventory/cases")).unwrap();
    let checked = cases.map(|case| check(&case.unwrap().path())).count();
    assert!(checked > 60);
}

#[test]
fn templates_evaluate_as_in_ansible() {
    let dir = in_project("tests/inventory/templates");
    let rows = lines(&dir.join("expected.jsonl"));
    let rows = rows.iter().map(|row| serde_json::from_str(row).unwrap());
    let rows: Vec<Vec<Value>> = rows.collect();
    let name = |index| format!("ansible_t{index}");
    let vars = rows.iter().enumerate();
    let vars: Map<_, _> = vars.map(|(i, row)| (name(i), row[0].clone())).collect();
    let folder = Folder::with(&[("vars.json", &Value::from(vars).to_string())]);
    let found = hosts(
        command(&dir)
            .args([
                "-i",
                "hosts.yml",
                "-l",
                "web1.example.test",
                "--show-secrets",
            ])
            .args(["--vault-password-file", "password.txt", "-e"])
            .arg(format!("@{}", folder.path("vars.json").display()))
            .env("FLEET_USER", "deploy"),
    );
    assert!(rows.len() > 100);
    for (index, row) in rows.iter().enumerate() {
        assert_eq!(
            found[0]["rendered"].get(name(index)),
            row.get(1),
            "{}",
            row[0]
        );
    }
}

#[test]
fn the_two_simple_examples_are_the_same_fleet() {
    let read = |file| hosts(command(&in_project("inventories")).args(["-i", file]));
    assert_eq!(read("simple.ini").len(), 4);
    assert_eq!(read("simple.ini"), read("simple.yml"));
}

#[test]
fn the_docs_show_the_real_output() {
    let docs = fs::read_to_string(in_project("docs/inventory.md")).unwrap();
    let table = super::stdout(&mut command(&in_project("inventories/production")));
    super::assert_has(&docs, &format!("$ confgap inventory\n{table}"));
}
