//! A list that holds its first items in memory, and the others as JSON in a temporary file.

use std::borrow::Cow;
use std::fs::File;
use std::io::{self, ErrorKind};
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::sync::OnceLock;

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::error::{Error, Result};
use crate::text::printable;

/// A list of this many items needs no file.
const IN_MEMORY: usize = 256;
/// The folders to try without `TMPDIR`. `/tmp` is last, because it is often in memory.
const FOLDERS: [&str; 2] = ["/var/tmp", "/tmp"];

enum Slot<T> {
    Held(Box<T>),
    Written { offset: u64, length: usize },
}

/// The file has no name, so only this process can read it, and it is gone when the process ends.
struct SpoolFile {
    file: File,
    folder: PathBuf,
    length: u64,
}

/// No item is lost if the file cannot be written: the later ones stay in memory. Call
/// [`Self::check`] at the end.
pub struct Spool<T> {
    slots: Vec<Slot<T>>,
    in_memory: usize,
    file: Option<SpoolFile>,
    write_error: Option<Error>,
    read_error: OnceLock<Error>,
}

impl<T> Default for Spool<T> {
    fn default() -> Self {
        Self::holding(IN_MEMORY)
    }
}

impl<T> Spool<T> {
    /// Holds this many items in memory.
    pub fn holding(in_memory: usize) -> Self {
        Self {
            slots: Vec::new(),
            in_memory,
            file: None,
            write_error: None,
            read_error: OnceLock::new(),
        }
    }

    /// Opens the file now, if so many items need one. Later the process may be out of open files.
    pub fn reserve(&mut self, count: usize) {
        if count <= self.in_memory || self.file.is_some() {
            return;
        }
        match SpoolFile::create() {
            Ok(file) => self.file = Some(file),
            Err((folder, error)) if is_unusable(&error) => {
                let folder = printable(&folder.to_string_lossy());
                tracing::warn!(
                    "all results stay in memory, because no temporary file can be made in \
                     {folder}: {error}; set TMPDIR to a folder on a disk"
                );
                self.in_memory = usize::MAX;
            }
            Err((folder, error)) => self.stop_writing(folder, &error),
        }
    }

    fn stop_writing(&mut self, folder: PathBuf, cause: &io::Error) {
        let error = Error::new(format!("cannot write a temporary file: {cause}")).in_file(folder);
        self.write_error = Some(error.hint("make room there, or set TMPDIR to another folder"));
        self.in_memory = usize::MAX;
    }

    /// Fails if [`Self::get`] has failed, so that what was made from the items is not complete.
    pub fn check_reads(&self) -> Result<()> {
        self.read_error.get().cloned().map_or(Ok(()), Err)
    }

    /// Fails if the file could not be written or read.
    pub fn check(&self) -> Result<()> {
        self.check_reads()?;
        self.write_error.clone().map_or(Ok(()), Err)
    }
}

impl<T: Clone + Serialize + DeserializeOwned> Spool<T> {
    /// Adds an item, and returns its number. A field that is not serialised may be lost.
    pub fn push(&mut self, item: &T) -> usize {
        let number = self.slots.len();
        self.reserve(number + 1);
        let file = self.file.as_mut().filter(|_| number >= self.in_memory);
        let written = file.map(|it| it.append(item).map_err(|error| (it.folder.clone(), error)));
        if let Some(Err((folder, error))) = &written {
            self.stop_writing(folder.clone(), error);
        }
        self.slots.push(match written {
            Some(Ok(slot)) => slot,
            _ => Slot::Held(Box::new(item.clone())),
        });
        number
    }

    /// `None` if the item cannot be read back, which [`Self::check_reads`] then reports.
    pub fn get(&self, number: usize) -> Option<Cow<'_, T>> {
        let (offset, length) = match &self.slots[number] {
            Slot::Held(item) => return Some(Cow::Borrowed(item)),
            Slot::Written { offset, length } => (*offset, *length),
        };
        let file = self.file.as_ref()?;
        let remember = |cause| {
            let error = Error::new(format!("cannot read a temporary file: {cause}"));
            self.read_error.get_or_init(|| error.in_file(&file.folder));
        };
        (file.read(offset, length).map_err(remember).ok()).map(Cow::Owned)
    }

    pub fn iter(&self) -> impl Iterator<Item = Cow<'_, T>> {
        (0..self.slots.len()).filter_map(|number| self.get(number))
    }
}

