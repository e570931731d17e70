//! Runs a probe's command on the host and gives its output, with no privilege for local users.

use std::collections::BTreeSet;

use super::context::Host;
use super::process::Process;
use super::service::Service;
use crate::probe::Probe;
use crate::probe::template::{Vars, fill, names};
use crate::remote::bytes::{quote, quote_all, quote_code};
use crate::remote::fs::file_name;
use crate::remote::rounds::Output;
use crate::remote::trace;

const SANDBOX: &str = include_str!("sandbox.sh");
const MAX_LOGS_BYTES: usize = 100_000;
/// Printed just before the command starts, to tell its failure from a failure to start it.
const STARTED: &str = "confgap-command-started\n";
const NOT_AS_ITS_USER: &str = "a command could not be run as the service's user";

/// The reason why the process's executable is not safe to run, if there is one.
pub async fn unsafe_exe_reason(
    host: &Host<'_>,
    probe: &Probe,
    process: Option<&Process>,
) -> Option<&'static str> {
    let process = process?;
    let Some(exe) = &process.exe else {
        return Some("its executable cannot be seen without privilege");
    };
    if process.contained {
        return Some("the process runs in a container");
    }
    let rule = probe.process.as_ref();
    if !rule.is_some_and(|rule| rule.executables().matches(file_name(exe))) {
        return Some("the probe does not name its executable");
    }
    let found = host.fs.resolve(exe).await;
    match found.stat() {
        None => Some("its executable is gone"),
        Some(stat) if stat.mode & 0o4000 != 0 => Some("its executable is setuid"),
        Some(_) if !found.is_private_to(0) => {
            Some("someone other than root can write its executable")
        }
        Some(_) => None,
    }
}

/// Fills in a command's words, or says why it may not be run. The probe itself must name the
/// program, either literally or as a trusted `$exe`.
pub fn prepare(
    service: &Service<'_>,
    words: &[String],
    vars: &Vars,
) -> Result<Vec<String>, String> {
    let program = words.first().ok_or("the command is empty")?;
    let from_host = names(program).next().is_some();
    match service.unsafe_exe_reason {
        Some(reason) if from_host || service.process.contained => return Err(reason.into()),
        _ if from_host && program != "$exe" => return Err("only $exe can name a program".into()),
        _ => {}
    }
    let argv: Option<Vec<String>> = words.iter().map(|word| fill(word, vars)).collect();
    argv.ok_or_else(|| "a variable in the command has no value".into())
}

/// Runs `argv` as the process's real user, in its folder and among its mounts. The output holds
/// standard error too. `Err` says why the command could not be run.
pub async fn run(service: &Service<'_>, argv: &[String]) -> Result<Output, String> {
    service.unless_read_only(NOT_AS_ITS_USER)?;
    repeatable(service, start(service, &limited(argv), false)).await
}

/// Lets a repeat scan run the commands of `work` again, to see whether their output has changed. They
/// are stored, so neither their words nor their input may hold a secret.
pub async fn repeatable<T>(service: &Service<'_>, work: impl Future<Output = T>) -> T {
    let (host, process) = (service.host, &service.process);
    // The script enters the process's mounts, which is safe only while they are the same ones.
    if process.own_mounts {
        host.fs.record_namespaces(process.pid).await;
    }
    // A user's own words may hold a secret.
    let is_safe = !host.probes.is_customised(&service.probe.name);
    trace::repeatable(is_safe, work).await
}

/// Like `run`, for a program that only reads files. The read-only sudo rule allows it for a process
/// of root, and it then sees the host's mounts. Another user's config could load code, which would
/// be able to read every file.
pub async fn run_reader(service: &Service<'_>, argv: &[String]) -> Result<Output, String> {
    if service.process.user.uid != 0 {
        service.unless_read_only(NOT_AS_ITS_USER)?;
    }
    start(service, &limited(argv), false).await
}

/// Like `run`, but on a temporary overlay in a private mount namespace.
pub async fn run_sandboxed(service: &Service<'_>, argv: &[String]) -> Result<Output, String> {
    service.unless_read_only(NOT_AS_ITS_USER)?;
    if service.host.system.uid != 0 {
        return Err("it may write files, and only root can make a temporary overlay".into());
    }
    start(service, &limited(argv), true).await
}

