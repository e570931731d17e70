//! Loads `rules.yml`, and answers from it what a label or a file's name means.

use std::sync::LazyLock;

use serde::Deserialize;

use crate::probe::{Globs, Pattern, parse_built_in};
use crate::remote::fs::{file_name, parent};

pub static RULES: LazyLock<Rules> =
    LazyLock::new(|| parse_built_in(include_str!("rules.yml")).expect("valid rules"));

/// A pattern that is matched against text in lower case.
#[derive(Deserialize)]
pub struct Rule(Pattern);

impl Rule {
    pub fn matches(&self, text: &str) -> bool {
        self.0.is_match(&text.to_lowercase())
    }

    pub fn removed_from(&self, text: &str) -> String {
        self.0.replace_all(text, "").into_owned()
    }
}

/// `rules.yml` describes each field.
#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Rules {
    pub skip_units: Globs,
    pub main_process_only: Globs,
    pub container_programs: Rule,
    pub start_files: Rule,
    pub start_folders: Rule,
    pub template_names: Rule,
    pub compose_names: Rule,
    pub first_start_paths: Rule,
    pub content_paths: Rule,
    pub interpreters: Rule,
    pub generic_names: Rule,
    pub name_endings: Rule,
    pub config_roots: Vec<String>,
    pub script_defaults: Vec<String>,
    config_labels: Rule,
    secret_labels: Rule,
    state_labels: Rule,
    content_labels: Rule,
    home_labels: Rule,
    pub path_labels: Rule,
    pub system_names: Rule,
    copy_names: Rule,
    pub reload_lines: Rule,
    pub request_lines: Rule,
    no_error_words: Rule,
    pub main_labels: Rule,
    pub other_lines: Rule,
    pub config_names: Rule,
    pub data_formats: Rule,
    pub telling_names: Rule,
    pub key_names: Rule,
    pub working_names: Rule,
    pub dotenv_names: Rule,
    pub config_folders: Rule,
    pub drop_in_folders: Rule,
    pub never_names: Rule,
    state_names: Rule,
    pub other_names: Rule,
    pub never_folders: Rule,
    pub never_paths: Rule,
    pub data_paths: Rule,
    pub foreign_folders: Rule,
    pub load_words: Rule,
    error_words: Rule,
    pub refusal_words: Rule,
}

/// What the flag, variable or key before a path says about that path.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Label {
    Unknown,
    /// Web content, a working folder or the like.
    Content,
    /// A log, a database or something else that the service writes.
    State,
    /// The folder in which the program is installed.
    Home,
    /// A certificate, a key or an access list.
    Secret,
    Config,
}

impl Rules {
    /// `--log-config` names config and `--config-log` names a log: the last word decides.
    pub fn label(&self, text: &str) -> Label {
        let text = text.to_lowercase();
        let kinds = [
            (&self.config_labels, Label::Config),
            (&self.secret_labels, Label::Secret),
            (&self.state_labels, Label::State),
            (&self.content_labels, Label::Content),
            (&self.home_labels, Label::Home),
        ];
        let last_match =
            |(rule, label): (&Rule, Label)| Some((rule.0.find_iter(&text).last()?.end(), label));
        let last = kinds.into_iter().filter_map(last_match).max();
        last.map_or(Label::Unknown, |(_, label)| label)
    }

    pub fn is_below_config_root(&self, path: &str) -> bool {
        let is_below = |root: &String| path.strip_prefix(root).is_some_and(|r| r.starts_with('/'));
        self.config_roots.iter().any(is_below)
    }

    /// Whether a file that the service names may be config, although nothing says so.
    pub fn may_be_config(&self, path: &str) -> bool {
        (self.has_config_name(path) || self.data_formats.matches(path)) && !self.rules_out(path)
    }

    pub fn holds_only_config(&self, folder: &str) -> bool {
        self.drop_in_folders.matches(folder) || self.config_folders.matches(file_name(folder))
    }

    /// Whether the name is that of a copy, of state, or of something else that is not config.
    pub fn rules_out(&self, path: &str) -> bool {
        let name = file_name(path);
        let is_state = self.state_names.matches(name) && !self.working_names.matches(name);
        let is_drop_in =
            self.drop_in_folders.matches(parent(path)) && self.config_names.matches(name);
        self.never_names.matches(name)
            || self.copy_names.matches(name) && !is_drop_in
            || is_state && !self.holds_only_config(parent(path))
    }

    pub fn reports_an_error(&self, line: &str) -> bool {
        self.error_words
            .matches(&self.no_error_words.removed_from(&line.to_lowercase()))
    }

    /// Whether a file is config, going by its path alone.
    pub fn looks_like_config(&self, path: &str) -> bool {
        self.has_config_name(path) && !self.rules_out(path)
    }

    pub fn has_config_name(&self, path: &str) -> bool {
        let name = file_name(path);
        let kinds = [
            &self.config_names,
            &self.telling_names,
            &self.dotenv_names,
            &self.key_names,
        ];
        kinds.iter().any(|kind| kind.matches(name))
            || self.is_below_config_root(path)
                && (self.data_formats.matches(name) || !name.contains('.'))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_pattern_compiles() {
        serde_yaml::from_str::<Rules>(include_str!("rules.yml")).unwrap();
    }

    #[test]
    fn the_last_word_of_a_label_decides() {
        for (label, kind) in [
            ("--config.file", Label::Config),
            ("-Dlog4j.configurationFile", Label::Config),
            ("SHOP_SETTINGS", Label::Config),
            ("!include_try", Label::Config),
            ("--config-log", Label::State),
            ("--storage.path", Label::State),
            ("auto-trust-anchor-file", Label::State),
            ("ssl_session_cache", Label::State),
            ("server.ssl.keyStore", Label::Secret),
            ("-Dcatalina.base", Label::Home),
            ("CONFIG_ROOT", Label::Config),
            ("confluence_token", Label::Secret),
            ("--catalog", Label::Unknown),
            ("--blocklist", Label::Unknown),
        ] {
            assert_eq!(RULES.label(label), kind, "{label}");
        }
    }

    #[test]
    fn backups_state_and_content_do_not_look_like_config() {
        for path in [
            "/etc/a/a.conf",
            "/etc/tor/torrc",
            "/etc/a/peers.json",
            "/etc/prosody/prosody.cfg.lua",
            "/etc/a/conf.d/00-default.conf",
            "/etc/a/conf.d/www.example.com.conf",
            "/etc/a/cache.conf",
            "/srv/a/config/cache.yml",
            "/srv/a/config.json",
            "/srv/a/.env",
        ] {
            assert!(RULES.looks_like_config(path), "{path}");
        }
        for path in [
            "/etc/a/a.conf.4711.2026-08-11@09:31:00~",
            "/etc/a/a.conf.dpkg-dist",
            "/etc/a/a.conf.rpmnew",
            "/etc/a/a.bak.conf",
            "/etc/a/a-20260811.conf",
            "/etc/a/README",
            "/etc/a/a.db",
            "/etc/a/state.json",
            "/srv/a/feed.json",
            "/srv/a/.env.example",
        ] {
            assert!(!RULES.looks_like_config(path), "{path}");
        }
    }
}
