//! Takes a record, its rows and the settings, and gives the evidence bundle of `report --bundle`.

use std::fs::File;
use std::path::Path;
use std::sync::Arc;

use serde_json::{Value, json};

use super::scan::operator;
use crate::bundle::{Bundle, README, Summary};
use crate::error::Result;
use crate::model::{DigestKey, Exit, Expectation, Record, SCHEMA};
use crate::probe::Catalog;
use crate::redact::Redactor;
use crate::report::{self, Document, Format, Options};
use crate::settings::Settings;

const REPORTS: [(&str, Format); 4] = [
    ("report.html", Format::Html),
    ("report.txt", Format::Table),
    ("report.csv", Format::Csv),
    ("report.json", Format::Json),
];

/// Also returns the file to which the history writes the record's rows.
pub fn begin(path: &Path) -> Result<(Bundle, Arc<File>)> {
    let mut bundle = Bundle::begin(path)?;
    bundle.add("README.txt", |out| out.write_all(README.as_bytes()))?;
    let rows = bundle.create("records.jsonl")?;
    Ok((bundle, Arc::new(rows)))
}

/// The expectations that the scans of the period used. Flags or earlier settings may have stated them.
pub fn checked_policies(record: &Record) -> Value {
    let controls = record.controls.iter().flatten();
    Value::from_iter(controls.map(|it| json!({"name": it.name, "policies": it.policies})))
}

pub fn finish(
    mut bundle: Bundle,
    (record, exit): (&Record, Exit),
    (settings, checked): (&Settings, Value),
    key: Option<&Path>,
) -> Result<()> {
    let document = Document::of_record(record);
    let options = Options {
        explain: true,
        exit: Some(exit),
        ..Options::default()
    };
    for (name, format) in REPORTS {
        bundle.add(name, |out| report::write(out, format, &document, &options))?;
    }
    let policy = policy(record, settings, checked)?;
    bundle.add("policy.json", |out| writeln!(out, "{policy:#}"))?;
    let summary = Summary {
        schema: SCHEMA,
        version: record.version.clone(),
        created_at: record.generated_at,
        created_by: operator(),
        fleet: record.source.fleet.clone(),
        period: record.period,
        hosts: record.hosts.len(),
        integrity: record.integrity.clone().unwrap_or_default(),
        sizes: Default::default(),
    };
    bundle.finish(summary, key)
}

/// Names each setting that it takes, so that one which may hold a secret is never taken by chance.
fn policy(record: &Record, settings: &Settings, checked: Value) -> Result<Value> {
    let catalog = Catalog::load(&settings.probe_dirs)?;
    let redactor = Redactor::new(DigestKey::random());
    let expectation = |it: &Expectation| {
        let redact = |value: &str| match catalog.get(&it.probe) {
            Some(file) => redactor.value(&it.key, value, &file.probe.secrets.listed()),
            None => redactor.digest(value),
        };
        let conditions = Vec::from_iter(it.conditions.iter().map(|one| one.map(redact)));
        json!({"probe": it.probe, "setting": it.key, "conditions": conditions,
               "control": it.control, "hosts": it.hosts})
    };
    let required = settings.require.iter();
    let required = required.map(|it| json!({"service": it.name.as_str(), "hosts": it.hosts}));
    // Without a waiver file, the waivers that the last scan used are still in force.
    let of_last_scan = record.sweeps.last().map(|sweep| &sweep.waivers);
    Ok(json!({
        "schema": SCHEMA,
        "checked_in_period": checked,
        "fail_on": record.fail_on,
        "grace_ms": record.grace_ms,
        "waivers": record.waivers,
        "waivers_of_last_scan": of_last_scan,
        "profiles": Vec::from_iter(settings.profiles.iter().map(expectation)),
        "expect": Vec::from_iter(settings.expect.iter().map(expectation)),
        "require": Vec::from_iter(required),
        "discovery": !settings.no_discovery,
        "exclude": settings.exclude,
        "baseline_paths": settings.baseline_paths,
    }))
}
