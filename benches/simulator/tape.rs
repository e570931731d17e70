//! What a real host answered, kept so that it answers the same request with other markers.
//!
//! A request that is new goes to a shell on the real host, so nothing here knows what the
//! collector asks. It knows how a session starts, how a request is framed, and what a marker is.

use std::collections::HashMap;
use std::io;
use std::process::Stdio;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, LazyLock, Mutex};

use memchr::memmem;
use regex::bytes::Regex;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::process::{Child, Command};

/// A long hexadecimal number, or a long spelling of /dev/null. One that is not random does no harm.
static MARKER: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?-u)[0-9a-f]{16,}|/dev/[./]{16,}null").expect("it is valid"));

enum Piece {
    Text(Vec<u8>),
    /// The session's marker of this number, in the order in which they were first sent.
    Marker(usize),
    MachineId,
}

struct Shell {
    child: Child,
    greeting: Vec<u8>,
    machine_id: Vec<u8>,
}

pub struct Tape {
    source: String,
    shell: tokio::sync::Mutex<Option<Shell>>,
    /// By the request, with the number of each marker in its place.
    answers: Mutex<HashMap<Vec<u8>, Arc<Vec<Piece>>>>,
    answered: AtomicUsize,
}

impl Tape {
    pub fn new(source: &str) -> Self {
        Self {
            source: source.to_owned(),
            shell: Default::default(),
            answers: Default::default(),
            answered: AtomicUsize::new(0),
        }
    }

    pub fn counts(&self) -> (usize, usize) {
        let recorded = self.answers.lock().unwrap().len();
        (self.answered.load(Relaxed), recorded)
    }

    fn find(&self, key: &[u8]) -> Option<Arc<Vec<Piece>>> {
        self.answers.lock().unwrap().get(key).cloned()
    }

    async fn record(&self, key: Vec<u8>, player: &Player) -> io::Result<Arc<Vec<Piece>>> {
        let mut shell = self.shell.lock().await;
        if let Some(answer) = self.find(&key) {
            return Ok(answer);
        }
        let shell = shell.as_mut().ok_or(io::ErrorKind::NotConnected)?;
        let end = frame_end(&player.request).ok_or(io::ErrorKind::InvalidInput)?;
        let answer = shell.ask(&player.request, end, 2).await?;
        let pieces = Arc::new(split(&answer, &player.markers, &shell.machine_id));
        self.answers.lock().unwrap().insert(key, pieces.clone());
        Ok(pieces)
    }
}

impl Shell {
    async fn start(source: &str, command: &str) -> io::Result<Self> {
        let child = Command::new("sh")
            .args(["-c", &format!("exec {source} \"$0\""), command])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .kill_on_drop(true)
            .spawn()?;
        let (greeting, machine_id) = Default::default();
        let mut shell = Self {
            child,
            greeting,
            machine_id,
        };
        let last: &[u8] = match command.contains("ready") {
            true => b"confgap-ready\n",
            false => b"confgap-started\n",
        };
        shell.greeting = shell.ask(b"", last, 1).await?;
        let said = shell
            .ask(b"cat /etc/machine-id; echo .\n", b".\n", 1)
            .await?;
        shell.machine_id = said[..said.len() - 2].trim_ascii().to_vec();
        Ok(shell)
    }

    /// Reads until `end` has come so many times.
    async fn ask(&mut self, request: &[u8], end: &[u8], times: usize) -> io::Result<Vec<u8>> {
        let pipes = self.child.stdin.as_mut().zip(self.child.stdout.as_mut());
        let (input, output) = pipes.ok_or(io::ErrorKind::BrokenPipe)?;
        let mut answer = Vec::new();
        let read = async {
            while memmem::find_iter(&answer, end).count() < times {
                answer.reserve(1 << 16);
                if output.read_buf(&mut answer).await? == 0 {
                    return Err(io::Error::other("the real host's shell has ended"));
                }
            }
            Ok(())
        };
        tokio::try_join!(input.write_all(request), read)?;
        Ok(answer)
    }
}

/// The marker and newline with which a whole request ends, and which its answer has twice.
fn frame_end(request: &[u8]) -> Option<&[u8]> {
    let first = MARKER.find(request)?;
    let rest = request[first.end()..].strip_suffix(b"\n")?;
    (rest.ends_with(first.as_bytes())).then(|| &request[request.len() - first.len() - 1..])
}

fn split(answer: &[u8], markers: &[Vec<u8>], machine_id: &[u8]) -> Vec<Piece> {
    let words = markers.iter().map(Vec::as_slice).chain([machine_id]);
    let words = words.enumerate().filter(|(_, word)| !word.is_empty());
    let mut found: Vec<(usize, usize, usize)> = words
        .flat_map(|(n, word)| memmem::find_iter(answer, word).map(move |at| (at, n, word.len())))
        .collect();
    found.sort_unstable();
    let (mut pieces, mut done) = (Vec::new(), 0);
    for (at, number, length) in found {
        if at >= done {
            pieces.push(Piece::Text(answer[done..at].to_vec()));
            pieces.push(match number < markers.len() {
                true => Piece::Marker(number),
                false => Piece::MachineId,
            });
            done = at + length;
        }
    }
    pieces.push(Piece::Text(answer[done..].to_vec()));
    pieces
}

/// One session on one simulated host.
pub struct Player {
    tape: Arc<Tape>,
    machine_id: String,
    markers: Vec<Vec<u8>>,
    request: Vec<u8>,
}

impl Player {
    pub fn new(tape: Arc<Tape>, host: u32) -> Self {
        Self {
            tape,
            machine_id: format!("{:032x}", u64::from(host) + 1),
            markers: Vec::new(),
            request: Vec::new(),
        }
    }

    /// What the command prints before it reads a request.
    pub async fn start(&self, command: &str) -> io::Result<Vec<u8>> {
        let mut shell = self.tape.shell.lock().await;
        let shell = match &mut *shell {
            Some(shell) => shell,
            none => none.insert(Shell::start(&self.tape.source, command).await?),
        };
        Ok(shell.greeting.clone())
    }

    /// The answer, once `data` completes a request.
    pub async fn hear(&mut self, data: &[u8]) -> io::Result<Option<Vec<u8>>> {
        self.request.extend_from_slice(data);
        if frame_end(&self.request).is_none() {
            return Ok(None);
        }
        let key = self.key();
        let pieces = match self.tape.find(&key) {
            Some(pieces) => pieces,
            None => self.tape.record(key, self).await?,
        };
        self.request.clear();
        self.tape.answered.fetch_add(1, Relaxed);
        let parts = pieces.iter().map(|piece| match piece {
            Piece::Text(text) => text,
            Piece::Marker(number) => self.markers.get(*number).map_or(&[][..], Vec::as_slice),
            Piece::MachineId => self.machine_id.as_bytes(),
        });
        Ok(Some(parts.collect::<Vec<_>>().concat()))
    }

    fn key(&mut self) -> Vec<u8> {
        let markers = &mut self.markers;
        let number = |found: &regex::bytes::Captures| {
            let known = markers.iter().position(|marker| *marker == found[0]);
            let number = known.unwrap_or_else(|| {
                markers.push(found[0].to_vec());
                markers.len() - 1
            });
            format!("\0{number}\0")
        };
        MARKER.replace_all(&self.request, number).into_owned()
    }
}
