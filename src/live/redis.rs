//! Takes a Redis or Valkey server, and compares its running settings with its files.

use std::collections::{BTreeMap, BTreeSet};

use indexmap::IndexMap;

use super::redis_protocol::{self, Reply};
use super::redis_value::{after_line, name, spell};
use super::result::CheckResult;
use super::values::{config_files, touched_since, unanswered};
use super::{redis_client, redis_users, values};
use crate::host::command;
use crate::host::service::Service;
use crate::model::{Gap, Reading, Role, Weight};
use crate::probe::dialect::redis::split;
use crate::probe::file_glob;
use crate::probe::values::RedisConfig;
use crate::remote::fs::join;
use crate::remote::trace;

pub const CHECK: &str = "Redis settings";
/// Directives that `CONFIG GET` does not list. They are compared in other ways.
const NOT_SETTINGS: [&str; 4] = ["include", "user", "rename-command", "loadmodule"];
/// Commands that are often renamed. Checking them shows a removed `rename-command` line.
const GUARDED: &str = "flushall flushdb keys debug shutdown save bgsave bgrewriteaof eval del";

/// The lines of `INFO` that change while the server runs.
const COUNTERS: &[&str] = &[
    "cmdstat_",
    "hz:",
    "lru_clock:",
    "server_time_usec:",
    "uptime_in_",
];

/// Each setting's value, and its file unless it is on the command line.
type Declared = BTreeMap<String, (String, Option<String>)>;

fn declared(service: &Service<'_>, rule: &RedisConfig) -> Declared {
    let mut declared = Declared::new();
    for placed in &service.config.settings {
        let key = name(&placed.setting.key);
        // A line sets the limits of one class, and the others keep their defaults.
        let default = rule
            .defaults
            .get(&key)
            .filter(|_| key.ends_with("buffer-limit"));
        let earlier = declared.get(&key).map(|(value, _)| value).or(default);
        let value = after_line(&key, earlier.map(String::as_str), placed.setting.value());
        declared.insert(key, (value, Some(placed.file.to_string())));
    }
    // The server overwrites its arguments, but its unit or its container has them.
    let is_main =
        service.unit.as_ref().and_then(|unit| unit.main_pid()) == Some(service.process.pid);
    let is_main = is_main || service.container.is_some();
    let line = if is_main { "unit_command" } else { "title" };
    let line = service.vars.get(line).map_or("", String::as_str);
    for option in line.split(" --").skip(1) {
        let mut words = split(option, ' ');
        words.retain(|word| !word.starts_with('$'));
        if let Some((key, words)) = words.split_first() {
            declared.insert(name(key), (words.join(" "), None));
        }
    }
    declared.retain(|key, _| !NOT_SETTINGS.contains(&key.as_str()));
    declared
}

