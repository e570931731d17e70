//! Real windows, from a host through the history into every format.

mod faults;
mod hostile;
mod times;

use std::collections::BTreeMap;
use std::fs;
use std::process::Command;

use clap::ValueEnum;
use confgap::report::Format;
use serde_json::Value;

use super::{Lab, Scan};

/// The exit code, and each format's text by its name.
type Outputs = (i32, BTreeMap<String, String>);

/// Runs a command with one `--output` for every format that there is.
#[track_caller]
fn every_format(lab: &Lab, command: &mut Command) -> Outputs {
    let formats = Format::value_variants().iter();
    let names = formats.map(|format| format.to_possible_value().unwrap().get_name().to_owned());
    let names: Vec<String> = names.collect();
    for name in &names {
        command.args(["--output", &format!("{name}=out.{name}")]);
    }
    let output = command.arg("--explain").output().unwrap();
    let stderr = String::from_utf8(output.stderr).unwrap();
    assert_ne!(output.status.code(), Some(1), "{stderr}");
    let read = |name: String| {
        let text = fs::read_to_string(lab.home().join(format!("out.{name}")));
        (name, text.unwrap())
    };
    let mut texts: BTreeMap<_, _> = names.into_iter().map(read).collect();
    texts.insert("stderr".into(), stderr);
    (output.status.code().unwrap(), texts)
}

fn scan(lab: &Lab) -> Command {
    let mut command = lab.confgap();
    command.args(["scan", "-i"]).arg(lab.inventory());
    command
}

fn report(lab: &Lab) -> Command {
    let mut command = lab.confgap();
    command.args(["report", "--min-duration", "0"]);
    command
}

#[track_caller]
fn json_of(command: &mut Command) -> Scan {
    Scan::from_output(&command.args(["--format", "json"]).output().unwrap())
}

fn json(text: &str) -> Value {
    serde_json::from_str(text).unwrap()
}
