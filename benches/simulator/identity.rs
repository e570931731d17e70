//! Takes a real host, and gives the values in which each simulated host differs from it.

use std::io;

use sha2::{Digest, Sha256};

use super::source::Shell;
use super::template::Template;

/// A real host has this word in the names and the text of some files. A simulated host has its own
/// number in place of the nines. The length is the same, so the files' sizes still agree.
const PLACEHOLDER: &str = "site999999";

pub struct Identity {
    machine_id: Vec<u8>,
    /// The text of each file that has the placeholder.
    files: Vec<Template>,
}

impl Identity {
    /// Looks for the placeholder in the files below `folder`.
    pub async fn read(shell: &mut Shell, folder: &str) -> io::Result<Self> {
        let quote = |word| shlex::try_quote(word).map_err(io::Error::other);
        let search = format!("grep -rlF {PLACEHOLDER} {}", quote(folder)?);
        let paths = shell.output_of(&search).await?;
        let (paths, mut files) = (String::from_utf8_lossy(&paths), Vec::new());
        for path in paths.lines() {
            let text = shell.output_of(&format!("cat {}", quote(path)?)).await?;
            files.push(Template::of_answer(&text, &[PLACEHOLDER.into()]));
        }
        let machine_id = shell.output_of("cat /etc/machine-id").await?;
        let machine_id = machine_id.trim_ascii().to_vec();
        Ok(Self { machine_id, files })
    }

    pub fn of_source(&self) -> Vec<Vec<u8>> {
        self.values(PLACEHOLDER.into(), self.machine_id.clone())
    }

    pub fn of_host(&self, number: u32) -> Vec<Vec<u8>> {
        let machine_id = format!("{:032x}", u64::from(number) + 1);
        self.values(format!("site{number:06}"), machine_id.into())
    }

    /// The word comes first, then the machine-id, then the SHA-256 of each file.
    fn values(&self, word: String, machine_id: Vec<u8>) -> Vec<Vec<u8>> {
        let mut values = vec![word.into(), machine_id];
        for file in &self.files {
            values.push(hex::encode(Sha256::digest(file.fill(&values))).into());
        }
        values
    }
}
