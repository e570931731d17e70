//! Takes a file or a URL, and gives a database whose transactions do not block the async runtime.

use std::path::Path;
use std::sync::Arc;

use super::access::{Access, Purpose};
use super::postgres::{self, Server};
use super::sql::{Connection, Work};
use super::sqlite_thread::SqliteThread;
use super::{schema, seal, sqlite};
use crate::error::Result;

#[derive(Clone)]
enum Backend {
    File(Arc<SqliteThread>),
    Server(Arc<Server>),
}

#[derive(Clone)]
pub struct Database {
    /// The file's path, or the server's URL without the password.
    path: Arc<Path>,
    backend: Backend,
}

impl Database {
    /// `place` is a file or a URL. With [`Purpose::Use`] nothing is created, and a history that
    /// does not exist reads as an empty one.
    pub fn open(place: &Path, purpose: Purpose) -> Result<Self> {
        let file = |connection, path: &Path| {
            SqliteThread::start(connection, path.into()).map(|it| Backend::File(it.into()))
        };
        let (path, backend) = if postgres::is_url(place) {
            let shown = postgres::shown(place);
            let backend = match Server::open(place, purpose)? {
                Some(server) => Backend::Server(server),
                None => {
                    let empty = schema::empty_database().map_err(|error| error.explain(&shown))?;
                    file(empty, &shown)?
                }
            };
            (shown, backend)
        } else {
            let path = sqlite::absolute_path(place)?;
            let connection = match purpose {
                Purpose::Use => sqlite::existing(&path)?,
                Purpose::Import => sqlite::create(&path)?,
                Purpose::Scan => sqlite::create_for_scan(&path)?,
            };
            let backend = file(connection, &path)?;
            (path, backend)
        };
        let path = path.into();
        Ok(Self { path, backend })
    }

    pub fn exists(&self) -> bool {
        self.server().is_some() || self.path.exists()
    }

    pub fn server(&self) -> Option<&Server> {
        match &self.backend {
            Backend::Server(server) => Some(server),
            Backend::File(_) => None,
        }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Runs `work` on a consistent snapshot.
    pub async fn read<T: Send + 'static>(&self, work: impl Work<T>) -> Result<T> {
        self.transact(Access::Read, work).await
    }

    /// Runs `work` atomically, while no other process writes. The commit survives a crash of the
    /// process. After the next [`Self::write_durably`] it also survives a power loss.
    pub async fn write<T: Send + 'static>(&self, work: impl Work<T>) -> Result<T> {
        self.transact(Access::Write, work).await
    }

    pub async fn write_durably<T: Send + 'static>(&self, work: impl Work<T>) -> Result<T> {
        self.transact(Access::WriteDurably, work).await
    }

    /// Like [`Self::write_durably`], but the seals are not moved by what `work` changes.
    pub async fn write_untracked<T: Send + 'static>(&self, work: impl Work<T>) -> Result<T> {
        self.transact(Access::WriteUntracked, work).await
    }

    /// Like [`Self::write`], but other hosts may be written at the same time. So `work` may change
    /// only these hosts' rows and the texts. It may add the fleet and the sweep first.
    pub async fn write_hosts<T: Send + 'static>(
        &self,
        fleet: &str,
        hosts: &[&str],
        work: impl Work<T>,
    ) -> Result<T> {
        if let Backend::File(file) = &self.backend {
            return file.write_in_group(work).await;
        }
        let hosts = hosts.iter().map(|&host| (fleet.into(), host.into()));
        self.transact(Access::WriteHosts(hosts.collect()), work)
            .await
    }

    /// Shrinks an SQLite file. A server manages its free space itself.
    pub async fn compact(&self) -> Result<()> {
        match &self.backend {
            Backend::File(file) => file.run(|file| sqlite::compact(file)).await,
            Backend::Server(_) => Ok(()),
        }
    }

    async fn transact<T: Send + 'static>(&self, access: Access, work: impl Work<T>) -> Result<T> {
        let writes = !matches!(access, Access::Read);
        let work = move |db: &Connection| {
            let value = work(db)?;
            if writes {
                seal::note_changes(db)?;
            }
            Ok(value)
        };
        match &self.backend {
            Backend::Server(server) => server.transact(access, work).await,
            Backend::File(file) => {
                (file.run(move |file| sqlite::transact(file, &access, work))).await
            }
        }
    }
}
