//! The probes on offer: the built-in ones, and those in the folders that the user names.

mod names;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use include_dir::{Dir, include_dir};
use serde_yaml::Mapping;
use sha2::{Digest, Sha256};

use super::check;
use super::globs::has_wildcard;
use super::pattern::parse_built_in;
use super::schema::Probe;
use crate::error::{Error, Result};
use crate::input::read_file;
use crate::model::ProbeVersion;

static BUILT_IN: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/probes");
const MAX_FILE_BYTES: u64 = 1 << 20;

#[derive(Debug, Clone)]
pub struct ProbeFile {
    pub probe: Arc<Probe>,
    /// `None` for a built-in probe.
    pub path: Option<PathBuf>,
    pub text: Arc<str>,
}

impl ProbeFile {
    pub fn read(path: &Path) -> Result<Self> {
        let text = read_file(path, MAX_FILE_BYTES)?;
        Self::parse(&text, Some(path)).map_err(|error| error.in_file(path))
    }

    fn parse(text: &str, path: Option<&Path>) -> Result<Self> {
        let mut probe = match path {
            Some(_) => check::parse(&extended(text)?)?,
            None => parse_built_in(text).map_err(Error::new)?,
        };
        // An unchanged copy of a built-in probe knows its files as well as the original does.
        probe.show_values |= path.is_none() || built_in(&probe.name) == Some(text);
        probe.complete_names();
        Ok(Self {
            probe: Arc::new(probe),
            path: path.map(Path::to_owned),
            text: text.into(),
        })
    }

    pub fn version(&self) -> ProbeVersion {
        ProbeVersion {
            name: self.probe.name.clone(),
            digest: hex::encode(&Sha256::digest(&*self.text)[..6]),
        }
    }
}

fn built_in(name: &str) -> Option<&'static str> {
    BUILT_IN.get_file(format!("{name}.yml"))?.contents_utf8()
}

/// `text`, followed by the keys that it inherits, so that its own lines keep their numbers.
fn extended(text: &str) -> Result<String> {
    let own: Mapping = serde_yaml::from_str(text).unwrap_or_default();
    let Some(name) = own.get("extends").and_then(|name| name.as_str()) else {
        return Ok(text.to_owned());
    };
    let line = 1 + text
        .lines()
        .position(|l| l.starts_with("extends"))
        .unwrap_or(0);
    let base = built_in(name).ok_or_else(|| {
        Error::new(format!("there is no built-in probe `{name}`")).quoting(text, line)
    })?;
    let mut inherited: Mapping = serde_yaml::from_str(base).map_err(Error::new)?;
    let dialect = inherited.get("dialect").cloned().unwrap_or("plain".into());
    let keeps_dialect = own.get("dialect").is_none_or(|own| *own == dialect);
    inherited.insert("show-values".into(), keeps_dialect.into());
    inherited.retain(|key, _| !own.contains_key(key));
    let own = text.trim_end().trim_end_matches("\n...");
    match inherited.is_empty() {
        true => Ok(text.to_owned()),
        false => Ok(format!(
            "{own}\n{}",
            serde_yaml::to_string(&inherited).map_err(Error::new)?
        )),
    }
}

/// What a probe knows of a file that its service usually reads.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Claim {
    pub probe: String,
    pub units: Vec<String>,
    /// A reload does not load it.
    pub needs_restart: bool,
    /// The service's own check in short, such as `nginx -T`.
    pub validator: Option<String>,
}

/// In the order of their names. Each host has a copy, which must be cheap.
#[derive(Debug, Clone, Default)]
pub struct Catalog(Arc<[ProbeFile]>);

impl Catalog {
    /// The built-in probes and those in `folders`. A user's probe replaces a built-in of its name.
    pub fn load(folders: &[PathBuf]) -> Result<Self> {
        Self::load_some(folders, |_| true)
    }

    /// Only the probes called `names`, or all of them if there are none.
    pub fn select(folders: &[PathBuf], names: &[String]) -> Result<Self> {
        let wanted = |name: &str| names.is_empty() || names.iter().any(|n| n == name);
        let catalog = Self::load_some(folders, wanted)?;
        let Some(name) = names.iter().find(|name| catalog.get(name).is_none()) else {
            return Ok(catalog);
        };
        let all = Self::load(folders)?;
        let known: Vec<&str> = all.probes().map(|probe| probe.name.as_str()).collect();
        Err(Error::new(format!("there is no probe called `{name}`"))
            .hint(format!("the probes are {}", known.join(", "))))
    }

