//! One call of a tool: who is calling what, and what has happened in it so far.

use std::hash::{BuildHasher, RandomState};
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use portcullis_policy::{Action, CallAction, Digest, Instance, Limits, Places, Risk};
use serde_json::{Map, Value};
use wasmtime::component::Val;

use crate::approvals::{Desk, Grants};
use crate::audit::Trail;
use crate::clock::Clock;
use crate::component::Export;
use crate::fs::Files;
use crate::host::Shared;
use crate::plugin::Plugin;
use crate::snapshot::{Governed, Snapshot};
use crate::{Error, ErrorKind, Reply, Result};

/// A guest can be refused without end, and a caller needs only the first few.
const MAX_REPORTED: usize = 10;

/// A call in progress. Every effect that it has needs a [`Permit`](crate::Permit) from [`Call::authorize`].
pub struct Call {
    /// Names the call in the audit and to `undo`.
    pub(crate) id: String,
    pub(crate) host: Arc<Shared>,
    pub(crate) snapshot: Arc<Snapshot>,
    /// The extension as the policy stood when the call began.
    pub(crate) extension: Arc<Governed>,
    /// The same under the newest policy that the call has seen, which is the one that decides.
    pub(crate) governed: Mutex<Arc<Governed>>,
    pub(crate) tool: usize,
    pub(crate) tool_name: String,
    pub(crate) arguments: Vec<Val>,
    operation: Option<String>,
    main_argument: Option<String>,
    fingerprint: OnceLock<Digest>,
    pub(crate) limits: Limits,
    pub(crate) clock: Clock,
    /// Runs while the call's programs do.
    pub(crate) child_clock: Clock,
    pub(crate) desk: Desk,
    pub(crate) grants: Mutex<Grants>,
    pub(crate) trail: Mutex<Trail>,
    pub(crate) files: Mutex<Files>,
    refusals: Mutex<Refusals>,
    /// Its place among the calls of its add-on.
    #[cfg(feature = "addons")]
    pub(crate) addon_place: Mutex<Option<crate::slots::Slot>>,
}

#[derive(Default)]
struct Refusals {
    reported: Vec<Error>,
    unreported: usize,
    latest: Option<Error>,
}

impl Call {
    pub(crate) fn new(
        host: &Arc<Shared>,
        tool_name: &str,
        arguments: Map<String, Value>,
    ) -> Result<Arc<Self>> {
        let snapshot = host.snapshot()?;
        let (extension, tool) = snapshot.tool(tool_name)?;
        let export = &extension.plugin.description.tools[tool];
        let tool_name = extension.plugin.name().public_name(&export.name);
        // Rules judge the typed values, because several spellings in JSON can give the guest the same one.
        let arguments = export
            .arguments(arguments)
            .map_err(|cause| Error::usage(format!("{tool_name}: {cause}")))?;
        let text_of = |name: &String| export.argument_text(name, &arguments).map(String::from);
        Ok(Arc::new(Self {
            id: new_id(),
            host: host.clone(),
            governed: Mutex::new(extension.clone()),
            limits: extension.scope.limits(),
            tool,
            tool_name,
            operation: export
                .tags
                .operation
                .as_ref()
                .and_then(|operation| text_of(&operation.name)),
            main_argument: export
                .tags
                .main
                .as_ref()
                .and_then(|main| text_of(&main.name)),
            arguments,
            fingerprint: OnceLock::new(),
            clock: Clock::start(),
            child_clock: Clock::stopped(),
            desk: Desk::default(),
            grants: Mutex::default(),
            trail: Mutex::default(),
            files: Mutex::default(),
            refusals: Mutex::default(),
            #[cfg(feature = "addons")]
            addon_place: Mutex::default(),
            extension: extension.clone(),
            snapshot,
        }))
    }

    pub(crate) fn plugin(&self) -> &Plugin {
        &self.extension.plugin
    }

    pub(crate) fn export(&self) -> &Export {
        &self.plugin().description.tools[self.tool]
    }

