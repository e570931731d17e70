//! The database behind a history, and transactions that do not block the runtime.

use std::path::Path;
use std::sync::Arc;

use tokio::sync::Mutex;

use super::sql::Connection;
use super::sqlite;
use crate::error::{Error, Result};

#[derive(Debug, thiserror::Error)]
pub enum Fault {
    #[error(transparent)]
    Sqlite(#[from] rusqlite::Error),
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

/// What a transaction is for.
pub enum Access {
    Read,
    Write,
    WriteDurably,
    /// The fleet and the name of each host.
    WriteHosts(#[expect(dead_code)] Vec<(String, String)>),
}

#[derive(Clone)]
pub struct Database {
    path: Arc<Path>,
    connection: Arc<Mutex<rusqlite::Connection>>,
}

impl Database {
    /// Creates the file if need be, private to the user.
    pub fn create(path: &Path) -> Result<Self> {
        let path = sqlite::located(path)?;
        Ok(Self::of(sqlite::create(&path)?, &path))
    }

    /// Creates nothing: a file that does not exist reads as an empty history.
    pub fn existing(path: &Path) -> Result<Self> {
        let path = sqlite::located(path)?;
        Ok(Self::of(sqlite::existing(&path)?, &path))
    }

    fn of(connection: rusqlite::Connection, path: &Path) -> Self {
        Self {
            connection: Arc::new(Mutex::new(connection)),
            path: path.into(),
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

    /// Gives free space back to the disk.
    pub async fn compact(&self) -> Result<()> {
        self.with(|connection| sqlite::compact(connection)).await
    }

    async fn transact<T: Send + 'static>(
        &self,
        access: Access,
        work: impl FnOnce(&Connection) -> Fallible<T> + Send + 'static,
    ) -> Result<T> {
        self.with(move |connection| sqlite::transact(connection, &access, work))
            .await
    }

    async fn with<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut rusqlite::Connection) -> Fallible<T> + Send + 'static,
    ) -> Result<T> {
        let mut connection = self.connection.clone().lock_owned().await;
        match tokio::task::spawn_blocking(move || work(&mut connection)).await {
            Ok(done) => done.map_err(|fault| sqlite::explain(fault, &self.path)),
            Err(error) => Err(Error::new(error).in_file(&self.path)),
        }
    }
}
