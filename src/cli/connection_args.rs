//! Takes Ansible's connection and become flags, and gives a connector and the number of forks.

use std::io::{IsTerminal, Read};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

use clap::{Args, value_parser};
use secrecy::SecretString;

use crate::error::{Error, Result};
use crate::input;
use crate::model::{AnsibleConfig, Sourced};
use crate::settings::{Settings, parse_span};
use crate::sweep::limits;
use crate::transport::{Connector, Flags, Transport, boolean_setting};

const PASSWORD_FILE_LIMIT: u64 = 64 * 1024;

/// As in Ansible, a host's variables beat these flags.
#[derive(Args, Debug, Clone, Default)]
#[command(next_help_heading = "Connection")]
pub struct ConnectionArgs {
    /// Log in as this user
    #[arg(short = 'u', long)]
    user: Option<String>,

    /// Log in with this key
    #[arg(long, visible_alias = "key-file", value_name = "FILE")]
    private_key: Option<String>,

    /// Ask for the login password
    #[arg(short = 'k', long)]
    ask_pass: bool,

    /// Read the login password from a file, from a program's output, or from stdin with -
    #[arg(long, alias = "conn-pass-file", value_name = "FILE")]
    #[arg(conflicts_with = "ask_pass")]
    connection_password_file: Option<PathBuf>,

    /// Become another user after logging in
    #[arg(short = 'b', long = "become", id = "become")]
    escalate: bool,

    /// Become through the sudo rule that `confgap config --sudoers` prints, which only allows reading
    #[arg(long, conflicts_with_all = ["become_user", "become_method"])]
    #[arg(conflicts_with_all = ["ask_become_pass", "become_password_file"])]
    become_read_only: bool,

    /// The user to become [default: root]
    #[arg(long, value_name = "USER")]
    become_user: Option<String>,

    /// How to become: sudo, su or doas [default: sudo]
    #[arg(long, value_name = "METHOD")]
    become_method: Option<String>,

    /// Ask for the become password
    #[arg(short = 'K', long)]
    ask_become_pass: bool,

    /// Read the become password from a file, from a program's output, or from stdin with -
    #[arg(long, alias = "become-pass-file", value_name = "FILE")]
    #[arg(conflicts_with = "ask_become_pass")]
    become_password_file: Option<PathBuf>,

    /// How to reach hosts: ssh or local [default: ssh]
    #[arg(short = 'c', long, value_name = "TYPE")]
    connection: Option<String>,

    /// Seconds to wait for a connection and its handshake [default: 10]
    #[arg(short = 'T', long = "timeout", id = "timeout", value_name = "SECONDS")]
    connect_timeout: Option<u32>,

    /// Keep trying hosts that are still booting for this long, such as 5m
    /// [default: 5m for `confgap wait`, else 0]
    #[arg(long, value_name = "DURATION", value_parser = up_to_a_day)]
    pub wait: Option<Duration>,

    /// Arguments for ssh, such as '-o ProxyJump=bastion'
    #[arg(long, value_name = "ARGS", allow_hyphen_values = true)]
    ssh_common_args: Option<String>,

    /// More arguments for ssh, read after the common ones
    #[arg(long, value_name = "ARGS", allow_hyphen_values = true)]
    ssh_extra_args: Option<String>,

    /// Which SSH client to use
    #[arg(long, value_enum, default_value_t, value_name = "CLIENT")]
    transport: Transport,

    /// How many hosts to work on at once [default: Ansible's forks where set, else up to 300, of which 88 are read at once]
    #[arg(short = 'f', long, value_name = "N", value_parser = value_parser!(u64).range(1..))]
    forks: Option<u64>,
}

impl ConnectionArgs {
    /// Asks for the passwords, once for all hosts.
    pub fn connector(&self, config: &AnsibleConfig) -> Result<Connector> {
        self.connector_with(config, &Settings::default())
    }

    /// Like `connector`, for a command that reads `confgap.yml`.
    pub fn connector_with(&self, config: &AnsibleConfig, settings: &Settings) -> Result<Connector> {
        let read_only = match (self.become_read_only, settings.become_read_only) {
            (true, _) => Some("--become-read-only"),
            // A flag overrides a setting.
            (_, true) if !self.escalate => Some("become_read_only in the settings"),
            _ => None,
        };
        let password = LOGIN.obtain(self.ask_pass, &self.connection_password_file, None, config)?;
        let become_password = BECOME.obtain(
            self.ask_become_pass,
            &self.become_password_file,
            password.as_ref().filter(|_| self.ask_pass),
            config,
        )?;
        let flags = Flags {
            transport: self.transport,
            connection: self.connection.clone(),
            user: self.user.clone(),
            password,
            private_key: self.private_key.clone(),
            timeout: self.connect_timeout,
            ssh_common_args: self.ssh_common_args.clone(),
            ssh_extra_args: self.ssh_extra_args.clone(),
            escalate: self.escalate,
            read_only,
            become_method: self.become_method.clone(),
            become_user: self.become_user.clone(),
            become_password,
        };
        Ok(Connector::new(flags, config.clone()).waiting(self.wait.unwrap_or_default()))
    }

    /// How many hosts to work on at once. This raises the limit on open files to fit them.
    pub fn forks(&self, config: &AnsibleConfig) -> Result<usize> {
        Ok(limits::forks(self.chosen_forks(config)?))
    }

