//! Takes a folder of recorded facts, and judges it as a scan.

use std::path::Path;
use std::sync::Arc;

use futures::{StreamExt, stream};

use super::results::Named;
use super::scanner::Scanner;
use crate::app::recording::{self, ReadResult};
use crate::error::{Error, Result};
use crate::inventory::Pattern;
use crate::model::Sweep;
use crate::spool::SpooledScan;

impl Scanner {
    /// Judges a recording, with the probes that were selected when it was made unless `named`.
    pub async fn replay(
        &mut self,
        folder: &Path,
        limit: Option<&str>,
        named: bool,
    ) -> Result<SpooledScan> {
        let mut recorded = recording::load(folder)?;
        for required in &mut self.required {
            let Some(pattern) = &required.pattern else {
                continue;
            };
            let hosts = recorded.iter().map(|it| (&*it.host, &*it.groups));
            let selected = recorded.iter().zip(Pattern::parse(pattern)?.select(hosts)?);
            let selected = selected.filter(|(_, is_selected)| *is_selected);
            required.hosts = selected.map(|(it, _)| it.host.clone()).collect();
        }
        if let Some(limit) = limit {
            let hosts = recorded.iter().map(|it| (&*it.host, &*it.groups));
            let mut selected = Pattern::parse(limit)?.select(hosts)?.into_iter();
            recorded.retain(|_| selected.next() == Some(true));
            if recorded.is_empty() {
                return Err(Error::new(format!("--limit {limit} matches no host")).in_file(folder));
            }
        }
        if !named {
            let all = recorded.iter().filter_map(|host| match &host.read {
                ReadResult::Facts(facts) => Some(facts),
                ReadResult::Failure(_) => None,
            });
            let used = all.flat_map(|facts| {
                let unasked = facts.state.as_ref().filter(|_| self.baseline.is_none());
                let is_idle = move |name| unasked.is_some_and(|s| s.parts.contains_key(name));
                facts.probes.iter().filter(move |name| !is_idle(*name))
            });
            self.catalog = self.catalog.narrow(&used.cloned().collect::<Vec<_>>())?;
        }
        let mut sweep = Sweep {
            replayed: true,
            limit: limit.map(str::to_owned),
            ..self.new_sweep()
        };
        let names = Vec::from_iter(recorded.iter().map(|r| (r.host.clone(), r.groups.clone())));
        let hosts = names.iter().map(|(name, groups)| (&**name, &**groups));
        let hosts: Vec<Named<'_>> = hosts.collect();
        let own = self.own_hosts(&mut sweep, &hosts).await?;
        let mut recorded: Vec<_> = recorded.into_iter().enumerate().collect();
        recorded.retain(|(at, _)| own.binary_search(at).is_ok());
        let results = stream::iter(recorded).then(async |(at, mut host)| {
            if let ReadResult::Facts(facts) = &mut host.read {
                let (facts, selected) = (Arc::make_mut(facts), &self.catalog);
                facts
                    .services
                    .retain(|it| selected.get(&it.probe).is_some());
                facts.code.retain(|it| selected.get(&it.probe).is_some());
            }
            let result = self
                .evaluate_and_store(host, &self.catalog, None, None)
                .await;
            (at, result)
        });
        Ok(self.gather(sweep, &hosts, results, &[], |_| ()).await)
    }
}
