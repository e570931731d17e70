//! Takes hosts and groups from each source in turn, and gives each group's members and each host's
//! groups.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};
use std::path::Path;
use std::sync::Arc;

use indexmap::{IndexMap, IndexSet};

use super::range;
use super::value::{self, NamedVar, Origin, Value, VarTable, parse_int};
use super::warning::warn;
use crate::error::Result;

const MAX_HOSTS: usize = 1_000_000;

pub type GroupId = usize;
pub type HostId = usize;
pub const ALL: GroupId = 0;
pub const UNGROUPED: GroupId = 1;

#[derive(Default)]
pub struct Group {
    /// The direct members.
    pub hosts: Vec<HostId>,
    pub children: IndexSet<GroupId>,
    pub vars: Arc<VarTable>,
    /// Each parent, with the place where the inventory made it one.
    parents: Vec<(GroupId, Origin)>,
    priority: i128,
    depth: usize,
}

pub struct HostEntry {
    pub vars: Arc<VarTable>,
    /// The source that first named the host.
    pub file: Option<Arc<Path>>,
    /// Every group but `all`, from the weakest variables to the strongest. Set by `finish`.
    pub groups: Arc<[GroupId]>,
    direct_groups: Vec<GroupId>,
}

#[derive(Default)]
pub struct Graph {
    pub groups: IndexMap<Arc<str>, Group>,
    pub hosts: IndexMap<Arc<str>, HostEntry>,
    /// The source being read.
    pub file: Option<Arc<Path>>,
    merge_mappings: bool,
    rename_groups: bool,
}

impl Graph {
    pub fn new(merge_mappings: bool, rename_groups: bool) -> Self {
        let mut graph = Self {
            merge_mappings,
            rename_groups,
            ..Self::default()
        };
        graph.add_group("all");
        graph.add_group("ungrouped");
        graph.add_child(ALL, UNGROUPED, &Origin::new("the inventory"));
        graph
    }

    pub fn group_name(&self, group: GroupId) -> &Arc<str> {
        (self.groups.get_index(group).expect("an id from this graph")).0
    }

    pub fn host_name(&self, host: HostId) -> &Arc<str> {
        self.hosts.get_index(host).expect("an id from this graph").0
    }