    /// The number from `--forks`, or from Ansible's configuration.
    pub fn chosen_forks(&self, config: &AnsibleConfig) -> Result<Option<u64>> {
        let configured = config.setting(&["ANSIBLE_FORKS"], &[("defaults", "forks")]);
        Ok(match (self.forks, configured) {
            (None, Some(Sourced { value, origin })) => {
                let forks = value.trim().parse().ok().filter(|&forks| forks > 0);
                let wrong = || Error::new(format!("{origin} is {value:?}, not a number above 0"));
                Some(forks.ok_or_else(wrong)?)
            }
            (flag, _) => flag,
        })
    }
}

/// A bare number is seconds, as for `--timeout`.
fn up_to_a_day(text: &str) -> Result<Duration, String> {
    let span = text.parse().map(Duration::from_secs).ok();
    (span.or_else(|| parse_span(text).ok()?.to_std().ok()))
        .filter(|span| span.as_secs() <= 86_400)
        .ok_or_else(|| "expected a duration of up to a day, such as 90s or 5m".to_owned())
}

/// The names under which one of the two passwords can be asked for or named.
struct Password {
    prompt: &'static str,
    ask_flag: &'static str,
    ask_setting: (&'static str, &'static str),
    file_key: &'static str,
}

const LOGIN: Password = Password {
    prompt: "SSH password",
    ask_flag: "--ask-pass",
    ask_setting: ("defaults", "ask_pass"),
    file_key: "connection_password_file",
};

const BECOME: Password = Password {
    prompt: "BECOME password",
    ask_flag: "--ask-become-pass",
    ask_setting: ("privilege_escalation", "become_ask_pass"),
    file_key: "become_password_file",
};

type Secret = Sourced<SecretString>;

impl Password {
    /// An empty answer at the prompt stands for `fallback`.
    fn obtain(
        &self,
        ask: bool,
        file: &Option<PathBuf>,
        fallback: Option<&Secret>,
        config: &AnsibleConfig,
    ) -> Result<Option<Secret>> {
        let secret = |value: String, origin: String| Sourced {
            value: value.into(),
            origin,
        };
        if ask || (file.is_none() && self.configured_to_ask(config)?) {
            let note = fallback.map_or("", |_| " [defaults to SSH password]");
            let answer = self.ask(&format!("{}{note}: ", self.prompt))?;
            return Ok(match answer.is_empty() {
                true => fallback.cloned(),
                false => Some(secret(answer, self.ask_flag.into())),
            });
        }
        let Some(path) = file.clone().or_else(|| self.configured_file(config)) else {
            return Ok(None);
        };
        let password = read_password_file(&path).map_err(|error| error.in_file(&path))?;
        Ok(Some(secret(password, path.display().to_string())))
    }

    fn ask(&self, prompt: &str) -> Result<String> {
        let mut line = String::new();
        match rpassword::prompt_password(prompt) {
            Ok(answer) => Ok(answer),
            // Without a terminal, Ansible too takes a line from standard input.
            Err(_)
                if !std::io::stdin().is_terminal()
                    && matches!(std::io::stdin().read_line(&mut line), Ok(1..)) =>
            {
                Ok(line.trim_end_matches(['\r', '\n']).into())
            }
            Err(error) => Err(
                Error::new(format!("cannot ask for the {}: {error}", self.prompt))
                    .hint(format!("pass --{}", self.file_key.replace('_', "-"))),
            ),
        }
    }

    fn configured_to_ask(&self, config: &AnsibleConfig) -> Result<bool> {
        let variable = format!("ANSIBLE_{}", self.ask_setting.1.to_uppercase());
        let setting = config.setting(&[&variable], &[self.ask_setting]);
        setting.map_or(Ok(false), |it| boolean_setting(&it).map_err(Error::new))
    }

    /// A relative path in `ansible.cfg` starts at that file's folder.
    fn configured_file(&self, config: &AnsibleConfig) -> Option<PathBuf> {
        let variable = format!("ANSIBLE_{}", self.file_key.to_uppercase());
        let (path, folder) = match config.setting(&[&variable], &[]) {
            Some(path) => (path.value, Path::new("")),
            None => {
                let path = config.setting(&[], &[("defaults", self.file_key)])?;
                (path.value, config.path.as_ref()?.parent()?)
            }
        };
        match path.strip_prefix("~/") {
            Some(rest) => Some(std::env::home_dir()?.join(rest)),
            None => (!path.is_empty()).then(|| folder.join(path)),
        }
    }
}

fn read_password_file(path: &Path) -> Result<String> {
    let is_program = (path.metadata())
        .is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0);
    let password = if path == Path::new("-") {
        let mut bytes = Vec::new();
        let mut input = std::io::stdin().take(PASSWORD_FILE_LIMIT);
        input.read_to_end(&mut bytes).map_err(Error::new)?;
        input::decode(&bytes)?.trim_matches('\n').to_owned()
    } else if is_program {
        let output = Command::new(Path::new(".").join(path))
            .stdin(Stdio::inherit())
            .stderr(Stdio::inherit())
            .output()
            .map_err(|error| {
                Error::new(format!("cannot be run: {error}"))
                    .hint("if it holds the password itself, take away its execute permission")
            })?;
        if !output.status.success() {
            return Err(Error::new(format!("failed with {}", output.status)));
        }
        input::decode(&output.stdout)?.trim_matches('\n').to_owned()
    } else {
        input::read_file(path, PASSWORD_FILE_LIMIT)?
            .trim()
            .to_owned()
    };
    if password.is_empty() {
        return Err(Error::new("gives an empty password"));
    }
    Ok(password)
}
