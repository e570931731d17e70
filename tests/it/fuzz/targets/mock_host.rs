//! A host in memory. It answers the collector's questions, and runs none of its scripts.

use std::collections::BTreeMap;
use std::pin::pin;
use std::sync::Arc;

use confgap::host::context::{Host, Options};
use confgap::model::{DigestKey, Time};
use confgap::probe::host_probes::HostProbes;
use confgap::redact::Redactor;
use confgap::remote::batch::{Answers, Batch, WHOLE};
use confgap::remote::fs::Fs;
use confgap::remote::rounds::{Output, Question, Remote};
use confgap::remote::system::{System, Task};
use confgap::remote::view::View;
use futures::StreamExt;
use futures::future::{Either, select};

/// A time between those of the old and of the edited files.
pub const STARTED: &str = "2025-06-01T00:00:00Z";
const OLD: &str = "2025-01-01 00:00:00 +0000";
const EDITED: &str = "2025-12-01 00:00:00 +0000";

#[derive(Default)]
pub struct MockHost {
    /// The text and the time of each file, by its path.
    files: BTreeMap<String, (String, &'static str)>,
    processes: Vec<Task>,
    /// What every script, `systemctl` and `journalctl` print.
    output: String,
}

impl MockHost {
    pub fn printing(output: &str) -> Self {
        Self {
            output: output.to_owned(),
            ..Self::default()
        }
    }

    pub fn old_file(mut self, path: &str, text: &str) -> Self {
        self.files.insert(path.to_owned(), (text.to_owned(), OLD));
        self
    }

    pub fn edited_file(mut self, path: &str, text: &str) -> Self {
        self.files
            .insert(path.to_owned(), (text.to_owned(), EDITED));
        self
    }

    /// The path and the text of each file.
    pub fn files(&self) -> impl Iterator<Item = (&str, &str)> {
        self.files
            .iter()
            .map(|(path, (text, _))| (&**path, &**text))
    }

    /// Adds a process of root.
    pub fn process(mut self, pid: u32, argv: &[&str]) -> Self {
        self.processes.push(Task {
            pid,
            name: argv[0].to_owned(),
            parent: 1,
            ticks: 0,
            zombie: false,
            stack: 0,
        });
        self.old_file(&format!("/proc/{pid}/status"), "Uid:\t0\t0\nGid:\t0\t0\n")
            .old_file(&format!("/proc/{pid}/cmdline"), &argv.join("\0"))
    }

    /// Gives what `work` finds on this host. `None` if the memory limit stopped it.
    pub fn read<T: Send + 'static>(
        self,
        work: impl AsyncFnOnce(&Host<'_>) -> T + Send + 'static,
    ) -> Option<T> {
        super::within_limits(async move || {
            let (remote, mut questions) = Remote::new();
            let key = DigestKey::new(b"fuzz");
            let host = Host {
                remote: &remote,
                fs: Fs::new(&remote, View::default()),
                system: self.system(),
                offer: None,
                key: &key,
                redactor: &Redactor::new(key.clone()),
                sums: Default::default(),
                mount_points: Default::default(),
                options: &Options::default(),
                probes: &HostProbes::default(),
            };
            let serve = async {
                while let Some((_, question)) = questions.next().await {
                    self.answer(question);
                }
            };
            match select(pin!(work(&host)), pin!(serve)).await {
                Either::Left((found, _)) => found,
                Either::Right(_) => unreachable!("the host still holds the sender"),
            }
        })
    }

    fn system(&self) -> System {
        let tasks = self.processes.iter().map(|task| (task.pid, task.clone()));
        System {
            read_only: false,
            now: Time::from_millis(1_800_000_000_000),
            clock_offset: Default::default(),
            kernel_boot: Time::default(),
            identity: Default::default(),
            boot: None,
            tasks: tasks.collect(),
            shell: 2,
            uid: 0,
            has_systemd: true,
            has_openrc: false,
        }
    }

    fn answer(&self, question: Question) {
        match question {
            Question::Script(_, reply) => drop(reply.send(Output {
                status: 0,
                text: self.output.clone(),
            })),
            Question::Batch(_, batch, words, reply) => {
                drop(reply.send(Arc::new(self.batch(batch, words))));
            }
            Question::WillRecheck(..) => {}
            Question::Tcp(_, reply) => drop(reply.send(Err("there is no network".into()))),
        }
    }

    fn batch(&self, batch: Batch, words: Vec<String>) -> Answers {
        let text = |path: String| Some((path.clone(), self.files.get(&path)?.0.clone()));
        let stat = |path: String| Some((format!("S{path}"), self.stat(&path)?));
        match batch {
            Batch::Stat => (words.into_iter().filter_map(stat))
                .chain([("S/.".to_owned(), String::new())])
                .collect(),
            Batch::Read | Batch::Hash | Batch::Tail => words.into_iter().filter_map(text).collect(),
            _ => Answers::from([(WHOLE.to_owned(), self.output.clone())]),
        }
    }

    fn stat(&self, path: &str) -> Option<String> {
        let below = format!("{}/", path.trim_end_matches('/'));
        let (mode, size, time) = match self.files.get(path) {
            Some((text, time)) => ("81a4", text.len(), *time),
            None if self.files.keys().any(|it| it.starts_with(&below)) => ("41ed", 0, OLD),
            None => return None,
        };
        Some(format!("{mode} 0 0 {size} 1 1|-|{time}|-|-|"))
    }
}
