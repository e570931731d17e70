//! Takes patterns and folders, and gives the paths that they match.

use std::path::Path;

use futures::future::join_all;
use futures::join;

use super::files::{Wanted, is_volatile};
use super::paths::{read_whole, unreadable};
use crate::host::context::Host;
use crate::model::{Gap, PartFacts, Syntax};
use crate::probe::state::Files;
use crate::probe::{Globs, has_wildcard};
use crate::remote::fs::{Lookup, join, parent};

const MAX_FILES: usize = 10_000;
const MAX_DEPTH: usize = 24;
const MAX_INCLUDE_LEVELS: usize = 8;

pub struct Expansion {
    syntax: Syntax,
    /// A folder stands for everything below it.
    deep: bool,
    patterns: Vec<String>,
    paths: Vec<String>,
    gaps: Vec<Gap>,
}

impl Expansion {
    pub fn add_to(self, wanted: &mut Wanted, part: &mut PartFacts) {
        for path in self.paths {
            wanted.entry(path).or_insert((self.syntax, None));
        }
        let patterns = match self.deep {
            true => &mut part.scope.trees,
            false => &mut part.scope.patterns,
        };
        patterns.extend(self.patterns.into_iter().map(|p| (p, self.syntax)));
        part.gaps.extend(self.gaps);
    }
}

/// A state probe's files, with those that they include.
pub async fn source(host: &Host<'_>, source: &Files, except: &Globs) -> Expansion {
    let mut all = patterns(host, source.paths.to_vec(), source.syntax, true, except).await;
    let Some(rule) = &source.includes else {
        return all;
    };
    let mut searched = 0;
    for _ in 0..MAX_INCLUDE_LEVELS {
        let paths = &all.paths[searched..];
        let texts = join_all(paths.iter().map(|path| read_whole(host, path))).await;
        let mut named = Vec::new();
        // An unreadable file is reported later, when it is read as an item.
        for (path, text) in paths.iter().zip(texts) {
            let text = text.ok().and_then(|(text, _)| text).unwrap_or_default();
            let found = text.lines().filter_map(|line| rule.captures(line)?.get(1));
            named.extend(found.map(|name| join(parent(path), name.as_str())));
        }
        named.retain(|pattern| !all.patterns.contains(pattern));
        if named.is_empty() {
            return all;
        }
        searched = all.paths.len();
        let more = patterns(host, named, source.syntax, true, except).await;
        all.patterns.extend(more.patterns);
        all.paths.extend(more.paths);
        all.gaps.extend(more.gaps);
    }
    let reason = format!("its files have over {MAX_INCLUDE_LEVELS} levels of includes");
    (all.gaps).push(Gap::new(reason, "look for an include that loops"));
    all
}

