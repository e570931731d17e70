//! What can go wrong with a server, and whether it may pass.

use std::error::Error as _;
use std::io::ErrorKind;
use std::path::Path;
use std::time::Duration;

use crate::error::Error;
use crate::history::database::Fault;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    /// There is no connection, or no longer.
    Gone,
    /// The server has no room for another connection.
    Full,
    /// A wait ran out, for an answer or for a lock.
    Slow,
    /// Trying again would not help.
    Refused,
}

#[derive(Debug, Clone, thiserror::Error)]
#[error("{cause}")]
pub struct Trouble {
    pub kind: Kind,
    cause: String,
    hint: Option<&'static str>,
}

impl Trouble {
    pub fn silence(waited: Duration) -> Self {
        Self {
            kind: Kind::Slow,
            cause: format!("the server gave no answer in {} s", waited.as_secs()),
            hint: None,
        }
    }

    pub fn of(fault: &Fault) -> Option<&Self> {
        match fault {
            Fault::Server(trouble) => Some(trouble),
            _ => None,
        }
    }

    pub fn may_pass(&self) -> bool {
        self.kind != Kind::Refused
    }
}

const PASSWORD: &str = "give the password in $PGPASSWORD, in ~/.pgpass or in the URL";
const CERTIFICATE: &str = "sslrootcert=FILE names the authority that signed the server's \
                           certificate, which must have the URL's host as an alternative name";

impl From<tokio_postgres::Error> for Trouble {
    fn from(error: tokio_postgres::Error) -> Self {
        if let Some(said) = error.as_db_error() {
            let (kind, hint) = match said.code().code() {
                "53300" => (Kind::Full, None),
                "55P03" => (Kind::Slow, Some("another process keeps it locked")),
                "57014" => (Kind::Slow, Some("answer_timeout=SECONDS allows more time")),
                "57P01" | "57P02" | "57P03" | "57P05" | "25P03" => (Kind::Gone, None),
                "28P01" => (Kind::Refused, Some(PASSWORD)),
                "3D000" => (
                    Kind::Refused,
                    Some("confgap makes its tables, but no database"),
                ),
                "42501" | "3F000" => (
                    Kind::Refused,
                    Some("the user needs USAGE and CREATE on the first schema of its search_path"),
                ),
                _ => (Kind::Refused, None),
            };
            // The detail is left out, since it quotes rows.
            let cause = said.message().to_owned();
            return Self { kind, cause, hint };
        }
        let causes = std::iter::successors(error.source(), |&cause| cause.source());
        let cause = match causes.last() {
            Some(last) => format!("{error}: {last}"),
            None => error.to_string(),
        };
        let io = (error.source()).and_then(|cause| cause.downcast_ref::<std::io::Error>());
        let lasting = [ErrorKind::InvalidData, ErrorKind::InvalidInput];
        let kind = match error.is_closed() || io.is_some_and(|io| !lasting.contains(&io.kind())) {
            true => Kind::Gone,
            false => Kind::Refused,
        };
        let hints = [
            ("password missing", PASSWORD),
            ("peer certificate", CERTIFICATE),
            (
                "not support TLS",
                "sslmode=disable sends everything in the clear",
            ),
        ];
        let hint = hints.iter().find(|(sign, _)| cause.contains(sign));
        Self {
            kind,
            hint: hint.map(|(_, hint)| *hint),
            cause,
        }
    }
}

impl From<tokio_postgres::Error> for Fault {
    fn from(error: tokio_postgres::Error) -> Self {
        Self::Server(error.into())
    }
}

pub fn explain(fault: Fault, shown: &Path) -> Error {
    let hint = Trouble::of(&fault).and_then(|trouble| trouble.hint);
    if let Fault::Other(error) = fault {
        return error;
    }
    let error = Error::new(format!("the history cannot be used: {fault}")).in_file(shown);
    hint.into_iter().fold(error, Error::hint)
}
