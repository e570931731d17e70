//! A shell on a real host, which is the source of the answers of many simulated hosts.

use std::io;
use std::process::Stdio;

use memchr::memmem;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::process::{Child, Command};

pub struct Shell(Child);

impl Shell {
    /// `source` runs its last argument on the host. Also gives what `command` prints at its start.
    pub async fn start(source: &str, command: &str) -> io::Result<(Self, Vec<u8>)> {
        let child = Command::new("sh")
            .args(["-c", &format!("exec {source} \"$0\""), command])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .kill_on_drop(true)
            .spawn()?;
        let mut shell = Self(child);
        let last: &[u8] = match command.contains("ready") {
            true => b"confgap-ready\n",
            false => b"confgap-started\n",
        };
        let greeting = shell.ask(b"", last, 1).await?;
        Ok((shell, greeting))
    }

    pub async fn output_of(&mut self, command: &str) -> io::Result<Vec<u8>> {
        let end = format!("{:032x}\n", rand::random::<u128>());
        let request = format!("{command}; echo {end}");
        let mut output = self.ask(request.as_bytes(), end.as_bytes(), 1).await?;
        output.truncate(output.len() - end.len());
        Ok(output)
    }

    /// Reads until `end` has come so many times.
    pub async fn ask(&mut self, request: &[u8], end: &[u8], times: usize) -> io::Result<Vec<u8>> {
        let pipes = self.0.stdin.as_mut().zip(self.0.stdout.as_mut());
        let (input, output) = pipes.ok_or(io::ErrorKind::BrokenPipe)?;
        let mut answer = Vec::new();
        let read = async {
            while memmem::find_iter(&answer, end).count() < times {
                answer.reserve(1 << 16);
                if output.read_buf(&mut answer).await? == 0 {
                    return Err(io::Error::other("the real host's shell has ended"));
                }
            }
            Ok(())
        };
        tokio::try_join!(input.write_all(request), read)?;
        Ok(answer)
    }
}
