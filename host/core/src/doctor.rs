//! Checks of the settings, the home, the database, the store and the kernel. Each works while the others fail.

use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use portcullis_policy::{By, Decision, ExtensionName, ListedRule, Settings, printable};
use rustix::fs::Access;
use serde::Serialize;

use crate::admin::{Admin, Current};
use crate::confine::Kernel;
use crate::install::Store;
use crate::watched::Watched;
use crate::{Error, ErrorKind};

/// The outcome of one check.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Check {
    /// `settings`, `rules`, `home`, `database`, `store` or `kernel`.
    pub topic: &'static str,
    /// How much it matters.
    pub health: Health,
    /// What was found.
    pub found: String,
    /// What to do, unless all is well.
    pub fix: Option<String>,
    /// The sort of error that a fault causes.
    #[serde(skip)]
    pub kind: ErrorKind,
}

/// How much the outcome of a check matters.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Health {
    /// Nothing is wrong.
    Ok,
    /// Portcullis works, but perhaps not as the person means it to.
    Warning,
    /// Something cannot work, or is not safe.
    Fault,
}

struct Topic {
    name: &'static str,
    kind: ErrorKind,
    checks: Vec<Check>,
}

impl Topic {
    fn new(name: &'static str, kind: ErrorKind) -> Self {
        let checks = Vec::new();
        Self { name, kind, checks }
    }

    fn add(&mut self, health: Health, found: impl ToString, fix: Option<String>) {
        self.checks.push(Check {
            topic: self.name,
            health,
            found: found.to_string(),
            fix,
            kind: self.kind,
        });
    }

    fn warn(&mut self, found: impl ToString, fix: impl Into<String>) {
        self.add(Health::Warning, found, Some(fix.into()));
    }

    fn fault(&mut self, found: impl ToString, fix: impl Into<String>) {
        self.add(Health::Fault, found, Some(fix.into()));
    }

    /// What was found, or else that all is well.
    fn or_ok(mut self, well: impl ToString) -> Vec<Check> {
        if self.checks.is_empty() {
            self.add(Health::Ok, well, None);
        }
        self.checks
    }
}

