//! The fuzzer's first inputs: those of the other tests, and samples.txt for the rest.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::Value;

/// A larger seed slows every mutation of it.
const MAX_BYTES: usize = 12 << 10;

fn files(folder: &Path) -> Vec<PathBuf> {
    let mut paths = Vec::from_iter(fs::read_dir(folder).unwrap().map(|e| e.unwrap().path()));
    paths.sort();
    let below = |path: PathBuf| {
        if path.is_dir() {
            files(&path)
        } else {
            vec![path]
        }
    };
    paths.into_iter().flat_map(below).collect()
}

/// `tests` is the project's folder of that name.
pub fn all(tests: &Path) -> Vec<Vec<u8>> {
    let samples = include_str!("samples.txt").split("=== ").skip(1);
    let samples = samples.map(|sample| sample.strip_suffix('\n').unwrap_or(sample));
    let mut seeds = Vec::from_iter(samples.map(str::to_owned));
    let folders = [
        "inventory/cases",
        "fixtures/terraform",
        "playbooks/versions",
        "recordings/cases",
    ];
    for path in folders.iter().flat_map(|folder| files(&tests.join(folder))) {
        let Ok(mut text) = fs::read_to_string(&path) else {
            continue;
        };
        let name = path.file_name().unwrap().to_string_lossy();
        let target = match name.rsplit('.').next().unwrap() {
            _ if text.starts_with("$ANSIBLE_VAULT") => "vault",
            _ if path.iter().any(|part| part == "terraform") => "inventory terraform",
            _ if name.ends_with(".facts.json") => "recording",
            _ if name == "hosts.yml" => "inventory yaml",
            _ if name == "run.log" => "log",
            "ini" => "inventory ini",
            "toml" => "inventory toml",
            "yml" => "yaml",
            _ => continue,
        };
        if let Ok(mut json) = serde_json::from_str::<Value>(&text) {
            drop_texts(&mut json);
            text = json.to_string();
        }
        seeds.push(format!("{target}\n{text}"));
    }
    let templates = fs::read_to_string(tests.join("inventory/templates/hosts.yml")).unwrap();
    let templates = templates.lines().filter_map(|line| {
        let (from, to) = (line.find("{{")?, line.rfind("}}")?);
        Some(format!("template\n{}", line.get(from..to + 2)?))
    });
    seeds.extend(templates);
    seeds.retain(|seed| seed.len() <= MAX_BYTES);
    seeds.into_iter().map(String::into_bytes).collect()
}

/// The files in a recording are most of its size, and little of what the judge decides by.
fn drop_texts(recording: &mut Value) {
    let files = recording.pointer_mut("/facts/services/0/files");
    for file in files.and_then(Value::as_array_mut).into_iter().flatten() {
        file["text"] = Value::Null;
    }
}
