//! Runs commands through Redis's own client and gives the replies. The password goes by stdin. A
//! server in a container is asked directly, since the host may have no client.

use std::net::SocketAddr;

use chrono::{FixedOffset, NaiveDateTime};
use futures::join;

use super::namespace::{self, Socket};
use super::redis_protocol::{self, Reply};
use super::result::Failure;
use super::{sockets, unix_sockets};
use crate::host::command;
use crate::host::service::Service;
use crate::model::Time;
use crate::probe::dialect::redis::split;
use crate::remote::bytes::quote;

/// A reply for each command, and the text of `INFO`. `setting` gives a value on disk.
pub async fn ask(
    service: &Service<'_>,
    clients: &[String],
    setting: impl Fn(&str) -> Option<String>,
    commands: &[Vec<String>],
) -> Result<(Vec<Reply>, String), Failure> {
    if service.process.contained || service.process.own_network {
        return in_namespace(service, setting, commands).await;
    }
    let connection_args = (connection_args(service, setting).await)
        .inspect_err(|_| service.host.remote.record_uncheckable())?;
    let escaped = |word: &String| {
        let bytes: String = word.bytes().map(|byte| format!("\\x{byte:02x}")).collect();
        format!("\"{bytes}\" ")
    };
    let lines = commands
        .iter()
        .map(|words| words.iter().map(escaped).collect::<String>() + "\n");
    // The client prints this reply on many lines, so it comes last.
    let input = lines.collect::<String>() + "INFO server\nINFO commandstats\n";
    let mut reason = "the probe names no client".to_owned();
    for client in clients {
        let mut argv = command::prepare(service, &[client.clone(), "--csv".into()], &service.vars)?;
        argv.extend(connection_args.iter().cloned());
        let output = match command::feed(service, &argv, &input).await {
            Ok(output) => output,
            Err(cause) => {
                reason = format!("{client}: {cause}");
                continue;
            }
        };
        let mut lines = output.text.lines();
        let replies: Option<Vec<Reply>> = lines.by_ref().take(commands.len()).map(reply).collect();
        return match replies.filter(|replies| replies.len() == commands.len()) {
            Some(replies) => Ok((replies, lines.collect::<Vec<_>>().join("\n"))),
            None if !output.ok() || output.text.lines().any(is_client_error) => {
                Err(command::error_message(service, client, &output).into())
            }
            // The replies hold passwords, so none is quoted.
            None => Err(Failure::NotUnderstood(format!(
                "`{client} --csv` does not print one reply on each line"
            ))),
        };
    }
    Err(reason.into())
}

/// A client that reads its commands from standard input may fail and still end with status 0.
fn is_client_error(line: &str) -> bool {
    let starts = ["Could not ", "Error: ", "I/O error", "ERR ", "DENIED "];
    starts.iter().any(|start| line.starts_with(start))
}

async fn in_namespace(
    service: &Service<'_>,
    setting: impl Fn(&str) -> Option<String>,
    commands: &[Vec<String>],
) -> Result<(Vec<Reply>, String), Failure> {
    let is = |key: &str, port: u16| setting(key) == Some(port.to_string());
    // In a network of its own, the address in its title is surely the server's.
    let titled = address_in_title(service)
        .filter(|it| service.process.own_network && it.port() != 0 && !is("tls-port", it.port()));
    let (unix, tcp) = match titled {
        Some(address) => (Vec::new(), Ok(vec![address])),
        None => join!(
            unix_sockets::listening(service),
            sockets::listening(service)
        ),
    };
    let plain = tcp
        .into_iter()
        .flatten()
        .filter(|it| !is("tls-port", it.port()));
    let plain = plain.min_by_key(|it| (!is("port", it.port()), it.port()));
    let plain = plain.map(|it| Socket::Tcp(sockets::connect_address(it)));
    let socket = plain.or(unix.first().map(|path| Socket::Unix(path)));
    let socket = socket.ok_or("it has no socket without TLS")?;
    let last = ["INFO server", "INFO commandstats", "QUIT"];
    let last = last.map(|line| Vec::from_iter(line.split(' ').map(String::from)));
    let requests = commands.iter().chain(&last);
    let requests: String = requests
        .map(|words| redis_protocol::request(words))
        .collect();
    let answer = namespace::send(service, socket, requests.as_bytes(), false).await?;
    let mut rest = &answer[..];
    let mut replies = Vec::from_iter(std::iter::from_fn(|| redis_protocol::reply(&mut rest)));
    if replies.len() < commands.len() + 2 {
        return Err(match replies.is_empty() || rest.is_empty() {
            true => "it did not answer every command".into(),
            false => Failure::NotUnderstood("a reply is not in the protocol RESP 2".into()),
        });
    }
    let info = replies.split_off(commands.len()).into_iter().flatten();
    Ok((
        replies,
        info.flatten().collect::<String>().replace('\r', ""),
    ))
}

