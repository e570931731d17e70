//! Runs the service's own parser, and gives whether the config would load and the files it reads.

use futures::future::join_all;

use crate::host::files::{Gathered, Reader};
use crate::host::service::Service;
use crate::host::{command, workers};
use crate::live;
use crate::model::{Dump, EventKind, Role};
use crate::probe::dialect::environment::is_name;
use crate::probe::schema::DumpSpec;
use crate::remote::rounds::Output;

const WITH_ENVIRONMENT: &str = include_str!("with_environment.sh");
pub const UNCHANGED: &str = "nothing has changed since the last load";
const OTHER_OPTIONS: &str = "this version of the program does not take its options";

/// The command's output, or the reason why it did not run.
pub type Outcome = Result<Output, String>;

/// Runs the command before the logs have been read, if nothing in them can make it needless.
pub async fn ahead(service: &Service<'_>) -> Option<Outcome> {
    let probe = service.probe;
    let rule = probe
        .dump
        .as_ref()
        .filter(|_| service.container.is_none())?;
    if !rule.always {
        let has_other_evidence = probe.is_general()
            || probe.is_kernel()
            || probe.loaded.pid_file.is_some()
            || probe.log.as_ref().is_some_and(|log| log.loaded.is_some());
        let changed = service.facts.last_change();
        if has_other_evidence || changed <= service.process.started {
            return None;
        }
        let worker = workers::worker(service).await;
        if worker.is_some_and(|it| changed <= service.host.system.started(it)) {
            return None;
        }
    }
    Some(execute(service, rule).await)
}

/// Sets the service's dump, and gives the files that it names which our own parser missed. `early`
/// is what [`ahead`] gave.
pub async fn run(service: &mut Service<'_>, early: Option<Outcome>) -> Gathered {
    let probe = service.probe;
    let (Some(rule), Some(command)) = (&probe.dump, probe.dump_name()) else {
        return Gathered::default();
    };
    let result = match early {
        Some(outcome) => outcome,
        None if rule.always || looks_changed(service) => execute(service, rule).await,
        None => Err(UNCHANGED.into()),
    };
    let result = result.and_then(did_run);
    let what = format!("the output of `{command}`");
    // Other checks depend on a dump that is always taken.
    if rule.always && result.as_ref().is_err_and(|reason| reason == OTHER_OPTIONS) {
        (service.facts.gaps).push(live::not_understood(&what, OTHER_OPTIONS));
    }
    let (accepted, detail) = match &result {
        Ok(output) if output.ok() => (Some(true), format!("{} lines", output.text.lines().count())),
        Ok(output) => (
            Some(false),
            service.host.redactor.message(&error_line(&output.text)),
        ),
        Err(reason) => (None, reason.clone()),
    };
    service.facts.dump = Some(Dump {
        command,
        accepted,
        detail,
    });
    service.dump = result.ok().filter(Output::ok).map(|output| output.text);
    cross_check(service, rule, &what).await
}

/// `Err` if the program failed before it read the config, as an older version does that lacks an
/// option. It has then rejected nothing.
fn did_run(output: Output) -> Outcome {
    const SIGNS: [&str; 15] = [
        "invalid option -- ",
        "illegal option -- ",
        "unknown option -- ",
        "unrecognized option: ",
        "unrecognized option '-",
        "flag provided but not defined",
        "nginx: invalid option: ",
        "no such option: -",
        "unexpected argument '-",
        "unknown flag: -",
        "unknown long flag '-",
        "unknown option '-",
        "unknown option: -",
        "unknown short flag '-",
        "unknown shorthand flag: ",
    ];
    let is_sign = |line: &str| {
        let line = line.to_lowercase();
        line.starts_with("usage:") || SIGNS.iter().any(|sign| line.contains(sign))
    };
    let first = output.text.lines().next().unwrap_or_default();
    match !output.ok() && (is_sign(first) || is_sign(&error_line(&output.text))) {
        true => Err(OTHER_OPTIONS.into()),
        false => Ok(output),
    }
}

fn looks_changed(service: &Service<'_>) -> bool {
    let events = &service.facts.events;
    let worker_died = events
        .iter()
        .any(|event| event.kind == EventKind::WorkerDied);
    let loads = (events.iter().filter(|_| !worker_died))
        .filter(|event| matches!(event.kind, EventKind::Loaded | EventKind::WorkerStarted));
    let loaded = loads.map(|event| event.at).max();
    service.facts.last_change() > loaded.unwrap_or(service.process.started)
}