impl Admin<'_> {
    /// Checks everything that a call depends on. It runs no plugin, uses no network and mends nothing.
    pub fn doctor(&self) -> Vec<Check> {
        let current = self.current();
        [
            self.check_settings(current.as_ref()),
            check_rules(current.as_ref().ok()),
            check_home(self.home.path()),
            self.check_database(),
            self.check_store(current.as_ref().ok()),
            check_kernel(),
        ]
        .concat()
    }

    fn check_settings(&self, current: Result<&Current, &Error>) -> Vec<Check> {
        const MEND: &str = "Correct that. Until then, every call is refused";
        let mut topic = Topic::new("settings", ErrorKind::Usage);
        // Loading stops at the first broken file, so each is also read on its own.
        let global = self.home.settings();
        let global = Watched::default()
            .read(&global)
            .ok()
            .flatten()
            .map(|bytes| (global, bytes));
        let overlays = self.settings().overlays().into_iter().flatten();
        let files: Vec<_> = global
            .into_iter()
            .chain(overlays.map(|file| (file.path, file.bytes)))
            .collect();
        let broken = files
            .iter()
            .filter_map(|(path, bytes)| Settings::parse(path, bytes).err());
        broken.for_each(|error| topic.fault(error, MEND));
        let snapshot = match current {
            Ok(current) => &current.0,
            Err(error) => {
                if topic.checks.is_empty() {
                    topic.fault(error, MEND);
                }
                return topic.checks;
            }
        };

        let policy = &snapshot.policy;
        for (name, problem) in snapshot.extensions.unusable() {
            if problem.kind() == ErrorKind::Usage {
                topic.fault(
                    problem,
                    format!("Correct that. Until then, every call of {name} is refused"),
                );
            }
        }
        if let Err(error) = snapshot.http.extra_certificates() {
            topic.fault(
                error,
                "Correct the file or remove the entry. Until then, https fails",
            );
        }
        let lists = self.installs().check_lists();
        let (unusable, disagreements) = lists.unwrap_or_else(|error| (vec![error], Vec::new()));
        for error in unusable {
            topic.fault(
                error,
                "Correct that. Until then, nothing can be reviewed or installed",
            );
        }
        for error in disagreements {
            topic.warn(
                error,
                "Correct one of the entries. Until then, that version cannot be installed",
            );
        }
        for secret in policy.secrets() {
            if let Err(problem) = crate::net::read_secret(&secret) {
                let found = format!("the secret for {} cannot be used: {problem}", secret.host);
                topic.warn(
                    found,
                    "Provide it where the server runs. Until then, requests to that host fail",
                );
            }
        }
        let files: Vec<_> = files
            .iter()
            .map(|(path, _)| policy.places().show(path))
            .collect();
        let source = if files.is_empty() {
            "the defaults".to_owned()
        } else {
            files.join(", ")
        };
        topic.or_ok(format!("{}, with {source}", policy.mode()))
    }

    fn check_database(&self) -> Vec<Check> {
        let mut topic = Topic::new("database", ErrorKind::Failed);
        let path = self.home.join("state.db");
        let verdict: crate::Result<Option<String>> = self.approvals.database.read(|database| {
            Ok(database.query_row("PRAGMA quick_check(1)", [], |row| row.get(0))?)
        });
        let start_afresh = format!(
            "Stop what uses it, and restore it. Or lose its questions, remembered answers and plugin state: mv {} {}",
            for_shell(&path),
            for_shell(&path.with_extension("db.old"))
        );
        match verdict {
            Ok(None) => return topic.or_ok("nothing is stored yet"),
            Ok(Some(verdict)) if verdict == "ok" => {}
            Ok(Some(damage)) => topic.fault(
                format!("{} is damaged: {damage}", path.display()),
                start_afresh,
            ),
            Err(error) if error.kind() == ErrorKind::Usage => {
                topic.fault(error, "Use the newer Portcullis that wrote it")
            }
            Err(error) => topic.fault(error, start_afresh),
        }
        topic.or_ok(format!("{} is sound", path.display()))
    }

    fn check_store(&self, current: Option<&Current>) -> Vec<Check> {
        let mut topic = Topic::new("store", ErrorKind::Verification);
        let mut problems = match self.installs().verify_against(&Default::default()) {
            Ok(verified) => verified,
            Err(error) => {
                topic.fault(
                    error,
                    "Restore the file, or move it away and install each extension again",
                );
                return topic.checks;
            }
        };
        let installed = problems.len();
        problems.retain(|(_, verified)| verified.is_err());
        for (name, problem) in current
            .iter()
            .flat_map(|current| current.0.extensions.unusable())
        {
            // The others are faults of the settings.
            if problem.kind() != ErrorKind::Usage
                && !problems.iter().any(|(other, _)| other == name)
            {
                problems.push((name.clone(), Err(problem.clone())));
            }
        }
        for (name, problem) in problems {
            let Err(problem) = problem else { continue };
            let mend = match problem.kind() {
                ErrorKind::Denied => format!("portcullis update {name}"),
                _ => Store(self.home).mending(&name),
            };
            // The exit code is the one that a call and `verify` give.
            topic.kind = problem.kind();
            topic.fault(
                problem,
                format!("Run `{mend}`, or else `portcullis remove {name}`"),
            );
        }
        for governed in current
            .iter()
            .flat_map(|current| current.0.extensions.iter())
        {
            let plugin = &governed.plugin;
            if let Some(addon) = plugin
                .addon
                .as_ref()
                .filter(|addon| addon.setup.own_program().is_none())
                && let Some(program) = addon.setup.command.first()
                && let Err(missing) = crate::addon::find_program(
                    plugin.name(),
                    program.as_ref(),
                    &self.host.shared.places(),
                )
            {
                topic.warn(
                    missing,
                    "Install it where the server runs. Until then, every call of the add-on fails",
                );
            }
        }
        let listed = self.installs().list().into_iter().flatten();
        for change in listed.filter_map(|listed| listed.held_back) {
            topic.warn(change, "Approve the change, or remove the add-on");
        }
        topic.or_ok(match installed {
            0 => "nothing is installed".to_owned(),
            _ => format!("{installed} installed, with the bytes that were reviewed"),
        })
    }
}

fn check_rules(current: Option<&Current>) -> Vec<Check> {
    let mut topic = Topic::new("rules", ErrorKind::Usage);
    let Some(current) = current else {
        topic.warn(
            "they were not checked",
            "Mend the settings, and run `portcullis doctor` again",
        );
        return topic.checks;
    };
    for finding in current.findings() {
        topic.warn(finding.problem, finding.fix);
    }
    let rules = current.policy().rules();
    let names: Vec<_> = current
        .extensions()
        .into_iter()
        .map(|extension| extension.name)
        .collect();
    for allow in rules.iter().filter(|rule| rule.decision == Decision::Allow) {
        let at = format!("{}:{}", allow.file.display(), allow.line.unwrap_or(1));
        let is_reported = topic.checks.iter().any(|check| {
            check.found.starts_with(&format!("{at}:")) && check.found.contains(&allow.rule)
        });
        if !is_reported && let Some(why) = overruled(current, &names, allow) {
            let found = format!("{at}: the allow `{}` never decides: {why}", allow.rule);
            topic.warn(
                printable(&found),
                "Remove it. The floor, a deny and an ask all come before any allow",
            );
        }
    }
    topic.or_ok(format!("{} checked", rules.len()))
}

