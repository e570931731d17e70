//! Takes the inventory options of a command line, and gives the hosts that they select.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use sha2::{Digest, Sha256};

use super::config::{self, InventorySettings};
use super::graph::{ALL, Graph, GroupId, HostId, UNGROUPED};
use super::host_vars::HostVars;
use super::listing::{Listing, Secrets, ShownHost};
use super::pattern::Pattern;
use super::request::Request;
use super::source::{self, Source};
use super::value::{Origin, Value, VarTable};
use super::vars::{RunContext, VariableStore};
use super::vault::{PASSWORD_NEEDED, Vault};
use super::warning::warn;
use super::{extra_vars, paths};
use crate::error::{Error, Result};
use crate::model::{AnsibleConfig, Host};

const DEFAULT_SOURCE: &str = "/etc/ansible/hosts";

/// The hosts that a command works on.
#[derive(Clone)]
pub struct Fleet {
    /// The hosts that `--limit` selects, in Ansible's order. There is at least one.
    pub hosts: Vec<Host>,
    /// The names of all hosts, including those that `--limit` leaves out.
    pub all_names: Vec<String>,
    /// Absolute paths, or a host list as it was written. Empty for the local machine.
    pub sources: Vec<String>,
    pub config: AnsibleConfig,
    pub limit: Option<String>,
    pub(super) store: Arc<VariableStore>,
}

impl Fleet {
    /// SHA-256, in hex, over all hosts' names and groups, whatever their order and the limit.
    pub fn digest(&self) -> String {
        let graph = &self.store.graph;
        let mut names: Vec<&String> = self.all_names.iter().collect();
        names.sort();
        let mut digest = Sha256::new();
        for host in names {
            let id = graph.hosts.get_index_of(host.as_str());
            let groups = id.map(|id| graph.group_names(id)).unwrap_or_default();
            for name in std::iter::once(host).chain(&groups) {
                digest.update(format!("{}:{name}", name.len()));
            }
            digest.update("\n");
        }
        hex::encode(digest.finalize())
    }
}

/// A loaded inventory, which may be empty.
pub struct Inventory {
    store: Arc<VariableStore>,
    all: Vec<HostId>,
    selected: Vec<HostId>,
    config: AnsibleConfig,
    limit: Option<String>,
}

/// A group with its direct children, as indexes into the same list, and its selected hosts.
pub struct GroupMembers<'a> {
    pub name: &'a str,
    pub children: Vec<usize>,
    pub hosts: Vec<&'a str>,
}

impl Inventory {
    pub fn load(request: &Request) -> Result<Self> {
        let cwd = paths::working_dir()?;
        let config = config::find()?;
        let settings = InventorySettings::new(&config, &cwd);
        let sources = sources(request, &settings, &cwd)?;
        let vault = Vault::load(request, &settings, &cwd)?;
        let graph = source::read_all(&sources, request, &settings, &vault)?;
        let extra = extra_vars::read(&request.extra_vars, &settings, &vault, &cwd)?;
        let names = sources.iter().map(Source::to_string).collect();
        let context = context(request, &settings, &config, names, cwd)?;
        let dirs: Vec<PathBuf> = sources.iter().filter_map(Source::folder).collect();
        let store = VariableStore::new(graph, vault, settings, context, extra, Some(&dirs))?;
        Self::select(store, config, request)
    }

    /// The hosts and groups, without `group_vars`, `host_vars` and `-e`. A vault password is asked
    /// for only if a source itself is a vault.
    pub fn load_names(request: &Request) -> Result<Self> {
        let cwd = paths::working_dir()?;
        let config = config::find()?;
        let settings = InventorySettings::new(&config, &cwd);
        let sources = sources(request, &settings, &cwd)?;
        let read = |vault: Vault| source::read_all(&sources, request, &settings, &vault);
        let graph = match read(Vault::default()) {
            Err(error) if error.to_string().contains(PASSWORD_NEEDED) => {
                read(Vault::load(request, &settings, &cwd)?)
            }
            graph => graph,
        }?;
        let names = sources.iter().map(Source::to_string).collect();
        let context = context(request, &settings, &config, names, cwd)?;
        let (vault, extra) = (Vault::default(), VarTable::default());
        let store = VariableStore::new(graph, vault, settings, context, extra, None)?;
        Self::select(store, config, request)
    }