async fn execute(service: &Service<'_>, rule: &DumpSpec) -> Outcome {
    let process = &service.process;
    if let Some(container) = service.container {
        if !service.host.options.validate_in_containers {
            return Err(
                "it may write files in the container (--run-validators runs it anyway)".into(),
            );
        }
        let argv: Option<Vec<String>> = rule.command.iter().map(|it| service.fill(it)).collect();
        let mut argv = argv.ok_or("a variable in the command has no value")?;
        argv.extend(process.kept(&rule.keep_flags, &rule.keep_switches));
        return crate::container::exec::run(service, container, &argv).await;
    }
    let mut argv = command::prepare(service, &rule.command, &service.vars)?;
    let allowed = service.host.options.run_validators;
    let system = &service.host.system;
    if system.read_only && (rule.writes || process.user.uid != 0 || process.own_mounts) {
        return Err("the read-only sudo rule does not allow it".into());
    }
    if !system.reads_every_file() && system.uid != process.user.uid {
        return Err("it must run as the service's user".into());
    }
    if service.has_pipe {
        return Err("it would hang on a named pipe".into());
    }
    if rule.needs_root && process.user.uid != 0 {
        return Err("the process dropped root privileges after it read its files".into());
    }
    // A config can load code. Running the parser would run another user's code before any reload.
    if let Some(file) = service
        .config
        .shared_file
        .as_ref()
        .filter(|_| rule.writes && !allowed)
    {
        return Err(format!(
            "another user can write {file} (--run-validators runs it anyway)"
        ));
    }
    argv.extend(process.kept(&rule.keep_flags, &rule.keep_switches));
    argv.extend(live::dump_arguments(service).await);
    let variables = service.config.variables.iter().filter(|name| is_name(name));
    let variables: Vec<&str> = variables.map(String::as_str).collect();
    if !variables.is_empty() {
        let (pid, names) = (process.pid.to_string(), variables.join(" "));
        let wrapper = ["sh", "-c", WITH_ENVIRONMENT, "-", &pid, &names];
        argv.splice(..0, wrapper.map(str::to_owned));
    }
    if !rule.writes {
        let output = command::run_reader(service, &argv).await?;
        return match system.read_only && !output.ok() {
            true => Err("it failed, and the read-only sudo rule may be the cause".into()),
            false => Ok(output),
        };
    }
    let result = command::run_sandboxed(service, &argv)
        .await
        .and_then(|output| {
            let met = |error: &str| !output.ok() && output.text.contains(error);
            if met("Read-only file system") {
                Err("it tried to write where no temporary overlay could be made".into())
            } else if met("No space left on device") {
                Err("it opened more for writing than the temporary overlay holds".into())
            } else {
                Ok(output)
            }
        });
    match result {
        Err(_) if allowed => command::run(service, &argv).await,
        Err(reason) => Err(format!("{reason} (--run-validators runs it anyway)")),
        done => done,
    }
}

/// The line that says what is wrong. Warnings are skipped.
fn error_line(output: &str) -> String {
    let lines = || {
        output
            .lines()
            .map(str::trim)
            .filter(|line| !line.is_empty())
    };
    let is_warning = |line: &&str| {
        let line = line.to_lowercase();
        ["warn", "notice", "deprecated"]
            .iter()
            .any(|word| line.contains(word))
    };
    let is_error = |line: &&str| {
        line.to_lowercase().contains("syntax error")
            || line.contains(" ERROR ")
            || line.starts_with("FAILED")
    };
    let first = lines()
        .find(is_error)
        .or(lines().find(|line| !is_warning(line)));
    let first = first.or(lines().next()).unwrap_or("it gave no reason");
    // A line that ends in a colon has its cause on the next.
    let cause = lines().skip_while(|line| *line != first).nth(1);
    match cause.filter(|_| first.ends_with(':')) {
        Some(cause) => format!("{first} {cause}"),
        None => first.to_owned(),
    }
}

async fn cross_check(service: &Service<'_>, rule: &DumpSpec, what: &str) -> Gathered {
    let mut gathered = Gathered::default();
    let (Some(pattern), Some(dump)) = (&rule.names_file, &service.dump) else {
        return gathered;
    };
    // A program need not name its main file, but it must name some of several.
    let files = service.facts.files.iter();
    let read = files.filter(|file| file.role == Role::Config && file.times.is_some());
    if read.count() > 1 && !dump.lines().any(|line| pattern.is_match(line)) {
        (gathered.gaps).push(live::not_understood(what, "it names none of the files"));
    }
    let tidy = |path: &str| {
        std::path::Path::new(path)
            .components()
            .collect::<std::path::PathBuf>()
    };
    let known: std::collections::HashSet<_> =
        service.facts.files.iter().map(|f| tidy(&f.path)).collect();
    // A config's own comments are printed too, and may look like such a line.
    let is_comment = |line: &&str| {
        (service.facts.files.iter()).any(|f| f.text.as_ref().is_some_and(|t| t.contains(*line)))
    };
    let missed: Vec<&str> = (dump.lines())
        .filter_map(|line| Some((line, pattern.captures(line)?.get(1)?.as_str())))
        .filter(|(line, path)| !known.contains(&tidy(path)) && !is_comment(line))
        .map(|(_, path)| path)
        .collect();
    let reader = Reader {
        host: service.host,
        fs: &service.fs,
        secrets: &service.probe.secrets,
    };
    for file in join_all(
        missed
            .iter()
            .map(|path| reader.fetch(path, Role::Config, None)),
    )
    .await
    {
        gathered.add(&reader, file);
    }
    gathered
}
