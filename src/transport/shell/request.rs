//! Takes a script, sends it to the session's shell, and gives the output between two random
//! markers.

use std::net::SocketAddr;
use std::time::Duration;

use async_trait::async_trait;
use memchr::memmem;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};

use super::watch;
use crate::budget;
use crate::model::{Failure, SshOffer, Stage};
use crate::text::shell_word;
use crate::transport::link::Link;
use crate::transport::session::{Session, Stream};

const CLOSE_TIMEOUT: Duration = Duration::from_secs(2);
const OUTPUT_LIMIT: usize = 64 * 1024 * 1024;
/// The bytes of memory that one byte of an answer needs, with its copies and parsed forms.
const WEIGHT: usize = 8;

/// Sent before the first request. The login's own PATH is dropped: after `su` it may name folders
/// that an ordinary user can write.
const PRELUDE: &str = "unset IFS CDPATH ENV BASH_ENV; cd /; LC_ALL=C; \
    PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin:/run/current-system/sw/bin; \
    export LC_ALL PATH\n";

pub struct Shell {
    stream: Box<dyn Stream>,
    link: Box<dyn Link>,
    state: State,
    kills_on_disconnect: bool,
    read_only_login: Option<u32>,
}

#[derive(PartialEq)]
enum State {
    New,
    Idle,
    /// A request is under way, failed or was abandoned.
    Busy,
}

impl Shell {
    pub fn new(stream: Box<dyn Stream>, link: Box<dyn Link>, read_only_login: Option<u32>) -> Self {
        Self {
            stream,
            link,
            state: State::New,
            kills_on_disconnect: false,
            read_only_login,
        }
    }

    fn request(&self, prelude: &str, marker: &str, script: &str) -> String {
        // `eval` runs nothing until the whole script has arrived, and cannot be left waiting for
        // a closing quote. bash may carry on after an error that cuts the script short, so the
        // script's last line has to show that it was reached.
        let script = shell_word(&[script, "\n\nconfgap_next=:"].concat());
        let (before, after) = match self.kills_on_disconnect {
            // The request must be one line, because the watcher would read a second line.
            true => (watch::START, watch::STOP),
            false => ("", "\n"),
        };
        let start = format!("{prelude}confgap_next=exit; echo {marker}; {before}eval ");
        let end = format!(" </dev/null{after}\"$confgap_next\"; echo {marker}\n");
        [start, script, end].concat()
    }
}

#[async_trait]
impl Session for Shell {
    async fn run(&mut self, script: &str) -> Result<Vec<u8>, Failure> {
        let prelude = match std::mem::replace(&mut self.state, State::Busy) {
            State::New if self.kills_on_disconnect => PRELUDE.to_owned() + &watch::definition(),
            State::New => format!("{PRELUDE}unset {}\n", watch::TAG),
            State::Idle => String::new(),
            State::Busy => return Err(failed("an earlier request did not finish")),
        };
        let marker = format!("{:032x}", rand::random::<u128>());
        let request = self.request(&prelude, &marker, script);
        let (reader, mut writer) = tokio::io::split(&mut self.stream);
        // The request is freed as soon as it is sent.
        let send = async move {
            writer.write_all(request.as_bytes()).await?;
            writer.flush().await
        };
        let send = async { send.await.map_err(|_| ended()) };
        let ((), output) = tokio::try_join!(send, read_frame(reader, &marker, OUTPUT_LIMIT))?;
        self.state = State::Idle;
        Ok(output)
    }

    fn kill_on_disconnect(&mut self) {
        self.kills_on_disconnect |= self.state == State::New;
    }

    fn read_only_login(&self) -> Option<u32> {
        self.read_only_login
    }

    async fn open_tcp(&mut self, address: SocketAddr) -> Result<Box<dyn Stream>, String> {
        self.link.open_tcp(address).await
    }

    fn offer(&self) -> Option<&SshOffer> {
        self.link.offer()
    }

    async fn close(mut self: Box<Self>) {
        let close = async move {
            if self.state != State::Busy {
                // A terminal does not pass on the end of input, so the shell is told to exit.
                let _ = self.stream.write_all(b"exit\n").await;
            }
            let Self { stream, link, .. } = *self;
            drop(stream);
            link.close().await;
        };
        let _ = tokio::time::timeout(CLOSE_TIMEOUT, close).await;
    }
}

/// Reads the bytes between two lines that end in `marker`.
async fn read_frame(
    mut reader: impl AsyncRead + Unpin,
    marker: &str,
    limit: usize,
) -> Result<Vec<u8>, Failure> {
    let too_long = || failed(format!("an answer is over {} MiB", limit >> 20));
    let finder = memmem::Finder::new(marker);
    let mut buffer = Vec::new();
    let mut searched = 0;
    let mut begun = false;
    loop {
        match finder.find(&buffer[searched..]).map(|at| searched + at) {
            Some(at) => match buffer.get(at + marker.len()) {
                Some(b'\n') if begun && at > limit => return Err(too_long()),
                Some(b'\n') if begun => {
                    buffer.truncate(at);
                    return Ok(buffer);
                }
                Some(b'\n') => {
                    buffer.drain(..=at + marker.len());
                    (begun, searched) = (true, 0);
                    continue;
                }
                Some(_) => {
                    let failure = failed("the terminal on the host changes the output of commands");
                    return Err(failure.hint("install stty on the host"));
                }
                None => searched = at,
            },
            None => searched = buffer.len().saturating_sub(marker.len()),
        }
        if searched > limit {
            return Err(too_long());
        }
        buffer.reserve(16 * 1024);
        match reader.read_buf(&mut buffer).await {
            Ok(count @ 1..) => budget::spend(count * WEIGHT),
            _ => return Err(ended()),
        }
    }
}

fn ended() -> Failure {
    failed("the shell or the connection ended in the middle of a request")
}

fn failed(message: impl std::fmt::Display) -> Failure {
    Failure::new(Stage::Collect, message)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Reads a frame that arrives `step` bytes at a time.
    async fn frame(bytes: &[u8], step: usize, limit: usize) -> Result<Vec<u8>, String> {
        let (mut writer, reader) = tokio::io::duplex(step);
        let send = async move { writer.write_all(bytes).await };
        let (_, result) = tokio::join!(send, read_frame(reader, "MARK", limit));
        result.map_err(|failure| failure.message)
    }

    #[tokio::test]
    async fn a_frame_is_found_however_it_is_split() {
        for step in 1..30 {
            let output = frame(b"noise MARK\nMAR\0\r\nMMARK\nnoise", step, 7).await;
            assert_eq!(output.unwrap(), b"MAR\0\r\nM", "{step}");
        }
    }

    #[tokio::test]
    async fn a_frame_that_is_cut_at_any_byte_is_no_answer() {
        let whole = b"noise MARK\nMAR\0\r\nMMARK\n";
        for end in 0..whole.len() {
            for step in [1, 3, 64] {
                let message = frame(&whole[..end], step, 64).await.unwrap_err();
                assert!(message.contains("ended"), "{end}: {message}");
            }
        }
    }

    #[tokio::test]
    async fn a_bad_frame_is_never_an_answer() {
        for (bytes, cause) in [
            (&b"MARK\nhalf"[..], "ended"),
            (b"MARK\nall but the newlineMARK", "over"),
            (b"MARK\n12345678MARK\n", "over"),
            (b"MARK\r\nxMARK\r\n", "terminal"),
        ] {
            for step in [1, 64] {
                let message = frame(bytes, step, 7).await.unwrap_err();
                assert!(message.contains(cause), "{message}");
            }
        }
    }
}