pub async fn check(service: &Service<'_>) -> CheckResult {
    let Some(rule) = &service.probe.live.redis_config else {
        return CheckResult::default();
    };
    if !service.config.complete {
        return CheckResult::not_run(CHECK, "not every file could be read");
    }
    let declared = declared(service, rule);
    let setting = |key: &str| Some(declared.get(key)?.0.clone()).filter(|v| !v.is_empty());
    let acl_file = setting("aclfile").map(|path| join(&service.config.base, &path));
    let users = redis_users::on_disk(service, acl_file.as_deref()).await;
    let is_default = |user: &redis_users::User| user.words.first().is_some_and(|n| n == "default");
    let password_rules = users.as_ref().is_some_and(|u| !u.iter().any(is_default));
    let administrator = users.as_deref().and_then(redis_users::administrator);
    let login = match (setting("requirepass"), administrator) {
        (password, None) => password.map(|password| vec![password]),
        (Some(password), _) if password_rules => Some(vec![password]),
        (_, Some(login)) => Some(login.to_vec()),
    };
    let by_password = password_rules && login.as_ref().is_none_or(|login| login.len() == 1);

    let renamed: BTreeMap<String, (&str, String)> = (service.config.all("rename-command"))
        .filter_map(|placed| {
            let [old, new] = &placed.setting.values[..] else {
                return None;
            };
            Some((old.to_lowercase(), (new.as_str(), placed.file.to_string())))
        })
        .collect();
    let command = |line: &str| {
        let mut words = split(line, ' ');
        if let Some((new, _)) = renamed.get(&words[0]).filter(|(new, _)| !new.is_empty()) {
            words[0] = new.to_string();
        }
        words
    };
    let guarded: BTreeSet<&str> = GUARDED
        .split(' ')
        .chain(renamed.keys().map(String::as_str))
        .collect();
    // The new name of a command is a secret too.
    let has_secret = login.is_some() || !renamed.is_empty();
    let mut commands =
        vec![login.map_or(command("ping"), |login| [command("auth"), login].concat())];
    commands.extend(["config get *", "acl list", "module list"].map(command));
    commands.extend(
        guarded
            .iter()
            .map(|name| [command("command info"), vec![name.to_string()]].concat()),
    );
    let asked = redis_client::ask(service, &rule.clients, setting, &commands);
    let answer = match has_secret {
        true => asked.await,
        false => trace::with_counters(COUNTERS, command::repeatable(service, asked)).await,
    };
    let (replies, info) = match answer {
        Ok(answer) => answer,
        Err(failure) => return unanswered(service, CHECK, failure, false),
    };
    let pairs = match &replies[1] {
        Ok(pairs) => pairs,
        Err(error) if error.starts_with("NOAUTH") && by_password => {
            return wrong_password(service, &declared);
        }
        Err(error) => {
            // The error for an unknown command quotes it, and its new name is a secret.
            let kind = error.split(['\'', '`']).next().unwrap_or_default().trim();
            let reason = format!(
                "CONFIG GET was refused: {}",
                service.host.redactor.message(kind)
            );
            return unanswered(service, CHECK, reason, false);
        }
    };
    if let Some(detail) = redis_protocol::unknown_form(pairs, &replies[2]) {
        return CheckResult::not_understood(CHECK, &detail);
    }
    let running = pairs
        .chunks_exact(2)
        .map(|pair| (name(&pair[0]), pair[1].as_str()));
    let server = Server {
        service,
        rule,
        running: running.collect(),
        info: &info,
        touched: touched_since(service, service.process.started),
    };
    if let Some(gap) = server.other_file().await {
        let gaps = vec![gap];
        return CheckResult {
            gaps,
            ..CheckResult::default()
        };
    }
    let (mut readings, mut whole) = server.settings(&declared).await;
    let mut covers = Vec::new();
    match (&replies[2], &users) {
        (Ok(listed), Some(users)) => {
            let (of_users, all_rules) = redis_users::compare(service, listed, users);
            let mutable = server.has_run(&["acl|setuser", "acl|deluser", "config|set"]);
            let of_users = of_users
                .into_iter()
                .filter(|r| !r.differs() || mutable || server.touched);
            readings.extend(of_users.map(|reading| Reading { mutable, ..reading }));
            whole &= all_rules || acl_file.is_some();
            covers.extend(acl_file.filter(|_| all_rules));
        }
        _ => whole &= service.config.all("user").next().is_none(),
    }
    for (name, reply) in guarded.iter().zip(&replies[4..]) {
        let Ok(found) = reply else {
            whole &= renamed.is_empty();
            continue;
        };
        let state = |is: bool| Some(if is { "renamed" } else { "not renamed" }.to_owned());
        let [running, disk] = [found.is_empty(), renamed.contains_key(*name)].map(state);
        readings.extend(server.touched.then(|| Reading {
            setting: "rename-command".into(),
            source: renamed.get(*name).map(|(_, file)| file.clone()),
            ..Reading::new(CHECK, &format!("rename-command {name}"), running, disk)
        }));
    }
    if whole && server.has_modules(&replies[3]) {
        covers.extend(config_files(service));
    }
    let mut moved: Vec<&mut Reading> = (readings.iter_mut())
        .filter(|reading| server.touched && reading.differs() && reading.mutable)
        .collect();
    let unnamed = || "INFO gives no version, so its defaults and its file are assumed".to_owned();
    let mut notes = Vec::from_iter((!info.contains("_version:")).then(unnamed));
    if !moved.is_empty() && server.wrote_last().await {
        moved
            .iter_mut()
            .for_each(|reading| reading.source = Some("a command".into()));
    } else if !moved.is_empty() {
        notes.push("it has also been changed at run time, so a command may be the cause".into());
    }
    let unknown = (declared.iter().filter(|_| server.touched))
        .filter(|(key, _)| !server.running.contains_key(*key) && !rule.ignore.matches(key))
        .filter_map(|(key, (_, file))| Some((service.host.redactor.message(key), file.as_ref()?)));
    let warn = |(key, file)| {
        format!("the server does not list `{key}` from {file}, so it may not start again")
    };
    CheckResult {
        readings,
        // A file from before the start keeps the windows that its times show.
        covers: if server.touched { covers } else { Vec::new() },
        notes,
        warnings: unknown.take(5).map(warn).collect(),
        ..CheckResult::default()
    }
}