    /// An inventory of only this machine. No source, `group_vars` or `host_vars` is read.
    pub fn local(request: &Request) -> Result<Self> {
        let cwd = paths::working_dir()?;
        let config = config::find()?;
        let settings = InventorySettings::new(&config, &cwd);
        let vault = match request.extra_vars.is_empty() {
            true => Vault::default(),
            false => Vault::load(request, &settings, &cwd)?,
        };
        let origin = Origin::new("--local");
        let mut graph = Graph::new(false, false);
        let system = rustix::system::uname();
        let name = system.nodename().to_string_lossy();
        let name = if name.is_empty() { "localhost" } else { &name };
        graph.add_host(name, UNGROUPED, None, &origin)?;
        graph.finish()?;
        let mut extra = extra_vars::read(&request.extra_vars, &settings, &vault, &cwd)?;
        extra.extend([origin.var("ansible_connection", Value::Literal("local".into()))]);
        let context = context(request, &settings, &config, Vec::new(), cwd)?;
        let store = VariableStore::new(graph, vault, settings, context, extra, None)?;
        Self::select(store, config, request)
    }

    /// One made-up host for each list of groups, which has the `group_vars` beside the playbook.
    pub fn stand_ins(request: &Request, groups: &[Vec<&str>]) -> Result<Fleet> {
        let cwd = paths::working_dir()?;
        let config = config::find()?;
        let settings = InventorySettings::new(&config, &cwd);
        let vault = Vault::load(request, &settings, &cwd)?;
        let (mut graph, origin) = (Graph::new(false, false), Origin::new("the playbook"));
        for (index, groups) in groups.iter().enumerate() {
            let name = format!("stand-in {index}");
            graph.add_host(&name, ALL, None, &origin)?;
            for group in groups {
                let group = graph.add_group(group);
                graph.add_host(&name, group, None, &origin)?;
            }
        }
        graph.finish()?;
        let extra = extra_vars::read(&request.extra_vars, &settings, &vault, &cwd)?;
        let context = context(request, &settings, &config, Vec::new(), cwd)?;
        let store = VariableStore::new(graph, vault, settings, context, extra, Some(&[]))?;
        Self::select(store, config, &Request::default())?.into_fleet()
    }

    fn select(store: VariableStore, config: AnsibleConfig, request: &Request) -> Result<Self> {
        let all = store.graph.members(ALL);
        let mut selected = all.clone();
        if let Some(limit) = &request.limit {
            let found = Pattern::parse(limit)?.evaluate(&store.graph)?;
            selected.retain(|host| found.hosts.contains(host));
            let mismatch = mismatch(&found.unmatched, &store.graph);
            if selected.is_empty() && !all.is_empty() {
                let hint = "`confgap inventory --graph` shows the groups and hosts";
                let error = Error::new(format!("--limit {limit} leaves no host"));
                return Err(error.hint(mismatch.as_deref().unwrap_or(hint)));
            }
            match (mismatch, store.settings.pattern_mismatch.as_str()) {
                (Some(mismatch), "error") => return Err(Error::new(mismatch)),
                (Some(mismatch), "warning") => warn(mismatch),
                _ => {}
            }
        }
        selected.iter().try_for_each(|&host| store.prepare(host))?;
        Ok(Self {
            store: Arc::new(store),
            all,
            selected,
            config,
            limit: request.limit.clone(),
        })
    }

