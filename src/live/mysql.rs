//! Takes a MySQL or MariaDB server, and compares its global variables with its option files.

use std::collections::{BTreeMap, BTreeSet};

use super::mysql_answer::{self, COUNTERS, QUERIES, Variable, rows};
use super::result::{CheckResult, Failure};
use super::values::{config_files, touched_since, unanswered};
use super::{mysql_value, unix_sockets, values};
use crate::host::command;
use crate::host::service::Service;
use crate::model::Reading;
use crate::probe::dialect::mysql::is_for_server;
use crate::probe::values::MysqlVariables;
use crate::remote::trace;

const CHECK: &str = "MySQL variables";

/// The option groups, such as `[mysqld]`, that this server reads.
fn groups(service: &Service<'_>, version: &str) -> Vec<String> {
    let release: Vec<&str> = version.split('.').take(2).collect();
    let programs = match version.contains("MariaDB") {
        true => &[
            "mysqld",
            "mariadb",
            "mariadbd",
            "server",
            "client-server",
            "galera",
        ][..],
        false => &["mysqld", "server"],
    };
    let suffix = service.process.flag_values("--defaults-group-suffix").pop();
    let endings = [
        String::new(),
        format!("-{}", release.join(".")),
        suffix.unwrap_or_default(),
    ];
    let group = |program: &&str| {
        endings
            .clone()
            .map(|end| format!("{program}{end}").to_lowercase())
    };
    programs.iter().flat_map(group).collect()
}

pub async fn check(service: &Service<'_>) -> CheckResult {
    let Some(rule) = &service.probe.live.mysql_variables else {
        return CheckResult::default();
    };
    let asked = command::repeatable(service, query(service, rule));
    let answer = match trace::with_counters(COUNTERS, asked).await {
        Ok(answer) if service.config.complete => answer,
        Ok(_) => return CheckResult::not_run(CHECK, "not every file could be read"),
        Err(failure) => return unanswered(service, CHECK, failure, false),
    };
    let (version, running) = match mysql_answer::variables(&answer) {
        Ok(found) => found,
        Err(failure) => return unanswered(service, CHECK, failure, false),
    };
    let groups = groups(service, version);
    let is_variable = |name: &str| running.contains_key(name);
    let mut declared: BTreeMap<String, (String, Option<&str>)> = BTreeMap::new();
    for placed in service
        .config
        .settings
        .iter()
        .filter(|p| is_for_server(&p.setting))
    {
        let setting = &placed.setting;
        if setting
            .block
            .last()
            .is_some_and(|group| groups.contains(group))
        {
            let value = setting.values.first().map(String::as_str);
            let (key, value) = mysql_value::variable(&setting.key, value, is_variable);
            declared.insert(key, (value, Some(&placed.file)));
        }
    }
    for option in service
        .process
        .args
        .iter()
        .filter_map(|arg| arg.strip_prefix("--"))
    {
        let (key, value) = option
            .split_once('=')
            .map_or((option, None), |(k, v)| (k, Some(v)));
        let (key, value) = mysql_value::variable(key, value, is_variable);
        declared.insert(key, (value, None));
    }
    let persisted = rows(&answer, "persisted");
    for (key, persisted) in &persisted {
        declared.insert(key.clone(), (persisted.value.to_owned(), None));
    }
    declared.retain(|key, _| !rule.ignore.matches(key));

    let touched = touched_since(service, service.process.started);
    let paths = rows(&answer, "path");
    let is_as_loaded = |path: &str| {
        let mut files = service.facts.files.iter().filter(|file| file.path == path);
        files.any(|file| {
            let mut times = file.way.iter().map(|step| step.times).chain(file.times);
            times.all(|times| times.ctime <= service.process.started)
        })
    };
    let needs_default = |(key, variable): (&String, &Variable<'_>)| {
        let was_set = variable.was_set_live() || variable.came_from_a_file();
        was_set
            && variable.default.is_none()
            && !declared.contains_key(key)
            && !rule.ignore.matches(key)
    };
    let defaults = match running.iter().any(needs_default) {
        true => defaults(service).await.unwrap_or_default(),
        false => BTreeMap::new(),
    };
    let mut result = CheckResult::default();
    let mut applied_live = BTreeSet::new();
    for (key, variable) in running.iter().filter(|(key, _)| !rule.ignore.matches(key)) {
        let mutable = variable.was_set_live();
        let (written, source) = declared
            .get(key)
            .map_or((None, None), |(v, file)| (Some(&**v), *file));
        let loaded_from = |file: &str| {
            variable.origin == "AUTO" || paths.get(key).is_some_and(|path| path.value == file)
        };
        let unchanged =
            !touched || source.is_some_and(|file| loaded_from(file) && is_as_loaded(file));
        // The server writes the file of persisted values itself, so its time proves nothing.
        let unchanged = unchanged && !persisted.contains_key(key) && variable.origin != "PERSISTED";
        let disk = match written {
            // If neither side has changed, the server has adjusted the value itself.
            _ if !mutable && unchanged => Some(variable.value),
            Some(written) => Some(written),
            None if mutable || variable.came_from_a_file() => {
                (variable.default).or(defaults.get(key).map(String::as_str))
            }
            None => Some(variable.value),
        };
        let agrees = mysql_value::same(key, variable.value, disk.unwrap_or_default());
        applied_live.extend(source.filter(|_| agrees && mutable));
        let disk = if agrees { Some(variable.value) } else { disk };
        result.readings.push(Reading {
            source: source.map(str::to_owned),
            mutable,
            ..values::reading(service, CHECK, key, [Some(variable.value), disk])
        });
    }
    // A removed option that is not a variable leaves no trace. So a newer file is cleared only if
    // `SET GLOBAL` explains it, or if the file is only for clients.
    let unseen = declared.iter().filter(|(key, _)| !is_variable(key));
    let unseen: Vec<&str> = unseen.filter_map(|(_, (_, file))| *file).collect();
    let only_for_clients = |file: &str| {
        let mut own = service
            .config
            .settings
            .iter()
            .filter(|p| &*p.file == file)
            .peekable();
        own.peek().is_some() && own.all(|p| p.setting.scope != 0 && !is_for_server(&p.setting))
    };
    result.covers = config_files(service);
    result.covers.retain(|file| {
        let file = file.as_str();
        touched
            && (only_for_clients(file) || (applied_live.contains(file) && !unseen.contains(&file)))
    });
    result
}

