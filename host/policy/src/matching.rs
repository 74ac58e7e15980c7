//! Finds the entries of a rule set that match an action.

use std::path::{Component, Path, PathBuf};

use crate::address::Zone;
use crate::pattern::{Index, fold};
use crate::places::{bytes, climbs, segments, without_dots};
use crate::rule_set::{Entry, RuleSet, When};
use crate::{Access, Action, CallAction, ExecAction, FsAction, NetAction, floor, wrappers};

/// What is known of an action besides its own fields.
#[derive(Clone, Copy)]
pub(crate) struct Facts {
    pub tool: Option<usize>,
    /// The program was found in a folder that the extension can write.
    pub planted: bool,
}

impl RuleSet {
    /// Visits every entry that applies to `action`, perhaps more than once.
    pub fn visit<'a>(&'a self, action: &Action, facts: Facts, visit: &mut impl FnMut(&'a Entry)) {
        facts
            .tool
            .and_then(|tool| self.whole_tool.get(tool))
            .into_iter()
            .flatten()
            .for_each(&mut *visit);
        let visit = &mut |entry: &'a Entry| {
            if entry.concerns(facts.tool) {
                visit(entry);
            }
        };
        match action {
            Action::Fs(fs) => self.visit_fs(fs, visit),
            Action::Exec(exec) => self.visit_exec(exec, facts.planted, visit),
            Action::Net(net) => self.visit_net(net, visit),
            Action::Env(name) => {
                for indexes in [&self.guards, &self.allows, &self.reach] {
                    indexes.env.visit([name.as_bytes()], &mut *visit);
                }
            }
            Action::Call(call) => self.visit_call(call, visit),
            Action::Install(_) => {}
        }
    }

    fn visit_fs<'a>(&'a self, fs: &FsAction, visit: &mut impl FnMut(&'a Entry)) {
        let spellings = [&fs.path].into_iter().chain(&fs.aliases);
        for (path, is_alias) in spellings.zip([false].into_iter().chain(std::iter::repeat(true))) {
            // A path with `..` has not been resolved, so it can be denied but never allowed.
            if climbs(path) {
                visit_path(&self.guards.fs, &without_dots(path), fs.access, visit);
                continue;
            }
            visit_path(&self.guards.fs, path, fs.access, visit);
            if !is_alias {
                visit_path(&self.allows.fs, path, fs.access, visit);
                visit_path(&self.reach.fs, path, fs.access, visit);
            }
        }
    }

    fn visit_exec<'a>(
        &'a self,
        exec: &ExecAction,
        planted: bool,
        visit: &mut impl FnMut(&'a Entry),
    ) {
        for name in exec.file_names() {
            let seen_through = wrappers::commands(name, &exec.args, &mut |name, args| {
                if floor::PROGRAMS
                    .iter()
                    .any(|program| program.as_bytes() == &*fold(name.as_bytes()))
                {
                    visit(&floor::PROGRAM);
                }
                self.guards
                    .exec
                    .visit(words(name.as_bytes(), args), &mut *visit);
            });
            if !seen_through {
                visit(&floor::TOO_WRAPPED);
            }
        }
        let bare =
            (exec.on_path && !planted && !exec.name.contains('/')).then_some(exec.name.as_bytes());
        let found: PathBuf = exec.program.components().collect();
        let plain =
            found.is_absolute() && !found.components().any(|part| part == Component::ParentDir);
        // A link of another name may make the same file do something else, as with busybox.
        let same = exec.real != found
            && exec.real.is_absolute()
            && exec.real.file_name() == found.file_name();
        // This stands for a program with no sure path, which only a rule for all programs matches.
        let unnamed = b"\0/".as_slice();
        let programs = [
            bare,
            Some(if plain { bytes(&found) } else { unnamed }),
            same.then(|| bytes(&exec.real)),
        ];
        for program in programs.into_iter().flatten() {
            self.allows
                .exec
                .visit(words(program, &exec.args), &mut *visit);
            self.reach
                .exec
                .visit(words(program, &exec.args), &mut *visit);
        }
    }

    fn visit_net<'a>(&'a self, net: &NetAction, visit: &mut impl FnMut(&'a Entry)) {
        match net.zone {
            Zone::Public => {}
            Zone::Private => visit(&floor::PRIVATE),
            Zone::Loopback => visit(&floor::LOOPBACK),
            Zone::Metadata => visit(&floor::METADATA),
            Zone::OwnPort => visit(&floor::OWN_PORT),
        }
        let mut if_it_fits = |entry: &'a Entry| {
            if fits_request(entry, net) {
                visit(entry);
            }
        };
        for host in [net.host()]
            .into_iter()
            .chain(net.addresses.iter().map(String::as_str))
        {
            match &net.http {
                Some(http) => {
                    for path in [&http.segments].into_iter().chain(&http.lenient) {
                        self.guards
                            .net
                            .visit(net.segments(host, path), &mut if_it_fits);
                    }
                }
                None => visit_all_below(&self.guards.net, net.segments(host, &[]), &mut if_it_fits),
            }
        }
        let path = net.http.as_ref().map_or(&[][..], |http| &http.segments);
        self.allows
            .net
            .visit(net.segments(net.host(), path), &mut if_it_fits);
        self.reach
            .net
            .visit(net.segments(net.host(), path), &mut if_it_fits);
    }

    fn visit_call<'a>(&'a self, call: &CallAction, visit: &mut impl FnMut(&'a Entry)) {
        let operation = call.operation.as_deref().unwrap_or("").to_lowercase();
        let words = [
            &call.tool,
            &operation,
            call.argument.as_deref().unwrap_or(""),
        ]
        .map(str::as_bytes);
        self.guards.call.visit(words, &mut *visit);
        self.allows.call.visit(words, &mut *visit);
    }
}