    /// Gives the selected hosts, or an error if there are none.
    pub fn into_fleet(self) -> Result<Fleet> {
        let graph = &self.store.graph;
        let sources = self.store.context.sources.clone();
        if self.selected.is_empty() {
            let cause = format!("the inventory has no hosts: {}", sources.join(", "));
            return Err(Error::new(cause).hint("pass --local to scan this machine"));
        }
        let name = |&host: &HostId| graph.host_name(host).to_string();
        // Hosts that are in the same groups share one list of their names.
        let mut lists: HashMap<&[GroupId], Arc<[String]>> = HashMap::new();
        let hosts = self.selected.iter().map(|host| Host {
            name: name(host),
            groups: (lists.entry(&graph.hosts[*host].groups))
                .or_insert_with(|| graph.group_names(*host).into())
                .clone(),
            vars: Arc::new(HostVars {
                store: self.store.clone(),
                host: *host,
            }),
        });
        Ok(Fleet {
            hosts: hosts.collect(),
            all_names: self.all.iter().map(name).collect(),
            sources,
            config: self.config,
            limit: self.limit,
            store: self.store,
        })
    }

    /// The selected hosts' names.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        (self.selected.iter()).map(|&host| &**self.store.graph.host_name(host))
    }

    /// Each selected host's name, groups and `wanted` variables.
    pub fn show(
        &self,
        secrets: Secrets,
        wanted: fn(&str) -> bool,
    ) -> impl Iterator<Item = Result<ShownHost<'_>>> {
        let mut listing = Listing::new(&self.store, secrets, wanted);
        self.selected.iter().map(move |&host| listing.host(host))
    }

    /// Every group, `all` first.
    pub fn groups(&self) -> Vec<GroupMembers<'_>> {
        let graph = &self.store.graph;
        let mut is_selected = vec![false; graph.hosts.len()];
        (self.selected.iter()).for_each(|&host| is_selected[host] = true);
        let groups = graph.groups.iter().map(|(name, group)| GroupMembers {
            name,
            children: group.children.iter().copied().collect(),
            hosts: (group.hosts.iter().filter(|&&host| is_selected[host]))
                .map(|&host| &**graph.host_name(host))
                .collect(),
        });
        groups.collect()
    }
}

fn sources(request: &Request, settings: &InventorySettings, cwd: &Path) -> Result<Vec<Source>> {
    if !request.sources.is_empty() {
        let sources = request.sources.iter();
        return sources.map(|text| Source::parse(text, cwd)).collect();
    }
    match &settings.sources[..] {
        [] if Path::new(DEFAULT_SOURCE).exists() => Ok(vec![Source::Path(DEFAULT_SOURCE.into())]),
        [] => Err(Error::new("no inventory was given or found").hint(
            "pass -i FILE or set `inventory` in ansible.cfg; `scan --local` scans this machine",
        )),
        paths => Ok(paths.iter().cloned().map(Source::Path).collect()),
    }
}

fn context(
    request: &Request,
    settings: &InventorySettings,
    config: &AnsibleConfig,
    sources: Vec<String>,
    cwd: PathBuf,
) -> Result<RunContext> {
    let named = (request.playbook_dir.as_ref()).map(|dir| paths::resolve(dir, &cwd));
    if let Some(dir) = named.as_ref().filter(|dir| !dir.is_dir()) {
        return Err(Error::new("is not a folder").in_file(paths::shown(dir)));
    }
    Ok(RunContext {
        playbook_dir: named.or(settings.playbook_dir.clone()).unwrap_or(cwd),
        config_file: config.path.clone(),
        sources,
    })
}

/// A message that lists the terms that match nothing. For one term, it suggests a similar name.
fn mismatch(unmatched: &[String], graph: &Graph) -> Option<String> {
    const SHOWN: usize = 5;
    let names = unmatched.iter().take(SHOWN).map(|name| format!("`{name}`"));
    let names = names.collect::<Vec<_>>().join(", ");
    let more = match unmatched {
        [] => return None,
        [only] => (graph.groups.keys().chain(graph.hosts.keys()))
            .find(|name| strsim::damerau_levenshtein(name, only) == 1)
            .map(|name| format!("; did you mean `{name}`?")),
        many => (many.len() > SHOWN).then(|| format!(" and {} more", many.len() - SHOWN)),
    };
    let more = more.unwrap_or_default();
    Some(format!("no host or group matches {names}{more}"))
}
