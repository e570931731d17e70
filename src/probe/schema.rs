//! The keys of a probe file.

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;

use super::dialect::Dialect;
use super::globs::Globs;
use super::kernel::Libraries;
use super::live::Live;
use super::pattern::Pattern;
use super::references::Reference;
use super::state::State;
use super::system_files::Resolves;
use crate::model::Severity;

/// How to find one kind of service, what it reads, and how to tell when it last loaded that.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Probe {
    /// Lower-case letters, digits, `-` and `_`.
    pub name: String,
    #[serde(default)]
    pub description: String,
    /// A built-in probe from which to take every key that this file leaves out.
    pub extends: Option<String>,
    /// Run only on hosts whose variable `confgap_NAME_enabled` is true.
    #[serde(default)]
    pub opt_in: bool,
    /// The systemd units that run the service. `.service` may be left out.
    #[serde(default)]
    pub unit: Globs,
    /// How to know its main process, with or without systemd.
    pub process: Option<ProcessMatch>,
    /// Judge every running service that no other selected probe has taken.
    #[serde(default)]
    every_unit: bool,
    /// Judge every Docker and Podman container's definition and image, and the mounted files that
    /// no other selected probe has taken.
    #[serde(default)]
    every_container: bool,
    /// What it loads lives in the kernel, so there is no process. It is judged whenever its
    /// `unit` is active, or always if it has none.
    #[serde(default)]
    kernel: bool,
    /// Judge the code that every unit has mapped, and the kernel, instead of one service's config.
    libraries: Option<Libraries>,
    /// Describe a part of the host for its baseline, instead of a service.
    state: Option<State>,
    /// Values for `$name`, each from the first source that has one.
    #[serde(default)]
    pub vars: IndexMap<String, Vec<Source>>,
    /// The files, folders and patterns that it reads at start and at each reload.
    #[serde(default)]
    pub files: Globs,
    /// The service runs on its defaults when none of `files` exists.
    #[serde(default)]
    pub files_optional: bool,
    /// It reads `files` and their includes at start only. A reload loads just the `references`.
    #[serde(default)]
    pub files_at_start: bool,
    /// Matches the paths that the service skips among those that a folder or a pattern gives.
    pub except_files: Option<Pattern>,
    /// Flags of its command line, every value of which is one more of `files`. `--` stands for
    /// all the arguments after it.
    #[serde(default)]
    pub file_flags: Vec<String>,
    /// Flags of its command line, every value of which is one more line of its config.
    #[serde(default)]
    pub line_flags: LineFlags,
    /// The pattern for the files that a folder stands for. The default is all files below a
    /// folder in `files`, and all files in one that `includes` finds.
    pub folder_files: Option<String>,
    /// The first group of each match, in a line of the config, is a file, folder or pattern that
    /// is included. Comment lines are skipped. In the plain dialect a line is as written,
    /// without its indent; in the others it is the setting and its values, one space apart.
    /// A later group `files` may give the pattern for a folder's files.
    #[serde(default)]
    pub includes: Vec<Pattern>,
    /// The files, folders and patterns that it reads at start only.
    #[serde(default)]
    pub startup_files: Globs,
    /// Paths that show the service to be installed when it is not running.
    #[serde(default)]
    pub installed: Globs,
    /// Paths that its config usually leads to, with `FOLDER/*` for a folder's entries. Their times
    /// are asked for early, which saves round trips and has no bearing on a verdict.
    #[serde(default)]
    pub usual_paths: Globs,
    /// The syntax of `files`, which tells what they include.
    #[serde(default)]
    pub dialect: Dialect,
    /// Which of two statements of one setting counts.
    #[serde(default)]
    pub wins: Wins,
    /// The settings whose statements add up instead. With this list, even empty, a security
    /// setting that another file overrides gives a warning.
    pub adds_up: Option<Globs>,
    /// The folder that relative `files` start from. The default is the process's own.
    pub relative_to: Option<String>,
    /// The folder that relative includes and references start from. The default is that of the
    /// first file.
    pub includes_relative_to: Option<String>,
    /// A relative include starts from the folder of the file that has it instead.
    #[serde(default)]
    pub includes_relative_to_file: bool,
    /// It reads the host's time zone at start only.
    #[serde(default)]
    pub time_zone: bool,
    /// The host names that it resolves when it loads its config.
    pub resolves: Option<Resolves>,
    /// Files that the config names and that are loaded with it.
    #[serde(default)]
    pub references: References,
    pub dump: Option<DumpSpec>,
    /// The default is `unit-reload`. The process's start always counts.
    #[serde(default = "LoadEvidence::unit_reload")]
    pub loaded: LoadEvidence,
    pub log: Option<Log>,
    #[serde(default)]
    pub live: Live,
    #[serde(default)]
    pub apply: Apply,
    #[serde(default)]
    pub security: Security,
    pub activity: Option<super::activity::ActivityRules>,
    /// Settings whose values are redacted, beyond those that look like secrets.
    #[serde(default)]
    pub secrets: Globs,
    /// Show and store the values in its files, with what looks like a secret redacted. By default a
    /// probe of your own shows only which keys changed.
    #[serde(default)]
    pub show_values: bool,
}