/// Like `run`, with text on standard input. The text is on no command line, so it may be secret.
pub async fn feed(service: &Service<'_>, argv: &[String], input: &str) -> Result<Output, String> {
    service.unless_read_only(NOT_AS_ITS_USER)?;
    start(service, &with_input(argv, input), false).await
}

/// Like `feed`, but as the become user and with the host's own mounts. Use it only for a client
/// that the probe names literally, and a service that root has set up.
pub async fn feed_as_root(
    service: &Service<'_>,
    argv: &[String],
    input: &str,
) -> Result<Output, String> {
    finish(service, with_marker("/", &with_input(argv, input)), false).await
}

/// Explains why a command failed, with the first line of its output.
pub fn error_message(service: &Service<'_>, program: &str, output: &Output) -> String {
    let mut lines = output.text.lines().map(str::trim);
    let line = lines.find(|line| line.contains(char::is_alphabetic));
    match line.map(|line| service.host.redactor.message(line)) {
        Some(line) => format!("{program} said: {line}"),
        None => format!("{program} ended with status {}", output.status),
    }
}

/// It must be the last command of a subshell.
fn limited(argv: &[String]) -> String {
    format!("cg_exec {}", quote_all(argv))
}

/// `printf` is built into the shell, so the input does not appear in the process list.
fn with_input(argv: &[String], input: &str) -> String {
    format!("printf %s {} | {}", quote(input), limited(argv))
}

fn with_marker(cwd: &str, command: &str) -> String {
    let (cwd, started) = (quote(cwd), quote(STARTED));
    format!("(cd {cwd} || cd /; printf {started}; {command} 2>&1)")
}

async fn start(service: &Service<'_>, command: &str, sandboxed: bool) -> Result<Output, String> {
    let process = &service.process;
    let inner = with_marker(process.cwd.as_deref().unwrap_or("/"), command);
    let mut script = service.fs.view.as_user(&inner);
    let mut wrappers = String::new();
    // Root must not run a shell from mounts that a user may have made.
    if process.own_mounts && !process.own_users && !service.host.system.read_only {
        wrappers += &format!("nsenter -t {} -m ", process.pid);
    }
    if sandboxed {
        let logs = quote(&open_logs(service).await);
        wrappers += &format!("unshare -m sh -c {} - {logs} ", quote_code(SANDBOX));
    }
    if !wrappers.is_empty() {
        // The script goes by standard input, since every user can read a command line.
        let script_with_library =
            format!("cg_library=$1; eval \"$1\"; {{ {script}\n}} < /dev/null");
        script = format!(
            "printf '%s\\n' {} | (cg_exec {wrappers}sh -s -- \"$cg_library\")",
            quote(&script_with_library),
        );
    }
    finish(service, script, sandboxed).await
}

/// The files that the process has open for writing only. Paths that do not fit in fstab or on a
/// command line are left out.
async fn open_logs(service: &Service<'_>) -> String {
    let folder = format!("/proc/{}/fd", service.process.pid);
    let open = service.host.fs.list(&folder).await.unwrap_or_default();
    let is_plain = |c: char| c.is_ascii_graphic() && !"\\#".contains(c);
    let written = open.values().filter(|link| link.mode & 0o600 == 0o200);
    let paths = written.map(|link| link.target.as_str());
    let paths = paths.filter(|path| path.starts_with('/') && path.chars().all(is_plain));
    let mut logs = String::new();
    for path in paths.collect::<BTreeSet<_>>() {
        if logs.len() + path.len() < MAX_LOGS_BYTES {
            logs += &format!("{path} ");
        }
    }
    logs
}

async fn finish(service: &Service<'_>, script: String, sandboxed: bool) -> Result<Output, String> {
    let output = service.host.remote.script(script).await;
    match (output.text.strip_prefix(STARTED), output.status) {
        (None, _) if sandboxed => {
            Err("it may write files, and no temporary overlay could be made".into())
        }
        (None, _) => Err("it could not be started as the service's user".into()),
        (_, 126 | 127) => Err("the program is not installed".into()),
        (_, 124 | 128..) if output.status != 255 => Err("it did not finish".into()),
        (Some(text), status) => Ok(Output {
            status,
            text: text.to_owned(),
        }),
    }
}
