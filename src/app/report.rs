//! Takes a history or a saved scan and a query, and gives the record for `confgap report`.

use std::fmt::Display;
use std::fs::File;
use std::io::BufReader;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::de::Error as _;
use serde::{Deserialize, Deserializer};

use crate::error::{Error, Result};
use crate::history::{self, Archive, HostFilter, Query};
use crate::input;
use crate::inventory::Pattern;
use crate::model::{Record, SCHEMA, Sweep, Time};
use crate::spool::{HostSpool, SpooledScan};
use crate::text;

pub enum Source {
    /// `fleet` may be `None` only if the history has a single matching fleet.
    History {
        path: PathBuf,
        fleet: Option<String>,
    },
    ScanFile(PathBuf),
}

impl Source {
    /// Fails if an output would overwrite the file that the report reads.
    pub fn refuse_overwriting<'a>(
        &self,
        mut outputs: impl Iterator<Item = &'a Path>,
    ) -> Result<()> {
        let (Self::History { path, .. } | Self::ScanFile(path)) = self;
        let Ok(real) = path.canonicalize() else {
            return Ok(());
        };
        match outputs.find(|output| output.canonicalize().is_ok_and(|output| output == real)) {
            Some(output) => Err(Error::new("is what the report reads")
                .in_file(output)
                .hint("give --output another file")),
            None => Ok(()),
        }
    }
}

/// `host` is set if the query is about one host. It helps to choose the fleet.
pub fn record(source: &Source, query: &Query, host: Option<&str>, now: Time) -> Result<Record> {
    match source {
        Source::ScanFile(path) => {
            let mut record = history::select_from(&read_scan(path)?, query)?;
            record.source.scan_file = Some(path.to_string_lossy().into_owned());
            Ok(record)
        }
        Source::History { path, fleet } => super::history::block_on(async {
            let archive = Archive::open(path)?;
            let known = archive.fleet_names(None).await?;
            let fleet = match fleet {
                Some(named) => Some(named.clone()),
                None => only_fleet(&archive, &known, host).await?,
            };
            let mut record = archive.record(fleet.as_deref(), query, now).await?;
            if known.is_empty() {
                let note = match archive.exists() || history::is_url(path) {
                    true => "The history holds no scan.",
                    false => "The history file does not exist.",
                };
                record.notes.push(note.to_owned());
            } else if fleet.is_some_and(|fleet| !known.contains(&fleet)) {
                let others = known.join(", ");
                let note = format!("The history holds no scan of this fleet, only of: {others}");
                record.notes.push(note);
            }
            Ok(record)
        }),
    }
}

/// Returns the only matching fleet. It never guesses: the wrong one could be reported as clean.
pub async fn only_fleet(
    archive: &Archive,
    known: &[String],
    host: Option<&str>,
) -> Result<Option<String>> {
    let mut choices = archive.fleet_names(host).await?;
    if choices.is_empty() {
        choices = known.to_vec();
    }
    if choices.len() <= 1 {
        return Ok(choices.pop());
    }
    let names = choices.iter().map(|name| text::shell_word(name));
    let flags: String = names.map(|name| format!("\n  --fleet {name}")).collect();
    Err(Error::new(format!("holds several fleets:{flags}"))
        .in_file(archive.path())
        .hint("add one of these options, or the same -i that the scan used"))
}

/// Builds a filter that matches an Ansible pattern against the recorded hosts and groups.
pub fn limit(text: &str) -> Result<HostFilter> {
    let (pattern, text) = (Pattern::parse(text)?, text.to_owned());
    Ok(Arc::new(move |hosts| {
        let selected = pattern.select(hosts.iter().copied())?;
        if !selected.contains(&true) {
            let error = Error::new(format!("--limit {text} leaves no host"));
            return Err(error.hint("it is matched against the hosts and groups that were scanned"));
        }
        let kept = hosts.iter().zip(selected).filter(|(_, selected)| *selected);
        Ok(kept.map(|((name, _), _)| (*name).to_owned()).collect())
    }))
}

/// Reads the file once and one host at a time, so it may be a pipe, and of any size.
fn read_scan(path: &Path) -> Result<SpooledScan> {
    #[derive(Deserialize)]
    struct Saved {
        #[serde(rename = "schema", deserialize_with = "known_schema")]
        _schema: (),
        sweep: Sweep,
        hosts: HostSpool,
    }
    let unreadable = |cause: &dyn Display| Error::new(format!("cannot be read: {cause}"));
    let file = File::open(path).map_err(|error| unreadable(&error).in_file(path))?;
    let saved = serde_json::from_reader(BufReader::new(input::reader(file)));
    let Saved { sweep, hosts, .. } = saved.map_err(|error| {
        let cause = error.to_string();
        match cause.strip_suffix(&format!(
            " at line {} column {}",
            error.line(),
            error.column()
        )) {
            _ if error.is_io() => unreadable(&std::io::Error::from(error)),
            Some(cause) if cause.starts_with(TOO_NEW) => Error::new(cause).hint("upgrade confgap"),
            _ => Error::new(format!("is not a saved scan: {cause}"))
                .hint("save one with `confgap scan --output json=FILE`"),
        }
        .in_file(path)
    })?;
    Ok(SpooledScan { sweep, hosts })
}

const TOO_NEW: &str = "has schema";

/// Stops the reading at once, because the rest of a newer file may have any shape.
fn known_schema<'de, D: Deserializer<'de>>(deserializer: D) -> Result<(), D::Error> {
    match u32::deserialize(deserializer)? {
        ..=SCHEMA => Ok(()),
        schema => Err(D::Error::custom(format!(
            "{TOO_NEW} {schema}, and this confgap reads those up to {SCHEMA}"
        ))),
    }
}
