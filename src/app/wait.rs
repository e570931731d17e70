//! Logs in to each host and does nothing there, to learn when the hosts are ready.

use std::time::Duration;

use futures::{Stream, StreamExt, stream};

use crate::model::{Failure, Host};
use crate::transport::Connector;

const GOODBYE: Duration = Duration::from_secs(2);

/// Each host as it is reached or given up on. The connector does the waiting.
pub fn log_in<'a>(
    connector: &'a Connector,
    hosts: &'a [Host],
    forks: usize,
) -> impl Stream<Item = (&'a Host, Result<(), Failure>)> {
    let visit = move |host| async move {
        let outcome = match connector.connect(host).await {
            Ok(session) => {
                // The login has worked, whatever comes of the goodbye.
                let _ = tokio::time::timeout(GOODBYE, session.close()).await;
                Ok(())
            }
            Err(failure) => Err(failure),
        };
        (host, outcome)
    };
    stream::iter(hosts).map(visit).buffer_unordered(forks)
}
