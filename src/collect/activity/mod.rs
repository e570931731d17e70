//! Reads a host's logs for the windows that the judge has found. It takes one round, and a second
//! one if the journal does not cover the time. The parsers are public for the fuzzer.

pub mod clients;
mod command_line;
pub mod commands;
pub mod lines;
pub mod moments;
pub mod records;
pub(super) mod setup;
pub mod sources;

use futures::FutureExt;
use futures::future::join_all;

use super::phase::Phase;
use crate::model::{Failure, LogFacts, LogRequest, Time};
use crate::probe::Catalog;
use crate::remote::rounds::{self, Remote};
use crate::transport::Session;
use sources::Sources;

/// `now` is the time of the scan on the host's clock.
pub async fn read_logs(
    session: &mut dyn Session,
    probes: &Catalog,
    request: &LogRequest,
    now: Time,
) -> Result<LogFacts, Failure> {
    let (remote, questions) = Remote::new();
    let sources = Sources::new(&remote, request.journal_entry);
    let work = async {
        let groups = moments::groups(&request.moments);
        let times = groups.iter().map(|group| group[0].at);
        let times = Vec::from_iter(times.chain(request.services.iter().map(|it| it.from)));
        let clock = sources.clock(now, times.into_iter()).shared();
        let moments = (groups.iter()).map(|group| moments::read(&sources, clock.clone(), group));
        let services = request.services.iter().filter_map(|service| {
            let rules = probes.get(&service.probe)?.probe.activity.as_ref()?;
            Some(clients::read(&sources, clock.clone(), rules, service))
        });
        let (moments, services) = futures::join!(join_all(moments), join_all(services));
        LogFacts {
            moments: moments.concat(),
            services,
        }
    };
    tokio::select! {
        biased;
        facts = Phase::Activity.run(work) => Ok(facts),
        failure = rounds::serve(session, questions) => Err(failure),
    }
}
