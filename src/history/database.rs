//! The database behind a history, and transactions that do not block the runtime.

use std::path::Path;
use std::sync::Arc;

use tokio::sync::Mutex;

use super::postgres::{self, Server, Trouble};
use super::sql::Connection;
use super::sqlite;
use crate::error::{Error, Result};

#[derive(Debug, thiserror::Error)]
pub enum Fault {
    #[error(transparent)]
    Sqlite(#[from] rusqlite::Error),
    #[error(transparent)]
    Server(#[from] Trouble),
    #[error("a stored value is damaged: {0}")]
    Json(#[from] serde_json::Error),
    #[error("a stored value is damaged: {0} has the wrong type")]
    Misfit(String),
    #[error(transparent)]
    Output(std::io::Error),
    #[error(transparent)]
    Other(#[from] Error),
}

pub type Fallible<T> = Result<T, Fault>;

/// What a history is opened for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    Scan,
    Import,
    /// Anything that makes no history where there is none.
    Use,
}

/// What a transaction is for.
pub enum Access {
    Read,
    Write,
    WriteDurably,
    /// The fleet and the name of each host.
    WriteHosts(Vec<(String, String)>),
}

#[derive(Clone)]
enum Backend {
    File(Arc<Mutex<rusqlite::Connection>>),
    Server(Arc<Server>),
}

#[derive(Clone)]
pub struct Database {
    /// For a server, its URL without the password.
    path: Arc<Path>,
    backend: Backend,
}

impl Database {
    /// `place` is a file or a URL. For [`Purpose::Use`] nothing is made, and a history that does not
    /// exist reads as an empty one.
    pub fn open(place: &Path, purpose: Purpose) -> Result<Self> {
        let file = |connection| Backend::File(Arc::new(Mutex::new(connection)));
        let (path, backend) = if postgres::is_url(place) {
            let shown = postgres::shown(place);
            let backend = match Server::open(place, purpose)? {
                Some(server) => Backend::Server(server),
                None => file(sqlite::blank().map_err(|fault| sqlite::explain(fault, &shown))?),
            };
            (shown, backend)
        } else {
            let path = sqlite::located(place)?;
            let connection = match purpose {
                Purpose::Use => sqlite::existing(&path)?,
                _ => sqlite::create(&path)?,
            };
            (path, file(connection))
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

    /// Runs `work` on one unchanging view.
    pub async fn read<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Connection) -> Fallible<T> + Send + 'static,
    ) -> Result<T> {
        self.transact(Access::Read, work).await
    }

    /// Commits all of `work` or none, while no other process writes. The commit outlives the
    /// process, and the next [`Self::write_durably`] makes it outlive the machine's power too.
    pub async fn write<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Connection) -> Fallible<T> + Send + 'static,
    ) -> Result<T> {
        self.transact(Access::Write, work).await
    }

    pub async fn write_durably<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Connection) -> Fallible<T> + Send + 'static,
    ) -> Result<T> {
        self.transact(Access::WriteDurably, work).await
    }

    /// Like [`Self::write`], but others may write other hosts meanwhile. So `work` may change only
    /// these hosts' rows and the texts, and add the fleet and the sweep before it does.
    pub async fn write_hosts<T: Send + 'static>(
        &self,
        fleet: &str,
        hosts: &[&str],
        work: impl FnOnce(&Connection) -> Fallible<T> + Send + 'static,
    ) -> Result<T> {
        let hosts = hosts.iter().map(|&host| (fleet.into(), host.into()));
        self.transact(Access::WriteHosts(hosts.collect()), work)
            .await
    }

    /// Gives a file's free space back to the disk. A server looks after its own.
    pub async fn compact(&self) -> Result<()> {
        match &self.backend {
            Backend::File(file) => self.with(file, |file| sqlite::compact(file)).await,
            Backend::Server(_) => Ok(()),
        }
    }

    async fn transact<T: Send + 'static>(
        &self,
        access: Access,
        work: impl FnOnce(&Connection) -> Fallible<T> + Send + 'static,
    ) -> Result<T> {
        match &self.backend {
            Backend::Server(server) => server.transact(access, work).await,
            Backend::File(file) => {
                (self.with(file, move |file| sqlite::transact(file, &access, work))).await
            }
        }
    }

    async fn with<T: Send + 'static>(
        &self,
        file: &Arc<Mutex<rusqlite::Connection>>,
        work: impl FnOnce(&mut rusqlite::Connection) -> Fallible<T> + Send + 'static,
    ) -> Result<T> {
        let mut connection = file.clone().lock_owned().await;
        match tokio::task::spawn_blocking(move || work(&mut connection)).await {
            Ok(done) => done.map_err(|fault| sqlite::explain(fault, &self.path)),
            Err(error) => Err(Error::new(error).in_file(&self.path)),
        }
    }
}
