//! Takes what a probe depended on in an earlier scan, and says whether it is all unchanged.

use futures::future::join_all;
use futures::join;
use serde::{Deserialize, Serialize};

use super::batch::{Batch, WHOLE};
use super::fs::Fs;
use super::rounds::Remote;
use super::trace::{self, Command, Dependencies, Matters};
use super::view::View;
use crate::model::DigestKey;

/// Questions, and a digest of their earlier answers. The digests are keyed, since a command's output
/// may hold a secret.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Revalidation {
    paths: Vec<(View, Vec<String>)>,
    paths_digest: String,
    commands: Vec<Command>,
    commands_digest: String,
}

fn digest(key: &DigestKey, answers: impl IntoIterator<Item = u64>) -> String {
    let bytes = Vec::from_iter(answers.into_iter().flat_map(u64::to_le_bytes));
    match bytes.is_empty() {
        true => String::new(),
        false => key.digest(&bytes),
    }
}

impl Revalidation {
    /// Takes the dependencies that matter exactly so much. `None` if one of them cannot be checked.
    pub fn new(all: &Dependencies, level: Matters, key: &DigestKey) -> Option<Self> {
        if all.uncheckable >= level {
            return None;
        }
        let (mut paths, mut answers) = (Vec::new(), Vec::new());
        for (view, own) in &all.paths {
            let mut own = Vec::from_iter(own.iter().filter(|(_, it)| it.1 == level));
            own.sort_by_key(|(path, _)| (path.ends_with('/') && path.len() > 1, *path));
            answers.extend(own.iter().map(|(_, it)| it.0));
            let own = Vec::from_iter(own.into_iter().map(|(path, _)| path.clone()));
            paths.extend((!own.is_empty()).then(|| (view.clone(), own)));
        }
        let commands = all.commands.iter().filter(|(_, it)| it.1 == level);
        Some(Self {
            paths,
            paths_digest: digest(key, answers),
            commands_digest: digest(key, commands.clone().map(|(_, it)| it.0)),
            commands: commands.map(|(command, _)| command.clone()).collect(),
        })
    }

    /// Takes one round, and reads no file.
    pub async fn has_same_paths(&self, remote: &Remote, key: &DigestKey) -> bool {
        let views = self.paths.iter();
        let answers = join_all(views.map(|(view, paths)| identities(remote, view, paths))).await;
        digest(key, answers.concat()) == self.paths_digest
    }

    /// Takes one round. A command may run a service's program or enter its namespaces, so call this
    /// only when the paths and the processes are known to be unchanged.
    pub async fn has_same_values(&self, remote: &Remote, key: &DigestKey) -> bool {
        let answers = join_all(self.commands.iter().map(|it| ask(remote, it))).await;
        digest(key, answers) == self.commands_digest
    }
}

/// The folders to list come last in `paths`.
async fn identities(remote: &Remote, view: &View, paths: &[String]) -> Vec<u64> {
    let first = paths.partition_point(|path| !path.ends_with('/') || path.len() == 1);
    let (paths, folders) = paths.split_at(first);
    let fs = Fs::new(remote, view.clone());
    let list = async |path: &String| {
        let entries = fs.list(&path[..path.len() - 1]).await;
        entries.map_or(0, |entries| trace::entries_identity(path, &entries))
    };
    let (stats, listings) = join!(fs.lstat(paths), join_all(folders.iter().map(list)));
    let stats = paths.iter().zip(&stats);
    let stats = stats.map(|(path, stat)| trace::identity(path, stat.as_ref()));
    stats.chain(listings).collect()
}

async fn ask(remote: &Remote, command: &Command) -> u64 {
    match command {
        Command::Script(script, counters) => {
            let output = remote.script(script.clone()).await;
            trace::hash((output.status, trace::without_counts(&output.text, counters)))
        }
        Command::Read(view, path) => {
            let answers = remote.batch(view, Batch::Read, vec![path.clone()]).await;
            trace::hash(answers.get(path))
        }
        Command::Journal(field) => trace::hash(trace::cursors(&remote.journal(field).await, None)),
        Command::UnitJournal(unit) => {
            let (view, words) = (View::default(), vec![unit.clone()]);
            let answers = remote.batch(&view, Batch::UnitJournal, words).await;
            trace::hash(
                answers
                    .get(WHOLE)
                    .map(|all| trace::cursors(all, Some(unit))),
            )
        }
    }
}
