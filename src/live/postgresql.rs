//! Compares a PostgreSQL server's running settings with what its own parser finds on disk.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::postgresql_client::{Version, query};
use super::result::{CheckResult, Failure};
use super::values::{config_files, touched_since, unanswered};
use super::{postgresql_custom, postgresql_files, postgresql_value, values};
use crate::host::command;
use crate::host::service::Service;
use crate::model::{Event, EventKind, Reading, Remedy, Time};

pub const CHECK: &str = "PostgreSQL settings";
/// Every known version has over 200.
const FEWEST_SETTINGS: usize = 150;

/// Every name is qualified and no operator is used, so that nothing a database's owner defines can
/// run. Reading `pg_file_settings` sets `pending_restart` in this session, so it comes first.
const QUERIES: &str = "\
select 'file', pg_catalog.row_to_json(t) from (select *, pg_catalog.current_setting(name, true) \
 as shown from pg_catalog.pg_file_settings order by seqno) t;
select 'setting', pg_catalog.row_to_json(t) from (select name, unit, context, vartype, source, \
 reset_val, boot_val, pending_restart from pg_catalog.pg_settings) t;
select 'loaded', pg_catalog.to_json(pg_catalog.pg_conf_load_time());
";
/// A rule that has a type is loaded in spite of its error.
const RULE_ERRORS: &str = "select 'rule', pg_catalog.to_json(coalesce(line_number, 0)) \
 from pg_catalog.pg_hba_file_rules where error is not null and type is null;\n";
const MAP_ERRORS: &str = "select 'map', pg_catalog.to_json(coalesce(line_number, 0)) \
 from pg_catalog.pg_ident_file_mappings where error is not null;\n";

/// A row of `pg_settings`.
#[derive(Deserialize)]
pub struct Running {
    pub name: String,
    pub unit: Option<String>,
    pub vartype: String,
    context: String,
    source: String,
    /// Unlike `setting`, this does not depend on the kind of connection.
    reset_val: Option<String>,
    boot_val: Option<String>,
    pending_restart: bool,
}

/// A row of `pg_file_settings`.
#[derive(Deserialize)]
struct Line {
    sourcefile: Option<String>,
    sourceline: Option<u32>,
    name: Option<String>,
    setting: Option<String>,
    error: Option<String>,
    shown: Option<String>,
}