    /// The group's name after `force_valid_group_names` has replaced invalid characters.
    pub fn valid_name<'a>(&self, name: &'a str) -> Cow<'a, str> {
        if !self.rename_groups {
            return name.into();
        }
        let keep = |at, c: char| c.is_alphanumeric() && !(at == 0 && c.is_numeric());
        let replace = |(at, c)| if keep(at, c) { c } else { '_' };
        name.char_indices().map(replace).collect()
    }

    pub fn add_group(&mut self, name: &str) -> GroupId {
        let entry = self.groups.entry(self.valid_name(name).into());
        let id = entry.index();
        entry.or_insert_with(|| Group {
            priority: 1,
            ..Group::default()
        });
        id
    }

    /// Adds a child group. `finish` reports any cycle.
    pub fn add_child(&mut self, parent: GroupId, child: GroupId, origin: &Origin) {
        if self.groups[parent].children.insert(child) {
            self.groups[child].parents.push((parent, origin.clone()));
        }
    }

    /// Adds a host to a group. As in Ansible, `port` is used only when the host is new.
    pub fn add_host(
        &mut self,
        name: &str,
        group: GroupId,
        port: Option<i128>,
        origin: &Origin,
    ) -> Result<HostId> {
        if name.is_empty() {
            return Err(origin.error("a host's name is empty"));
        }
        let entry = self.hosts.entry(name.into());
        let id = entry.index();
        if id == MAX_HOSTS {
            return Err(origin.error(format!("over the limit of {MAX_HOSTS} hosts")));
        }
        let port = port.filter(|&port| port != 0);
        let port = port.map(|port| origin.var("ansible_port", Value::Int(port)));
        let host = entry.or_insert_with(|| HostEntry {
            vars: Arc::new(port.into_iter().collect()),
            file: self.file.clone(),
            groups: Arc::default(),
            direct_groups: Vec::new(),
        });
        if !host.direct_groups.contains(&group) {
            host.direct_groups.push(group);
            self.groups[group].hosts.push(id);
        }
        Ok(id)
    }

    /// Adds the hosts that a name with ranges and a port stands for.
    pub fn add_hosts(
        &mut self,
        hosts: &range::Expansion,
        group: GroupId,
        vars: &[NamedVar],
        origin: &Origin,
    ) -> Result<()> {
        if hosts.names.is_empty() {
            warn(origin.error("this range runs backwards, so it names no host"));
        }
        for name in &hosts.names {
            let host = self.add_host(name, group, hosts.port, origin)?;
            self.set_host_vars(host, vars.iter().cloned())?;
        }
        Ok(())
    }

    pub fn set_host_vars(
        &mut self,
        host: HostId,
        vars: impl Iterator<Item = NamedVar>,
    ) -> Result<()> {
        // Ansible gives a host's variables to the group of the same name, if there is one.
        if let Some(group) = self.groups.get_index_of(self.host_name(host)) {
            return self.set_group_vars(group, vars);
        }
        let table = Arc::make_mut(&mut self.hosts[host].vars);
        table.reserve_exact(vars.size_hint().0);
        for (name, var) in vars {
            value::set(table, name, var, self.merge_mappings);
        }
        Ok(())
    }

    pub fn set_group_vars(
        &mut self,
        group: GroupId,
        vars: impl Iterator<Item = NamedVar>,
    ) -> Result<()> {
        let group = &mut self.groups[group];
        for (name, var) in vars {
            if &*name != "ansible_group_priority" {
                let table = Arc::make_mut(&mut group.vars);
                value::set(table, name, var, self.merge_mappings);
                continue;
            }
            group.priority = match &var.value {
                Value::Int(number) => Some(*number),
                Value::Float(number) => Some(*number as i128),
                Value::Bool(flag) => Some(i128::from(*flag)),
                Value::Str(text) | Value::Literal(text) => parse_int(text),
                _ => None,
            }
            .ok_or_else(|| var.origin.error("ansible_group_priority is not a number"))?;
        }
        Ok(())
    }

    /// Puts every group under `all`, fills `ungrouped`, and computes each host's groups.
    pub fn finish(&mut self) -> Result<()> {
        let origin = Origin::new("the inventory");
        for group in UNGROUPED..self.groups.len() {
            if self.groups[group].parents.is_empty() {
                self.add_child(ALL, group, &origin);
            }
        }
        self.compute_depths()?;
        let mut known: HashMap<Vec<GroupId>, Arc<[GroupId]>> = HashMap::new();
        for id in 0..self.hosts.len() {
            let mut direct = std::mem::take(&mut self.hosts[id].direct_groups);
            direct.retain(|&group| group != ALL);
            if direct.is_empty() {
                direct.push(UNGROUPED);
                self.groups[UNGROUPED].hosts.push(id);
            }
            let groups = (known.entry(direct))
                .or_insert_with_key(|direct| self.groups_by_precedence(direct));
            self.hosts[id].groups = groups.clone();
        }
        let hosts = &self.hosts;
        (self.groups[UNGROUPED].hosts).retain(|&host| hosts[host].groups.contains(&UNGROUPED));
        Ok(())
    }

    /// A group's depth is its longest path from `all`.
    fn compute_depths(&mut self) -> Result<()> {
        let mut waiting: Vec<usize> = self.groups.values().map(|g| g.parents.len()).collect();
        let mut ready: Vec<GroupId> = (waiting[ALL] == 0).then_some(ALL).into_iter().collect();
        while let Some(parent) = ready.pop() {
            let depth = self.groups[parent].depth + 1;
            for child in self.groups[parent].children.clone() {
                self.groups[child].depth = self.groups[child].depth.max(depth);
                waiting[child] -= 1;
                if waiting[child] == 0 {
                    ready.push(child);
                }
            }
        }
        // A group without a depth has a parent without one, so following those finds the cycle.
        let mut next = waiting.iter().position(|&parents| parents > 0);
        let mut path = IndexMap::new();
        while let Some(group) = next {
            if let Some(start) = path.get_index_of(&group) {
                let cycle = &path[start..];
                let names = std::iter::once(&group).chain(cycle.keys().rev());
                let names: Vec<&str> = names.map(|&id| &**self.group_name(id)).collect();
                let place: Option<&Origin> =
                    cycle.values().copied().max_by_key(|o: &&Origin| o.line);
                let cause = format!("a group contains itself: {}", names.join(" > "));
                return Err(place.unwrap_or(path[start]).error(cause));
            }
            let mut parents = self.groups[group].parents.iter();
            let parent = parents.find(|(parent, _)| waiting[*parent] > 0);
            path.extend(parent.map(|(_, origin)| (group, origin)));
            next = parent.map(|(parent, _)| *parent);
        }
        Ok(())
    }

    fn groups_by_precedence(&self, direct: &[GroupId]) -> Arc<[GroupId]> {
        let mut found = breadth_first(direct, |id| self.groups[id].parents.iter().map(|p| p.0));
        // A host leaves `ungrouped` when any source puts it in another group.
        let left_ungrouped = direct.len() > 1 && direct.contains(&UNGROUPED);
        found.retain(|&group| group != ALL && !(left_ungrouped && group == UNGROUPED));
        found.sort_by_key(|&id| {
            let group = &self.groups[id];
            (group.depth, group.priority, self.group_name(id))
        });
        found.into()
    }

    /// The hosts in and below a group, breadth first, which is Ansible's order.
    pub fn members(&self, group: GroupId) -> Vec<HostId> {
        let groups = breadth_first(&[group], |id| self.groups[id].children.iter().copied());
        let mut seen = HashSet::new();
        let hosts = groups.iter().flat_map(|&id| &self.groups[id].hosts);
        hosts.copied().filter(|&host| seen.insert(host)).collect()
    }

    /// The names of a host's groups, sorted, without `all`.
    pub fn group_names(&self, host: HostId) -> Vec<String> {
        let groups = self.hosts[host].groups.iter();
        let mut names: Vec<_> = groups.map(|&id| self.group_name(id).to_string()).collect();
        names.sort_unstable();
        names
    }
}

/// The groups in `start` and all groups reachable from them.
fn breadth_first<I: Iterator<Item = GroupId>>(
    start: &[GroupId],
    next: impl Fn(GroupId) -> I,
) -> Vec<GroupId> {
    let mut found: IndexSet<GroupId> = start.iter().copied().collect();
    let mut visited = 0;
    while let Some(&group) = found.get_index(visited) {
        found.extend(next(group));
        visited += 1;
    }
    found.into_iter().collect()
}
