//! Takes the questions of all probes, and answers them in as few round trips as possible.
//!
//! Each service is collected by plain async code that awaits its answers. When all of that code is
//! waiting, [`serve`] sends the questions as one script, and merges similar questions into one
//! command.

use std::collections::HashMap;
use std::net::SocketAddr;
use std::sync::{Arc, LazyLock, Mutex, OnceLock, PoisonError};

use futures::channel::{mpsc, oneshot};
use futures::future::Shared;
use futures::{FutureExt, StreamExt};
use indexmap::IndexMap;
use memchr::memmem;
use tokio::sync::OnceCell;

use super::batch::{Answers, Batch, WHOLE, Words};
use super::bytes::{quote, quote_code, to_text};
use super::phase::{self, Label};
use super::trace::{self, Command, Trace};
use super::trailer::Trailer;
use super::view::View;
use crate::model::{Failure, Stage, Time};
use crate::transport::{Session, Stream};

const LIBRARY: &str = include_str!("library.sh");
/// No real config needs nearly this many rounds. The limit stops a host that never finishes.
const MAX_ROUNDS: usize = 400;

#[derive(Debug, Clone, Default)]
pub struct Output {
    pub status: i32,
    pub text: String,
}

impl Output {
    pub fn ok(&self) -> bool {
        self.status == 0
    }

    /// Copies the output for one more caller, and charges the memory budget.
    fn copy(&self) -> Self {
        crate::budget::spend(self.text.len());
        self.clone()
    }
}

pub enum Question {
    Script(String, oneshot::Sender<Output>),
    Batch(View, Batch, Vec<String>, oneshot::Sender<Arc<Answers>>),
    Tcp(SocketAddr, oneshot::Sender<Result<Box<dyn Stream>, String>>),
    /// The recheck will ask for the times of these paths.
    WillRecheck(View, Vec<String>),
}

/// A question, after the phase that asks it.
pub type Asked = (Label, Question);

pub(super) type SharedAnswers = Shared<oneshot::Receiver<Arc<Answers>>>;

pub struct Remote {
    questions: mpsc::UnboundedSender<Asked>,
    shared_outputs: Mutex<HashMap<String, Arc<OnceCell<Output>>>>,
    /// When the host booted and when the scan began, on the host's clock.
    pub clock: OnceLock<(Time, Time)>,
    /// See [`Session::read_only_login`].
    pub read_only_login: Option<u32>,
    trace: Mutex<Option<Trace>>,
}

impl Remote {
    pub fn new() -> (Self, mpsc::UnboundedReceiver<Asked>) {
        let (sender, questions) = mpsc::unbounded();
        let remote = Self {
            questions: sender,
            shared_outputs: Mutex::default(),
            clock: OnceLock::new(),
            read_only_login: None,
            trace: Mutex::default(),
        };
        (remote, questions)
    }

    /// Starts or ends the recording of what each probe depends on. Returns the earlier trace.
    pub fn replace_trace(&self, trace: Option<Trace>) -> Option<Trace> {
        let mut current = self.trace.lock().unwrap_or_else(PoisonError::into_inner);
        std::mem::replace(&mut current, trace)
    }

    pub(super) fn record(&self, add: impl FnOnce(&mut Trace)) {
        let mut trace = self.trace.lock().unwrap_or_else(PoisonError::into_inner);
        trace.as_mut().map(add);
    }

    /// Notes that the facts depend on something that a repeat scan cannot check.
    pub fn record_uncheckable(&self) {
        self.record(Trace::uncheckable);
    }

    /// Notes that one of these probes adds to the facts of the other, so that neither is read alone.
    pub fn record_read_together(&self, first: &str, second: &str) {
        self.record(|trace| trace.read_together(first, second));
    }

    /// Runs a script as the become user. Its standard error is dropped.
    pub async fn script(&self, script: String) -> Output {
        let output = self.ask(|it| Question::Script(script.clone(), it)).await;
        self.record(|trace| trace.script(&script, output.status, &output.text));
        output
    }

    /// Like `script`, for a live value that a repeat scan may ask for. See [`trace::repeatable`].
    pub async fn repeatable(&self, script: String) -> Output {
        trace::repeatable(true, self.script(script)).await
    }

    /// The journal's last entries of this boot that fit a match such as `_PID=7`, as JSON lines.
    pub async fn journal(&self, field: &str) -> String {
        let script = format!("cg_journal - {}", quote(field));
        let text = self.ask(|it| Question::Script(script, it)).await.text;
        let command = Command::Journal(field.to_owned());
        self.record(|trace| trace.command(command, trace::cursors(&text, None)));
        text
    }

