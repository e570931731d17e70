//! Holds what is known of one view's files. Takes a path, and follows its links step by step.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use super::{
    Listing, Lookup, MAX_LINKS, Resolved, USUAL_PATH_BYTES, file_name, join, parent, split_last,
};
use crate::budget;
use crate::remote::batch::Words;
use crate::remote::stat::Stat;

/// What the view's user may not do with a folder.
#[derive(Clone, Copy)]
pub struct Closed {
    pub to_entering: bool,
    pub to_listing: bool,
}

#[derive(Default)]
pub struct Tree {
    lookups: HashMap<Arc<str>, Lookup>,
    listings: HashMap<String, Option<Listing>>,
    unenterable: HashSet<String>,
    unlistable: HashSet<String>,
    /// Where each folder's path has led, with the way that its entries have. Most paths share their
    /// folder with many others.
    walked: HashMap<String, Resolved>,
}

impl Tree {
    /// `real` must have no links.
    pub fn get(&self, real: &str) -> Option<&Lookup> {
        self.lookups.get(real)
    }

    pub fn insert(&mut self, real: &str, lookup: Lookup) {
        match self.lookups.get_mut(real) {
            Some(known) if *known == lookup => {}
            Some(known) => {
                *known = lookup;
                self.walked.clear();
            }
            None => {
                // A listing may have shown it as missing.
                if !self.walked.is_empty() && self.would_be_listed(real) {
                    self.walked.clear();
                }
                self.lookups.insert(real.into(), lookup);
            }
        }
    }

    pub fn close(&mut self, folder: &str, closed: Closed) {
        if closed.to_entering && self.unenterable.insert(folder.to_owned()) {
            self.walked.clear();
        }
        if closed.to_listing {
            self.unlistable.insert(folder.to_owned());
        }
    }

    /// `None` if it was not asked for, and `Some(None)` if it cannot be listed.
    pub fn listing(&self, folder: &str) -> Option<&Option<Listing>> {
        self.listings.get(folder)
    }

    pub fn insert_listing(&mut self, folder: &str, listing: Option<Listing>) {
        let is_open = !self.unlistable.contains(folder) && !self.unenterable.contains(folder);
        (self.listings).insert(folder.to_owned(), listing.filter(|_| is_open));
    }

    /// The paths, and the folders above them, that have not been looked at. It follows no link.
    pub fn unknown_on_the_way_to(&self, paths: &[String]) -> Vec<String> {
        let (mut unknown, mut parts) = (Words::default(), Vec::new());
        for path in paths {
            parts.clear();
            parts.extend(parts_backwards(path));
            each_path_to_prefetch("/".into(), &parts, |path| {
                if !unknown.contains(path) && !self.lookups.contains_key(path) {
                    unknown.insert(path.to_owned());
                }
            });
        }
        unknown.into_iter().collect()
    }

    /// Follows `path` as far as it is known, or names the paths to fetch next.
    pub fn walk(&mut self, path: &str) -> Result<Resolved, Vec<String>> {
        (self.walk_from_folder(path)).map_or_else(|| self.walk_from_root(path), Ok)
    }

    /// Gives the same as `walk_from_root`, unless the path itself is a link or is not known yet.
    fn walk_from_folder(&mut self, path: &str) -> Option<Resolved> {
        let (folder, name) = split_last(path).filter(|it| !matches!(it.1, "" | "." | ".."))?;
        if !self.walked.contains_key(folder) {
            let mut found = self.walk_from_root(folder).ok()?;
            if let Some((real, Lookup::Found(stat))) = self.lookups.get_key_value(&*found.real)
                && found.stat().is_some_and(Stat::is_folder)
                && !found.way.iter().any(|(passed, _)| passed == real)
            {
                let passed = found.way.iter().cloned();
                found.way = passed.chain([(real.clone(), stat.clone())]).collect();
            }
            self.walked.insert(folder.to_owned(), found);
        }
        let folder = &self.walked[folder];
        match &folder.end {
            Lookup::Found(stat) if stat.is_folder() => {}
            Lookup::Found(_) => return None,
            Lookup::Missing | Lookup::Hidden => return Some(folder.clone()),
        }
        let real = join(&folder.real, name);
        let end = match self.lookups.get(&*real) {
            _ if self.unenterable.contains(&folder.real) => Lookup::Hidden,
            Some(Lookup::Found(stat)) if stat.is_link() => return None,
            Some(known) => known.clone(),
            None => self.would_be_listed(&real).then_some(Lookup::Missing)?,
        };
        let way = folder.way.clone();
        Some(Resolved { real, end, way })
    }

    fn walk_from_root(&self, path: &str) -> Result<Resolved, Vec<String>> {
        let mut rest: Vec<&str> = parts_backwards(path).collect();
        let mut real = String::with_capacity(path.len() + 8) + "/";
        let mut way: Vec<(Arc<str>, Stat)> = Vec::with_capacity(rest.len() + 1);
        let mut links = 0;
        let end = loop {
            if !self.unenterable.is_empty()
                && real != "/"
                && self.unenterable.contains(parent(&real))
            {
                break Lookup::Hidden;
            }
            let (here, stat) = match self.lookups.get_key_value(&*real) {
                Some((here, Lookup::Found(stat))) => (here, stat),
                Some((_, other)) => break other.clone(),
                None if self.would_be_listed(&real) => break Lookup::Missing,
                None => return Err(paths_to_prefetch(real, &rest)),
            };
            if stat.is_link() {
                links += 1;
                if stat.target.is_empty() || links > MAX_LINKS {
                    break Lookup::Hidden;
                }
                budget::spend(stat.target.len().saturating_sub(USUAL_PATH_BYTES));
                way.push((here.clone(), stat.clone()));
                rest.extend(parts_backwards(&stat.target));
                real.truncate(match stat.target.starts_with('/') {
                    true => 1,
                    false => parent(here).len(),
                });
                continue;
            }
            let Some(part) = rest.pop() else {
                break Lookup::Found(stat.clone());
            };
            if !stat.is_folder() {
                descend(&mut real, part);
                break Lookup::Missing;
            }
            if !way.iter().any(|(passed, _)| Arc::ptr_eq(passed, here)) {
                way.push((here.clone(), stat.clone()));
            }
            match part {
                ".." => real.truncate(parent(here).len()),
                _ => descend(&mut real, part),
            }
        };
        let way = way.into();
        Ok(Resolved { real, end, way })
    }

