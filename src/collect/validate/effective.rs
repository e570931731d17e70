//! Takes a service's config, and gives the effective values of expected and security settings.
//! As the last phase, it also removes the values that the probe may not show.

use futures::future::join_all;
use indexmap::IndexMap;

use super::nginx_servers;
use crate::host::command;
use crate::host::config::Placed;
use crate::host::service::Service;
use crate::model::{Expectation, ExpectedFacts, Role, Statement};
use crate::probe::dialect::{Dialect, Setting, sysctl};
use crate::probe::schema::Wins;
use crate::redact::{hide_values, keys};
use crate::remote::trace;

/// Adds what the expectations need, and a warning for each security setting that loses.
pub async fn add(service: &mut Service<'_>) {
    let expectations = service.host.probes.expected(&service.probe.name);
    let dump = match expectations.is_empty() {
        true => None,
        false => trace::derived(global_dump(service)).await,
    };
    let facts = (expectations.iter()).map(|it| effective(service, dump.as_deref(), it));
    let facts = join_all(facts).await;
    service.facts.expected = facts;
    let warnings = overridden(service);
    service.facts.warnings.extend(warnings);
    if !service.probe.show_values {
        add_named_keys(service);
        hide_values(
            service.host.redactor,
            service.probe,
            &expectations,
            &mut service.facts,
        );
    }
}

/// A word that the probe names is a key in any syntax, and the probe's rules need to see it change.
fn add_named_keys(service: &mut Service<'_>) {
    let named = service.probe.named_settings();
    let mut by_file: IndexMap<&str, Vec<&Setting>> = IndexMap::new();
    for placed in service.config.settings.iter().filter(|_| !named.is_empty()) {
        by_file
            .entry(&placed.file)
            .or_default()
            .push(&placed.setting);
    }
    for file in (service.facts.files.iter_mut()).filter(|file| file.role == Role::Config) {
        let is_plain =
            [service.probe.dialect, Dialect::for_file(&file.path)] == [Dialect::Plain; 2];
        match (by_file.get(&*file.path), &mut file.text) {
            (Some(settings), Some(text)) if !is_plain => {
                keys::add_named_switches(text, settings, &named);
            }
            (Some(settings), text) if is_plain => {
                *text = Some(keys::of_named(service.host.key, settings, &named));
            }
            _ => {}
        }
    }
}

/// The dump of settings with no block applied. The first one was taken for our own login.
async fn global_dump(service: &Service<'_>) -> Option<String> {
    let rule = service
        .probe
        .dump
        .as_ref()
        .filter(|rule| rule.prints_settings)?;
    let dump = service.dump.as_ref()?;
    if !service.probe.live.ssh_offer || service.config.settings.iter().all(|p| p.setting.scope == 0)
    {
        return Some(dump.clone());
    }
    let mut argv = command::prepare(service, &rule.command, &service.vars).ok()?;
    argv.extend(service.process.kept(&rule.keep_flags, &rule.keep_switches));
    let output = command::run_reader(service, &argv).await.ok()?;
    output.ok().then_some(output.text)
}

async fn effective(
    service: &Service<'_>,
    dump: Option<&str>,
    wanted: &Expectation,
) -> ExpectedFacts {
    let mut facts = expected(service, dump, wanted);
    if service.probe.dialect == Dialect::Nginx && service.config.complete {
        trace::derived(add_servers(service, &mut facts)).await;
    }
    facts.running = kernel_variable(service, &wanted.key).await;
    facts
}

fn redacted(service: &Service<'_>, key: &str, value: &str) -> String {
    (service.host.redactor).value(key, value, &service.probe.secrets.listed())
}

fn block_name(service: &Service<'_>, name: &str) -> String {
    match service.probe.show_values || service.probe.dialect == Dialect::Ini {
        true => service.host.redactor.message(name),
        false => service.host.redactor.digest(name),
    }
}

/// The running value of a kernel variable that the live check did not read, as no file sets it.
async fn kernel_variable(service: &Service<'_>, key: &str) -> Option<String> {
    let rule = service.probe.live.kernel_variables.as_ref()?;
    let path = format!("/proc/sys/{}", sysctl::swap(key));
    let was_read = service.facts.readings.iter().any(|it| it.names(key));
    if was_read || !service.config.complete || rule.ignore.matches(key) || path.contains("..") {
        return None;
    }
    let text = service.fs.read(&path).await?;
    let value = Vec::from_iter(text.split_whitespace()).join(" ");
    Some(redacted(service, key, &value))
}

