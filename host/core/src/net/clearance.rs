//! Decides where a request or a tunnel may go: first by its name, and then by each address behind the name.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, ToSocketAddrs, UdpSocket};
use std::sync::Arc;
use std::time::Duration;

use hyper_util::client::proxy::matcher::Intercept;
use portcullis_policy::{Action, By, Decision, NetAction};

use crate::approvals::{Presence, Want};
use crate::authorize::Approved;
use crate::call::Call;
use crate::http_client::proxy_for;
use crate::task::step_aside;
use crate::{Error, Permit, Result};

const LOOK_UP_TIME: Duration = Duration::from_secs(30);
/// Behind a proxy, the local name server may never answer for outside names.
const LOOK_UP_TIME_BEHIND_PROXY: Duration = Duration::from_secs(1);

/// An application's own name server.
pub(crate) type Resolver = Arc<dyn Fn(&str) -> io::Result<Vec<IpAddr>> + Send + Sync>;

/// An action that has been allowed and recorded, and the only way by which it may go.
pub(super) struct Clearance {
    pub(super) action: NetAction,
    /// `scheme://host:port`. A tunnel counts as https.
    pub(super) origin: http::Uri,
    pub(super) way: Way,
    _permit: Permit,
}

pub(super) enum Way {
    /// To one of these addresses, all of which were judged.
    Direct(Vec<IpAddr>),
    Proxy(Box<Intercept>),
}

impl Way {
    pub(super) fn is_secure_proxy(&self) -> bool {
        matches!(self, Self::Proxy(proxy) if proxy.uri().scheme_str() == Some("https"))
    }

    /// Whether the bytes never leave this machine.
    pub(super) fn is_loopback(&self) -> bool {
        matches!(self, Self::Direct(addresses) if addresses.iter().all(is_loopback))
    }
}

impl Clearance {
    /// `host:port`.
    pub(super) fn server(&self) -> String {
        format!("{}:{}", self.action.host(), self.action.port())
    }

    pub(super) fn no_answer(&self, why: &str) -> String {
        match &self.way {
            Way::Direct(_) => format!("no answer from {}: {why}", self.server()),
            Way::Proxy(proxy) => format!(
                "no answer from {} through the proxy {}: {why}",
                self.server(),
                proxy.uri()
            ),
        }
    }
}

impl Call {
    pub(super) async fn clear(&self, action: NetAction) -> Result<Clearance> {
        step_aside().await;
        let origin = format!(
            "{}://{}:{}",
            action.scheme().unwrap_or("https"),
            action.host(),
            action.port()
        );
        let origin = origin.parse().map_err(Error::failed)?;
        let known = known_addresses(action.host());
        // Nobody is asked about what would be denied anyway.
        for &address in &known {
            self.judge(&self.want_at(&action, &[address]))?;
        }
        let mut by_name = LookingUp {
            call: self,
            approved: Some(self.approve(Action::Net(action.clone()).into()).await?),
        };

        let proxy = proxy_for(&origin)?;
        let addresses = match &proxy {
            _ if !known.is_empty() => known.clone(),
            // The proxy looks the name up for itself. What we can find out is still judged.
            Some(_) => self
                .look_up(action.host(), LOOK_UP_TIME_BEHIND_PROXY)
                .await
                .unwrap_or_default(),
            None => self.look_up(action.host(), LOOK_UP_TIME).await?,
        };
        let by_name = by_name
            .approved
            .take()
            .ok_or_else(|| Error::failed("the request was not approved"))?;
        let permit = self.record(&self.approve_addresses(&action, &addresses, by_name).await?)?;

        // To a proxy on another machine, loopback is not the address that was judged.
        let agrees = |proxy: &Intercept| {
            let is_local = known_addresses(proxy.uri().host().unwrap_or_default())
                .iter()
                .any(is_loopback);
            !addresses.iter().any(is_loopback) || (is_local && !known.is_empty())
        };
        let way = proxy
            .filter(agrees)
            .map_or(Way::Direct(addresses), |proxy| Way::Proxy(proxy.into()));
        Ok(Clearance {
            action,
            origin,
            way,
            _permit: permit,
        })
    }

    /// One denied address refuses them all. The yes to a name covers its addresses, unless one asks for a reason
    /// that the person has not been shown.
    async fn approve_addresses(
        &self,
        action: &NetAction,
        addresses: &[IpAddr],
        by_name: Approved,
    ) -> Result<Approved> {
        let mut open = Vec::new();
        for &address in addresses {
            let verdict = self.judge(&self.want_at(action, &[address]))?;
            if verdict.decision == Decision::Ask
                && verdict.by != By::Mode
                && verdict != by_name.verdict
            {
                open.push(address);
            }
        }
        if open.is_empty() {
            return Ok(by_name);
        }
        let approved = self.approve(self.want_at(action, &open)).await?;
        // The rules may have changed while the question waited.
        addresses
            .iter()
            .try_for_each(|&address| self.judge(&self.want_at(action, &[address])).map(drop))?;
        Ok(approved)
    }

    fn want_at(&self, action: &NetAction, addresses: &[IpAddr]) -> Want {
        let is_own_port = self
            .host
            .home
            .as_ref()
            .is_some_and(|home| Presence::has_port(home, action.port()));
        // Only an address of this machine can be bound.
        let is_here = |address: &IpAddr| {
            is_loopback(address) || UdpSocket::bind((address.to_canonical(), 0)).is_ok()
        };
        let action = addresses
            .iter()
            .copied()
            .fold(action.clone(), NetAction::at);
        Action::Net(if is_own_port && addresses.iter().any(is_here) {
            action.own_port()
        } else {
            action
        })
        .into()
    }

    async fn look_up(&self, name: &str, patience: Duration) -> Result<Vec<IpAddr>> {
        let (resolver, owned) = (self.host.resolver.clone(), name.to_owned());
        let looking = tokio::task::spawn_blocking(move || match resolver {
            Some(resolver) => resolver(&owned),
            None => Ok((owned, 0)
                .to_socket_addrs()?
                .map(|socket| socket.ip())
                .collect()),
        });
        let problem = match tokio::time::timeout(patience, looking).await {
            Ok(Ok(Ok(addresses))) if !addresses.is_empty() => {
                return Ok(addresses.iter().map(IpAddr::to_canonical).collect());
            }
            Ok(Ok(Err(cause))) => cause.to_string(),
            Ok(_) => "it has no address".to_owned(),
            Err(_) => "the name server did not answer".to_owned(),
        };
        Err(Error::failed(format!("cannot look up {name}: {problem}")))
    }
}

/// A look-up sends a name out, so one that fails or is cancelled is recorded too.
struct LookingUp<'a> {
    call: &'a Call,
    approved: Option<Approved>,
}

impl Drop for LookingUp<'_> {
    fn drop(&mut self) {
        if let Some(approved) = &self.approved {
            let _ = self.call.record(approved);
        }
    }
}

/// The addresses of a host for which no name server has a say.
fn known_addresses(host: &str) -> Vec<IpAddr> {
    if host == "localhost" || host.ends_with(".localhost") {
        return vec![Ipv4Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into()];
    }
    Vec::from_iter(host.trim_matches(['[', ']']).parse().ok())
}

/// Connecting to the unspecified address reaches loopback too.
fn is_loopback(address: &IpAddr) -> bool {
    address.is_loopback() || address.is_unspecified()
}
