//! `portcullis:host/api`, which tells the plugin about its API. Nothing that it says is relied on afterwards.

use portcullis_policy::Routes;

use super::{Api, Route};
use crate::task::step_aside;
use crate::wit::{api, types};
use crate::{Error, Guest, Home, Result};

impl Guest {
    fn api(&self) -> Result<(&Api, &Home)> {
        let plugin = self.call.plugin();
        let unset = || {
            Error::failed(format!(
                "{} has no API. `portcullis api add NAME --spec FILE` sets one up under a name of its own",
                plugin.name()
            ))
        };
        plugin
            .api
            .as_ref()
            .zip(self.call.host.home.as_ref())
            .ok_or_else(unset)
    }
}

impl api::Host for Guest {
    fn base_url(&mut self) -> Result<String, types::Error> {
        Ok(self.api()?.0.base_text().to_owned())
    }

    async fn routes(&mut self) -> Result<Vec<api::Route>, types::Error> {
        step_aside().await;
        let (api, home) = self.api()?;
        let for_guest = |Route {
                             method,
                             path,
                             summary,
                             inputs,
                             ..
                         }| api::Route {
            resource: Routes::resource_of(&path),
            method,
            path,
            summary,
            inputs,
        };
        Ok(api
            .catalogue(home, self.call.plugin().name())?
            .into_iter()
            .map(for_guest)
            .collect())
    }
}