/// What a probe examines. A probe file chooses this with one key, and the default is `Service`.
#[derive(Debug, Clone, Copy)]
pub enum ProbeKind<'a> {
    /// One kind of service, which is found by its unit or its process.
    Service,
    /// Each running unit that no other probe has taken.
    EveryUnit,
    /// Each running container.
    EveryContainer,
    /// Settings that are loaded into the kernel, so that there is no process.
    Kernel,
    /// The executables and libraries that the processes have mapped.
    Libraries(&'a Libraries),
    /// A part of the host that a baseline records.
    State(&'a State),
}

impl Probe {
    pub fn kind(&self) -> ProbeKind<'_> {
        self.kinds().next().unwrap_or(ProbeKind::Service)
    }

    /// Each kind whose key the probe file has.
    pub(super) fn kinds(&self) -> impl Iterator<Item = ProbeKind<'_>> {
        let kinds = [
            self.state.as_ref().map(ProbeKind::State),
            self.libraries.as_ref().map(ProbeKind::Libraries),
            self.every_unit.then_some(ProbeKind::EveryUnit),
            self.every_container.then_some(ProbeKind::EveryContainer),
            self.kernel.then_some(ProbeKind::Kernel),
        ];
        kinds.into_iter().flatten()
    }

    pub fn takes_every_unit(&self) -> bool {
        self.kinds()
            .any(|kind| matches!(kind, ProbeKind::EveryUnit))
    }

    pub fn takes_every_container(&self) -> bool {
        self.every_container
    }

    /// Whether it judges services of any kind, and so knows nothing about how they load their files.
    pub fn is_general(&self) -> bool {
        self.every_unit || self.every_container
    }

    pub fn is_kernel(&self) -> bool {
        self.kinds().any(|kind| matches!(kind, ProbeKind::Kernel))
    }

    pub fn libraries(&self) -> Option<&Libraries> {
        match self.kind() {
            ProbeKind::Libraries(rule) => Some(rule),
            _ => None,
        }
    }

    pub fn state(&self) -> Option<&State> {
        match self.kind() {
            ProbeKind::State(state) => Some(state),
            _ => None,
        }
    }
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct ProcessMatch {
    /// Its name in `/proc/PID/comm`.
    pub name: Globs,
    /// The file name of its executable, where that is not `name`.
    #[serde(default)]
    pub executable: Globs,
    /// Must match its command line. A group called `args` holds the arguments of a process that
    /// rewrites its title. Without `title`, a process whose parent has the same name is skipped.
    pub title: Option<Pattern>,
    /// Must not match its command line.
    pub except: Option<Pattern>,
    /// Its first group, in the command line, lists the ids of the processes that this one took
    /// over from. They only finish their work, and are not judged.
    pub replaces: Option<Pattern>,
    /// Variables that it adds to its own environment, and that therefore come from no file.
    #[serde(default)]
    pub own_variables: Globs,
    /// Matches what it adds to its own command line when it executes itself anew.
    pub own_arguments: Option<Pattern>,
}

impl ProcessMatch {
    pub fn executables(&self) -> &Globs {
        match self.executable.is_empty() {
            true => &self.name,
            false => &self.executable,
        }
    }
}

#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct LineFlags {
    /// The flag whose lines are read before `files`.
    pub before: Option<String>,
    /// The flag whose lines are read after them.
    pub after: Option<String>,
}

/// One place to look for a variable's value. Give one of the keys, and `match` if need be.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Source {
    /// The value of this flag on the process's command line.
    pub flag: Option<String>,
    /// This variable of the process's environment, or else of its unit's `Environment`.
    pub env: Option<String>,
    /// The output of this command.
    pub output: Option<Vec<String>>,
    /// The first of these paths that exists.
    pub existing: Option<Vec<String>>,
    /// This text.
    pub value: Option<String>,
    /// Keep only this pattern's first group, and skip a value that does not match.
    #[serde(rename = "match")]
    pub pattern: Option<Pattern>,
}

#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct References {
    /// The settings whose first value is such a file.
    #[serde(default)]
    pub settings: Globs,
    /// Files that are named elsewhere in a line, or that are folders, lists or sources.
    #[serde(default)]
    pub patterns: Vec<Reference>,
    /// Values that name no file, or one that is read at each use.
    pub except: Option<Pattern>,
    /// Files that it loads when the config has none of the setting, by setting.
    #[serde(default)]
    pub defaults: IndexMap<String, Vec<String>>,
}

/// A command that parses the config on disk, fails if it would not load, and may print it.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct DumpSpec {
    pub command: Vec<String>,
    /// Flags with a value that are copied from the process's command line.
    #[serde(default)]
    pub keep_flags: Vec<String>,
    /// Flags without a value that are copied from it.
    #[serde(default)]
    pub keep_switches: Vec<String>,
    /// It is run only for a process that still is root, since the service reads its files before
    /// it changes user.
    #[serde(default)]
    pub needs_root: bool,
    /// It may create or change files, so it runs over a temporary overlay.
    #[serde(default)]
    pub writes: bool,
    /// Run it even when nothing looks changed, because a live check compares with it.
    #[serde(default)]
    pub always: bool,
    /// Each line of its output is a setting's name and effective value, defaults included.
    #[serde(default)]
    pub prints_settings: bool,
    /// Its first group, in a line of the output, names a file that the service reads.
    pub names_file: Option<Pattern>,
}

