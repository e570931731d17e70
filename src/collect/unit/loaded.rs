//! Takes the settings of a unit that has no process, and compares them with all the properties that
//! systemd has loaded. A reading is proof only where both sides can be spelled in the same way.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use regex::{Captures, Regex};

use super::declared::{Declared, command_words, list, list_of};
use crate::host::context::Host;
use crate::host::units::Unit;
use crate::input::parse_bool;
use crate::model::{Reading, Weight};
use crate::probe::dialect::unit::{specify, words};
use crate::remote::bytes::quote_all;

const COMMANDS: &str = "ExecCondition ExecStartPre ExecStart ExecStartPost ExecStop ExecStopPost";
const TIMERS: &str = "OnCalendar OnActiveSec OnBootSec OnStartupSec OnUnitActiveSec \
    OnUnitInactiveSec";
const PATHS: &str = "PathExists PathExistsGlob PathChanged PathModified DirectoryNotEmpty";
const VARIABLES: &str = "Environment EnvironmentFile";
/// These change nothing that the unit does.
const HARMLESS: &str = "Description Documentation";
/// Common settings with their defaults, so that the removal of one is noticed. None is a secret.
const DEFAULTS: &str = "User= Group= WorkingDirectory= Nice=0 UMask=0022 NoNewPrivileges=no \
    PrivateTmp=no PrivateNetwork=no ProtectSystem=no ProtectHome=no Persistent=no WakeSystem=no \
    RandomizedDelaySec=0 AccuracySec=1min MakeDirectory=no Accept=no SocketUser= SocketGroup= \
    SocketMode=0666";

fn is_among(names: &str, key: &str) -> bool {
    names.split(' ').any(|name| name == key)
}

/// `own` is the unit's own section, such as `[Timer]`, and `general` is `[Unit]`.
pub async fn readings(
    host: &Host<'_>,
    unit: &Unit,
    own: &[Declared],
    general: &[Declared],
) -> Vec<Reading> {
    let mut readings = Vec::new();
    let mut add = |key: &str, declared: &[&Declared], loaded: Vec<String>, disk: Option<Vec<_>>| {
        let spell = |values: Vec<String>| (!values.is_empty()).then(|| values.join("; "));
        if !declared.is_empty() || !loaded.is_empty() {
            readings.push(match disk {
                Some(disk) => reading(key, [spell(loaded), spell(disk)], declared.last()),
                None => not_compared(key, declared.last()),
            });
        }
    };
    let redactor = host.redactor;
    for key in COMMANDS.split(' ').filter(|_| unit.kind() == "service") {
        let declared = list(own, key);
        let line = |command: &&Declared| {
            let words = command_words(command, unit).filter(|_| !command.value.contains('\\'))?;
            Some(redactor.command(&words.join(" ")))
        };
        let loaded = unit.commands(key).map(|(_, line)| redactor.command(line));
        add(
            key,
            &declared,
            loaded.collect(),
            declared.iter().map(line).collect(),
        );
    }

    let declared = list(own, "Environment");
    let in_file = declared
        .iter()
        .map(|s| words(&specify(&s.value, unit.name())?));
    let masked = |assignments: Vec<String>| -> Vec<String> {
        let pairs = assignments.iter().filter_map(|word| word.split_once('='));
        let pairs = BTreeMap::from_iter(pairs).into_iter();
        (pairs.map(|(name, value)| format!("{name}={}", redactor.mask(value)))).collect()
    };
    let loaded = words(unit.get("Environment"));
    let disk = in_file
        .collect::<Option<Vec<_>>>()
        .filter(|_| loaded.is_some());
    let disk = disk.map(|lines| masked(lines.concat()));
    add(
        "Environment",
        &declared,
        masked(loaded.unwrap_or_default()),
        disk,
    );

    let declared = list(own, "EnvironmentFile");
    let disk = declared.iter().map(|s| specify(&s.value, unit.name()));
    add(
        "EnvironmentFile",
        &declared,
        unit.environment_files(),
        disk.collect(),
    );

    let declared = list_of(own, |key| is_among(PATHS, key));
    let path = |s: &&Declared| {
        let path = specify(&s.value, unit.name())?;
        Some(format!("{} ({})", path.trim_end_matches('/'), s.key))
    };
    let loaded = unit.all("Paths").filter(|path| !path.is_empty());
    let disk = declared.iter().map(path).collect::<Option<_>>();
    add(
        "watched paths",
        &declared,
        sorted(loaded.map(str::to_owned).collect()),
        disk.map(sorted),
    );

    let declared = list_of(own, |key| is_among(TIMERS, key));
    let loaded = Vec::from_iter((unit.all("TimersCalendar")).chain(unit.all("TimersMonotonic")));
    let loaded = loaded.iter().filter_map(|timer| {
        let (key, value) = timer
            .strip_prefix("{ ")?
            .split_once(" ; ")?
            .0
            .split_once('=')?;
        Some(format!(
            "{}={}",
            key.replace("USec", "Sec"),
            spelling(key, value)
        ))
    });
    let disk = schedule(host, &declared).await;
    add(
        "schedule",
        &declared,
        sorted(loaded.collect()),
        disk.map(sorted),
    );

    readings.extend(others(unit, own));
    let applies = |s: &&Declared| !is_among(HARMLESS, &s.key);
    for setting in general.iter().filter(applies) {
        // systemd adds dependencies of its own to these.
        let loaded = spelling(&setting.key, property(unit, &setting.key));
        let disk = spelling(&setting.key, &setting.value);
        if !disk.split(' ').all(|word| is_among(&loaded, word)) {
            readings.push(not_compared(&setting.key, Some(&setting)));
        }
    }
    readings
}

