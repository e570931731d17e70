//! Visits hosts in parallel, each within its deadline, and yields each as it finishes.

use std::panic::AssertUnwindSafe;
use std::time::Duration;

use futures::{FutureExt, Stream, StreamExt, stream};

use crate::collect::{self, Options};
use crate::inventory::Pattern;
use crate::model::{DigestKey, Expectation, Facts, Failure, Host, Stage};
use crate::probe::Catalog;
use crate::probe::plan::Plan;
use crate::transport::Connector;

const GOODBYE: Duration = Duration::from_secs(2);

pub struct Sweeper<'a> {
    pub connector: &'a Connector,
    pub catalog: &'a Catalog,
    pub key: DigestKey,
    pub options: Options,
    pub forks: usize,
    /// For reading one host, once logged in. The transport has its own for logging in.
    pub deadline: Duration,
}

impl Sweeper<'_> {
    /// Each host's place in `hosts` and its facts. Dropping the stream cancels the rest.
    pub fn run<'s>(
        &'s self,
        hosts: &'s [Host],
    ) -> impl Stream<Item = (usize, Result<Facts, Failure>)> + 's {
        let visits = hosts.iter().enumerate();
        let visits = visits.map(|(at, host)| self.visit(host).map(move |facts| (at, facts)));
        stream::iter(visits).buffer_unordered(self.forks.max(1))
    }

    /// A bug that one host's answer brings out costs that host, not the sweep.
    pub async fn visit(&self, host: &Host) -> Result<Facts, Failure> {
        let outcome = AssertUnwindSafe(self.read(host)).catch_unwind().await;
        outcome.unwrap_or_else(|_| {
            Err(
                Failure::new(Stage::Collect, "confgap failed on this host's answer")
                    .hint("this is a bug in confgap; please report it with the message above"),
            )
        })
    }

    async fn read(&self, host: &Host) -> Result<Facts, Failure> {
        let holds = |expectation: &&Expectation| match &expectation.hosts {
            Some(hosts) => Pattern::parse(hosts).is_ok_and(|p| p.matches(&host.name, &host.groups)),
            None => true,
        };
        let expectations = self.options.expectations.iter().filter(holds).collect();
        let plan = Plan::new(self.catalog, host, expectations)
            .map_err(|why| Failure::new(Stage::Resolve, why))?;
        let mut session = self.connector.connect(host).await?;
        let reading = collect::collect(&mut *session, &plan, &self.key, &self.options);
        let facts = tokio::time::timeout(self.deadline, reading)
            .await
            .map_err(|_| {
                let limit = humantime::format_duration(self.deadline);
                Failure::new(
                    Stage::Collect,
                    format!("the host was not read within {limit}"),
                )
                .hint("look for a hanging mount or command there, or raise --host-timeout")
            })??;
        // The facts are in hand, so a host that does not say goodbye changes nothing.
        let _ = tokio::time::timeout(GOODBYE, session.close()).await;
        Ok(facts)
    }
}
