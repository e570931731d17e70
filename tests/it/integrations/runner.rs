//! Runs the shipped job files' own commands as their CI services would: each time in a fresh
//! checkout, with only the cache carried over. Of GitHub's actions, only the cache is acted out.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use regex::{Captures, Regex};
use serde_json::Value;

use super::{INTEGRATIONS, KEY, Project, copy, printed};

pub struct Runner<'a> {
    project: &'a Project<'a>,
    /// The repository's secrets and variables.
    pub settings: BTreeMap<&'static str, String>,
    pub cache: PathBuf,
    runs: usize,
}

pub struct Run {
    /// Of the first command that failed.
    pub code: i32,
    pub log: String,
    pub checkout: PathBuf,
}

impl Run {
    pub fn read(&self, path: &str) -> String {
        let text = fs::read_to_string(self.checkout.join(path));
        text.unwrap_or_else(|_| panic!("no {path} after:\n{}", self.log))
    }
}

fn job_file(name: &str) -> Value {
    let text = fs::read_to_string(format!("{INTEGRATIONS}/ci/{name}.yml")).unwrap();
    serde_yaml::from_str(&text).unwrap()
}

fn texts(list: &Value) -> impl Iterator<Item = &str> {
    (list.as_array().unwrap().iter()).map(|item| item.as_str().unwrap())
}

fn pairs(map: &Value) -> impl Iterator<Item = (String, String)> {
    let entries = map.as_object().into_iter().flatten();
    entries.map(|(name, value)| (name.clone(), value.as_str().unwrap().to_owned()))
}

impl<'a> Runner<'a> {
    /// The cache starts with the history that the project's apply has left.
    pub fn new(project: &'a Project<'a>) -> Self {
        let home = project.lab.home();
        let cache = home.join("cache");
        fs::rename(project.history().parent().unwrap(), &cache).unwrap();
        fs::create_dir(home.join("bin")).unwrap();
        let gh = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/it/integrations/gh.sh");
        fs::copy(gh, home.join("bin/gh")).unwrap();
        Self {
            project,
            settings: [("CONFGAP_HISTORY_KEY", KEY.to_owned())].into(),
            cache,
            runs: 0,
        }
    }

    pub fn issues_file(&self) -> PathBuf {
        self.project.lab.home().join("issues.json")
    }

    fn check_out(&mut self) -> Run {
        self.runs += 1;
        let checkout = self.project.lab.home().join(format!("run {}", self.runs));
        copy(&self.project.root, &checkout);
        Run {
            code: 0,
            log: String::new(),
            checkout,
        }
    }

    fn shell(&self, run: &mut Run, script: &str, env: impl Iterator<Item = (String, String)>) {
        let mut bash = self.project.command("bash");
        let script = format!("PATH=$HOME/bin:$PATH\n{script}");
        bash.args(["-ec", &script]).current_dir(&run.checkout);
        let output = bash.env("ISSUES", self.issues_file()).envs(env).output();
        let output = output.unwrap();
        run.log += &printed(&output);
        if run.code == 0 {
            run.code = output.status.code().unwrap();
        }
    }

    fn save(&self, folder: &Path) {
        fs::remove_dir_all(&self.cache).unwrap();
        copy(folder, &self.cache);
    }

    fn all_settings(&self) -> impl Iterator<Item = (String, String)> {
        (self.settings.iter()).map(|(name, value)| (name.to_string(), value.clone()))
    }

    /// Fills in `${{ secrets.NAME || 'default' }}` and the like.
    fn expand(&self, text: &str) -> String {
        let expression = Regex::new(r"\$\{\{ (\w+)\.(\w+)(?: \|\| '(.*?)')? \}\}").unwrap();
        let value = |found: &Captures| match &found[1] {
            "github" => format!("{}-{}", &found[2], self.runs),
            _ => (self.settings.get(&found[2]).cloned())
                .unwrap_or_else(|| found.get(3).map_or("", |it| it.as_str()).to_owned()),
        };
        expression.replace_all(text, value).into_owned()
    }

    pub fn github(&mut self) -> Run {
        let (workflow, mut run) = (job_file("github"), self.check_out());
        let files = Regex::new(r"hashFiles\('(.*?)'\) != ''").unwrap();
        let given = ["GITHUB_STEP_SUMMARY", "GITHUB_PATH", "RUNNER_TEMP"];
        let given = given.map(|name| (name.to_owned(), name.to_owned()));
        for step in workflow["jobs"]["sweep"]["steps"].as_array().unwrap() {
            let condition = step["if"].as_str().unwrap_or_default();
            let regardless = condition.contains("always()") || condition.contains("!cancelled()");
            let lacks_files = files.captures(condition).is_some_and(|found| {
                let pattern = run.checkout.join(&found[1]);
                let mut paths = glob::glob(pattern.to_str().unwrap()).unwrap();
                paths.next().is_none()
            });
            if (run.code != 0 && !regardless) || lacks_files {
                continue;
            }
            let with = |key: &str| run.checkout.join(step["with"][key].as_str().unwrap());
            match step["uses"].as_str().and_then(|it| it.split('@').next()) {
                Some("actions/cache/restore") => copy(&self.cache, &with("path")),
                Some("actions/cache/save") => self.save(&with("path")),
                Some("github/codeql-action/upload-sarif") => {
                    copy(&with("sarif_file"), &run.checkout.join("uploaded.sarif"));
                }
                Some(_) => {}
                None => {
                    let env = pairs(&workflow["env"]).chain(pairs(&step["env"]));
                    let env = env.map(|(name, value)| (name, self.expand(&value)));
                    let script = step["run"].as_str().unwrap();
                    self.shell(&mut run, script, env.chain(given.clone()));
                }
            }
        }
        run
    }

    pub fn gitlab(&mut self) -> Run {
        let (job, mut run) = (&job_file("gitlab")["confgap"], self.check_out());
        let cached = texts(&job["cache"]["paths"]).next().unwrap();
        let cached = run.checkout.join(cached);
        copy(&self.cache, &cached);
        let script = texts(&job["script"]).collect::<Vec<_>>().join("\n");
        let env = pairs(&job["variables"]).chain(self.all_settings());
        self.shell(&mut run, &script, env);
        if run.code == 0 || job["cache"]["when"] == "always" {
            self.save(&cached);
        }
        run
    }

    pub fn bitbucket(&mut self) -> Run {
        let (file, mut run) = (job_file("bitbucket"), self.check_out());
        for part in ["script", "after-script"] {
            let lines = texts(&file["pipelines"]["custom"]["confgap"][0]["step"][part]);
            let script = lines.collect::<Vec<_>>().join("\n");
            self.shell(&mut run, &script, self.all_settings());
        }
        run
    }
}
