//! Takes a script, and wraps it to run in a process's root folder or as another user.

use serde::{Deserialize, Serialize};

use super::bytes::quote;
use super::stat::Stat;

pub const READ: u32 = 0o4;
pub const ENTER: u32 = 0o1;

#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct User {
    pub uid: u32,
    pub gid: u32,
    pub groups: Vec<u32>,
}

/// The default is the host's own files, as the become user.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct View {
    /// See the files as this process does, through `/proc/PID/root`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub root_of: Option<u32>,
    /// Drop root privileges and become this user first.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub user: Option<User>,
    /// The shell cannot change its user, so each file's mode is compared with `user` instead.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub by_mode: bool,
    /// The user may go through `/proc/PID/root`, so one command can serve many such processes.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub by_path: bool,
}

impl View {
    /// Whether the file's mode denies `READ` or `ENTER` to a user that the shell cannot become.
    pub fn denies(&self, stat: &Stat, right: u32) -> bool {
        let Some(user) = self.user.as_ref().filter(|_| self.by_mode) else {
            return false;
        };
        let shift = match user.gid == stat.gid || user.groups.contains(&stat.gid) {
            _ if user.uid == stat.uid => 6,
            true => 3,
            false => 0,
        };
        (stat.mode >> shift) & right == 0
    }

    /// The prefix for an absolute path. The shell enters the process's root folder before it drops
    /// privileges, since the user may not be allowed to go through `/proc`.
    pub fn prefix(&self) -> &'static str {
        if self.root_of.is_some() { "." } else { "" }
    }

    /// The view in which to ask together with other processes, and this one's root folder in it.
    pub fn shared(&self) -> Option<(Self, String)> {
        let pid = self.root_of.filter(|_| self.by_path)?;
        let view = Self {
            user: self.user.clone(),
            ..Self::default()
        };
        Some((view, format!("/proc/{pid}/root")))
    }

    /// A script that runs `script` in this view.
    pub fn enter(&self, script: &str) -> String {
        let script = self.as_user(script);
        let script = match self.root_of {
            Some(pid) => format!("(cd -P /proc/{pid}/root && {{ {script}\n}})"),
            None => script,
        };
        match self.user {
            // The tool for changing user is chosen outside the subshells, so that it is remembered.
            Some(_) if !self.by_mode => format!("cg_choose_as; {script}"),
            _ => script,
        }
    }

    pub fn as_user(&self, script: &str) -> String {
        let Some(User { uid, gid, groups }) = self.user.as_ref().filter(|_| !self.by_mode) else {
            return script.to_owned();
        };
        let groups: Vec<String> = groups.iter().map(u32::to_string).collect();
        format!(
            "printf '%s\\n' \"$cg_library\" {} | cg_as {uid} {gid} '{}' sh",
            quote(&format!("{{ {script}\n}} < /dev/null")),
            groups.join(",")
        )
    }
}
