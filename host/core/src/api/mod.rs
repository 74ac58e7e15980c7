//! API extensions: the `api` plugin, installed under a name of its own for one server and its routes.
//!
//! The routes are two files in the store, so that no call reads more of them than it uses. The paths are for
//! resource rules, and the catalogue is for the plugin's search.

#[cfg(feature = "installs")]
mod document;
#[cfg(feature = "installs")]
mod inputs;
mod interface;
#[cfg(feature = "installs")]
pub(crate) mod openapi;

use std::sync::Arc;

use portcullis_policy::{Digest, ExtensionName, Routes, Rule};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use url::Url;

use crate::home::read_stored;
use crate::install::Store;
use crate::plugin::Plugin;
use crate::{Error, Home, Result};

const FORMAT: u32 = 1;

/// What an install record holds of an API.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Api {
    pub(crate) base: Url,
    pub(crate) route_count: usize,
    paths: Digest,
    catalogue: Digest,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Route {
    pub(crate) method: String,
    pub(crate) path: String,
    /// The path as resource rules match it, with `{+name}` for a parameter that spans segments.
    #[serde(skip)]
    #[cfg_attr(not(feature = "installs"), allow(dead_code))]
    template: String,
    summary: String,
    inputs: String,
}

#[derive(Serialize, Deserialize)]
struct Stored<T> {
    version: u32,
    items: T,
}

impl Api {
    /// The record of these routes, and the files that it names.
    #[cfg(feature = "installs")]
    pub(crate) fn of(base: Url, routes: Vec<Route>) -> Result<(Self, Vec<Vec<u8>>)> {
        let (route_count, mut paths) = (
            routes.len(),
            Vec::from_iter(routes.iter().map(|route| route.template.as_str())),
        );
        paths.dedup();
        let paths = serde_json::to_vec(&Stored {
            version: FORMAT,
            items: paths.join("\n"),
        })
        .map_err(Error::failed)?;
        let catalogue = serde_json::to_vec(&Stored {
            version: FORMAT,
            items: routes,
        })
        .map_err(Error::failed)?;
        Ok((
            Self {
                base,
                route_count,
                paths: Digest::of(&paths),
                catalogue: Digest::of(&catalogue),
            },
            vec![paths, catalogue],
        ))
    }

    /// Its files in the store.
    #[cfg(feature = "installs")]
    pub(crate) fn files(&self) -> [Digest; 2] {
        [self.paths, self.catalogue]
    }

    /// With no slash at its end.
    pub(crate) fn base_text(&self) -> &str {
        self.base.as_str().trim_end_matches('/')
    }

    /// The rule for everything below the base URL, by one method or by any.
    pub(crate) fn rule(&self, method: Option<&str>) -> Result<Rule> {
        let method = method
            .map(|method| format!("{method}:"))
            .unwrap_or_default();
        let below = if self.base.path() == "/" { "" } else { "/**" };
        format!("net({method}{}{below})", self.base_text())
            .parse()
            .map_err(Error::usage)
    }

    /// Gives a plugin that has only just been made this API's needs and routes.
    pub(crate) fn set_up(&self, mut plugin: Arc<Plugin>, home: &Home) -> Result<Arc<Plugin>> {
        let (home, name, paths) = (home.clone(), plugin.name().clone(), self.paths);
        let new = Arc::get_mut(&mut plugin)
            .ok_or_else(|| Error::failed(format!("{name} is already in use")))?;
        new.extension.needs.push(self.rule(None)?);
        // Paths that cannot be read match nothing, so resource rules then refuse every request.
        new.extension.routes = Some(Arc::new(Routes::lazy(&self.base, move || {
            read(&home, &name, paths).unwrap_or_default()
        })));
        new.api = Some(self.clone());
        Ok(plugin)
    }

    #[cfg(feature = "installs")]
    pub(crate) fn verify(&self, home: &Home, name: &ExtensionName) -> Result<()> {
        self.files()
            .into_iter()
            .try_for_each(|digest| stored(home, name, digest).map(drop))
    }

    fn catalogue(&self, home: &Home, name: &ExtensionName) -> Result<Vec<Route>> {
        read(home, name, self.catalogue)
    }
}

/// Whether a plugin is of no use until `api add` sets it up. A Python plugin imports all that the host has, used or not.
#[cfg(feature = "installs")]
pub(crate) fn is_wanted_by(imports: &[String]) -> bool {
    !imports
        .iter()
        .any(|import| import.starts_with("portcullis:host/exec@"))
        && imports
            .iter()
            .any(|import| import.starts_with("portcullis:host/api@"))
}

fn stored(home: &Home, name: &ExtensionName, digest: Digest) -> Result<Vec<u8>> {
    let damaged = |cause: Error| {
        cause.saying(format!("the stored routes of {name} are missing or damaged. `portcullis api add {name} --spec …` stores them again"))
    };
    Store(home).read(name, digest).map_err(damaged)
}

fn read<T: DeserializeOwned>(home: &Home, name: &ExtensionName, digest: Digest) -> Result<T> {
    let json = stored(home, name, digest)?;
    read_stored(format!("the routes of {name}").as_ref(), &json, FORMAT)
        .map(|stored: Stored<T>| stored.items)
}
