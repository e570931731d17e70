//! Reads playbooks and roles, and runs every rule on them.

use std::path::PathBuf;

use crate::error::Result;
use crate::inventory;
use crate::playbook::lint::{self, Lint};
use crate::playbook::source::{self, Play, SearchPaths};
use crate::probe::Catalog;

pub fn run(paths: &[PathBuf], catalog: &Catalog, with_advice: bool) -> Result<Lint> {
    Ok(lint::lint(&load(paths)?, catalog, with_advice))
}

/// The plays of all the playbooks, with roles looked up as `ansible.cfg` says.
pub fn load(paths: &[PathBuf]) -> Result<Vec<Play>> {
    let search = SearchPaths::new(&inventory::ansible_config()?);
    let mut plays = Vec::new();
    for path in paths {
        plays.extend(source::load(path, &search)?);
    }
    Ok(plays)
}
