//! Says what a call would be told, and where a relative path leads, with no call being made.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use futures::FutureExt;
use portcullis_policy::{
    Access, Action, CallAction, Decision, Explanation, ExtensionName, Kind, Places, Risk, Rule,
    Verdict, Written,
};

use crate::admin::Current;
use crate::fs::Viewpoint;
use crate::snapshot::Governed;
use crate::{Error, Result, exec};

/// What the policy says of an action.
#[derive(Debug)]
#[non_exhaustive]
pub struct Explained {
    /// The action, with its path or program resolved.
    pub action: String,
    /// The decision, and what made it.
    pub verdict: Verdict,
    /// The same in words, and how to change it.
    pub why: Explanation,
    /// Whether it is the call of a tool, or the effect that a call's main argument names.
    pub of_call: bool,
    /// Where its relative path leads, if that could be mistaken.
    pub placed: Option<Placed>,
    /// The rest of the call and its effects. None is decided more strictly than this one.
    pub others: Vec<Explained>,
}

/// A relative path, written in a working folder that is not the project's top.
#[derive(Debug)]
#[non_exhaustive]
pub struct Placed {
    /// The absolute place that it means.
    pub place: PathBuf,
    /// It starts at the project's top, as in a rule, and not in the working folder, as in a call.
    pub from_project: bool,
    /// Where it would lead from the other of the two, if something is there and nothing at `place`.
    pub rival: Option<PathBuf>,
}

impl Placed {
    fn of(written: &str, from_project: bool, places: &Places) -> Option<Self> {
        let (written, cwd) = (Path::new(written), &places.cwd);
        let project = places.project.as_ref().filter(|project| *project != cwd)?;
        if written.is_absolute() || written.starts_with("~") {
            return None;
        }
        let (start, other) = if from_project {
            (project, cwd)
        } else {
            (cwd, project)
        };
        let fixed: PathBuf = written
            .iter()
            .take_while(|name| !name.as_encoded_bytes().contains(&b'*'))
            .collect();
        let exists = |folder: &Path| folder.join(&fixed).symlink_metadata().is_ok();
        Some(Self {
            place: places.locate(start, written),
            from_project,
            rival: (!exists(start) && exists(other)).then(|| places.locate(other, written)),
        })
    }
}

impl Current {
    /// Where the relative path in a rule leads, if that could be mistaken.
    pub fn placed(&self, rule: &Rule, decision: Decision) -> Option<Placed> {
        let path = rule.relative_path(decision, &self.installed())?;
        Placed::of(&path, true, self.policy().places())
    }

    /// Decides an action as a call would, and does nothing. `tool` is a tool's own or public name.
    ///
    /// For the call of a tool, the effect that its main argument names is decided too.
    pub fn explain(
        &self,
        extension: &ExtensionName,
        action: &str,
        tool: Option<&str>,
    ) -> Result<Explained> {
        let governed = self.0.extension(extension)?;
        let written = Written::parse(action, &governed.plugin.extension).map_err(Error::usage)?;
        let index = |name: &str| {
            let public = self
                .0
                .tool(name)
                .ok()
                .filter(|(owner, _)| Arc::ptr_eq(owner, governed));
            public
                .map_or_else(|| self.0.tool(&extension.public_name(name)), Ok)
                .map(|(_, index)| index)
        };
        let Written::Other(Action::Call(call)) = &written else {
            return self.decide(governed, tool.map(index).transpose()?, written, false);
        };
        let tool = index(&call.tool)?;
        let effects = self.effects(governed, tool, call)?;
        let mut strictest = self.decide(governed, Some(tool), written, true)?;
        let mut others = Vec::new();
        for effect in effects {
            let mut next = self.decide(governed, Some(tool), effect, true)?;
            if next.verdict.decision > strictest.verdict.decision {
                std::mem::swap(&mut next, &mut strictest);
            }
            others.push(next);
        }
        Ok(Explained {
            others,
            ..strictest
        })
    }