/// Evidence of a successful load. The latest one is used.
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
#[schemars(rename = "Witnesses")] // The name in the released schema.
pub struct LoadEvidence {
    /// A reload that systemd reports as done, unless the log shows a refusal. It is used only if
    /// there is no other evidence of a load.
    #[serde(default)]
    pub unit_reload: bool,
    /// The start of the oldest child, for a service that replaces them all at a load.
    pub oldest_child: Option<OldestChild>,
    /// The start of the newest child, for a service that starts a worker at a load and at no
    /// other time. That worker holds the listening sockets.
    pub newest_child: Option<OldestChild>,
    /// A file with the process's id, which it writes at each load.
    pub pid_file: Option<PidFile>,
}

impl LoadEvidence {
    fn unit_reload() -> Self {
        Self {
            unit_reload: true,
            ..Self::default()
        }
    }
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct OldestChild {
    pub title: Option<Pattern>,
    /// Children that are left over from an earlier load.
    pub except: Option<Pattern>,
    /// It counts only where the log shows no load at all.
    #[serde(default)]
    pub unless_logged: bool,
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct PidFile {
    /// The setting that names it.
    pub setting: Option<String>,
    /// Where else to look.
    #[serde(default)]
    pub paths: Vec<String>,
    /// Each load makes a new file, so its birth counts and a `touch` cannot mislead.
    #[serde(default)]
    pub recreated: bool,
    /// It is written while a load can still fail, so it does not count if a refusal soon follows.
    #[serde(default)]
    pub provisional: bool,
}

/// What the process writes to the journal or to its log. A pattern's group `pid`, if it has one,
/// must be the process's id.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Log {
    pub file: Option<LogFile>,
    /// With a group `changed`, a line counts only if the file that it names, or one in `FILE.d`,
    /// has changed since the start. With a group `added`, it must also be the first to name it.
    pub loaded: Option<Pattern>,
    pub refused: Option<Pattern>,
    /// Among the refusals, those that a restart would overcome.
    pub needs_restart: Option<Pattern>,
    /// A child died, so the next one to start shows no load.
    pub child_died: Option<Pattern>,
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct LogFile {
    /// The top-level setting that names it.
    pub setting: Option<String>,
    /// Where to look when the config names none.
    #[serde(default)]
    pub paths: Vec<String>,
    /// Only lines with one of these texts are fetched.
    pub containing: Vec<String>,
    /// The strftime format of the local time that starts each line.
    pub time_format: String,
}

#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Apply {
    /// `false` for a service that only a restart makes read its config. The default is whether
    /// its unit can reload.
    pub reload: Option<bool>,
    /// The signal that reloads it outside systemd, such as `HUP`.
    pub signal: Option<String>,
    /// The shell command that reloads it, where that is not its unit's reload or a signal.
    pub command: Option<String>,
    /// Under socket activation a reload is unsafe, so a restart is advised instead.
    #[serde(default)]
    pub restart_under_socket: bool,
    /// It holds data or sessions, so `confgap fix` touches it only when `--probe` names it.
    #[serde(default)]
    pub stateful: bool,
    /// When `confgap fix` may touch it. The default is `always`, but `when-named` for a stateful
    /// service or a firewall, and `never` for any other `kernel` probe.
    pub fix: Option<Consent>,
    /// It filters packets, so `confgap fix` undoes a reload after which no login works.
    pub firewall: Option<Firewall>,
    /// Settings that a reload does not load.
    #[serde(default)]
    pub needs_restart: Globs,
    /// Settings that take effect without a reload.
    pub picked_up: Option<PickedUp>,
}

/// Settings that only short-lived children use, each of which reads the config as it starts. A
/// file is no change if the history shows that just these differ, and no such child is older.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct PickedUp {
    /// The children's names.
    pub by: Globs,
    pub settings: Globs,
    #[serde(default)]
    pub except: Globs,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Consent {
    Always,
    WhenNamed,
    Never,
}

/// Shell commands, which run as root.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Firewall {
    /// Prints the rules in force.
    pub save: String,
    /// Puts back the rules that it reads on its standard input.
    pub restore: String,
    /// Matches the names, in what `save` prints, of the tables and chains of other programs.
    pub foreign: Option<Pattern>,
    /// Matches a config file whose load erases those. The default is that every load does.
    pub erases: Option<Pattern>,
}

/// The settings that bear on security, by the severity of running an old value.
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Security {
    #[serde(default)]
    pub high: Globs,
    #[serde(default)]
    pub medium: Globs,
}

impl Security {
    pub fn severity(&self, key: &str) -> Option<Severity> {
        match self.high.matches(key) {
            true => Some(Severity::High),
            false => self.medium.matches(key).then_some(Severity::Medium),
        }
    }
}

#[derive(Debug, Clone, Copy, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Wins {
    First,
    #[default]
    Last,
}