    /// A listing leaves out names such as Kubernetes' `..data`.
    fn would_be_listed(&self, real: &str) -> bool {
        matches!(self.listings.get(parent(real)), Some(Some(_)))
            && !file_name(real).starts_with("..")
    }
}

fn parts_backwards(path: &str) -> impl Iterator<Item = &str> {
    path.rsplit('/').filter(|part| !matches!(*part, "" | "."))
}

fn descend(real: &mut String, part: &str) {
    budget::spend((real.len() + part.len()).saturating_sub(USUAL_PATH_BYTES));
    if real != "/" {
        real.push('/');
    }
    real.push_str(part);
}

/// Lists `real` and the paths below it that will probably be needed next. A path that turns out to
/// be behind a link is never used.
fn paths_to_prefetch(real: String, rest: &[&str]) -> Vec<String> {
    let mut wanted = Vec::new();
    each_path_to_prefetch(real, rest, |path| wanted.push(path.to_owned()));
    wanted
}

fn each_path_to_prefetch(mut real: String, rest: &[&str], mut visit: impl FnMut(&str)) {
    real.reserve(rest.iter().map(|part| part.len() + 1).sum());
    visit(&real);
    for part in rest.iter().rev().take_while(|part| **part != "..") {
        descend(&mut real, part);
        visit(&real);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const CLOSED: Closed = Closed {
        to_entering: true,
        to_listing: false,
    };

    /// Each line is a folder, a file, or a link and its target.
    fn tree(lines: &str) -> Tree {
        let mut tree = Tree::default();
        for line in ["/."].into_iter().chain(lines.split(", ")) {
            let (path, mode, target) = match (line.split_once(" -> "), line.strip_suffix("/.")) {
                (Some((path, target)), _) => (path, "a1ff", target),
                (None, Some("")) => ("/", "41ed", ""),
                (None, Some(path)) => (path, "41ed", ""),
                (None, None) => (line, "81a4", ""),
            };
            let record = format!("{mode} 0 0 0 1 1|-|2026-01-01 00:00:00|-|-|{target}");
            let stat = Stat::parse(&record).unwrap();
            tree.insert(path, Lookup::Found(stat));
        }
        tree
    }

    #[test]
    fn links_and_dots_are_followed_as_the_kernel_does() {
        let mut tree = tree("/a/., /a/b/., /a/f, /l -> a//b/, /a/b/up -> /a/./f, /a/o -> o");
        for path in ["/l/../f", "/../a/f", "/l/up", "//a/./b/up"] {
            let found = tree.walk(path).unwrap();
            assert_eq!(found.real, "/a/f", "{path}");
            assert!(found.stat().unwrap().is_regular());
        }
        let way = tree.walk("/l/up").unwrap().way;
        let way: Vec<&str> = way.iter().map(|(path, _)| &**path).collect();
        assert_eq!(way, ["/", "/l", "/a", "/a/b", "/a/b/up"]);
        assert_eq!(tree.walk("/a/f/x").unwrap().end, Lookup::Missing);
        assert!(tree.walk("/a/o").unwrap().loops());
        assert_eq!(
            tree.walk("/l/x/y/../z").unwrap_err(),
            ["/a/b/x", "/a/b/x/y"]
        );
    }

    #[test]
    fn a_listing_says_only_of_names_that_it_would_hold_that_they_are_missing() {
        let mut tree = tree("/a/.");
        tree.insert_listing("/a", Some(Listing::default()));
        assert_eq!(tree.walk("/a/x").unwrap().end, Lookup::Missing);
        assert_eq!(tree.walk("/a/..data").unwrap_err(), ["/a/..data"]);
        tree.close("/a", CLOSED);
        assert_eq!(tree.walk("/a/x").unwrap().end, Lookup::Hidden);
    }

    #[test]
    fn a_walk_from_a_known_folder_ends_as_one_from_the_root_does() {
        let mut known = tree("/a/., /a/b/., /a/f, /l -> a/b, /a/l -> ../a, /a/b/l -> l, /b -> f");
        let names = ["a", "b", "f", "l", "..", ".", ""];
        let mut paths = vec![String::new()];
        for _ in 0..4 {
            let longer = paths
                .iter()
                .flat_map(|it| names.map(|name| format!("{it}/{name}")));
            paths = longer.collect();
        }
        let folder = known.get("/a").unwrap().clone();
        let changes: [&dyn Fn(&mut Tree); 6] = [
            &|_| (),
            &|it| it.insert_listing("/a", Some(Listing::default())),
            &|it| it.insert("/a/a", folder.clone()),
            &|it| it.insert("/f", Lookup::Missing),
            &|it| it.insert("/a/f", folder.clone()),
            &|it| it.close("/a/b", CLOSED),
        ];
        for change in changes {
            change(&mut known);
            for path in &paths {
                assert_eq!(known.walk(path), known.walk_from_root(path), "{path}");
            }
        }
    }
}
