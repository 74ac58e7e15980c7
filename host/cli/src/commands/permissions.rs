//! `portcullis permissions`.

use std::path::Path;

use clap::{Args, Subcommand};
use portcullis::admin::{Admin, Explained, Placed};
use portcullis::policy::{Decision, ExtensionName, Rule, edit};
use portcullis::{Error, ErrorKind, Result};
use serde_json::{Value, json};

use super::audit::Audit;
use super::rules;
use crate::print;

#[derive(Subcommand)]
#[command(after_help = "Examples:
  portcullis permissions allow 'exec(git status)'
  portcullis permissions list
  portcullis permissions audit --since 1h")]
pub enum Permissions {
    /// Let something go ahead with no question
    Allow(Add),
    /// Ask about something, in every mode
    Ask(Add),
    /// Refuse something
    Deny(Add),
    /// Show the rules, remembered answers, protected names and floor
    #[command(after_help = "Examples:
  portcullis permissions list
  portcullis permissions list --json")]
    List {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Take back a rule or a remembered answer
    Revoke(Revoke),
    /// Say what would be decided, and do nothing
    Explain(Explain),
    /// Print the decisions that were made
    Audit(Audit),
}

#[derive(Args)]
#[command(after_help = "Examples:
  portcullis permissions allow 'exec(git status)'
  portcullis permissions ask 'exec(git push)'
  portcullis permissions deny 'fs(./secrets)' --project --reason 'Customer data'")]
pub struct Add {
    /// Such as fs(write:./src/**), exec(cargo test), net(GET:docs.rs) or files_delete
    rule: Rule,
    /// For this extension only. An allow then widens its reach too
    #[arg(long, value_name = "NAME")]
    extension: Option<ExtensionName>,
    /// Write it in the project's settings, and not in yours
    #[arg(long)]
    project: bool,
    /// Shown when the rule refuses or asks
    #[arg(long, value_name = "TEXT")]
    reason: Option<String>,
}

#[derive(Args)]
#[command(after_help = "Examples:
  portcullis permissions revoke 'exec(git status)'
  portcullis permissions revoke 'fs(./secrets)' --project")]
pub struct Revoke {
    /// The rule or answer, exactly as `permissions list` shows it
    #[arg(value_name = "RULE")]
    text: String,
    /// Only where it is written for this extension
    #[arg(long, value_name = "NAME")]
    extension: Option<ExtensionName>,
    /// Only from the project's settings
    #[arg(long)]
    project: bool,
}

#[derive(Args)]
#[command(after_help = "Examples:\n  portcullis permissions explain files 'fs(read:./.env)'")]
pub struct Explain {
    /// The extension that would act
    extension: ExtensionName,
    /// Such as fs(read:./a.txt), exec(git status) or net(GET:https://example.com/x)
    action: String,
    /// The tool that would act, so that its tag and rules apply
    #[arg(long, value_name = "NAME")]
    tool: Option<String>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Permissions {
    pub async fn run(self, admin: Admin<'_>) -> Result<()> {
        match self {
            Self::Allow(add) => add.run(admin, Decision::Allow),
            Self::Ask(add) => add.run(admin, Decision::Ask),
            Self::Deny(add) => add.run(admin, Decision::Deny),
            Self::List { json } => rules::list(admin, json),
            Self::Revoke(revoke) => revoke.run(admin),
            Self::Explain(explain) => explain.run(admin),
            Self::Audit(audit) => audit.run(admin).await,
        }
    }
}

impl Add {
    fn run(self, admin: Admin<'_>, decision: Decision) -> Result<()> {
        let Self {
            rule,
            extension,
            reason,
            ..
        } = &self;
        let file = if self.project {
            admin.settings().project_file()?
        } else {
            admin.home.settings()
        };
        let before = admin
            .current()
            .map(|current| current.findings())
            .unwrap_or_default();
        let add = |bytes: &[u8]| {
            edit::add_rule(
                &file,
                bytes,
                decision,
                rule,
                extension.as_ref(),
                reason.as_deref(),
            )
            .map(Some)
        };
        let done = if admin.settings().edit(&file, add)? {
            "Added"
        } else {
            "Already there:"
        };
        print::line(format!(
            "{done} {decision} {rule}{} in {}",
            rules::for_whom(extension.as_ref()),
            file.display()
        ))?;
        let current = admin.current()?;
        if let Some(placed) = current.placed(rule, decision) {
            print::line(meaning(&placed))?;
            warn_of_rival(&placed, admin);
        }
        // Such as a misspelt extension, a stricter rule that beats this one, or a file that waits for trust.
        current
            .findings()
            .iter()
            .filter(|finding| !before.iter().any(|old| old.problem == finding.problem))
            .for_each(print::finding);
        Ok(())
    }
}

impl Revoke {
    fn run(self, admin: Admin<'_>) -> Result<()> {
        let text = self.text.trim();
        let global = admin.home.settings();
        let mut places = match admin.current() {
            Ok(current) => current
                .policy()
                .rules()
                .into_iter()
                .filter(|rule| rule.rule == text)
                .map(|rule| (rule.file, rule.extension))
                .collect(),
            // This may be the rule that breaks the settings.
            Err(_) => vec![(
                if self.project {
                    admin.settings().project_file()?
                } else {
                    global.clone()
                },
                self.extension.clone(),
            )],
        };
        places.retain(|(file, extension)| {
            (self.extension.is_none() || *extension == self.extension)
                && !(self.project && *file == global)
        });
        let mut found = false;
        for (file, extension) in places {
            if admin.settings().edit(&file, |bytes| {
                edit::remove_rule(&file, bytes, text, extension.as_ref())
            })? {
                found = true;
                print::line(format!(
                    "Removed {text}{} from {}",
                    rules::for_whom(extension.as_ref()),
                    file.display()
                ))?;
            }
        }
        if found {
            Ok(())
        } else if admin.approvals.forget(&admin.project(), text)? {
            print::line(format!("Forgot: {text}"))
        } else {
            admin.current()?;
            Err(Error::new(
                ErrorKind::NotFound,
                format!(
                    "there is no rule or remembered answer `{text}`: `portcullis permissions list` shows them"
                ),
            ))
        }
    }
}

impl Explain {
    fn run(self, admin: Admin<'_>) -> Result<()> {
        let explained =
            admin
                .current()?
                .explain(&self.extension, &self.action, self.tool.as_deref())?;
        let all = || std::iter::once(&explained).chain(&explained.others);
        if self.json {
            print::json(&as_json(&explained))?;
        } else {
            all().try_for_each(show)?;
            if explained.of_call {
                print::line("Anything else that the call does is judged when it happens.")?;
            }
        }
        all()
            .filter_map(|one| one.placed.as_ref())
            .for_each(|placed| warn_of_rival(placed, admin));
        Ok(())
    }
}

fn show(explained: &Explained) -> Result<()> {
    let (verdict, why) = (&explained.verdict, &explained.why);
    let mut lines = vec![format!(
        "{} by {}: {}",
        verdict.decision, verdict.by, explained.action
    )];
    lines.extend(explained.placed.iter().map(meaning));
    lines.push(format!("  {}", why.reason));
    lines.extend(
        why.remedy
            .iter()
            .map(|remedy| format!("  to allow it: {remedy}")),
    );
    print::line(lines.join("\n"))
}

fn as_json(explained: &Explained) -> Value {
    let (verdict, why) = (&explained.verdict, &explained.why);
    let mut json = json!({"decision": verdict.decision, "by": verdict.by, "action": explained.action, "reason": why.reason});
    if let Some(rule) = &verdict.rule {
        (json["rule"], json["file"], json["line"]) = (
            json!(rule.text),
            json!(rule.file.to_string_lossy()),
            json!(rule.line),
        );
    }
    if let Some(remedy) = &why.remedy {
        json["remedy"] = json!(remedy);
    }
    if let Some(placed) = &explained.placed {
        json["path"] = json!(placed.place.to_string_lossy());
    }
    if !explained.others.is_empty() {
        json["others"] = explained.others.iter().map(as_json).collect();
    }
    json
}

fn meaning(placed: &Placed) -> String {
    let start = if placed.from_project {
        "a rule's path starts at the project's top"
    } else {
        "a call's path starts in the working folder"
    };
    format!("  That is {}, since {start}.", placed.place.display())
}

fn warn_of_rival(placed: &Placed, admin: Admin<'_>) {
    let Some(rival) = &placed.rival else { return };
    let spelling = match rival.strip_prefix(admin.project()) {
        Ok(inside) if placed.from_project => Path::new(".").join(inside),
        _ => rival.clone(),
    };
    print::note(format!(
        "warning: {} does not exist, but {} does, and this is not about that one.\n  If you meant it, write {}",
        placed.place.display(),
        rival.display(),
        spelling.display()
    ));
}
