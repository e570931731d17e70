//! Takes an include, which may be a pattern or a folder, and gives the paths that it stands for.

use futures::future::join_all;

use super::walk::Include;
use crate::host::files::Reader;
use crate::probe::has_wildcard;
use crate::remote::fs::{Lookup, Picked, file_name, join};

/// Gives the matching paths, and the folders that were searched for them.
pub async fn expand(reader: &Reader<'_>, include: &Include) -> (Vec<String>, Vec<Picked>) {
    let files_only = include.is_root;
    let (matched, mut picked) = match has_wildcard(&include.pattern) {
        true => glob(reader, &include.pattern, files_only).await,
        false => (vec![include.pattern.clone()], Vec::new()),
    };
    let Some(inside) = &include.in_folder else {
        return (matched, picked);
    };
    let open = async |path: String| {
        let found = reader.fs.resolve_to_list(&path).await;
        match found.stat().is_some_and(|stat| stat.is_folder()) {
            true => glob(reader, &join(&glob::Pattern::escape(&path), inside), true).await,
            false => (vec![path], Vec::new()),
        }
    };
    let mut paths = Vec::new();
    for (more, folders) in join_all(matched.into_iter().map(open)).await {
        paths.extend(more);
        picked.extend(folders);
    }
    (paths, picked)
}

async fn glob(reader: &Reader<'_>, pattern: &str, files_only: bool) -> (Vec<String>, Vec<Picked>) {
    let (paths, picked) = reader.fs.glob(pattern).await;
    let found = join_all(paths.iter().map(|path| reader.fs.resolve(path))).await;
    let is_wanted = |end: &Lookup| match end {
        Lookup::Found(stat) => !(files_only && stat.is_folder()),
        // A wildcard matches a broken link, but a missing plain name below a wildcard is no match.
        Lookup::Missing => has_wildcard(file_name(pattern)),
        Lookup::Hidden => true,
    };
    let wanted = paths.into_iter().zip(found);
    let wanted = wanted.filter(|(_, found)| is_wanted(&found.end));
    (wanted.map(|(path, _)| path).collect(), picked)
}