/// The server shows its first address after its name, as in `redis-server *:6379`.
fn address_in_title(service: &Service<'_>) -> Option<SocketAddr> {
    let title = service.process.argv.first()?;
    let (ip, port) = title.split_whitespace().nth(1)?.rsplit_once(':')?;
    Some(SocketAddr::new(
        ip.replace('*', "0.0.0.0").parse().ok()?,
        port.parse().ok()?,
    ))
}

/// Parses one reply. `None` means that the line is a message from the client itself.
fn reply(line: &str) -> Option<Reply> {
    match line {
        "" | "NULL" | "NIL" => Some(Ok(Vec::new())),
        _ if line.starts_with("ERROR,") => Some(Err(split(line, ',').pop()?)),
        _ => line.starts_with('"').then(|| Ok(split(line, ','))),
    }
}

/// The client's arguments for a socket that the process owns.
async fn connection_args(
    service: &Service<'_>,
    setting: impl Fn(&str) -> Option<String>,
) -> Result<Vec<String>, String> {
    let (unix, tcp) = join!(
        unix_sockets::listening(service),
        sockets::listening(service)
    );
    // If the process has its own user namespace, the client cannot reach its private /tmp.
    let reachable = |path: &&String| !(service.process.own_users && path.contains("/tmp/"));
    if let Some(path) = unix.iter().find(reachable) {
        return Ok(vec!["-s".into(), path.clone()]);
    }
    let is = |key: &str, port: u16| setting(key) == Some(port.to_string());
    let address = (tcp?.into_iter().map(sockets::connect_address))
        .min_by_key(|a| (!is("port", a.port()), a.port(), !a.ip().is_loopback()))
        .ok_or("it listens on no socket")?;
    let mut words = vec![
        "-h".into(),
        address.ip().to_string(),
        "-p".into(),
        address.port().to_string(),
    ];
    if is("tls-port", address.port()) {
        // The socket is known to be the server's, and the server accepts its own certificate.
        words.extend(["--tls".into(), "--insecure".into()]);
        for (flag, key) in [("--cert", "tls-cert-file"), ("--key", "tls-key-file")] {
            words.extend(
                setting(key)
                    .into_iter()
                    .flat_map(|path| [flag.into(), path]),
            );
        }
    }
    Ok(words)
}

/// When this process last logged that it rewrote its config file.
pub async fn last_rewrite(service: &Service<'_>, log: &str) -> Option<Time> {
    let found = service.fs.resolve(&service.absolute(log)).await;
    found.stat().filter(|stat| stat.is_regular())?;
    let view = &service.fs.view;
    let script = format!(
        "(unset TZ; date +%z); tail -c 4194304 -- {} | grep -a '^{}:.*CONFIG REWRITE executed with success' | tail -n 1",
        quote(&format!("{}{}", view.prefix(), found.real)),
        service.process.own_pid,
    );
    let output = service.host.remote.script(view.enter(&script)).await;
    let (zone, line) = output.text.split_once('\n')?;
    let (zone, (_, dated)): (FixedOffset, _) = (zone.parse().ok()?, line.split_once(' ')?);
    let (local, _) = NaiveDateTime::parse_and_remainder(dated, "%d %b %Y %H:%M:%S%.3f").ok()?;
    Some(local.and_local_timezone(zone).single()?.into())
}