    fn decide(
        &self,
        governed: &Governed,
        tool: Option<usize>,
        written: Written,
        of_call: bool,
    ) -> Result<Explained> {
        let (places, scope) = (self.policy().places(), &governed.scope);
        let project = places.project.as_ref().unwrap_or(&places.cwd);
        let (action, placed) = match written {
            Written::Fs { access, path } => {
                let start = if of_call { &places.cwd } else { project };
                let viewpoint = Viewpoint {
                    scope,
                    tool,
                    project,
                };
                let absolute = absolute(&path, start, places);
                let foresee = async {
                    if of_call && access == Access::Delete {
                        viewpoint.deletion_of_all(&absolute).await
                    } else {
                        viewpoint.action(&absolute, access).await
                    }
                };
                // A walk pauses only to share a runtime's thread.
                let action = tokio::task::unconstrained(foresee)
                    .now_or_never()
                    .ok_or_else(|| Error::failed(format!("cannot look at {path}")))?;
                (action, Placed::of(&path, !of_call, places))
            }
            Written::Exec { words } => {
                let (name, args) = words
                    .split_first()
                    .ok_or_else(|| Error::usage("exec needs a program, as in exec(git status)"))?;
                let placed = Placed::of(name, false, places).filter(|_| name.contains('/'));
                let program = exec::locate(name, args.to_vec(), &places.cwd);
                (Action::Exec(program), placed)
            }
            Written::Other(action) => (action, None),
        };
        let (verdict, why) = if governed.plugin.extension.native {
            crate::addon::explain(scope, tool, &action)
        } else {
            let verdict = scope.decide(tool, &action);
            let why = scope.explain(tool, &action, &verdict);
            (verdict, why)
        };
        Ok(Explained {
            action: action.text(places),
            why,
            verdict,
            of_call,
            placed,
            others: Vec::new(),
        })
    }

    /// What a call's main argument names. A path gets the highest operation that the tool's tag allows.
    fn effects(&self, governed: &Governed, tool: usize, call: &CallAction) -> Result<Vec<Written>> {
        let (extension, places) = (&governed.plugin.extension, self.policy().places());
        let main = extension.tools[tool].1.main.as_ref();
        let Some((main, argument)) = main.zip(call.argument.as_ref()) else {
            return Ok(Vec::new());
        };
        let parse = |text: String| Written::parse(&text, extension).map_err(Error::usage);
        match main.kind {
            Kind::Text => Ok(Vec::new()),
            Kind::Path => {
                let exists = absolute(argument, &places.cwd, places).symlink_metadata();
                let access = match governed.scope.risk(tool) {
                    Risk::Read => Access::Read,
                    Risk::Destructive | Risk::Execute if exists.is_ok() => Access::Delete,
                    _ => Access::Write,
                };
                let path = argument.clone();
                Ok(vec![Written::Fs { access, path }])
            }
            Kind::Url => {
                let method = call.operation.as_deref().unwrap_or("GET");
                Ok(vec![parse(format!("net({method}:{argument})"))?])
            }
            Kind::Command => programs(argument)?
                .map(|program| parse(format!("exec({program})")))
                .collect(),
        }
    }
}

/// Links and `..` are left for the gate's own code to follow.
fn absolute(path: &str, start: &Path, places: &Places) -> PathBuf {
    match (Path::new(path).strip_prefix("~"), &places.home) {
        (Ok(rest), Some(home)) => home.join(rest),
        _ => start.join(path),
    }
}

/// The programs in a command line. What else a shell's syntax means is up to the tool, so it is not guessed at.
fn programs(line: &str) -> Result<impl Iterator<Item = &str>> {
    let (mut quote, mut escaped, mut is_plain) = (None, false, true);
    let separates = |c: char| {
        match (quote, c) {
            _ if std::mem::take(&mut escaped) => {}
            (Some(open), _) if open == c => quote = None,
            (Some('\''), _) => {}
            (_, '\\') => escaped = true,
            (_, '$' | '`') | (None, '<' | '>' | '(' | ')') => is_plain = false,
            (None, '\'' | '"') => quote = Some(c),
            (None, '|' | '&' | ';' | '\n') => return true,
            _ => {}
        }
        false
    };
    let programs: Vec<&str> = line.split(separates).map(str::trim).collect();
    let mut names = programs.iter().filter_map(|text| text.split(' ').next());
    if !is_plain || names.any(|name| name == "cd" || name.contains('=')) {
        return Err(Error::usage(
            "only the tool can tell what a redirect, a variable or `cd` does: explain each program as exec(...) and each file as fs(...), with --tool",
        ));
    }
    Ok(programs.into_iter().filter(|program| !program.is_empty()))
}