/// Why the floor, a deny or an ask takes all that an allow covers. Only a literal start with `/**` or ` *` after it is tried.
fn overruled(current: &Current, names: &[ExtensionName], allow: &ListedRule) -> Option<String> {
    let (capability, inside) = allow.rule.strip_suffix(')')?.split_once('(')?;
    let actions = match capability {
        // A deny of reading covers every operation, and no deny names a file called U+0001.
        "fs" => {
            let operations = ["read:", "write:", "delete:"];
            let path = operations
                .iter()
                .find_map(|word| inside.strip_prefix(word))
                .unwrap_or(inside);
            // An overlay's relative paths start at its own folder, which may not be the project.
            let folder = allow.file.parent()?.parent()?;
            let path = match allow.file
                == current
                    .policy()
                    .places()
                    .host_home
                    .as_ref()?
                    .join("settings.yaml")
            {
                false if !path.starts_with('~') => folder.join(path).to_str()?.to_owned(),
                _ => path.to_owned(),
            };
            match path.strip_suffix("/**") {
                Some(top) => vec![
                    format!("fs(read:{top})"),
                    format!("fs(read:{top}/\u{1}/\u{1})"),
                ],
                None => vec![format!("fs(read:{path})")],
            }
        }
        "exec" => vec![format!("exec({})", inside.trim_end_matches(" *"))],
        _ => return None,
    };
    let concerned = names
        .iter()
        .filter(|name| allow.extension.as_ref().is_none_or(|only| only == *name));
    let mut why = None;
    for name in concerned {
        for action in &actions {
            let explained = current.explain(name, action, None).ok()?;
            let verdict = &explained.verdict;
            match (verdict.decision, verdict.by) {
                (Decision::Deny, By::Floor | By::Rule) => {}
                // An extension's own allow still widens its reach.
                (Decision::Ask, By::Rule) if allow.extension.is_none() => {}
                (_, By::Reach) if capability == "exec" => continue,
                _ => return None,
            }
            why.get_or_insert(explained.why.reason);
        }
    }
    why
}

/// Whoever can write here can change the policy, or plant machine code that the host loads.
fn check_home(home: &Path) -> Vec<Check> {
    let mut topic = Topic::new("home", ErrorKind::Failed);
    let folder = match home.metadata() {
        Ok(folder) if folder.is_dir() => folder,
        // Starting the host makes the folder wherever it can be made.
        other => {
            let why = other.map_or_else(
                |cause| cause.to_string(),
                |_| "it is not a folder".to_owned(),
            );
            topic.fault(
                format!("cannot use {}: {why}", home.display()),
                "Set PORTCULLIS_HOME to a folder that you can write",
            );
            return topic.checks;
        }
    };
    let close = format!("chmod 700 {}", for_shell(home));
    let is_open = folder.mode() & 0o011 != 0;
    let entries = std::fs::read_dir(home).into_iter().flatten().flatten();
    let entries = entries.filter_map(|entry| Some((entry.path(), entry.path().metadata().ok()?)));
    for (path, metadata) in [(home.to_owned(), folder)].into_iter().chain(entries) {
        let shown = path.display();
        // Root may hand a person read-only settings.
        if ![0, rustix::process::geteuid().as_raw()].contains(&metadata.uid()) {
            topic.fault(
                format!("{shown} belongs to another user"),
                format!("sudo chown -R \"$USER\" {}", for_shell(&path)),
            );
        } else if is_open && others_may_write(&metadata) {
            topic.fault(format!("other users can change {shown}"), &close);
        } else if (metadata.is_dir() || path.ends_with("state.db"))
            && rustix::fs::access(&path, Access::READ_OK | Access::WRITE_OK).is_err()
        {
            topic.fault(
                format!("you cannot write {shown}"),
                format!(
                    "Make it yours, on a writable disk, and run: chmod -R u+rwX {}",
                    for_shell(&path)
                ),
            );
        }
    }
    if is_open && topic.checks.is_empty() {
        topic.warn(format!("other users can look in {}", home.display()), close);
    }
    topic.or_ok(format!("only you can enter {}", home.display()))
}

/// Many systems give each user a group of their own, with the same number, and let it write new files.
fn others_may_write(metadata: &Metadata) -> bool {
    let shared_group = metadata.gid() != metadata.uid();
    metadata.mode() & if shared_group { 0o022 } else { 0o002 } != 0
}

fn check_kernel() -> Vec<Check> {
    let mut topic = Topic::new("kernel", ErrorKind::Failed);
    let kernel = Kernel::detect();
    for (subject, enforced) in kernel.report() {
        let found = format!("{subject}: {enforced}");
        match subject {
            _ if !kernel.confines() => topic.warn(found, "Use Linux 5.13 or later with `landlock` among its security modules (the lsm= boot option)"),
            "network" if !kernel.has_namespaces() => topic.warn(found, "Let ordinary users make user namespaces, if your programs need that"),
            _ => topic.add(Health::Ok, found, None),
        }
    }
    topic.checks
}

fn for_shell(path: &Path) -> String {
    let path = path.to_string_lossy();
    shlex::try_quote(&path).unwrap_or_default().into_owned()
}
