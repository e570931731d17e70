//! `--wait`: trying a host again while it may still be booting.

use std::collections::HashSet;
use std::sync::{Mutex, OnceLock, PoisonError};
use std::time::Duration;

use tokio::time::{Instant, sleep};

use crate::model::{Failure, Stage};
use crate::text::printable;

/// Between tries that reach no server.
const SILENT_PAUSE: Duration = Duration::from_secs(2);
/// After the first refused login; it doubles with each further one. OpenSSH 9.8 charges a refusal
/// 5 seconds and bars an address that owes 15, so at this pace the debt never adds up.
const REFUSED_PAUSE: Duration = Duration::from_secs(10);
const LONGEST_PAUSE: Duration = Duration::from_secs(160);

pub fn refused_pause(earlier_refusals: u32) -> Duration {
    (REFUSED_PAUSE.saturating_mul(2u32.saturating_pow(earlier_refusals))).min(LONGEST_PAUSE)
}

/// One span of time for all hosts, from the first try on any of them.
pub struct Waiting {
    span: Duration,
    started: OnceLock<Instant>,
    /// A host that has been up is not booting. `fix` must learn at once that it has lost one.
    reached: Mutex<HashSet<String>>,
}

impl Waiting {
    pub fn new(span: Duration) -> Self {
        Self {
            span,
            started: OnceLock::new(),
            reached: Mutex::default(),
        }
    }

    /// Tries at least once, however late it is.
    pub async fn until_up<T, F>(&self, host: &str, attempt: impl Fn() -> F) -> Result<T, Failure>
    where
        F: Future<Output = Result<T, Failure>>,
    {
        let reached = || self.reached.lock().unwrap_or_else(PoisonError::into_inner);
        if self.span.is_zero() || reached().contains(host) {
            return attempt().await;
        }
        let started = *self.started.get_or_init(Instant::now);
        let mut pace = Pace::default();
        loop {
            let mut failure = match attempt().await {
                Ok(session) => {
                    reached().insert(host.to_owned());
                    return Ok(session);
                }
                Err(failure) => failure,
            };
            let Some(sign) = Sign::of(&failure) else {
                return Err(failure);
            };
            let Some(pause) = pace.next(sign, self.span.saturating_sub(started.elapsed())) else {
                let span = humantime::format_duration(self.span);
                failure.message += &format!(" (--wait {span} ran out)");
                return Err(failure);
            };
            let note = format!("{host}: {}; next try in {pause:.0?}", failure.message);
            tracing::info!("{}", printable(&note));
            sleep(pause).await;
        }
    }
}

/// How a host shows that it is not ready.
#[derive(Debug, Clone, Copy, PartialEq)]
enum Sign {
    /// No name, no route or no server yet.
    Silent,
    /// The user, its key or its sudo rule is not there yet. Each try is held against us.
    Refused,
}

impl Sign {
    /// `None` if waiting cannot help, or if a password would be sent again, which can lock the
    /// account.
    fn of(failure: &Failure) -> Option<Self> {
        let says = |phrases: &[&str]| phrases.iter().any(|it| failure.message.contains(it));
        let has = |secret: &str| failure.settings.iter().any(|used| used.name == secret);
        let lookups = [
            "cannot be resolved",
            "looking up the name",
            "Could not resolve",
        ];
        let lasting = [
            "cannot run ",
            "cannot make ",
            "not found",
            "verification failed",
            "Permission denied",
        ];
        match failure.stage {
            Stage::Resolve if says(&lookups) => Some(Self::Silent),
            Stage::Connect if says(&lasting) => None,
            // It may be a jump host's refusal.
            Stage::Connect if says(&["ended silently"]) => Some(Self::Refused),
            Stage::Connect => Some(Self::Silent),
            Stage::Login if !has("password") => Some(Self::Refused),
            Stage::Become if !has("become password") => Some(Self::Refused),
            _ => None,
        }
    }
}

#[derive(Default)]
struct Pace {
    refusals: u32,
}

impl Pace {
    /// The pause before the next try, if there is `left` enough for one.
    fn next(&mut self, sign: Sign, left: Duration) -> Option<Duration> {
        match sign {
            Sign::Silent => (!left.is_zero()).then(|| SILENT_PAUSE.min(left)),
            Sign::Refused => {
                let pause = refused_pause(self.refusals);
                self.refusals += 1;
                (left >= REFUSED_PAUSE).then(|| pause.min(left))
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::UsedSetting;

    fn times_of_tries(sign: Sign, span: u64) -> Vec<u64> {
        let (mut pace, mut times, mut now) = (Pace::default(), vec![0], 0);
        while let Some(pause) = pace.next(sign, Duration::from_secs(span - now)) {
            now += pause.as_secs();
            times.push(now);
        }
        times
    }

    #[test]
    fn refused_logins_are_few_and_the_last_is_at_the_end() {
        assert_eq!(times_of_tries(Sign::Silent, 5), [0, 2, 4, 5]);
        assert_eq!(times_of_tries(Sign::Refused, 9), [0]);
        assert_eq!(
            times_of_tries(Sign::Refused, 300),
            [0, 10, 30, 70, 150, 300]
        );
        let day = times_of_tries(Sign::Refused, 86_400);
        assert!((day.windows(2)).all(|pair| (10..=160).contains(&(pair[1] - pair[0]))));
    }

    #[test]
    fn no_password_is_sent_twice_and_no_host_key_is_waited_for() {
        let sign = |stage, message: &str, secret: &str| {
            let mut failure = Failure::new(stage, message);
            failure.settings.push(UsedSetting::new(secret, "", ""));
            Sign::of(&failure)
        };
        assert_eq!(sign(Stage::Login, "", "private key"), Some(Sign::Refused));
        assert_eq!(sign(Stage::Login, "", "password"), None);
        assert_eq!(sign(Stage::Connect, "", "password"), Some(Sign::Silent));
        assert_eq!(sign(Stage::Become, "", "password"), Some(Sign::Refused));
        assert_eq!(sign(Stage::Become, "", "become password"), None);
        assert_eq!(sign(Stage::HostKey, "", ""), None);
        assert_eq!(sign(Stage::Resolve, "ansible_port is no port", ""), None);
        let bastion = "the ProxyCommand failed: Permission denied (publickey)";
        assert_eq!(sign(Stage::Connect, bastion, ""), None);
    }
}