/// What the main queries give.
struct Answer {
    loaded: Time,
    running: Vec<Running>,
    lines: Vec<Line>,
    /// For `hba_file` and `ident_file`, the lines that would not load.
    bad_lines: [(&'static str, Vec<Option<u32>>); 2],
}

impl Answer {
    /// Every row must be understood, since any of them could hold the difference.
    fn parse(text: &str) -> Result<Self, String> {
        fn rows<T: DeserializeOwned>(text: &str, tag: &str) -> Result<Vec<T>, String> {
            let lines = text.lines();
            let own = lines.filter_map(|line| line.strip_prefix(tag)?.strip_prefix('|'));
            let rows: Result<_, _> = own.map(serde_json::from_str).collect();
            rows.map_err(|_| format!("a row about a {tag} has an unknown form"))
        }
        let running: Vec<Running> = rows(text, "setting")?;
        if running.len() < FEWEST_SETTINGS {
            return Err(format!("psql gave only {} settings", running.len()));
        }
        let loaded = rows::<String>(text, "loaded").unwrap_or_default().pop();
        let loaded = loaded.as_deref().and_then(values::time);
        Ok(Self {
            loaded: loaded.ok_or("psql gave no load time")?,
            running,
            lines: rows(text, "file")?,
            bad_lines: [
                ("hba_file", rows(text, "rule")?),
                ("ident_file", rows(text, "map")?),
            ],
        })
    }
}

pub async fn check(service: &Service<'_>) -> CheckResult {
    if !service.probe.live.postgresql_settings {
        return CheckResult::default();
    }
    let answer = command::repeatable(service, query(service, queries)).await;
    let answer = answer.and_then(|text| Answer::parse(&text).map_err(Failure::NotUnderstood));
    let Answer {
        loaded,
        running,
        lines,
        bad_lines,
    } = match answer {
        Ok(answer) => answer,
        Err(failure) => {
            let written = |key: &str| Some(service.config.all(key).last()?.setting.first().into());
            let gathered = postgresql_files::gather(service, written, &[]).await;
            // A reload may have left a setting pending, or have been refused.
            let matters = touched_since(service, service.process.started)
                || postgresql_files::last_change(&gathered) > service.process.started;
            let result = unanswered(service, CHECK, failure, matters);
            return CheckResult { gathered, ..result };
        }
    };
    let value = |key: &str| running.iter().find(|r| r.name == key)?.reset_val.clone();
    let named: Vec<&str> = lines
        .iter()
        .filter_map(|l| l.sourcefile.as_deref())
        .collect();
    let gathered = postgresql_files::gather(service, value, &named).await;
    let changed_after = |time: Time| {
        let found_here = gathered.files.iter().filter(|file| file.named_by.is_none());
        touched_since(service, time) || found_here.filter_map(|f| f.times).any(|t| t.ctime > time)
    };
    let disk = Disk {
        service,
        winners: (lines.iter())
            .filter_map(|line| Some((line.name.as_ref()?.to_lowercase(), line)))
            .collect(),
        since_start: changed_after(service.process.started),
        since_load: changed_after(loaded),
    };
    let mut result = disk.compare(&running, &lines);
    if result
        .readings
        .iter()
        .all(|r| r.needs != Some(Remedy::FixConfig))
        && disk.since_load
        && !running.iter().any(is_overridden_for_us)
    {
        let answer = query(service, |_| postgresql_custom::QUERIES.to_owned()).await;
        // Without this answer a removed line cannot be ruled out, so the files' times decide.
        if let Some(removed) = answer
            .ok()
            .and_then(|text| postgresql_custom::removed(&text))
        {
            let reading =
                |key: &String| Reading::new(CHECK, key, Some("its old value".into()), None);
            let is_custom =
                |key: &&String| running.iter().all(|r| !r.name.eq_ignore_ascii_case(key));
            (result.readings).extend(removed.iter().filter(is_custom).map(reading));
            result.covers = config_files(service);
            (result.covers).extend(named.iter().map(|path| path.to_string()));
        }
    }
    result.warnings.extend(disk.overridden(&lines));
    for (key, numbers) in bad_lines {
        if let Some(line) = numbers.first() {
            let error = format!("line {} would not load", line.unwrap_or_default());
            result.readings.push(Reading {
                source: value(key),
                needs: Some(Remedy::FixConfig),
                ..Reading::new(
                    CHECK,
                    key,
                    Some("what was loaded before".into()),
                    Some(error),
                )
            });
        }
    }
    let served = postgresql_files::certificate(service, &gathered, value("port")).await;
    if let Some(served) = served {
        result.readings.extend(served.readings);
        result.notes.extend(served.notes);
    }
    result.events.push(Event {
        kind: EventKind::Loaded,
        at: loaded,
        text: "pg_conf_load_time() reports this time".into(),
    });
    CheckResult { gathered, ..result }
}

/// `ALTER ROLE` or `ALTER DATABASE` hides the server's value from our session.
fn is_overridden_for_us(running: &Running) -> bool {
    ["global", "database", "user", "database user"].contains(&running.source.as_str())
}

struct Disk<'a> {
    service: &'a Service<'a>,
    /// The last line that sets each name.
    winners: BTreeMap<String, &'a Line>,
    since_start: bool,
    since_load: bool,
}

impl Disk<'_> {
    fn compare(&self, running: &[Running], lines: &[Line]) -> CheckResult {
        let mut result = CheckResult::default();
        let find = |name: &str| running.iter().find(|r| r.name.eq_ignore_ascii_case(name));
        let mut refused_whole = false;
        for line in lines {
            let Some(error) = &line.error else { continue };
            let known = line.name.as_deref().and_then(find);
            if known.is_some_and(|r| r.pending_restart) || error.contains("without restarting") {
                continue;
            }
            let file = line.sourcefile.as_deref().unwrap_or("the config");
            let place = format!("{file}:{}", line.sourceline.unwrap_or_default());
            let error = self.service.host.redactor.message(error);
            // Some values are checked against the catalog only inside a session such as ours.
            if !self.since_start {
                result.warnings.push(format!("{place}: {error}"));
                continue;
            }
            refused_whole |= known.is_none();
            let key = line
                .name
                .as_ref()
                .map_or("config".into(), |name| name.to_lowercase());
            let shown = line.shown.as_deref().or(Some("what was loaded before"));
            result.readings.push(Reading {
                disk: Some(format!("would not load ({place}: {error})")),
                source: line.sourcefile.clone(),
                needs: Some(Remedy::FixConfig),
                ..values::reading(self.service, CHECK, &key, [shown, None])
            });
        }
        // The parser stops at such an error, so a missing line proves nothing.
        if refused_whole {
            return result;
        }
        let mut readings: Vec<Reading> = running.iter().filter_map(|r| self.setting(r)).collect();
        readings.retain(|new| result.readings.iter().all(|error| error.key != new.key));
        result.readings.extend(readings);
        // The settings of an extension that is not loaded can only be compared as text.
        for (key, line) in self.winners.iter().filter(|(key, _)| find(key).is_none()) {
            let disk = if self.since_load {
                &line.setting
            } else {
                &line.shown
            };
            let pair = [line.shown.as_deref(), disk.as_deref()];
            result.readings.push(Reading {
                source: line.sourcefile.clone(),
                ..values::reading(self.service, CHECK, key, pair)
            });
        }
        result
    }

