//! Takes `Host` blocks that name their hosts without a pattern, and gives the entries for a name.
//!
//! A generated ssh_config has such a block for every host of a fleet. Kept like this, they cost a
//! host no more time than its own block does, and little more memory than their text.

use std::collections::BTreeSet;
use std::hash::{BuildHasher, RandomState};

use super::options::Entry;

/// Blocks that follow each other in one file.
pub struct NamedBlocks {
    file: String,
    /// The number of each block's first line, and its text.
    blocks: Vec<(usize, Box<str>)>,
    /// The hash of each name, and the place of its block in `blocks`.
    by_name: BTreeSet<(u64, usize)>,
    hasher: RandomState,
}

impl NamedBlocks {
    pub fn new(file: String) -> Self {
        Self {
            file,
            blocks: Vec::new(),
            by_name: BTreeSet::new(),
            hasher: RandomState::new(),
        }
    }

    /// The names of a block that can be kept here. `Include` needs the lines in their order.
    pub fn names_of(block: &[Entry]) -> Option<&[String]> {
        let header = block.first().filter(|entry| entry.keyword == "host")?;
        let is_plain = !header.words.iter().any(|it| it.contains(['*', '?', '!']))
            && !block.iter().any(|entry| entry.keyword == "include");
        is_plain.then_some(&header.words)
    }

    pub fn add(&mut self, names: &[String], first_line: usize, text: String) {
        for name in names {
            let hash = self.hasher.hash_one(name.as_str());
            self.by_name.insert((hash, self.blocks.len()));
        }
        self.blocks.push((first_line, text.into()));
    }

    /// The entries of the blocks for `name`, in the file's order and without the `Host` lines.
    pub fn entries(&self, name: &str) -> Result<Vec<Entry>, String> {
        let (hash, mut found) = (self.hasher.hash_one(name), Vec::new());
        for &(_, place) in self.by_name.range((hash, 0)..(hash, usize::MAX)) {
            let (first_line, text) = &self.blocks[place];
            let block = parse_lines(text.lines(), &self.file, *first_line)?;
            if Self::names_of(&block).is_some_and(|names| names.iter().any(|it| it == name)) {
                found.extend(block.into_iter().skip(1));
            }
        }
        Ok(found)
    }
}

pub fn parse_lines<'a>(
    lines: impl Iterator<Item = &'a str>,
    file: &str,
    first_line: usize,
) -> Result<Vec<Entry>, String> {
    let parse = |(line, number)| Entry::parse(line, &format!("{file}:{number}")).transpose();
    lines.zip(first_line..).filter_map(parse).collect()
}
