//! Starts the shell, through become where that is wanted.
//!
//! One command does it all. It prints `STARTED` once the login's start-up files are done, and
//! `READY` from the final shell. The password is sent only at its prompt between the two, and
//! nothing else is sent before `READY`.

use std::time::Duration;

use memchr::memmem;
use secrecy::ExposeSecret;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::time::{Instant, timeout_at};

use super::escalation::{Escalation, quote};
use super::watch::TAG;
use super::{Shell, State};
use crate::model::{Failure, Stage};
use crate::transport::link::Link;
use crate::transport::process::summary;
use crate::transport::{Session, Stream};

const STARTED: &str = "confgap-started";
const READY: &str = "confgap-ready";
const NOISE_LIMIT: usize = 1024 * 1024;

enum Stop {
    WantsTerminal,
    Failed(Failure),
}

impl From<Failure> for Stop {
    fn from(failure: Failure) -> Self {
        Self::Failed(failure)
    }
}

pub async fn start(
    mut link: Box<dyn Link>,
    shell: &str,
    escalation: Option<&Escalation>,
    patience: Duration,
) -> Result<Box<dyn Session>, Failure> {
    let mut terminal = escalation.is_some_and(Escalation::needs_terminal);
    loop {
        let deadline = Instant::now() + patience;
        let command = command(shell, escalation, terminal);
        let stream = timeout_at(deadline, link.exec(&command, terminal))
            .await
            .map_err(|_| {
                Failure::new(Stage::Login, "the server did not open a session in time")
            })??;
        let mut dialogue = Dialogue {
            stream,
            unread: Vec::new(),
            deadline,
        };
        let outcome = async {
            dialogue.await_login(&mut *link).await?;
            match escalation {
                Some(escalation) => dialogue.escalate(escalation, terminal).await,
                None => Ok(()),
            }
        };
        match outcome.await {
            Ok(()) => {
                return Ok(Box::new(Shell {
                    stream: dialogue.stream,
                    link,
                    state: State::New,
                    tied: false,
                }));
            }
            Err(Stop::WantsTerminal) => terminal = true,
            Err(Stop::Failed(failure)) => return Err(failure),
        }
    }
}

/// The command for the login shell, which may be csh or fish and so only gets to `exec`.
fn command(shell: &str, escalation: Option<&Escalation>, terminal: bool) -> String {
    // A marker is written in two pieces, because a refusal or a trace may quote the command.
    let echo = |marker: &str| format!("echo {}", marker.replacen('-', "-\"\"", 1));
    let run = |script: String| format!("{} -c {}", quote(shell), quote(&script));
    // sudo may put a second terminal inside the first, so both are made raw. The pipe keeps
    // the shell from turning interactive.
    let (raw, last) = match terminal {
        true => ("stty raw -echo -iexten; ", "/bin/sh 2>/dev/null | cat"),
        false => ("", "exec /bin/sh 2>/dev/null"),
    };
    // The tag is in two pieces too, because sudo puts the command in the environment.
    let last = format!("export {TAG}=\"\"{:016x}; {last}", rand::random::<u64>());
    let script = match escalation {
        None => format!("{}; {last}", echo(STARTED)),
        Some(escalation) => format!(
            "{raw}LC_ALL=C; export LC_ALL; {}; exec 2>&1; {}{}",
            echo(STARTED),
            // Shell text of the user's may be more than a program to `exec`.
            escalation.executable.as_ref().map_or("exec ", |_| ""),
            escalation.wrap(&run(format!("{raw}{}; {last}", echo(READY))))
        ),
    };
    format!("exec {}", run(script))
}

struct Dialogue {
    stream: Box<dyn Stream>,
    unread: Vec<u8>,
    deadline: Instant,
}

enum Silence {
    Ended,
    TimedOut,
    Flooded,
}

