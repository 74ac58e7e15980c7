//! The rules, settings and decisions of the Portcullis plugin sandbox.
//!
//! This crate does no I/O. The host reads the files, resolves paths, programs and addresses,
//! and hands them in: [`Settings`] make a [`Policy`], a policy makes a [`Scope`] for one
//! [`Extension`], and [`Scope::decide`] gives the [`Verdict`] on an [`Action`].
#![cfg_attr(
    not(test),
    warn(clippy::unwrap_used, clippy::expect_used, clippy::panic)
)]

#[macro_use]
mod words;

mod action;
mod address;
mod decide;
pub mod edit;
mod explain;
mod findings;
mod floor;
mod grants;
mod limits;
mod listing;
mod manifest;
mod matching;
mod message;
mod names;
mod path_index;
mod pattern;
mod places;
mod policy;
mod relative;
mod request;
mod resources;
mod routes;
mod rule;
mod rule_set;
mod scope;
mod secret;
mod settings;
mod tool_rule;
mod wrappers;
mod yaml;

pub use action::{Action, CallAction, ExecAction, FsAction, Written};
pub use decide::{Origin, Verdict};
pub use explain::Explanation;
pub use findings::Finding;
pub use grants::{Gift, Grant};
pub use limits::Limits;
pub use listing::{ListedGuard, ListedResourceRule, ListedRule};
pub use manifest::{Extension, Main, Manifest, Operation, ToolTags};
pub use message::{FileError, Invalid, nearest, printable};
pub use names::{Digest, ExtensionName};
pub use places::Places;
pub use policy::{Overlay, Policy, Sources};
pub use request::NetAction;
pub use routes::Routes;
pub use rule::{Rule, needs as deserialize_needs};
pub use scope::Scope;
pub use secret::Secret;
pub use settings::{ListSource, Settings};
pub use words::{Access, AskPlace, By, Decision, Instance, Kind, Mode, Risk};
pub use yaml::read_yaml;
