//! Takes work for an SQLite file, runs it on the one thread that has the connection, and gives its
//! result. Writes of hosts that wait at the same time share one commit.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::sync::{Arc, mpsc};
use std::thread::{self, JoinHandle};

use tokio::sync::oneshot;

use super::access::Access;
use super::error::DbResult;
use super::sql::{Connection, Work};
use super::{seal, sqlite};
use crate::error::{Error, Result};

/// The most hosts in one commit. Other processes cannot write until it ends.
const MAX_GROUP: usize = 64;

enum Job {
    Alone(Box<dyn FnOnce(&mut rusqlite::Connection) + Send>),
    InGroup(HostWrite),
}

struct HostWrite {
    work: Box<dyn Work<()>>,
    committed: oneshot::Sender<Result<()>>,
}

/// Dropping it waits for the work that was sent, and closes the file.
pub struct SqliteThread {
    path: Arc<Path>,
    running: Option<(mpsc::Sender<Job>, JoinHandle<()>)>,
}

impl SqliteThread {
    /// `path` is what errors name.
    pub fn start(connection: rusqlite::Connection, path: Arc<Path>) -> Result<Self> {
        let ((jobs, queue), shown) = (mpsc::channel(), path.clone());
        let thread = thread::Builder::new().name("history".into());
        let thread = thread.spawn(move || serve(connection, &queue, &shown));
        let thread =
            thread.map_err(|error| Error::new(format!("cannot start threads: {error}")))?;
        let running = Some((jobs, thread));
        Ok(Self { path, running })
    }

    pub async fn run<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut rusqlite::Connection) -> DbResult<T> + Send + 'static,
    ) -> Result<T> {
        let (reply, done) = oneshot::channel();
        self.send(Job::Alone(Box::new(|file| drop(reply.send(work(file))))));
        (self.answer(done).await?).map_err(|error| error.explain(&self.path))
    }

    /// Runs `work` atomically, and returns once it is committed and sealed.
    pub async fn write_in_group<T: Send + 'static>(&self, work: impl Work<T>) -> Result<T> {
        let ((reply, value), (committed, done)) = (oneshot::channel(), oneshot::channel());
        let work = Box::new(|db: &Connection| work(db).map(|value| drop(reply.send(value))));
        self.send(Job::InGroup(HostWrite { work, committed }));
        self.answer(done).await??;
        self.answer(value).await
    }

    fn send(&self, job: Job) {
        if let Some((jobs, _)) = &self.running {
            // A job that is dropped gives no answer, which its caller reports.
            let _ = jobs.send(job);
        }
    }

    async fn answer<T>(&self, answer: oneshot::Receiver<T>) -> Result<T> {
        answer.await.map_err(|_| {
            Error::new("confgap failed while it used the history")
                .in_file(&self.path)
                .hint("this is a bug in confgap; please report it with the message above")
        })
    }
}

impl Drop for SqliteThread {
    fn drop(&mut self) {
        let Some((jobs, thread)) = self.running.take() else {
            return;
        };
        drop(jobs);
        // A job may have held the last reference, and a thread cannot join itself.
        if thread.thread().id() != thread::current().id() {
            let _ = thread.join();
        }
    }
}

/// No write waits for others to arrive. A group is what arrived while the thread was busy.
fn serve(mut file: rusqlite::Connection, queue: &mpsc::Receiver<Job>, path: &Path) {
    while let Ok(first) = queue.recv() {
        let mut group = Vec::new();
        // A panic rolls its transaction back, and fails only the callers that it concerns.
        for job in std::iter::once(first).chain(queue.try_iter().take(MAX_GROUP - 1)) {
            match job {
                Job::Alone(work) => drop(catch_unwind(AssertUnwindSafe(|| work(&mut file)))),
                Job::InGroup(write) => group.push(write),
            }
        }
        if !group.is_empty() {
            let _ = catch_unwind(AssertUnwindSafe(|| commit(&mut file, group, path)));
        }
    }
}

/// A write that fails is undone alone. If the whole transaction fails, so does each write.
fn commit(file: &mut rusqlite::Connection, group: Vec<HostWrite>, path: &Path) {
    let (works, replies): (Vec<_>, Vec<_>) =
        group.into_iter().map(|it| (it.work, it.committed)).unzip();
    let outcomes = sqlite::transact(file, &Access::Write, |db| {
        let is_alone = works.len() == 1;
        let outcomes = works.into_iter().map(|work| match is_alone {
            true => work(db).map(Ok),
            false => in_savepoint(db, work),
        });
        let outcomes: Vec<DbResult<()>> = outcomes.collect::<DbResult<_>>()?;
        seal::note_changes(db)?;
        Ok(outcomes)
    });
    let outcomes = match outcomes {
        Ok(each) => Vec::from_iter(each.into_iter().map(|it| it.map_err(|e| e.explain(path)))),
        Err(error) => vec![Err(error.explain(path)); replies.len()],
    };
    for (reply, outcome) in replies.into_iter().zip(outcomes) {
        let _ = reply.send(outcome);
    }
}

/// The outer error means that the transaction is lost, as it can be on a full disk.
fn in_savepoint(db: &Connection, work: impl Work<()>) -> DbResult<DbResult<()>> {
    db.run("SAVEPOINT host", [])?;
    let outcome = match work(db) {
        Err(error) if db.run("ROLLBACK TO host", []).is_err() => return Err(error),
        outcome => outcome,
    };
    db.run("RELEASE host", [])?;
    Ok(outcome)
}

#[cfg(test)]
mod tests {
    use futures::future::join_all;

    use super::*;

    #[tokio::test]
    async fn a_write_that_fails_in_a_group_is_undone_with_its_seal_and_the_others_stay() {
        let folder = tempfile::tempdir().unwrap();
        let path: Arc<Path> = folder.path().join("history.db").into();
        let file = SqliteThread::start(sqlite::create(&path).unwrap(), path).unwrap();
        let (release, released) = mpsc::channel::<()>();
        let busy = file.run(move |_| Ok(released.recv().is_err()));
        let add = |name: &'static str| {
            file.write_in_group(move |db: &Connection| {
                db.run("INSERT INTO fleets (name) VALUES (?1)", [name])?;
                match name {
                    "b" => Err(Error::new("refused").into()),
                    _ => Ok(name),
                }
            })
        };
        let writes = join_all(["a", "b", "c"].map(add));
        let (_, added, ()) = futures::join!(busy, writes, async { drop(release) });
        let added = Vec::from_iter(added.into_iter().map(Result::ok));
        assert_eq!(added, [Some("a"), None, Some("c")]);
        for sql in [
            "SELECT name FROM fleets ORDER BY 1",
            "SELECT fleet FROM pending_seals ORDER BY 1",
        ] {
            let names = file.run(move |db| Connection::all::<(String,)>(db, sql, []));
            assert_eq!(names.await.unwrap(), [("a".into(),), ("c".into(),)]);
        }
    }
}
