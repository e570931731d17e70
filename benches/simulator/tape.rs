//! What a real host answered, kept so that it answers the same request for many simulated hosts.
//!
//! A request that is new goes to a shell on the real host, so nothing here knows what the
//! collector asks. It knows how a session starts, how a request is framed, and what a marker is.

use std::collections::HashMap;
use std::io;
use std::sync::{Arc, Mutex};

use tokio::sync::OnceCell;

use super::identity::Identity;
use super::source::Shell;
use super::template::{Template, markers};

#[derive(Clone, Copy, Default)]
pub struct Counts {
    pub answered: usize,
    /// How many of those requests a real host had to be asked.
    pub recorded: usize,
    pub request_bytes: usize,
    pub answer_bytes: usize,
}

pub struct Tape {
    source: String,
    varied_folder: String,
    recording: OnceCell<Arc<Recording>>,
    counts: Arc<Mutex<Counts>>,
}

struct Recording {
    shell: tokio::sync::Mutex<Shell>,
    greeting: Vec<u8>,
    identity: Identity,
    answers: Mutex<HashMap<Template, Arc<Template>>>,
    counts: Arc<Mutex<Counts>>,
}

impl Tape {
    pub fn new(source: &str, varied_folder: &str, counts: Arc<Mutex<Counts>>) -> Self {
        Self {
            source: source.to_owned(),
            varied_folder: varied_folder.to_owned(),
            recording: OnceCell::new(),
            counts,
        }
    }

    /// Starts a session on a simulated host, and gives what `command` prints before any request.
    pub async fn play(&self, host: u32, command: &str) -> io::Result<(Player, Vec<u8>)> {
        let start = async || {
            let (mut shell, greeting) = Shell::start(&self.source, command).await?;
            io::Result::Ok(Arc::new(Recording {
                identity: Identity::read(&mut shell, &self.varied_folder).await?,
                shell: shell.into(),
                greeting,
                answers: Mutex::default(),
                counts: self.counts.clone(),
            }))
        };
        let recording = self.recording.get_or_try_init(start).await?;
        let values = recording.identity.of_host(host);
        let player = Player {
            recording: recording.clone(),
            word: values[0].clone(),
            values,
            request: Vec::new(),
        };
        Ok((player, recording.greeting.clone()))
    }
}

impl Recording {
    fn find(&self, request: &Template) -> Option<Arc<Template>> {
        self.answers.lock().unwrap().get(request).cloned()
    }

    async fn record(&self, request: Template, own: &[Vec<u8>]) -> io::Result<Arc<Template>> {
        let mut shell = self.shell.lock().await;
        if let Some(answer) = self.find(&request) {
            return Ok(answer);
        }
        let mut values = self.identity.of_source();
        values.extend_from_slice(&own[values.len()..]);
        let text = request.fill(&values);
        let end = frame_end(&text).ok_or(io::ErrorKind::InvalidInput)?;
        let answer = shell.ask(&text, end, 2).await?;
        let answer = Arc::new(Template::of_answer(&answer, &values));
        self.answers.lock().unwrap().insert(request, answer.clone());
        self.counts.lock().unwrap().recorded += 1;
        Ok(answer)
    }
}

/// The marker and newline with which a whole request ends, and which its answer has twice.
fn frame_end(request: &[u8]) -> Option<&[u8]> {
    let first = markers(request).next()?;
    let rest = request[first.end..].strip_suffix(b"\n")?;
    let end = &request[request.len() - first.len() - 1..];
    rest.ends_with(&request[first]).then_some(end)
}

/// One session on one simulated host.
pub struct Player {
    recording: Arc<Recording>,
    word: Vec<u8>,
    /// Those of the host's identity, then the markers in the order in which they were first sent.
    values: Vec<Vec<u8>>,
    request: Vec<u8>,
}

impl Player {
    /// The answer, once `data` completes a request.
    pub async fn hear(&mut self, data: &[u8]) -> io::Result<Option<Vec<u8>>> {
        self.request.extend_from_slice(data);
        if frame_end(&self.request).is_none() {
            return Ok(None);
        }
        let text = std::mem::take(&mut self.request);
        let request = Template::of_request(&text, &self.word, &mut self.values);
        let answer = match self.recording.find(&request) {
            Some(answer) => answer,
            None => self.recording.record(request, &self.values).await?,
        };
        let answer = answer.fill(&self.values);
        let mut counts = self.recording.counts.lock().unwrap();
        counts.answered += 1;
        counts.request_bytes += text.len();
        counts.answer_bytes += answer.len();
        Ok(Some(answer))
    }
}
