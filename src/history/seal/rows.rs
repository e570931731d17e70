//! Takes rows, and gives the sum of their digests for each subject.

use std::collections::HashMap;

use super::store::{Subject, Sums};
use super::sum::Sum;
use super::tables::{self, Owner, SealedTable};
use crate::history::error::DbResult;
use crate::history::sql::Connection;
use crate::history::values::Value;

#[derive(Default)]
pub struct Tally {
    sums: HashMap<Owner, Sum>,
    /// The names in the rows that were counted, because a deleted row cannot be looked up.
    hosts: HashMap<i64, (i64, String)>,
    fleets: HashMap<i64, String>,
}

impl Tally {
    /// Counts a row that is there or was added, or else one that was removed.
    pub fn count(&mut self, table: &SealedTable, values: &[Value], is_added: bool) {
        let owner = table.owner(values);
        let sum = self.sums.entry(owner).or_default();
        match is_added {
            true => *sum += table.digest(values),
            false => *sum -= table.digest(values),
        }
        let get = |column| table.get(values, column);
        match (&*table.name, owner, get("fleet"), get("name")) {
            ("hosts", Owner::Host(id), Some(Value::Integer(fleet)), Some(Value::Text(name))) => {
                self.hosts.insert(id, (fleet, name.to_owned()));
            }
            ("fleets", Owner::Fleet(id), _, Some(Value::Text(name))) => {
                self.fleets.insert(id, name.to_owned());
            }
            _ => {}
        }
    }

    /// Rows whose host or fleet does not exist are left out, because no report reads them.
    pub fn by_subject(mut self, db: &Connection) -> DbResult<Sums> {
        self.sums.retain(|_, sum| !sum.is_empty());
        if self.sums.is_empty() {
            return Ok(Sums::new());
        }
        let unnamed = self.sums.keys().filter_map(|owner| match owner {
            Owner::Host(id) if !self.hosts.contains_key(id) => Some(*id),
            _ => None,
        });
        let sql = "SELECT id, fleet, name FROM hosts WHERE id IN";
        let found: Vec<(i64, i64, String)> = db.all_in(sql, [], &Vec::from_iter(unnamed))?;
        (self.hosts).extend(found.into_iter().map(|it| (it.0, (it.1, it.2))));
        (self.fleets).extend(db.all::<(i64, String)>("SELECT id, name FROM fleets", [])?);
        let named = self.sums.iter().filter_map(|(owner, &sum)| {
            let subject = match owner {
                Owner::Shared => Subject::shared(),
                Owner::Fleet(id) => Subject::of_fleet(self.fleets.get(id)?),
                Owner::Host(id) => {
                    let (fleet, name) = self.hosts.get(id)?;
                    Subject::of_host(self.fleets.get(fleet)?, name)
                }
            };
            Some((subject, sum))
        });
        Ok(named.collect())
    }
}

/// Reads every row of one fleet, or of all, and the shared rows. It keeps none of them in memory.
pub fn sum_stored(db: &Connection, fleet: Option<i64>) -> DbResult<Sums> {
    let mut tally = Tally::default();
    for table in tables::sealed()? {
        db.stream(&table.select(fleet), &mut |row| {
            tally.count(table, &table.values(row), true);
            Ok(())
        })?;
    }
    tally.by_subject(db)
}
