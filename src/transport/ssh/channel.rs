//! Takes an SSH channel, and gives a stream to read and write.

use std::time::Duration;

use russh::client::Msg;
use russh::{Channel, ChannelMsg};
use tokio::io::{AsyncWriteExt, DuplexStream};
use tokio::time::timeout;

/// How far a channel's reader may fall behind.
#[derive(Clone, Copy)]
pub struct BufferLimits {
    /// How much may wait unread. The buffer grows only as it is used.
    pub bytes: usize,
    /// How long a full buffer may block the connection.
    time_limit: Duration,
}

impl BufferLimits {
    /// The limits on a host's own connection, where blocking delays only that host.
    pub const OWN: Self = Self {
        bytes: 48 * 1024,
        time_limit: Duration::from_secs(20),
    };
    /// The limits on a jump host's connection, which other hosts share.
    pub const SHARED: Self = Self {
        bytes: 16 * 1024 * 1024,
        time_limit: Duration::from_secs(1),
    };
}

/// Standard output and standard error arrive mixed.
///
/// russh stops a whole connection while one of its channels is not read, which on a jump host
/// would stop other hosts. So a task drains the channel, and ends it if its reader falls far behind.
pub fn into_stream(channel: Channel<Msg>, limits: BufferLimits) -> DuplexStream {
    let (ours, theirs) = tokio::io::duplex(limits.bytes);
    let (mut incoming, outgoing) = channel.split();
    tokio::spawn(async move {
        let (from_user, mut to_user) = tokio::io::split(ours);
        let receive = async {
            loop {
                match incoming.wait().await {
                    Some(ChannelMsg::Data { data } | ChannelMsg::ExtendedData { data, .. }) => {
                        let written = timeout(limits.time_limit, to_user.write_all(&data));
                        if !matches!(written.await, Ok(Ok(()))) {
                            break;
                        }
                    }
                    None | Some(ChannelMsg::Eof | ChannelMsg::Close | ChannelMsg::Failure) => break,
                    Some(_) => {}
                }
            }
        };
        let send = async {
            let mut from_user = tokio::io::BufReader::with_capacity(32 * 1024, from_user);
            let mut writer = std::pin::pin!(outgoing.make_writer());
            let _ = tokio::io::copy_buf(&mut from_user, &mut writer).await;
            let _ = outgoing.eof().await;
            // The caller may have closed only its writing side, and still wait for an answer.
            tokio::time::sleep(Duration::from_secs(5)).await;
        };
        tokio::select! {
            () = receive => {}
            () = send => {}
        }
        drop(incoming);
        let _ = to_user.shutdown().await;
        let _ = outgoing.close().await;
    });
    theirs
}