/// The server needs a different password from the one on disk, which is itself a difference.
fn wrong_password(service: &Service<'_>, declared: &Declared) -> CheckResult {
    let disk = declared
        .get("requirepass")
        .filter(|(value, _)| !value.is_empty());
    let shown = disk.map(|(value, _)| service.host.redactor.mask(value));
    // Without a unit, a password given on the command line has left no trace.
    if service.unit.is_none() && !touched_since(service, service.process.started) {
        return unanswered(
            service,
            CHECK,
            "it needs a password that is not on disk",
            // Many entrypoints add it, and the times of the files still decide.
            service.container.is_none(),
        );
    }
    CheckResult {
        readings: vec![Reading {
            source: disk.and_then(|(_, file)| file.clone()),
            mutable: true,
            ..Reading::new(CHECK, "requirepass", Some("another password".into()), shown)
        }],
        ..CheckResult::not_run(CHECK, "it rejects the password on disk")
    }
}

struct Server<'a> {
    service: &'a Service<'a>,
    rule: &'a RedisConfig,
    running: BTreeMap<String, &'a str>,
    info: &'a str,
    /// A file has changed since the server started.
    touched: bool,
}

impl Server<'_> {
    /// Whether one of these commands may have been run. Before version 7 a subcommand has no count.
    fn has_run(&self, commands: &[&str]) -> bool {
        let is_counted = |command: &&str| {
            let mut lines = self.info.lines();
            lines.any(|l| l.starts_with(&format!("cmdstat_{command}:")) && !l.contains(":calls=0,"))
        };
        !is_counted(&"config|get")
            || is_counted(&"config|resetstat")
            || commands.iter().any(is_counted)
    }

    /// Whether the log shows that the only change to the files is the server's `CONFIG REWRITE`.
    async fn wrote_last(&self) -> bool {
        let service = self.service;
        let log = self.running.get("logfile").filter(|path| !path.is_empty());
        let Some(log) = log.filter(|_| self.has_run(&["config|rewrite"])) else {
            return false;
        };
        let Some(at) = redis_client::last_rewrite(service, log).await else {
            return false;
        };
        let files = service
            .facts
            .files
            .iter()
            .filter(|file| file.role == Role::Config);
        files
            .filter_map(|file| Some((file, file.times?.ctime)))
            .all(|(file, changed)| {
                let is_root = service.config.roots.first() == Some(&file.path);
                changed <= if is_root { at } else { service.process.started }
            })
    }

    /// Gives a gap if the server was started from a file other than the one that was read.
    async fn other_file(&self) -> Option<Gap> {
        let mut lines = self.info.lines();
        let path = lines
            .find_map(|line| line.strip_prefix("config_file:"))?
            .trim();
        let root = self.service.config.roots.first();
        if !path.is_empty()
            && self
                .is_same_path(path, root.map_or("", String::as_str))
                .await
        {
            return None;
        }
        let reason = match path {
            "" => "it was started without a config file".to_owned(),
            path => format!("it was started from {path}, which the probe did not find"),
        };
        Some(Gap::new(reason, "name its file in the probe's `files`"))
    }

    async fn is_same_path(&self, one: &str, other: &str) -> bool {
        let fs = &self.service.fs;
        one == other || fs.resolve(one).await.real == fs.resolve(other).await.real
    }

    /// Such as `valkey-8.1.1`. Valkey also names the version of Redis that it began from.
    fn version(&self) -> Option<String> {
        ["valkey", "redis"].into_iter().find_map(|flavor| {
            let mut lines = self.info.lines();
            let number = lines.find_map(|it| it.strip_prefix(flavor)?.strip_prefix("_version:"))?;
            Some(format!("{flavor}-{}", number.trim()))
        })
    }

    /// The tables of defaults that apply, the most exact first, and whether they were checked
    /// against this version of the server.
    fn defaults(&self) -> (Vec<&IndexMap<String, String>>, bool) {
        let (rule, version) = (self.rule, self.version().unwrap_or_default());
        let tables = rule.defaults_by_version.iter();
        let tables = tables.filter(|(pattern, _)| file_glob(pattern).matches(&version));
        let tables = tables.map(|(_, table)| table).chain([&rule.defaults]);
        let known = &rule.defaults_for;
        (
            tables.collect(),
            known.is_empty() || known.matches(&version),
        )
    }

    /// Gives the readings, and whether they cover every setting in the files.
    async fn settings(&self, declared: &Declared) -> (Vec<Reading>, bool) {
        let mutable = self.has_run(&["config|set", "replicaof", "slaveof"]);
        let in_cluster = self.running.get("cluster-enabled") == Some(&"yes");
        let counts =
            |key: &String| !(self.rule.ignore.matches(key) || (in_cluster && key == "replicaof"));
        let mut whole =
            (declared.keys().filter(|key| counts(key))).all(|key| self.running.contains_key(key));
        let (mut readings, (tables, has_known_defaults)) = (Vec::new(), self.defaults());
        for (key, value) in self.running.iter().filter(|(key, _)| counts(key)) {
            let running = spell(key, value);
            let (written, source) = declared.get(key).cloned().unzip();
            let weight = match written.is_some() || has_known_defaults {
                true => Weight::Proof,
                false => Weight::Assumed,
            };
            let disk = match (written, tables.iter().find_map(|table| table.get(key))) {
                (Some(path), _) if key == "dir" => {
                    let same = !path.starts_with('/') || self.is_same_path(&path, value).await;
                    if same { running.clone() } else { path }
                }
                (Some(written), _) => spell(key, &written),
                (None, Some(defaults)) => {
                    let all: Vec<String> = defaults.split('|').map(|d| spell(key, d)).collect();
                    let fits = defaults == "?" || all.contains(&running);
                    if fits {
                        running.clone()
                    } else {
                        all[0].clone()
                    }
                }
                // A line for it may have been removed, unless the server wrote the file itself.
                (None, None) => {
                    whole &= self.has_run(&["config|rewrite"]);
                    continue;
                }
            };
            // If neither side has changed, the server has adjusted the value itself.
            let disk = if mutable || self.touched {
                &disk
            } else {
                &running
            };
            readings.push(Reading {
                source: source.flatten(),
                weight,
                mutable,
                ..values::reading(self.service, CHECK, key, [Some(&running), Some(disk)])
            });
        }
        (readings, whole)
    }

    /// Whether the loaded modules are those that the files name.
    fn has_modules(&self, listed: &Reply) -> bool {
        let named = self.service.config.all("loadmodule");
        let named: BTreeSet<&str> = named.map(|placed| placed.setting.first()).collect();
        let fields = listed.as_deref().unwrap_or_default().windows(2);
        let paths = fields.filter(|pair| pair[0] == "path" && pair[1].contains('/'));
        named == paths.map(|pair| pair[1].as_str()).collect()
    }
}