pub(crate) fn visit_path<'a>(
    index: &'a Index<Entry>,
    path: &Path,
    access: Access,
    visit: &mut impl FnMut(&'a Entry),
) {
    index.visit(segments(path), |entry| {
        let fits = match entry.when {
            When::UpTo(most) => access <= most,
            When::From(least) => access >= least,
            When::NotExample => !floor::ENV_EXAMPLES
                .iter()
                .any(|end| fold(bytes(path)).ends_with(end.as_bytes())),
            When::Always | When::Request { .. } => true,
        };
        if fits {
            visit(entry);
        }
    });
}

fn visit_all_below<'a, 's>(
    index: &'a Index<Entry>,
    start: impl Iterator<Item = &'s [u8]>,
    visit: &mut impl FnMut(&'a Entry),
) {
    index.any_below(start, |entry| {
        visit(entry);
        false
    });
}

fn words<'a>(program: &'a [u8], args: &'a [String]) -> impl Iterator<Item = &'a [u8]> {
    [program]
        .into_iter()
        .chain(args.iter().map(String::as_bytes))
}

fn fits_request(entry: &Entry, net: &NetAction) -> bool {
    let When::Request {
        method,
        scheme,
        has_path,
    } = entry.when
    else {
        return true;
    };
    let generous = entry.effect.is_generous();
    match &net.http {
        // A tunnel hides the method and the path, so they are taken to be the worst.
        None => generous || (method.is_none() && !has_path),
        Some(http) => {
            method.is_none_or(|method| method == http.method)
                && scheme.is_none_or(|scheme| scheme == http.scheme)
                && (generous || !(has_path && http.climbs))
        }
    }
}

impl NetAction {
    /// The host, the port and the path, as an index of `net` patterns takes them.
    pub(crate) fn segments<'a>(
        &'a self,
        host: &'a str,
        path: &'a [Vec<u8>],
    ) -> impl Iterator<Item = &'a [u8]> {
        [host.as_bytes(), self.port_text.as_bytes()]
            .into_iter()
            .chain(path.iter().map(Vec::as_slice))
    }
}