/// Reads the defaults from the end of the server's `--help`, since MySQL has none in SQL.
async fn defaults(service: &Service<'_>) -> Option<BTreeMap<String, String>> {
    let words = ["$exe", "--no-defaults", "--verbose", "--help"].map(str::to_owned);
    let argv = command::prepare(service, &words, &service.vars).ok()?;
    let help = command::run_sandboxed(service, &argv).await.ok()?.text;
    let table = help
        .lines()
        .skip_while(|line| !line.starts_with("-----"))
        .skip(1);
    let row = |line: &str| {
        let (name, value) = line.split_once(' ')?;
        let value = value.trim().trim_start_matches("(No default value)");
        Some((name.replace('-', "_"), value.to_owned()))
    };
    Some(table.map_while(row).collect())
}

/// Queries as the server's user. If that fails, a server in a system unit is queried as root.
async fn query(service: &Service<'_>, rule: &MysqlVariables) -> Result<String, Failure> {
    let process = &service.process;
    let sockets = unix_sockets::listening(service).await;
    // The `mysqlx` socket uses the X protocol, which the client does not.
    let socket = sockets.iter().find(|path| !path.contains("mysqlx"));
    let Some(socket) = socket else {
        service.host.remote.record_uncheckable();
        return Err("its Unix socket cannot be seen".into());
    };
    let is_system = service.unsafe_exe_reason.is_none()
        && (service.unit.as_ref()).is_some_and(|unit| service.probe.unit.matches(unit.name()));
    let mut reason = "the probe names no client".to_owned();
    for client in &rule.clients {
        let program = command::prepare(service, std::slice::from_ref(client), &service.vars)?;
        let rest = [
            "--protocol=socket",
            "--connect-timeout=5",
            "--local-infile=0",
            "-NBc",
            "-S",
            socket,
        ];
        let argv = |first: &[&str]| -> Vec<String> {
            let words = first.iter().chain(&rest).map(|word| word.to_string());
            program.iter().cloned().chain(words).collect()
        };
        // Otherwise the client takes root's user name from the environment.
        let clean = ["env", "-u", "USER", "-u", "LOGNAME", "-u", "HOME"].map(str::to_owned);
        let own = [&clean[..], &argv(&["--no-defaults"])].concat();
        let mut output = match command::feed(service, &own, QUERIES).await {
            Ok(output) => output,
            Err(cause) => {
                reason = format!("{client}: {cause}");
                continue;
            }
        };
        if !output.ok() && is_system && service.host.system.uid == 0 && process.user.uid != 0 {
            output = command::feed_as_root(service, &argv(&[]), QUERIES).await?;
        }
        if output.ok() {
            return Ok(output.text);
        }
        // The rows of the first queries come before the error.
        let at = output.text.find("\nERROR ").unwrap_or(0);
        let is_unknown = mysql_answer::is_unknown_query(&output.text);
        output.text.drain(..at);
        let message = command::error_message(service, client, &output);
        return Err(match is_unknown {
            true => Failure::NotUnderstood(message),
            false => Failure::NoAnswer(message),
        });
    }
    Err(reason.into())
}