    /// A command runs once, whatever its manifest says.
    pub(crate) fn reuses_instance(&self) -> bool {
        let manifest = self.plugin().description.manifest.as_ref();
        manifest.is_some_and(|manifest| manifest.instance == Instance::Reuse)
            && !self.export().command
    }

    pub(crate) fn cost(&self) -> Option<u64> {
        self.plugin().extension.tools[self.tool].1.cost
    }

    pub(crate) fn risk(&self) -> Risk {
        self.governed.lock().scope.risk(self.tool)
    }

    pub(crate) fn places(&self) -> &Places {
        self.snapshot.policy.places()
    }

    /// What remembered answers and state belong to: the project, or the working folder outside one.
    pub(crate) fn project(&self) -> &std::path::Path {
        self.places().project.as_deref().unwrap_or(&self.host.cwd)
    }

    pub(crate) fn as_action(&self) -> Action {
        Action::Call(CallAction {
            tool: self.tool_name.clone(),
            operation: self.operation.clone(),
            argument: self.main_argument.clone(),
        })
    }

    /// The same for a retry: the same code, tool and arguments, from the same folder.
    pub(crate) fn fingerprint(&self) -> Digest {
        *self.fingerprint.get_or_init(|| {
            let call = (
                &self.host.cwd,
                self.plugin().digest,
                &self.tool_name,
                &self.arguments,
            );
            Digest::of(format!("{call:?}").as_bytes())
        })
    }

    /// Notes a refusal, so that the caller hears of it even if the guest says nothing.
    pub(crate) fn refuse(&self, refusal: Error) -> Error {
        let mut refusals = self.refusals.lock();
        if !refusals.reported.contains(&refusal) {
            if refusals.reported.len() < MAX_REPORTED {
                refusals.reported.push(refusal.clone());
            } else {
                refusals.unreported += 1;
            }
        }
        refusals.latest = Some(refusal.clone());
        refusal
    }

    pub(crate) fn take_latest_refusal(&self) -> Option<Error> {
        self.refusals.lock().latest.take()
    }

    /// Closes the call's records, and puts its refusals beside its result.
    pub(crate) fn finish(&self, result: Result<Reply>) -> Result<Reply> {
        let kept = self.files.lock().finish();
        let audited = self.trail.lock().close(self);
        let Refusals {
            reported,
            unreported,
            ..
        } = std::mem::take(&mut *self.refusals.lock());
        let mut notes: Vec<String> = reported.iter().map(Error::to_string).collect();
        if unreported > 0 {
            notes.push(format!(
                "Blocked: {unreported} more actions, which `portcullis permissions audit` lists."
            ));
        }
        notes.extend(
            [kept, audited]
                .into_iter()
                .filter_map(|closed| Some(format!("Warning: {}", closed.err()?))),
        );
        match result {
            Ok(reply) => Ok(Reply {
                notes: [reply.notes, notes].concat(),
                ..reply
            }),
            Err(error) => {
                // A guest that passes a refusal on has nothing to add to it.
                let own_words = notes
                    .iter()
                    .fold(error.to_string(), |text, note| without(&text, note));
                if !own_words.trim().is_empty() {
                    notes.push(own_words.trim_start_matches('\n').trim_end().to_owned());
                }
                let cause = reported
                    .iter()
                    .find(|refusal| refusal.kind() != ErrorKind::Failed)
                    .filter(|_| error.kind() == ErrorKind::Failed);
                Err(cause.unwrap_or(&error).saying(notes.join("\n")))
            }
        }
    }
}

/// A guest's text without `note`, and without a `subject: ` that only led up to it.
fn without(text: &str, note: &str) -> String {
    let mut pieces: Vec<&str> = text.split(note).collect();
    for piece in pieces
        .iter_mut()
        .rev()
        .skip(1)
        .filter(|piece| piece.ends_with(": "))
    {
        *piece = piece.trim_end_matches(|c| c != '\n');
    }
    pieces.concat()
}

/// Twelve hex digits: short enough to type, and no secret.
pub(crate) fn new_id() -> String {
    hex::encode(&RandomState::new().hash_one(0).to_le_bytes()[..6])
}