/// The remaining settings, each against the property of the same name.
fn others(unit: &Unit, own: &[Declared]) -> Vec<Reading> {
    let defaults = DEFAULTS.split(' ').filter_map(|pair| pair.split_once('='));
    // DynamicUser changes many defaults.
    let defaults = defaults.filter(|_| unit.get("DynamicUser") != "yes");
    let defaults: BTreeMap<&str, &str> = defaults.collect();
    let is_list = |key: &str| {
        let lists = [COMMANDS, TIMERS, PATHS, VARIABLES];
        key.starts_with("Listen") || lists.iter().any(|names| is_among(names, key))
    };
    let keys = own.iter().map(|s| &*s.key).filter(|key| !is_list(key));
    let unset = defaults.keys().copied();
    let keys: BTreeSet<&str> =
        (keys.chain(unset.filter(|k| !property(unit, k).is_empty()))).collect();
    let differing = keys.into_iter().filter_map(|key| {
        let (declared, default) = (list(own, key), defaults.get(key).copied());
        let disk = declared.last().map(|s| &*s.value).or(default).unwrap_or("");
        let disk = specify(disk, unit.name()).unwrap_or(disk.to_owned());
        let [loaded, disk] = [property(unit, key), &disk].map(|value| spelling(key, value));
        (loaded != disk).then(|| match default {
            Some(_) => Reading {
                weight: Weight::Support,
                ..reading(key, [Some(loaded), Some(disk)], declared.last())
            },
            None => not_compared(key, declared.last()),
        })
    });
    differing.collect()
}

fn property<'a>(unit: &'a Unit, key: &str) -> &'a str {
    let in_microseconds = key.strip_suffix("Sec").map(|stem| format!("{stem}USec"));
    unit.get(in_microseconds.as_deref().unwrap_or(key))
}

/// One spelling for each time span and each boolean.
fn spelling(key: &str, value: &str) -> String {
    static MONTHS: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"([0-9]{1,6}) ?(months?|M)").expect("a valid pattern"));
    // systemd's month is a twelfth of a year, which is a little shorter than humantime's.
    let in_seconds = |c: &Captures<'_>| format!("{}s", c[1].parse().unwrap_or(0_u64) * 2_629_800);
    let mut with_unit = MONTHS.replace_all(value, in_seconds).into_owned();
    if value.ends_with(|c: char| c.is_ascii_digit()) {
        with_unit.push('s');
    }
    match (humantime::parse_duration(&with_unit), parse_bool(value)) {
        (Ok(span), _) if key.ends_with("Sec") => humantime::format_duration(span).to_string(),
        (_, Some(switch)) if key != "Nice" => if switch { "yes" } else { "no" }.to_owned(),
        _ => value.to_owned(),
    }
}

/// A timer's times as systemd prints them, or `None` if they could not be converted.
async fn schedule(host: &Host<'_>, declared: &[&Declared]) -> Option<Vec<String>> {
    let (dates, spans): (Vec<&Declared>, Vec<_>) = declared
        .iter()
        .copied()
        .partition(|s| s.key == "OnCalendar");
    let span = |s: &&Declared| {
        let value = spelling(&s.key, &s.value);
        humantime::parse_duration(&value).ok()?;
        Some(format!("{}={value}", s.key))
    };
    let mut times: Vec<String> = spans.iter().map(span).collect::<Option<_>>()?;
    if !dates.is_empty() {
        let dates: Vec<String> = dates.iter().map(|s| s.value.clone()).collect();
        let script = format!("cg_limit systemd-analyze calendar -- {}", quote_all(&dates));
        let output = host.remote.script(script).await;
        let forms = (output.text.lines()).filter_map(|l| l.strip_prefix("Normalized form: "));
        times.extend(forms.map(|form| format!("OnCalendar={form}")));
    }
    (times.len() == declared.len()).then_some(times)
}

fn sorted(mut values: Vec<String>) -> Vec<String> {
    values.sort();
    values
}

fn reading(key: &str, values: [Option<String>; 2], declared: Option<&&Declared>) -> Reading {
    let [running, disk] = values;
    Reading {
        source: declared.map(|setting| setting.file.clone()),
        ..Reading::new("systemd", key, running, disk)
    }
}

/// A setting that may have changed. Its value is not shown, because it may be a secret.
fn not_compared(key: &str, declared: Option<&&Declared>) -> Reading {
    let values = ["as it was loaded", "possibly different"].map(|text| Some(text.to_owned()));
    Reading {
        weight: Weight::Support,
        ..reading(key, values, declared)
    }
}

#[cfg(test)]
mod tests {
    use super::spelling;

    #[test]
    fn equal_values_get_one_spelling() {
        assert_eq!(
            spelling("OnBootSec", "90"),
            spelling("OnBootUSec", "1min 30s")
        );
        assert_eq!(
            spelling("OnBootSec", "31d"),
            spelling("OnBootUSec", "1month 13h 30min")
        );
        assert_eq!(spelling("Persistent", "true"), "yes");
        assert_eq!(spelling("OnCalendar", "*-*-* 00:00:00"), "*-*-* 00:00:00");
    }
}