    /// Like `script`, for an expensive script that several services need. It runs once per `key`.
    pub async fn script_once(&self, key: impl std::fmt::Display, script: String) -> Output {
        let cell = {
            let mut cells = self
                .shared_outputs
                .lock()
                .unwrap_or_else(PoisonError::into_inner);
            cells.entry(format!("{key} {script}")).or_default().clone()
        };
        let run = || self.ask(|reply| Question::Script(script.clone(), reply));
        let output = cell.get_or_init(run).await;
        self.record(|trace| trace.script(&script, output.status, &output.text));
        output.copy()
    }

    /// The answers may cover more than `words`.
    pub async fn batch(&self, view: &View, batch: Batch, words: Vec<String>) -> Arc<Answers> {
        if words.is_empty() {
            return Arc::default();
        }
        let units = (batch == Batch::UnitJournal).then(|| words.clone());
        let answers = self.ask_batch(view, batch, words).await;
        self.record(|trace| match batch {
            // `Fs` records the paths. A unit's properties follow from its state, files and process.
            Batch::Stat | Batch::Units | Batch::BusyUnits => {}
            Batch::UnitJournal => units.into_iter().flatten().for_each(|unit| {
                let cursors = answers
                    .get(WHOLE)
                    .map(|all| trace::cursors(all, Some(&unit)));
                trace.command(Command::UnitJournal(unit), cursors);
            }),
            _ => trace.uncheckable(),
        });
        answers
    }

    async fn ask_batch(&self, view: &View, batch: Batch, words: Vec<String>) -> Arc<Answers> {
        let ask = |view, words| self.ask(move |reply| Question::Batch(view, batch, words, reply));
        let Some((shared, root)) = view.shared() else {
            return ask(view.clone(), words).await;
        };
        let answers = ask(shared, batch.below(&root, &words)).await;
        Arc::new(batch.answers_below(&root, &words, &answers))
    }

    /// Asks now for the entries of a folder. Each clone of the result has the answer as soon as it has
    /// arrived. `None` for a view that shares its commands with others.
    pub(super) fn start_listing(&self, view: &View, listed: String) -> Option<SharedAnswers> {
        view.shared().is_none().then(|| {
            let (reply, answers) = oneshot::channel();
            let question = Question::Batch(view.clone(), Batch::Stat, vec![listed], reply);
            let _ = self.questions.unbounded_send((phase::current(), question));
            answers.shared()
        })
    }

    /// Lets the recheck of these paths share a round with the questions before it.
    pub fn will_recheck(&self, view: &View, paths: Vec<String>) {
        let question = match view.shared() {
            _ if paths.is_empty() => return,
            Some((shared, root)) => Question::WillRecheck(shared, Batch::Stat.below(&root, &paths)),
            None => Question::WillRecheck(view.clone(), paths),
        };
        let _ = self.questions.unbounded_send((phase::current(), question));
    }

    /// Makes [`Self::script_once`] run its scripts again.
    pub fn forget_outputs(&self) {
        let outputs = self.shared_outputs.lock();
        outputs.unwrap_or_else(PoisonError::into_inner).clear();
    }

    pub async fn tcp(&self, address: SocketAddr) -> Result<Box<dyn Stream>, String> {
        self.record_uncheckable();
        self.ask(|reply| Question::Tcp(address, reply)).await
    }

    /// If the session fails, this never returns, so that no fact is built on a partial answer.
    async fn ask<T>(&self, question: impl FnOnce(oneshot::Sender<T>) -> Question) -> T {
        let (reply, answer) = oneshot::channel();
        let asked = (phase::current(), question(reply));
        if self.questions.unbounded_send(asked).is_ok()
            && let Ok(answer) = answer.await
        {
            return answer;
        }
        std::future::pending().await
    }
}

type Merged = (Words, Vec<oneshot::Sender<Arc<Answers>>>);

