//! Sends an outbox to its destination, in order and within a time limit.

use std::collections::HashSet;
use std::time::Duration;

use chrono::TimeDelta;
use tokio::time::{Instant, sleep, timeout};

use super::alert::Alert;
use super::{http, mail, slack, webhook};
use crate::model::Time;
use crate::settings::{Channel, Destination};
use crate::tls;

/// No message is begun after this long, so that alerts do not hold up the next scan.
pub const BUDGET: Duration = Duration::from_secs(30);
/// The longest that one message may take.
pub const TIMEOUT: Duration = Duration::from_secs(15);
const TRIES: usize = 3;
const LONGEST_PAUSE: Duration = Duration::from_secs(24 * 3600);

/// Why a message was not taken. No text here holds a secret.
#[derive(Debug)]
pub enum Refusal {
    /// The destination asks for a pause.
    Busy(Duration),
    /// It objects to this message, and may take others.
    Rejected(String),
    /// It will take none for now.
    Down(String),
}

#[derive(Debug, Default)]
pub struct Outcome {
    /// Ids of alerts.
    pub sent: HashSet<String>,
    pub rejected: HashSet<String>,
    pub not_before: Option<Time>,
    /// Why some were not sent.
    pub cause: Option<String>,
}

enum Sender {
    Slack(http::Endpoint),
    Webhook(http::Endpoint),
    Mail(Box<mail::Mailer>),
}

impl Sender {
    fn new(destination: &Destination) -> Result<Self, String> {
        tls::install();
        let trusted = destination
            .ca_file
            .as_deref()
            .map(tls::read_pem)
            .transpose()?;
        let trusted = trusted.as_deref();
        Ok(match &destination.channel {
            Channel::Slack { url } => Self::Slack(http::Endpoint::new(url, None, trusted)?),
            Channel::Webhook { url, token } => {
                Self::Webhook(http::Endpoint::new(url, token.as_ref(), trusted)?)
            }
            Channel::Mail(settings) => Self::Mail(mail::Mailer::new(settings, trusted)?.into()),
        })
    }

    async fn send(&self, alert: &Alert) -> Result<(), Refusal> {
        let sending = async {
            match self {
                Self::Slack(endpoint) => endpoint.post(slack::body(alert), &alert.id).await,
                Self::Webhook(endpoint) => endpoint.post(webhook::body(alert), &alert.id).await,
                Self::Mail(mailer) => mailer.send(alert).await,
            }
        };
        let silence = || Refusal::Down(format!("no answer in {} s", TIMEOUT.as_secs()));
        timeout(TIMEOUT, sending).await.map_err(|_| silence())?
    }

    /// Waits as the destination asks, while there is time.
    async fn send_patiently(&self, alert: &Alert, deadline: Instant) -> Result<(), Refusal> {
        for _ in 1..TRIES {
            match self.send(alert).await {
                Err(Refusal::Busy(pause)) if pause < deadline - Instant::now() => {
                    sleep(pause).await
                }
                result => return result,
            }
        }
        self.send(alert).await
    }
}

pub async fn deliver(destination: &Destination, outbox: &[Alert]) -> Outcome {
    let mut outcome = Outcome::default();
    let sender = match Sender::new(destination) {
        Ok(sender) => sender,
        Err(cause) => {
            outcome.cause = Some(cause);
            return outcome;
        }
    };
    let deadline = Instant::now() + BUDGET;
    // An incident's later news waits for its earlier news.
    let mut held = HashSet::new();
    for (count, alert) in outbox.iter().enumerate() {
        if held.contains(&alert.incident) {
            continue;
        }
        if matches!(sender, Sender::Slack(_)) {
            sleep(slack::pause_before(count)).await;
        }
        if Instant::now() >= deadline {
            outcome.cause = Some(format!("a scan sends for {} s at most", BUDGET.as_secs()));
            break;
        }
        match sender.send_patiently(alert, deadline).await {
            Ok(()) => _ = outcome.sent.insert(alert.id.clone()),
            Err(Refusal::Rejected(cause)) => {
                held.insert(&alert.incident);
                outcome.rejected.insert(alert.id.clone());
                outcome.cause = Some(cause);
            }
            Err(Refusal::Down(cause)) => {
                outcome.cause = Some(cause);
                break;
            }
            Err(Refusal::Busy(pause)) => {
                let pause = TimeDelta::from_std(pause.min(LONGEST_PAUSE)).unwrap_or_default();
                let until = Time::now() + pause;
                outcome.not_before = Some(until);
                outcome.cause = Some(pause_text(until));
                break;
            }
        }
    }
    outcome
}

pub fn pause_text(until: Time) -> String {
    format!("it asked for a pause until {}", until.readable())
}