/// Whether the folder is not meant for temporary files, as in a read-only container.
fn is_unusable(error: &io::Error) -> bool {
    use ErrorKind::{NotADirectory, NotFound, PermissionDenied, ReadOnlyFilesystem};
    let kinds = [
        NotADirectory,
        NotFound,
        PermissionDenied,
        ReadOnlyFilesystem,
    ];
    kinds.contains(&error.kind())
}

impl SpoolFile {
    fn create() -> Result<Self, (PathBuf, io::Error)> {
        match std::env::var_os("TMPDIR").filter(|folder| !folder.is_empty()) {
            Some(folder) => Self::create_in(folder.into()),
            None => Self::create_in(FOLDERS[0].into()).or_else(|failure| {
                match is_unusable(&failure.1) {
                    true => Self::create_in(FOLDERS[1].into()),
                    false => Err(failure),
                }
            }),
        }
    }

    fn create_in(folder: PathBuf) -> Result<Self, (PathBuf, io::Error)> {
        // `tempfile_in` would give the file the mode that the umask allows.
        let made = tempfile::Builder::new()
            .prefix(".confgap-")
            .tempfile_in(&folder);
        match made {
            Ok(named) => Ok(Self {
                file: named.into_file(),
                folder,
                length: 0,
            }),
            Err(error) => Err((folder, error)),
        }
    }

    fn append<T: Serialize>(&mut self, item: &T) -> io::Result<Slot<T>> {
        let (offset, json) = (self.length, serde_json::to_vec(item)?);
        self.file.write_all_at(&json, offset)?;
        let length = json.len();
        self.length += length as u64;
        Ok(Slot::Written { offset, length })
    }

    fn read<T: DeserializeOwned>(&self, offset: u64, length: usize) -> io::Result<T> {
        let mut json = vec![0; length];
        self.file.read_exact_at(&mut json, offset)?;
        let json = std::str::from_utf8(&json).map_err(io::Error::other)?;
        Ok(serde_json::from_str(json)?)
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::MetadataExt;

    use super::*;

    fn filled(mut spool: Spool<u32>) -> Spool<u32> {
        for item in [7, 800, 9] {
            spool.push(&item);
        }
        assert!(spool.iter().map(Cow::into_owned).eq([7, 800, 9]));
        spool
    }

    #[test]
    fn the_file_is_private_and_has_no_name() {
        assert!(filled(Spool::holding(3)).file.is_none());
        let spool = filled(Spool::holding(1));
        spool.check().unwrap();
        let found = spool.file.unwrap().file.metadata().unwrap();
        let facts = (found.len(), found.nlink(), found.mode() & 0o777);
        assert_eq!(facts, (4, 0, 0o600));
    }

    #[test]
    fn a_full_disk_loses_nothing_and_is_an_error() {
        let mut spool = Spool::holding(1);
        spool.file = Some(SpoolFile {
            file: File::options().write(true).open("/dev/full").unwrap(),
            folder: "/scratch".into(),
            length: 0,
        });
        let spool = filled(spool);
        spool.check_reads().unwrap();
        let error = spool.check().unwrap_err().to_string();
        let expected = "/scratch: cannot write a temporary file: No space left";
        assert!(error.starts_with(expected), "{error}");
    }

    #[test]
    fn an_item_that_cannot_be_read_back_is_an_error() {
        let spool = filled(Spool::holding(0));
        spool.file.as_ref().unwrap().file.set_len(3).unwrap();
        assert_eq!(spool.iter().count(), 1);
        assert!(spool.check_reads().is_err() && spool.check().is_err());
    }
}
