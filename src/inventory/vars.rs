//! Takes a host and a variable's name, and gives the value that wins under Ansible's precedence.

use std::borrow::Cow;
use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use indexmap::IndexMap;

use super::config::InventorySettings;
use super::graph::{ALL, Graph, HostId};
use super::value::{Var, VarTable};
use super::vars_files::VarsDir;
use super::vault::Vault;
use super::warning::warn;
use crate::error::Result;

/// Everything that variables are looked up in. All hosts share it.
pub struct VariableStore {
    pub graph: Graph,
    pub vault: Vault,
    pub settings: InventorySettings,
    pub context: RunContext,
    /// The variables given with `-e`.
    pub extra: Arc<VarTable>,
    /// The folders beside the sources, in their order.
    beside_sources: Vec<Folders>,
    beside_playbook: Vec<Folders>,
    layers: Vec<OnceLock<Result<Box<[Layer]>>>>,
    /// The value of `groups` in templates.
    pub groups: OnceLock<minijinja::Value>,
}

/// The values of Ansible's built-in variables that are the same for every host.
pub struct RunContext {
    pub playbook_dir: PathBuf,
    pub config_file: Option<PathBuf>,
    pub sources: Vec<String>,
}

#[derive(Clone)]
struct Folders {
    groups: Option<Arc<VarsDir>>,
    hosts: Option<Arc<VarsDir>>,
}

/// One table of a host's variables. Where mappings are merged, Ansible merges the tables of a
/// folder first, then the folders of a stage, then the stages.
struct Layer {
    stage: u32,
    folder: u32,
    table: Arc<VarTable>,
}

impl VariableStore {
    /// `source_dirs` are where `group_vars/` and `host_vars/` may be; `None` reads no such files.
    pub fn new(
        graph: Graph,
        vault: Vault,
        settings: InventorySettings,
        context: RunContext,
        extra: VarTable,
        source_dirs: Option<&[PathBuf]>,
    ) -> Result<Self> {
        let mut opened: HashMap<PathBuf, Folders> = HashMap::new();
        let mut open = |dir: &Path| -> Result<Folders> {
            let dir = dir.canonicalize().unwrap_or_else(|_| dir.to_owned());
            let folders = Folders {
                groups: VarsDir::open(dir.join("group_vars"))?.map(Arc::new),
                hosts: VarsDir::open(dir.join("host_vars"))?.map(Arc::new),
            };
            Ok(opened.entry(dir).or_insert(folders).clone())
        };
        let (mut beside_sources, mut beside_playbook) = (Vec::new(), Vec::new());
        for plugin in source_dirs.iter().flat_map(|_| &settings.vars_plugins) {
            if plugin != "host_group_vars" {
                warn(format!(
                    "the vars plugin {plugin} is not run, so its variables are missing"
                ));
                continue;
            }
            let dirs = source_dirs.unwrap_or_default().iter();
            beside_sources = dirs.map(|dir| open(dir)).collect::<Result<_>>()?;
            beside_playbook = vec![open(&context.playbook_dir)?];
        }
        Ok(Self {
            layers: graph.hosts.keys().map(|_| OnceLock::new()).collect(),
            graph,
            vault,
            settings,
            context,
            extra: Arc::new(extra),
            beside_sources,
            beside_playbook,
            groups: OnceLock::new(),
        })
    }

    /// Reads the files that a host's variables are in.
    pub fn prepare(&self, host: HostId) -> Result<()> {
        self.layers(host).map(drop)
    }

    fn layers(&self, host: HostId) -> Result<&[Layer]> {
        let layers = self.layers[host].get_or_init(|| self.load_layers(host));
        layers.as_deref().map_err(Clone::clone)
    }

    /// The host's tables, the strongest last.
    fn load_layers(&self, host: HostId) -> Result<Box<[Layer]>> {
        let graph = &self.graph;
        let mut layers = Vec::new();
        let configured = self.settings.precedence.iter().map(String::as_str);
        let fixed = [
            "host_inventory",
            "host_plugins_inventory",
            "host_plugins_play",
            "extra_vars",
        ];
        for (stage, entry) in (0..).zip(configured.chain(fixed)) {
            let mut push = |folder, table: &Arc<VarTable>| {
                if !table.is_empty() {
                    let table = table.clone();
                    layers.push(Layer {
                        stage,
                        folder,
                        table,
                    });
                }
            };
            let (owner, from) = entry.split_once('_').unwrap_or_default();
            let groups: &[_] = match owner {
                "all" => &[ALL],
                "groups" => &graph.hosts[host].groups,
                _ => &[],
            };
            let own = (owner == "host").then_some(host);
            let folders: &[_] = match from {
                "plugins_inventory" => &self.beside_sources,
                "plugins_play" => &self.beside_playbook,
                "inventory" => {
                    (groups.iter()).for_each(|&group| push(0, &graph.groups[group].vars));
                    if let Some(host) = own {
                        push(0, &graph.hosts[host].vars);
                    }
                    continue;
                }
                _ if owner == "extra" => {
                    push(0, &self.extra);
                    continue;
                }
                _ => continue,
            };
            for (index, folders) in (0..).zip(folders) {
                let of_groups = (groups.iter()).map(|&id| (&folders.groups, graph.group_name(id)));
                let of_host = own.map(|id| (&folders.hosts, graph.host_name(id)));
                for (dir, name) in of_groups.chain(of_host) {
                    let Some(dir) = dir else { break };
                    let tables = dir.tables(name, &self.settings, &self.vault)?;
                    tables.iter().for_each(|table| push(index, table));
                }
            }
        }
        Ok(layers.into())
    }

    /// The winning value. It is marked as encrypted if it overrides or merges an encrypted value.
    pub fn lookup(&self, host: HostId, name: &str) -> Result<Option<Var>> {
        let layers = self.layers(host)?;
        let over = |below: Var, mut above: Var| {
            if self.settings.merge_mappings {
                above.value = below.value.merged(&above.value);
            }
            above.origin.encrypted |= below.origin.encrypted;
            above
        };
        let in_folder = |layers: &[Layer]| {
            let found = layers.iter().filter_map(|layer| layer.table.get(name));
            found.cloned().reduce(over)
        };
        let in_stage = |layers: &[Layer]| {
            let folders = layers.chunk_by(|a, b| a.folder == b.folder);
            folders.filter_map(in_folder).reduce(over)
        };
        let stages = layers.chunk_by(|a, b| a.stage == b.stage);
        Ok(stages.filter_map(in_stage).reduce(over))
    }

    /// All of a host's variables whose name is `wanted`.
    pub fn all(
        &self,
        host: HostId,
        wanted: fn(&str) -> bool,
    ) -> Result<IndexMap<&str, Cow<'_, Var>>> {
        let layers = self.layers(host)?;
        let mut vars = IndexMap::with_capacity(layers.iter().map(|l| l.table.len()).sum());
        let entries = layers.iter().flat_map(|layer| layer.table.iter());
        for (name, var) in entries.filter(|(name, _)| wanted(name)) {
            let below = vars.insert(&**name, Cow::Borrowed(var));
            if below.is_some_and(|below| self.settings.merge_mappings || below.origin.encrypted) {
                vars.extend(self.lookup(host, name)?.map(|v| (&**name, Cow::Owned(v))));
            }
        }
        Ok(vars)
    }
}