pub async fn patterns(
    host: &Host<'_>,
    patterns: Vec<String>,
    syntax: Syntax,
    deep: bool,
    except: &Globs,
) -> Expansion {
    let (mut paths, mut gaps) = (Vec::new(), Vec::new());
    let matched = join_all(patterns.iter().map(|pattern| matches(host, pattern))).await;
    let (tops, hidden): (Vec<_>, Vec<_>) = matched.into_iter().unzip();
    gaps.extend(hidden.iter().flatten().map(|path| unreadable(host, path)));
    let mut tops: Vec<String> = tops.into_iter().flatten().collect();
    tops.retain(|path| !except.matches(path));
    if deep {
        // Most are folders, and a listing of anything else is empty.
        let as_folder = |path: &String| format!("{}/", path.trim_end_matches('/'));
        let is_unknown = |path: &&String| host.fs.known(path).is_none();
        let unknown = Vec::from_iter(tops.iter().filter(is_unknown).map(as_folder));
        host.fs.prefetch(&unknown).await;
    }
    let found = join_all(tops.iter().map(|path| host.fs.resolve(path))).await;
    let own = join_all(tops.iter().map(|path| super::files::link_at(host, path))).await;
    let mut folders: Vec<Folder> = Vec::new();
    let takes = |is_folder: bool, is_link: bool| match syntax {
        Syntax::Link => is_link,
        _ => deep || !is_folder,
    };
    for ((path, resolved), link) in tops.into_iter().zip(found).zip(own) {
        let is_folder = resolved.stat().is_some_and(|stat| stat.is_folder());
        if is_folder && deep {
            folders.push(Folder {
                path: path.clone(),
                real: resolved.real,
                left: Vec::new(),
            });
        }
        let exists = resolved.end != Lookup::Missing || link.is_some();
        if resolved.end == Lookup::Hidden || (exists && takes(is_folder, link.is_some())) {
            paths.push(path);
        }
    }
    let mut entered = 0;
    for depth in 0.. {
        entered += folders.len();
        if paths.len().max(entered) > MAX_FILES || (depth > MAX_DEPTH && !folders.is_empty()) {
            let reason = format!(
                "{} holds over {MAX_FILES} files or {MAX_DEPTH} levels of folders",
                patterns.join(", ")
            );
            gaps.push(Gap::new(reason, "name the files that matter"));
            paths.clear();
            break;
        }
        if folders.is_empty() {
            break;
        }
        let listings = join_all(folders.iter().map(|folder| host.fs.list(&folder.real))).await;
        let level = std::mem::take(&mut folders);
        let mut links = Vec::new();
        for (folder, listing) in level.iter().zip(listings) {
            gaps.extend(listing.is_none().then(|| unreadable(host, &folder.path)));
            // Links can put one large folder into a level many times.
            if paths.len().max(folders.len()).max(links.len()) > MAX_FILES {
                entered += MAX_FILES;
                break;
            }
            for (name, stat) in listing.iter().flat_map(|entries| entries.iter()) {
                let path = join(&folder.path, name);
                if except.matches(&path) {
                    continue;
                }
                if stat.is_folder() {
                    folders.push(Folder {
                        path: path.clone(),
                        real: join(&folder.real, name),
                        left: folder.left.clone(),
                    });
                } else if stat.is_link() {
                    links.push((folder, path.clone()));
                }
                paths.extend(takes(stat.is_folder(), stat.is_link()).then_some(path));
            }
        }
        // The next level is listed while this one's links are followed.
        let next = (folders.iter()).filter(|_| entered + folders.len() <= MAX_FILES);
        let (ends, _) = join!(
            join_all(links.iter().map(|(_, path)| host.fs.resolve(path))),
            join_all(next.map(|folder| host.fs.list(&folder.real))),
        );
        for ((folder, path), end) in links.into_iter().zip(ends) {
            if end.stat().is_some_and(|stat| stat.is_folder()) && !except.matches(&end.real) {
                folders.extend(folder.through_link(path, end.real));
            }
        }
    }
    Expansion {
        syntax,
        deep,
        patterns,
        paths,
        gaps,
    }
}

struct Folder {
    /// The path as the pattern gives it.
    path: String,
    /// The path with its links resolved.
    real: String,
    /// The folders that were left through a link on the way here.
    left: Vec<String>,
}

impl Folder {
    /// The folder that one of its links leads to, unless that leads back here or changes by itself.
    fn through_link(&self, path: String, real: String) -> Option<Self> {
        let left: Vec<String> = self.left.iter().chain([&self.real]).cloned().collect();
        let loops = left.iter().any(|left| Path::new(left).starts_with(&real));
        let inside = format!("{real}/");
        let churns = ["/var/log/", "/var/cache/"];
        let churns = is_volatile(&inside) || churns.iter().any(|top| inside.starts_with(top));
        (!loops && !churns).then_some(Self { path, real, left })
    }
}

/// The paths that a pattern matches, and the folders that could not be searched.
async fn matches(host: &Host<'_>, pattern: &str) -> (Vec<String>, Vec<String>) {
    if !has_wildcard(pattern) {
        return (vec![pattern.to_owned()], Vec::new());
    }
    let (paths, picked) = host.fs.glob(pattern).await;
    let hidden = picked
        .into_iter()
        .filter(|folder| match &folder.folder.end {
            Lookup::Found(stat) => stat.is_folder() && folder.entries.is_none(),
            other => *other == Lookup::Hidden,
        });
    (paths, hidden.map(|folder| folder.path).collect())
}
