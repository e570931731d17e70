//! Takes a server's name and port, and gives a TCP connection to it.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, UdpSocket};
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use tokio::io::{AsyncRead, BufReader, ReadBuf};
use tokio::net::tcp::OwnedReadHalf;
use tokio::net::{TcpSocket, TcpStream, lookup_host};
use tokio::time::{Instant, timeout, timeout_at};

use crate::model::{Cause, Failure, Stage};
use crate::transport::config::Endpoint;
use crate::transport::errors::{bad_setting, cause_of};
use crate::transport::session::Stream;

/// Tries each address of the name, and shares the time until `deadline` among them.
pub async fn tcp(endpoint: &Endpoint, deadline: Instant) -> Result<Box<dyn Stream>, Failure> {
    let addresses = addresses(endpoint, deadline).await?;
    let source = (endpoint.options.get("bindaddress"))
        .map(|entry| (entry.value().parse()).map_err(|_| entry.invalid("an IP address")));
    let source = source.transpose().map_err(bad_setting)?;
    let mut error = io::Error::from(io::ErrorKind::TimedOut);
    for (index, &address) in addresses.iter().enumerate() {
        let left = deadline.saturating_duration_since(Instant::now());
        let share = left.div_f64((addresses.len() - index) as f64);
        match timeout(share, connect(address, source)).await {
            Ok(Ok(stream)) => {
                let (reader, writer) = stream.into_split();
                // russh reads each packet in two pieces, and a host sends many small packets.
                let reader = BufReader::new(QuickAck(reader));
                return Ok(Box::new(tokio::io::join(reader, writer)));
            }
            // This error can also mean that the local ports have run out, which is worth a retry.
            Ok(Err(cause))
                if cause.kind() == io::ErrorKind::AddrNotAvailable
                    && lacks_source(address, source) =>
            {
                error = io::Error::other("this machine has no address to connect from");
            }
            Ok(Err(cause)) => error = cause,
            Err(_) => error = io::ErrorKind::TimedOut.into(),
        }
    }
    let cause = cause_of(&error, Cause::Other);
    let failed = |message: &str| Failure::new(Stage::Connect, message).cause(cause);
    Err(match error.kind() {
        io::ErrorKind::TimedOut => failed("the connection timed out")
            .hint("check the address and any firewall, or raise --timeout"),
        io::ErrorKind::ConnectionRefused => {
            failed("the connection was refused").hint("check the port, and that sshd is running")
        }
        io::ErrorKind::HostUnreachable | io::ErrorKind::NetworkUnreachable => {
            failed("there is no route to the host")
                .hint("check the address, and that the host is up")
        }
        _ => failed(&format!("cannot connect: {error}")),
    })
}

async fn addresses(endpoint: &Endpoint, deadline: Instant) -> Result<Vec<SocketAddr>, Failure> {
    let failed = |message: &str| {
        Failure::new(Stage::Resolve, message).hint("check the name, or set ansible_host")
    };
    let lookup = lookup_host((endpoint.address.value.as_str(), endpoint.port));
    let found = (timeout_at(deadline, lookup).await)
        .map_err(|_| failed("looking up the name timed out").cause(Cause::TimedOut))?
        .map_err(|error| {
            let text = error.to_string();
            let reason = text.rsplit(": ").next().unwrap_or_default();
            failed(&format!("the name cannot be resolved: {reason}"))
                .cause(cause_of(&error, Cause::UnknownName))
        })?;
    let family = endpoint.options.value("addressfamily").unwrap_or("any");
    let wanted = |address: &SocketAddr| match family.to_lowercase().as_str() {
        "inet" => address.is_ipv4(),
        "inet6" => address.is_ipv6(),
        _ => true,
    };
    let addresses: Vec<_> = found.filter(wanted).collect();
    if addresses.is_empty() {
        return Err(failed(&format!("the name has no {family} address")));
    }
    Ok(addresses)
}

async fn connect(address: SocketAddr, source: Option<IpAddr>) -> io::Result<TcpStream> {
    let socket = match address {
        SocketAddr::V4(_) => TcpSocket::new_v4()?,
        SocketAddr::V6(_) => TcpSocket::new_v6()?,
    };
    if let Some(source) = source {
        socket.bind(SocketAddr::new(source, 0))?;
    }
    socket.set_nodelay(true)?;
    socket.connect(address).await
}

/// Asks the kernel for a route, with a datagram socket that sends nothing.
fn lacks_source(address: SocketAddr, source: Option<IpAddr>) -> bool {
    let any: IpAddr = match address {
        SocketAddr::V4(_) => Ipv4Addr::UNSPECIFIED.into(),
        SocketAddr::V6(_) => Ipv6Addr::UNSPECIFIED.into(),
    };
    let routed = UdpSocket::bind((source.unwrap_or(any), 0)).and_then(|it| it.connect(address));
    routed.is_err_and(|error| error.kind() == io::ErrorKind::AddrNotAvailable)
}

/// Acknowledges what arrives at once. sshd leaves Nagle's algorithm on until a command starts, so
/// a delayed acknowledgement would hold back its next packet.
struct QuickAck(OwnedReadHalf);

impl AsyncRead for QuickAck {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let result = ready!(Pin::new(&mut self.0).poll_read(cx, buf));
        #[cfg(target_os = "linux")]
        let _ = self.0.as_ref().set_quickack(true);
        Poll::Ready(result)
    }
}
