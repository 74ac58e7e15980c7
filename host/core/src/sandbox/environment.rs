//! `wasi:cli/environment`. A variable of the host's reaches a guest only through an allow.

use portcullis_policy::{Action, Policy};
use wasmtime_wasi::p2::bindings::cli::environment;

use super::Guest;
use crate::call::Call;

/// One of these holds the HTTP server's token.
const OUR_OWN: &str = "PORTCULLIS_";

impl Call {
    /// The host's variables that this call may have.
    pub(crate) fn allowed_variables(&self) -> Vec<(String, String)> {
        let governed = self.governed.lock().clone();
        if !governed.scope.env_names_possible() {
            return Vec::new();
        }
        variables_allowed_by(&self.snapshot.policy, |action| {
            self.authorize_unasked(action).is_some()
        })
    }
}

/// One that holds a secret is never among them.
pub(crate) fn variables_allowed_by(
    policy: &Policy,
    allows: impl Fn(&Action) -> bool,
) -> Vec<(String, String)> {
    let secret_names: Vec<String> = policy
        .secrets()
        .filter_map(|secret| secret.from_env)
        .collect();
    let variables = std::env::vars_os()
        .filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
    let allowed = |name: &String| {
        !name.starts_with(OUR_OWN)
            && !secret_names.contains(name)
            && allows(&Action::Env(name.clone()))
    };
    variables.filter(|(name, _)| allowed(name)).collect()
}

impl environment::Host for Guest {
    fn get_environment(&mut self) -> wasmtime::Result<Vec<(String, String)>> {
        let mut variables = self.call.allowed_variables();
        variables.retain(|(name, _)| name != "HOME" && name != "PWD");
        // Guests see real paths, and need these two to make sense of `~` and of relative ones.
        let places = self.call.places();
        let places = [
            ("HOME", places.home.as_deref()),
            ("PWD", Some(&*places.cwd)),
        ];
        variables.extend(
            places
                .into_iter()
                .filter_map(|(name, path)| Some((name.to_owned(), path?.to_str()?.to_owned()))),
        );
        Ok(variables)
    }

    fn get_arguments(&mut self) -> wasmtime::Result<Vec<String>> {
        let given = self
            .call
            .export()
            .command_line(&self.call.arguments)
            .map(|(args, _)| args)
            .unwrap_or_default();
        Ok([self.call.plugin().name().as_str()]
            .into_iter()
            .chain(given)
            .map(str::to_owned)
            .collect())
    }

    fn initial_cwd(&mut self) -> wasmtime::Result<Option<String>> {
        let cwd = self.call.host.cwd.to_str().map(str::to_owned);
        self.knows_cwd = cwd.is_some();
        Ok(cwd)
    }
}
