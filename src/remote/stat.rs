//! Takes a line that `cg_stat` printed, and gives one file's metadata.

use std::sync::Arc;

use chrono::{DateTime, NaiveDate, NaiveDateTime};

use super::bytes::has_raw_bytes;
use crate::model::{Time, Times};

/// The links and folders above a file, each with its path. The files of one folder share it.
pub type Way = Arc<[(Arc<str>, Stat)]>;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Stat {
    pub mode: u32,
    pub uid: u32,
    pub gid: u32,
    pub size: u64,
    /// The device and the inode.
    pub id: (u64, u64),
    pub times: Times,
    pub accessed_at: Option<Time>,
    /// A link's target; empty when it could not be read.
    pub target: String,
}

impl Stat {
    pub fn parse(record: &str) -> Option<Self> {
        let ends = memchr::memchr_iter(b'|', record.as_bytes()).take(5);
        let mut start = 0;
        let mut fields = (ends.chain([record.len()]))
            .map(|end| &record[std::mem::replace(&mut start, end + 1)..end]);
        let mut numbers = fields.next()?.split_ascii_whitespace();
        Some(Self {
            mode: u32::from_str_radix(numbers.next()?, 16).ok()?,
            uid: numbers.next()?.parse().ok()?,
            gid: numbers.next()?.parse().ok()?,
            size: numbers.next()?.parse().ok()?,
            id: (numbers.next()?.parse().ok()?, numbers.next()?.parse().ok()?),
            times: Times {
                mtime: time(fields.next()?).unwrap_or_default(),
                ctime: time(fields.next()?)?,
                birth: time(fields.next()?).filter(|birth| birth.millis() > 0),
            },
            accessed_at: time(fields.next()?),
            target: fields.next()?.to_owned(),
        })
    }

    pub fn is_folder(&self) -> bool {
        self.mode & 0o170_000 == 0o040_000
    }

    pub fn is_device(&self) -> bool {
        self.mode & 0o170_000 == 0o020_000
    }

    pub fn is_pipe(&self) -> bool {
        self.mode & 0o170_000 == 0o010_000
    }

    pub fn is_link(&self) -> bool {
        self.mode & 0o170_000 == 0o120_000
    }

    pub fn is_regular(&self) -> bool {
        self.mode & 0o170_000 == 0o100_000
    }

    /// Whether a text that was read from the file is all of it, byte for byte.
    pub fn is_all_of(&self, text: &str) -> bool {
        text.len() as u64 == self.size && !has_raw_bytes(text)
    }

    /// Whether only root, and the user `uid`, can write to it.
    pub fn is_private_to(&self, uid: u32) -> bool {
        let others = if self.gid == 0 { 0o002 } else { 0o022 };
        (self.uid == 0 || self.uid == uid) && (self.is_link() || self.mode & others == 0)
    }
}

/// Parses a time from `stat`. Old BusyBox omits the zone, which is UTC in the collector's shell.
pub fn time(text: &str) -> Option<Time> {
    if let Some(time) = usual_time(text) {
        return Some(time);
    }
    let text = text.trim();
    let zoned = DateTime::parse_from_str(text, "%Y-%m-%d %H:%M:%S%.f %z").map(Time::from);
    let bare = |_| NaiveDateTime::parse_from_str(text, "%Y-%m-%d %H:%M:%S%.f");
    zoned.or_else(|e| bare(e).map(|t| t.and_utc().into())).ok()
}

/// Each file has four times, and this is many times faster than a format.
fn usual_time(text: &str) -> Option<Time> {
    const SHAPE: &[u8] = b"dddd-dd-dd dd:dd:dd.ddddddddd +0000";
    let bytes = text.as_bytes();
    let fits = |(&byte, &shape): (&u8, &u8)| match shape {
        b'd' => byte.is_ascii_digit(),
        _ => byte == shape,
    };
    if bytes.len() != SHAPE.len() || !bytes.iter().zip(SHAPE).all(fits) {
        return None;
    }
    let number = |from: usize, to: usize| {
        (bytes[from..to].iter()).fold(0, |number, digit| number * 10 + u32::from(digit - b'0'))
    };
    let day = NaiveDate::from_ymd_opt(number(0, 4).cast_signed(), number(5, 7), number(8, 10))?;
    let time = day.and_hms_milli_opt(
        number(11, 13),
        number(14, 16),
        number(17, 19),
        number(20, 23),
    )?;
    Some(time.and_utc().into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_of_a_moment_is_the_same_time() {
        for text in [
            "2023-11-14 22:13:20.123456789 +0000",
            "2023-11-14 23:13:20.123456789 +0100",
            "2023-11-14 22:13:20.123000000",
        ] {
            assert_eq!(time(text), Some(Time::from_millis(1_700_000_000_123)));
        }
        assert_eq!([time("-"), time("? +0000")], [None; 2]);
    }
}