    fn load_some(folders: &[PathBuf], wanted: impl Fn(&str) -> bool) -> Result<Self> {
        let mut files: Vec<ProbeFile> = Vec::new();
        for folder in folders {
            for path in Self::files_in(folder)? {
                let file = ProbeFile::read(&path)?;
                let name = &file.probe.name;
                let earlier = files.iter().find(|other| other.probe.name == *name);
                match earlier.and_then(|other| other.path.as_ref()) {
                    Some(other) if *other == path => {}
                    Some(other) => {
                        let cause = format!("`{name}` is already defined in {}", other.display());
                        return Err(Error::new(cause).in_file(path));
                    }
                    None => files.push(file),
                }
            }
        }
        files.retain(|file| wanted(&file.probe.name));
        for file in BUILT_IN.files() {
            let name = file
                .path()
                .file_stem()
                .unwrap_or_default()
                .to_string_lossy();
            if wanted(&name) && !files.iter().any(|own| own.probe.name == name) {
                let parsed = ProbeFile::parse(&String::from_utf8_lossy(file.contents()), None);
                files.push(parsed.map_err(|error| error.in_file(file.path()))?);
            }
        }
        files.sort_by(|a, b| a.probe.name.cmp(&b.probe.name));
        Ok(Self(files.into()))
    }

    /// The probe files in a folder. A folder without any is an error, as it is likely a mistake.
    pub fn files_in(folder: &Path) -> Result<Vec<PathBuf>> {
        let unreadable = |error| Error::new(format!("cannot be listed: {error}")).in_file(folder);
        let mut paths = Vec::new();
        for entry in folder.read_dir().map_err(unreadable)? {
            let entry = entry.map_err(unreadable)?;
            let name = entry.file_name().to_string_lossy().to_lowercase();
            if !name.starts_with('.') && (name.ends_with(".yml") || name.ends_with(".yaml")) {
                paths.push(entry.path());
            }
        }
        if paths.is_empty() {
            return Err(Error::new("holds no .yml or .yaml file").in_file(folder));
        }
        paths.sort();
        Ok(paths)
    }

    /// Only the probes called `names`, each of which must be here.
    pub fn narrow(&self, names: &[String]) -> Result<Self> {
        if let Some(name) = names.iter().find(|name| self.get(name).is_none()) {
            let error = Error::new(format!("the probe `{name}` is needed and is not loaded"));
            return Err(error.hint("name its folder with --probe-dir"));
        }
        Ok(self.filter(|probe| names.contains(&probe.name)))
    }

    pub fn filter(&self, keep: impl Fn(&Probe) -> bool) -> Self {
        let kept = self.0.iter().filter(|file| keep(&file.probe));
        Self(kept.cloned().collect())
    }

    /// Without the probes that run only for a baseline.
    pub fn of_services(self) -> Self {
        self.filter(|probe| probe.state().is_none())
    }

    /// Whether a built-in probe of this name runs only for a baseline.
    pub fn is_state(name: &str) -> bool {
        let found = Self::select(&[], &[name.to_owned()]);
        found.is_ok_and(|catalog| catalog.probes().all(|probe| probe.state().is_some()))
    }

    /// Whether a user wrote this probe. An unchanged copy of a built-in probe does not count.
    pub fn is_users(&self, name: &str) -> bool {
        (self.get(name)).is_some_and(|it| it.path.is_some() && built_in(name) != Some(&*it.text))
    }

    pub fn files(&self) -> &[ProbeFile] {
        &self.0
    }

    pub fn probes(&self) -> impl Iterator<Item = &Probe> {
        self.0.iter().map(|file| &*file.probe)
    }

    pub fn get(&self, name: &str) -> Option<&ProbeFile> {
        self.0.iter().find(|file| file.probe.name == name)
    }

    /// The probe whose service usually reads `path`, going by the paths that its file spells out.
    pub fn claim(&self, path: &str) -> Option<Claim> {
        self.probes().find_map(|probe| {
            let covers = |named: &String| {
                let below = |folder: &str| Path::new(path).starts_with(folder);
                named.starts_with('/')
                    && match has_wildcard(named) {
                        true => super::globs::file_glob(named).matches(path),
                        false => below(named),
                    }
            };
            let at_start = probe.startup_files.iter().any(covers);
            // A service's folder also holds scripts, notes and other tools' files.
            let strays = ["Makefile", ".sh", ".py", ".md", ".json"];
            let is_stray = strays.iter().any(|end| path.ends_with(end));
            let folders = probe.installed.iter().filter(|_| !is_stray);
            let mut loaded = probe.files.iter().chain(folders);
            (at_start || loaded.any(covers)).then(|| Claim {
                probe: probe.name.clone(),
                units: probe.unit.to_vec(),
                needs_restart: at_start || probe.apply.reload == Some(false),
                validator: probe.dump_name(),
            })
        })
    }
}

impl Probe {
    /// The dump command as people know it, such as `nginx -T`.
    pub fn dump_name(&self) -> Option<String> {
        let program = self.process.as_ref().and_then(|p| p.executables().first());
        let words = self.dump.as_ref()?.command.iter().take(2);
        let words = words.filter(|word| *word == "$exe" || !word.starts_with('$'));
        let words = words.map(|word| match word.as_str() {
            "$exe" => program.unwrap_or(&self.name).trim_end_matches('*'),
            other => other,
        });
        Some(words.collect::<Vec<_>>().join(" "))
    }
}

impl From<ProbeFile> for Catalog {
    fn from(file: ProbeFile) -> Self {
        Self([file].into())
    }
}