    fn setting(&self, running: &Running) -> Option<Reading> {
        if running.context == "internal"
            || running.source == "client"
            || is_overridden_for_us(running)
        {
            return None;
        }
        let key = running.name.to_lowercase();
        let line = self.winners.get(&key);
        let at_start = running.context == "postmaster";
        let now = running.reset_val.as_deref().unwrap_or_default();
        let written = match (line, running.source.as_str()) {
            (_, "command line") => None,
            (Some(line), _) if at_start => {
                (line.setting.as_deref()).filter(|_| line.error.is_some() && self.since_start)
            }
            (_, "override") => None,
            // An unchanged file was loaded, even if the server spells its values differently.
            _ if !at_start && !self.since_load => None,
            (Some(line), _) => line.setting.as_deref(),
            (None, "configuration file") => Some(running.boot_val.as_deref().unwrap_or_default()),
            (None, _) => None,
        };
        let [now, disk] =
            [now, written.unwrap_or(now)].map(|v| postgresql_value::spell(running, v));
        let disk = if postgresql_value::same(&key, &now, &disk) {
            &now
        } else {
            &disk
        };
        Some(Reading {
            source: line.and_then(|line| line.sourcefile.clone()),
            needs: at_start.then_some(Remedy::Restart),
            ..values::reading(self.service, CHECK, &key, [Some(&now), Some(disk)])
        })
    }

    /// Security settings that another file overrides, as `ALTER SYSTEM` does.
    fn overridden(&self, lines: &[Line]) -> Vec<String> {
        let security = &self.service.probe.security;
        let warning = |line: &Line| {
            let key = line.name.as_ref()?.to_lowercase();
            let winner = self.winners.get(&key)?;
            let (file, other) = (line.sourcefile.as_ref()?, winner.sourcefile.as_ref()?);
            let matters = security.high.matches(&key) || security.medium.matches(&key);
            (matters && file != other && line.setting != winner.setting)
                .then(|| format!("{key} in {file} has no effect: {other} overrides it"))
        };
        lines.iter().filter_map(warning).collect()
    }
}

/// The main queries, for a server of this major version.
fn queries(version: Version) -> String {
    let mut script = match version < [9, 6] {
        // There a name that the server does not have makes the query fail.
        true => QUERIES.replace("current_setting(name, true)", "current_setting(name)"),
        false => QUERIES.to_owned(),
    };
    for (since, query) in [(10, RULE_ERRORS), (15, MAP_ERRORS)] {
        script += if version[0] >= since { query } else { "" };
    }
    script
}
