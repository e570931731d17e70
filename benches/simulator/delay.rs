//! A distant peer: all that is written to it arrives a whole round trip late.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep_until};

pub fn delayed(stream: TcpStream, delay: Duration) -> impl AsyncRead + AsyncWrite + Unpin {
    let (reader, mut writer) = stream.into_split();
    let (line, mut in_flight) = mpsc::unbounded_channel::<(Instant, Vec<u8>)>();
    tokio::spawn(async move {
        while let Some((due, bytes)) = in_flight.recv().await {
            sleep_until(due).await;
            if writer.write_all(&bytes).await.is_err() {
                break;
            }
        }
    });
    tokio::io::join(
        BufReader::with_capacity(32 * 1024, reader),
        Late { line, delay },
    )
}

struct Late {
    line: mpsc::UnboundedSender<(Instant, Vec<u8>)>,
    delay: Duration,
}

impl AsyncWrite for Late {
    fn poll_write(self: Pin<&mut Self>, _: &mut Context, bytes: &[u8]) -> Poll<io::Result<usize>> {
        let due = Instant::now() + self.delay;
        Poll::Ready(match self.line.send((due, bytes.to_vec())) {
            Ok(()) => Ok(bytes.len()),
            Err(_) => Err(io::ErrorKind::BrokenPipe.into()),
        })
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }
}