impl Dialogue {
    async fn await_login(&mut self, link: &mut dyn Link) -> Result<(), Failure> {
        while !self.skip_past(STARTED) {
            let what = match self.read().await {
                Ok(()) => continue,
                Err(Silence::Ended) => match link.fault().await {
                    Some(failure) => return Err(failure),
                    None => "ended without running the command",
                },
                Err(Silence::TimedOut) => "did not run the command in time",
                Err(Silence::Flooded) => "printed over 1 MiB",
            };
            let message = match summary(&self.text()).as_str() {
                "" => format!("the login shell {what}"),
                said => format!("the login shell {what}: {said}"),
            };
            return Err(Failure::new(Stage::Login, message)
                .hint("check the user's shell, its start-up files and any forced command"));
        }
        Ok(())
    }

    async fn escalate(&mut self, escalation: &Escalation, terminal: bool) -> Result<(), Stop> {
        let mut password_sent = false;
        while !self.skip_past(READY) {
            if escalation.is_prompt(&self.text()) {
                let password = match &escalation.password {
                    None => return Err(escalation.missing_password().into()),
                    Some(_) if password_sent => return Err(escalation.wrong_password().into()),
                    Some(password) => password.expose_secret().trim_end_matches(['\r', '\n']),
                };
                if password.contains(['\r', '\n']) {
                    // Its second line would be a second try, or a command.
                    let message = "the become password has more than one line";
                    return Err(Failure::new(Stage::Become, message).into());
                }
                if terminal {
                    // Some programs print the prompt first, and then discard what was typed.
                    tokio::time::sleep(Duration::from_millis(100)).await;
                }
                self.unread.clear();
                password_sent = true;
                // If this fails, the next read tells why.
                let line = format!("{password}\n");
                let _ = self.stream.write_all(line.as_bytes()).await;
                let _ = self.stream.flush().await;
            }
            let Err(silence) = self.read().await else {
                continue;
            };
            let mut output = self.text();
            if let Some(password) = escalation.password.as_ref().filter(|_| password_sent) {
                output = without_echo(&output, password.expose_secret());
            }
            let mentions_terminal = output.contains("tty") || output.contains("terminal");
            return Err(match silence {
                Silence::Ended if mentions_terminal && !terminal && !password_sent => {
                    Stop::WantsTerminal
                }
                Silence::Ended => escalation.refusal(&output, password_sent).into(),
                Silence::TimedOut | Silence::Flooded => {
                    let name = escalation.method.name();
                    let message = match silence {
                        Silence::Flooded => format!("{name} printed over 1 MiB"),
                        _ => format!("{name} did not start a shell in time"),
                    };
                    let failure = Failure::new(Stage::Become, message);
                    match summary(&output).as_str() {
                        "" => failure.into(),
                        said => failure.hint(format!("it last said: {said}")).into(),
                    }
                }
            });
        }
        Ok(())
    }

    async fn read(&mut self) -> Result<(), Silence> {
        if self.unread.len() > NOISE_LIMIT {
            return Err(Silence::Flooded);
        }
        self.unread.reserve(4096);
        match timeout_at(self.deadline, self.stream.read_buf(&mut self.unread)).await {
            Ok(Ok(1..)) => Ok(()),
            Ok(_) => Err(Silence::Ended),
            Err(_) => Err(Silence::TimedOut),
        }
    }

    fn skip_past(&mut self, marker: &str) -> bool {
        let found = memmem::find(&self.unread, marker.as_bytes());
        found.is_some_and(|at| {
            self.unread.drain(..at + marker.len());
            true
        })
    }

    /// The end of what is unread, which is where a prompt or a complaint stands.
    fn text(&self) -> String {
        let tail = &self.unread[self.unread.len().saturating_sub(4096)..];
        String::from_utf8_lossy(tail).into_owned()
    }
}

/// Drops the lines in which a terminal that still echoes has shown the password.
fn without_echo(output: &str, password: &str) -> String {
    let lines = output.lines().filter(|line| line.trim() != password.trim());
    lines.collect::<Vec<_>>().join("\n")
}
