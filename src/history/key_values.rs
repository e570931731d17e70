//! Stores small values by fleet and key. Each change is atomic, and on disk when its call returns.

use chrono::TimeDelta;

use super::database::Database;
use super::error::DbResult;
use super::sql::Connection;
use super::sweeps;
use crate::error::Result;
use crate::model::Time;

#[derive(Clone)]
pub struct KeyValueStore {
    database: Database,
    fleet: String,
}

/// One step of [`KeyValueStore::apply`].
#[derive(Debug, Clone)]
pub enum Edit {
    Put(String, String),
    Delete(String),
    /// The key must hold this value. With `None`, it must be absent.
    Expect(String, Option<String>),
}

impl KeyValueStore {
    pub(super) fn new(database: Database, fleet: &str) -> Self {
        let fleet = fleet.to_owned();
        Self { database, fleet }
    }

    pub async fn get(&self, key: &str) -> Result<Option<String>> {
        let (fleet, key) = (self.fleet.clone(), key.to_owned());
        self.database.read(move |db| get(db, &fleet, &key)).await
    }

    /// Lists the keys that start with `prefix` and their values, sorted by key.
    pub async fn list(&self, prefix: &str) -> Result<Vec<(String, String)>> {
        let params = (self.fleet.clone(), prefix.to_owned());
        let sql = "SELECT shelf.name, value FROM shelf JOIN fleets ON fleets.id = fleet
                   WHERE fleets.name = ?1 AND substr(shelf.name, 1, length(?2)) = ?2
                   ORDER BY shelf.name";
        self.database.read(move |db| db.all(sql, params)).await
    }

    pub async fn put(&self, key: &str, value: &str) -> Result<()> {
        let edit = Edit::Put(key.to_owned(), value.to_owned());
        self.apply(vec![edit]).await.map(drop)
    }

    pub async fn delete(&self, key: &str) -> Result<()> {
        let edit = Edit::Delete(key.to_owned());
        self.apply(vec![edit]).await.map(drop)
    }

    /// Makes all the changes if every [`Edit::Expect`] holds. Returns whether it made them.
    pub async fn apply(&self, edits: Vec<Edit>) -> Result<bool> {
        let fleet = self.fleet.clone();
        let work = move |db: &_| apply(db, &fleet, &edits);
        self.database.write_durably(work).await
    }

    /// Takes a lease on `key` for `holder`, unless another holder has one that has not expired. The
    /// holder may call this again to renew the lease.
    pub async fn claim(&self, key: &str, holder: &str, lease: TimeDelta) -> Result<bool> {
        let (fleet, key, holder) = (self.fleet.clone(), key.to_owned(), holder.to_owned());
        let work = move |db: &_| {
            let now = Time::now();
            let held = get(db, &fleet, &key)?.as_deref().and_then(parse_claim);
            if held.is_some_and(|(by, until)| by != holder && until > now) {
                return Ok(false);
            }
            let claim = serde_json::to_string(&(holder, now + lease))?;
            apply(db, &fleet, &[Edit::Put(key, claim)])
        };
        self.database.write(work).await
    }

    /// Ends `holder`'s lease, unless another holder has taken the key since.
    pub async fn release(&self, key: &str, holder: &str) -> Result<()> {
        let (fleet, key, holder) = (self.fleet.clone(), key.to_owned(), holder.to_owned());
        let work = move |db: &_| {
            let held = get(db, &fleet, &key)?.as_deref().and_then(parse_claim);
            if held.is_some_and(|(by, _)| by == holder) {
                apply(db, &fleet, &[Edit::Delete(key)])?;
            }
            Ok(())
        };
        self.database.write(work).await
    }
}

fn parse_claim(value: &str) -> Option<(String, Time)> {
    serde_json::from_str(value).ok()
}

pub(super) fn get(db: &Connection, fleet: &str, key: &str) -> DbResult<Option<String>> {
    let row = db.first(
        "SELECT value FROM shelf JOIN fleets ON fleets.id = fleet
         WHERE fleets.name = ?1 AND shelf.name = ?2",
        (fleet, key),
    )?;
    Ok(row.map(|(value,)| value))
}

pub(super) fn apply(db: &Connection, fleet: &str, edits: &[Edit]) -> DbResult<bool> {
    for edit in edits {
        if let Edit::Expect(key, value) = edit
            && get(db, fleet, key)? != *value
        {
            return Ok(false);
        }
    }
    let fleet = sweeps::ensure_fleet(db, fleet)?.id;
    for edit in edits {
        match edit {
            Edit::Put(key, value) => db.run(
                "INSERT INTO shelf (fleet, name, value) VALUES (?1, ?2, ?3)
                 ON CONFLICT (fleet, name) DO UPDATE SET value = ?3",
                (fleet, key, value),
            )?,
            Edit::Delete(key) => db.run(
                "DELETE FROM shelf WHERE fleet = ?1 AND name = ?2",
                (fleet, key),
            )?,
            Edit::Expect(..) => {}
        }
    }
    Ok(true)
}