/// Replaces what the lines say by what each of nginx's servers sets, inherits or has by default.
async fn add_servers(service: &Service<'_>, facts: &mut ExpectedFacts) {
    let key = &facts.key;
    // A user's own expectation is judged by the value that a new server with TLS would get.
    if facts.control.profile.is_some()
        && nginx_servers::lacks_tls_for(&service.config.settings, key)
    {
        facts.not_applicable = Some("no server uses TLS".to_owned());
        (facts.disk, facts.source) = (Some("not used".to_owned()), None);
        facts.in_blocks.clear();
        return;
    }
    let default = nginx_servers::default_of(service, key).await;
    let Some(values) = nginx_servers::values(&service.config.settings, key, default) else {
        facts.disk = facts.disk.take().or(default.map(str::to_owned));
        return;
    };
    let stated = values.servers.iter().find(|it| !it.by_default);
    let main = stated.or(values.servers.first());
    facts.disk = main.map(|it| redacted(service, key, &it.value));
    facts.source = stated.map(|it| it.file.clone());
    facts.unknown_in = Vec::from_iter(values.unknown.iter().map(|it| block_name(service, it)));
    let all = || values.servers.iter().chain(&values.nested);
    let is_uniform =
        all().all(|it| !it.by_default && main.is_some_and(|main| main.value == it.value));
    let shown = |it: &Statement| Statement {
        block: block_name(service, &it.block),
        value: redacted(service, key, &it.value),
        ..it.clone()
    };
    facts.in_blocks = all().filter(|_| !is_uniform).map(shown).collect();
}

fn expected(service: &Service<'_>, dump: Option<&str>, wanted: &Expectation) -> ExpectedFacts {
    let (probe, key) = (service.probe, wanted.key.as_str());
    let redact = |value: &str| redacted(service, key, value);
    let is_it = |Placed { setting, .. }: &&Placed| {
        setting.is(key) || probe.dialect.full_key(setting).eq_ignore_ascii_case(key)
    };
    let stated: Vec<&Placed> = service.config.settings.iter().filter(is_it).collect();
    // Some syntaxes have all settings inside a block, such as nginx's `http`.
    let depth = match dump {
        Some(_) => Some(0),
        None => stated.iter().map(|placed| placed.setting.block.len()).min(),
    };
    let outer = |placed: &&&Placed| Some(placed.setting.block.len()) == depth;
    let winner = match probe.wins {
        Wins::First => stated.iter().find(outer),
        Wins::Last => stated.iter().rfind(outer),
    };
    let dumped = dump.into_iter().flat_map(str::lines).filter_map(|line| {
        let (name, value) = line.split_once([' ', '=']).unwrap_or((line, ""));
        name.eq_ignore_ascii_case(key)
            .then(|| value.trim_start_matches([' ', '=']))
    });
    let dumped: Vec<&str> = dumped.collect();
    let live = service.facts.readings.iter().find(|reading| {
        reading.key.eq_ignore_ascii_case(key)
            || (probe.dialect == Dialect::Ini && probe.is_key(&reading.key, key))
    });
    let disk = match (
        dumped.is_empty(),
        live.and_then(|reading| reading.disk.clone()),
    ) {
        (false, _) => Some(redact(&dumped.join(" "))),
        (true, Some(disk)) => Some(disk),
        (true, None) => winner
            .filter(|_| service.config.complete)
            .map(|p| redact(&p.setting.value())),
    };
    let elsewhere = |placed: &&&Placed| {
        placed.setting.scope != 0 && winner.is_none_or(|w| w.setting.scope != placed.setting.scope)
    };
    let statement = |placed: &&Placed| Statement {
        block: block_name(service, &placed.setting.block.join(" > ")),
        value: redact(&placed.setting.value()),
        file: placed.file.to_string(),
        by_default: false,
    };
    let conditions = Vec::from_iter(wanted.conditions.iter().map(|it| it.map(redact)));
    ExpectedFacts {
        key: key.to_owned(),
        wanted: Vec::from_iter(conditions.iter().map(|it| it.to_string())).join(" and "),
        conditions,
        control: wanted.control.clone(),
        running: None,
        unknown_in: Vec::new(),
        not_applicable: None,
        disk,
        source: winner
            .map(|placed| placed.file.to_string())
            .or(live.and_then(|r| r.source.clone())),
        in_blocks: (stated.iter().filter(elsewhere))
            .filter(|_| probe.dialect.has_conditional_blocks())
            .map(statement)
            .collect(),
    }
}

fn overridden(service: &Service<'_>) -> Vec<String> {
    let probe = service.probe;
    let Some(adds_up) = &probe.adds_up else {
        return Vec::new();
    };
    let marked = |key: &str| probe.security.severity(key).is_some();
    let mut by_key: IndexMap<(String, &[String]), Vec<&Placed>> = IndexMap::new();
    for placed in &service.config.settings {
        let setting = &placed.setting;
        if marked(&setting.key) && !adds_up.matches(&setting.key) {
            by_key
                .entry((setting.key.to_lowercase(), &setting.block))
                .or_default()
                .push(placed);
        }
    }
    let mut warnings = Vec::new();
    for mut stated in by_key.into_values() {
        let winner = match probe.wins {
            Wins::First => stated.remove(0),
            Wins::Last => stated.remove(stated.len() - 1),
        };
        let spell = |Placed { setting, file }: &Placed| {
            let redactor = service.host.redactor;
            let value = match probe.show_values {
                true => redactor.value(&setting.key, &setting.value(), &probe.secrets),
                false => redactor.digest(&setting.value()),
            };
            format!("`{} {value}` in {file}", setting.key)
        };
        let differs = |p: &&Placed| {
            !p.setting
                .value()
                .eq_ignore_ascii_case(&winner.setting.value())
        };
        let losers = stated
            .into_iter()
            .filter(|p| p.file != winner.file)
            .filter(differs);
        warnings.extend(
            losers.map(|loser| format!("{} is overridden by {}", spell(loser), spell(winner))),
        );
    }
    warnings
}
