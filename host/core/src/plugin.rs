//! One extension's code and what it says about itself. It outlives changes to the settings.

use std::borrow::Cow;
use std::sync::Arc;

use jiff::Timestamp;
use portcullis_policy::{Digest, Extension, ExtensionName};
use tokio::sync::OnceCell;

use crate::addon::Addon;
use crate::api::Api;
use crate::component::{Description, adapt, describe};
use crate::home::replace_file;
use crate::install::Store;
use crate::sandbox::Code;
use crate::{Error, Home, Result};

/// Names the cached descriptions. Raise it when `describe` would say something else about the same bytes.
pub(crate) const DESCRIPTION_FORMAT: u32 = 1;

/// Where a plugin's bytes are.
pub(crate) enum Wasm {
    InMemory(Cow<'static, [u8]>),
    /// An author's own file, with what its remembered answers and its state are kept under.
    #[cfg_attr(not(feature = "installs"), allow(dead_code))]
    Dev {
        bytes: Vec<u8>,
        answers: Digest,
        state: String,
    },
    /// In the store of this home, since the install at this time.
    Stored {
        home: Home,
        since: Timestamp,
    },
}

pub(crate) struct Plugin {
    pub(crate) digest: Digest,
    pub(crate) description: Description,
    /// What the policy knows of it. Its tools are in the order of the description's.
    pub(crate) extension: Extension,
    /// The API that `api add` set it up for.
    pub(crate) api: Option<Api>,
    /// What is installed of it, if it is a native add-on. Its bytes are then an archive.
    pub(crate) addon: Option<Addon>,
    pub(crate) code: OnceCell<Code>,
    wasm: Wasm,
}

impl Plugin {
    pub(crate) fn new(
        name: ExtensionName,
        digest: Digest,
        description: Description,
        wasm: Wasm,
    ) -> Arc<Self> {
        Arc::new(Self::component(name, digest, description, wasm))
    }

    pub(crate) fn native(
        name: ExtensionName,
        digest: Digest,
        description: Description,
        archive: Wasm,
    ) -> Self {
        let mut plugin = Self::component(name, digest, description, archive);
        plugin.extension.native = true;
        plugin
    }

    fn component(
        name: ExtensionName,
        digest: Digest,
        description: Description,
        wasm: Wasm,
    ) -> Self {
        let extension = Extension {
            name,
            native: false,
            needs: description
                .manifest
                .iter()
                .flat_map(|manifest| manifest.needs.clone())
                .collect(),
            tools: description
                .tools
                .iter()
                .map(|tool| (tool.name.clone(), tool.tags.clone()))
                .collect(),
            routes: None,
        };
        Self {
            digest,
            description,
            extension,
            api: None,
            addon: None,
            code: OnceCell::new(),
            wasm,
        }
    }

    /// A plugin that is part of the program. Its description is cached, because every start needs it.
    pub(crate) fn in_memory(
        name: ExtensionName,
        digest: Digest,
        wasm: Cow<'static, [u8]>,
        home: Option<&Home>,
    ) -> Result<Arc<Self>> {
        let cache =
            home.map(|home| home.join(format!("compiled/{digest}-{DESCRIPTION_FORMAT}.json")));
        let cached = cache
            .as_ref()
            .and_then(|cache| serde_json::from_slice(&std::fs::read(cache).ok()?).ok());
        let description = match cached {
            Some(description) => description,
            None => {
                let description = description_of(&name, &wasm)?;
                if let (Some(home), Some(cache), Ok(json)) =
                    (home, cache, serde_json::to_vec(&description))
                {
                    // Without the cache the next start is slower, and nothing else.
                    let _ = home
                        .folder("compiled")
                        .and_then(|_| replace_file(&cache, &json));
                }
                description
            }
        };
        Ok(Self::new(name, digest, description, Wasm::InMemory(wasm)))
    }

    pub(crate) fn name(&self) -> &ExtensionName {
        &self.extension.name
    }

    pub(crate) fn public_names(&self) -> impl Iterator<Item = String> {
        self.description
            .tools
            .iter()
            .map(|tool| self.name().public_name(&tool.name))
    }

    pub(crate) fn installed(&self) -> Option<Timestamp> {
        match self.wasm {
            Wasm::InMemory(_) | Wasm::Dev { .. } => None,
            Wasm::Stored { since, .. } => Some(since),
        }
    }

    /// What its remembered answers hold for.
    pub(crate) fn answers_key(&self) -> Digest {
        match (&self.wasm, &self.addon) {
            (Wasm::Dev { answers, .. }, _) => *answers,
            (_, Some(addon)) => addon.setup.digest_with(self.digest),
            _ => self.digest,
        }
    }

    /// What its state is kept under.
    pub(crate) fn state_key(&self) -> &str {
        match &self.wasm {
            Wasm::Dev { state, .. } => state,
            _ => self.name().as_str(),
        }
    }

    /// The bytes to compile. Stored ones are verified each time.
    pub(crate) fn wasm(&self) -> Result<Cow<'_, [u8]>> {
        match &self.wasm {
            Wasm::InMemory(bytes) => Ok(Cow::Borrowed(bytes)),
            Wasm::Dev { bytes, .. } => Ok(Cow::Borrowed(bytes)),
            Wasm::Stored { home, .. } => Store(home).read(self.name(), self.digest).map(Cow::Owned),
        }
    }
}

/// Reads a component or a preview 1 module. An error starts with `name`.
pub(crate) fn description_of(name: &impl std::fmt::Display, wasm: &[u8]) -> Result<Description> {
    let description = adapt(wasm).and_then(|component| describe(&component));
    description.map_err(|cause| Error::usage(format!("{name}: {cause}")))
}