/// Answers questions until the session fails.
pub async fn serve(
    session: &mut dyn Session,
    mut questions: mpsc::UnboundedReceiver<Asked>,
) -> Failure {
    static PRELUDE: LazyLock<String> =
        LazyLock::new(|| format!("cg_library={}\neval \"$cg_library\"\n", quote_code(LIBRARY)));
    let mut prelude = PRELUDE.as_str();
    let mut trailer = Trailer::default();
    for _ in 0..MAX_ROUNDS {
        let mut next = questions.next().await;
        let mut scripts: IndexMap<String, Vec<oneshot::Sender<Output>>> = IndexMap::new();
        let mut batches: IndexMap<(View, Batch), Merged> = IndexMap::new();
        let mut phases = Vec::new();
        while let Some((phase, question)) = next {
            if !phases.contains(&phase) && !matches!(question, Question::WillRecheck(..)) {
                phases.push(phase);
            }
            match question {
                Question::Script(script, reply) => scripts.entry(script).or_default().push(reply),
                Question::WillRecheck(view, paths) => trailer.add(view, paths),
                Question::Batch(view, Batch::Stat, paths, reply)
                    if let Some(answers) = trailer.answers(phase, &view, &paths) =>
                {
                    drop(reply.send(answers));
                }
                Question::Batch(view, batch, words, reply) => {
                    let merged = batches.entry((view, batch)).or_default();
                    merged.0.extend(words);
                    merged.1.push(reply);
                }
                Question::Tcp(address, reply) => {
                    trailer.cancel();
                    drop(reply.send(session.open_tcp(address).await));
                }
            }
            next = questions.try_recv().ok();
        }
        if scripts.is_empty() && batches.is_empty() {
            continue;
        }
        batches.sort_by_cached_key(|(_, batch), _| *batch);
        let calls: Vec<_> = (batches.iter())
            .map(|((view, batch), (words, _))| batch.call(view, words))
            .collect();
        let parts = calls.iter().map(|call| &call.script).chain(scripts.keys());
        let last = trailer.calls(&phases);
        let mut parts = Vec::from_iter(parts.chain(last.iter().map(|call| &call.script)));
        // The first round reads the clock, and no file may be looked at before that time.
        let ahead = if prelude.is_empty() { 0 } else { scripts.len() };
        parts.rotate_right(ahead);
        let names = phases.iter().map(|phase| phase.name);
        let names = Vec::from_iter(names.chain(last.first().map(|_| "recheck"))).join(", ");
        tracing::debug!("a round of {} requests: {names}", parts.len());
        let mut outputs = match round(session, std::mem::take(&mut prelude), parts).await {
            Ok(outputs) => outputs,
            Err(failure) => return failure,
        };
        outputs.rotate_left(ahead);
        trailer.keep(&last, &outputs[outputs.len() - last.len()..]);
        let mut outputs = outputs.into_iter();
        for ((call, (key, (words, replies))), output) in calls.iter().zip(batches).zip(&mut outputs)
        {
            if was_cut_off(&key, output.status) {
                let cause = format!("a command was cut off, with status {}", output.status);
                return Failure::new(Stage::Collect, cause)
                    .hint("see whether the host is out of memory or processes");
            }
            // systemctl stops at its first error, and the remaining units would look stopped.
            let answers = Arc::new(match key.1 {
                Batch::Units | Batch::BusyUnits if !output.ok() => Answers::new(),
                batch => batch.answers(call, &key.0, &words, &output.text),
            });
            (replies.into_iter()).for_each(|reply| drop(reply.send(answers.clone())));
        }
        for (replies, output) in scripts.into_values().zip(outputs) {
            (replies.into_iter()).for_each(|reply| drop(reply.send(output.copy())));
        }
    }
    let cause = format!("the host was not read in {MAX_ROUNDS} rounds");
    Failure::new(Stage::Collect, cause)
}

/// Whether the answer may lack files that exist. They would be mistaken for ended processes or for
/// files without a private key. `xargs` reports a signal with status 124.
fn was_cut_off((view, batch): &(View, Batch), status: i32) -> bool {
    let never_ran = status == 126 && *view == View::default();
    match batch {
        Batch::Stat | Batch::Read | Batch::Private => status == 124 || status > 128 || never_ran,
        Batch::UnitJournal | Batch::Journal => status > 128,
        _ => false,
    }
}

async fn round(
    session: &mut dyn Session,
    prelude: &str,
    parts: Vec<&String>,
) -> Result<Vec<Output>, Failure> {
    let marker = format!("{:032x}", rand::random::<u128>());
    let end = format!("\necho \"{marker}$?\"\n");
    let pieces = parts.iter().flat_map(|part| [part.as_str(), &end]);
    let script = Vec::from_iter([prelude].into_iter().chain(pieces)).concat();
    let answer = session.run(&script).await?;
    tracing::debug!("sent {} bytes, and got {}", script.len(), answer.len());
    let (mut rest, finder) = (&answer[..], memmem::Finder::new(&marker));
    let mut next = || {
        let (text, after) = rest.split_at(finder.find(rest)?);
        let (status, after) = after.split_at(memchr::memchr(b'\n', after)?);
        rest = &after[1..];
        Some(Output {
            status: to_text(&status[marker.len()..]).parse().ok()?,
            text: to_text(text),
        })
    };
    let outputs: Option<Vec<Output>> = parts.iter().map(|_| next()).collect();
    outputs.ok_or_else(|| Failure::new(Stage::Collect, "the host's answer was cut short"))
}
