//! What this kernel can enforce on a child.

use std::sync::OnceLock;

/// Takes features away, to try what an older kernel does: `landlock=3`, `no-namespaces`, or both with a comma.
const LIMITS_VARIABLE: &str = "PORTCULLIS_KERNEL";

/// The confinement features that are in use.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Kernel {
    /// The Landlock ABI version, or 0 for none.
    pub(super) landlock: u32,
    /// Whether user, process and IPC namespaces can be made.
    pub(super) namespaces: bool,
    /// Why the host cannot answer a child's system calls.
    pub(super) unsupervised: Option<&'static str>,
}

impl Kernel {
    /// Tries each feature once per process, leaving out those that `PORTCULLIS_KERNEL` takes away.
    pub fn detect() -> Self {
        static DETECTED: OnceLock<Kernel> = OnceLock::new();
        let limits = || std::env::var_os(LIMITS_VARIABLE).unwrap_or_default();
        DETECTED
            .get_or_init(|| super::platform::probe().limited(&limits().to_string_lossy()))
            .clone()
    }

    /// The same kernel with fewer features. No text can add one, and text that is not understood leaves none.
    pub fn limited(mut self, limits: &str) -> Self {
        for limit in limits
            .split(',')
            .map(str::trim)
            .filter(|limit| !limit.is_empty())
        {
            match limit.strip_prefix("landlock=").map(str::parse::<u32>) {
                Some(Ok(abi)) => self.landlock = self.landlock.min(abi),
                _ if limit == "no-namespaces" => self.namespaces = false,
                _ => {
                    self.unsupervised = Some(
                        "PORTCULLIS_KERNEL holds something other than landlock=N and no-namespaces",
                    )
                }
            }
        }
        self
    }

    /// Whether children are confined. If not, every start must ask, in every mode.
    pub fn confines(&self) -> bool {
        self.why_unconfined().is_none()
    }

    /// Whether children get a private process table and loopback.
    pub fn has_namespaces(&self) -> bool {
        self.namespaces
    }

    /// What is missing, if children are not confined.
    pub fn why_unconfined(&self) -> Option<&'static str> {
        self.unsupervised
            .or((self.landlock == 0).then_some("this kernel has no Landlock, or it is turned off"))
    }

    /// What is enforced, as a topic and a sentence each.
    pub fn report(&self) -> Vec<(&'static str, String)> {
        if let Some(reason) = self.why_unconfined() {
            return vec![(
                "programs",
                format!("unconfined, so every start asks: {reason}"),
            )];
        }
        let (network, processes) = if self.namespaces {
            (
                "only the proxy, and a private loopback for a program's own servers",
                "in a private process namespace",
            )
        } else {
            (
                "only the proxy; with no user namespaces a program cannot listen on a port or use UDP",
                "the host checks each signal; with no user namespaces System V IPC is closed",
            )
        };
        vec![
            (
                "programs",
                format!("confined by seccomp and Landlock ABI {}", self.landlock),
            ),
            (
                "files",
                "judged at each open, create, rename and link".into(),
            ),
            ("network", network.into()),
            ("processes", processes.into()),
        ]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn limits_never_add_a_feature() {
        let old = Kernel {
            landlock: 2,
            namespaces: false,
            unsupervised: None,
        };
        assert_eq!(old.clone().limited("landlock=9"), old);
        assert!(!old.clone().limited("landlock=0, landlock=2").confines());
        assert!(!old.limited("namespaces").confines());
    }
}
