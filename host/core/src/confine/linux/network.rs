//! A child's sockets. They reach the host's proxy and the sandbox's own servers, and nothing else.

use std::ffi::OsStr;
use std::net::{IpAddr, Ipv4Addr, SocketAddr, TcpListener, TcpStream};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::OnceLock;
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::{Mode, OFlags};
use rustix::io::{Errno, Result};
use rustix::net::sockopt::{self, Timeout};
use rustix::net::{self, AddressFamily, Protocol, SocketAddrUnix, SocketFlags, SocketType};
use rustix::thread::{LinkNameSpaceType, move_into_link_name_space};
use tokio::sync::mpsc;

use super::raw;
use super::request::{Answer, Request};
use crate::confine::rights::Rights;
use crate::confine::{Kernel, Obstacle, PROXY};

/// A connection over loopback is made at once or not at all.
const LOOPBACK_WAIT: Duration = Duration::from_secs(1);
/// How long to look for a refusal, which only decides whether a note is written.
const REFUSAL_WAIT: Timespec = Timespec {
    tv_sec: 0,
    tv_nsec: 10_000_000,
};

pub struct Network {
    proxy: mpsc::Sender<TcpStream>,
    /// Made when the first socket is, since that takes longer than all the rest of a start.
    loopback: OnceLock<Option<Loopback>>,
}

/// A network namespace with nothing in it but the loopback device.
struct Loopback {
    user: OwnedFd,
    network: OwnedFd,
}

impl Loopback {
    fn new() -> Result<Self> {
        raw::in_helper(
            libc::CLONE_FILES | libc::CLONE_NEWUSER | libc::CLONE_NEWNET,
            || {
                let socket = net::socket_with(
                    AddressFamily::INET,
                    SocketType::DGRAM,
                    SocketFlags::CLOEXEC,
                    None,
                )?;
                raw::raise_loopback(socket.as_fd())?;
                let open =
                    |path| rustix::fs::open(path, OFlags::RDONLY | OFlags::CLOEXEC, Mode::empty());
                Ok(Self {
                    user: open(c"/proc/self/ns/user")?,
                    network: open(c"/proc/self/ns/net")?,
                })
            },
        )
    }

    /// A socket stays in the network that it was made in, whoever holds it.
    fn socket(
        &self,
        family: AddressFamily,
        kind: SocketType,
        flags: SocketFlags,
        protocol: Option<Protocol>,
    ) -> Result<OwnedFd> {
        raw::in_helper(libc::CLONE_FILES, || {
            move_into_link_name_space(self.user.as_fd(), Some(LinkNameSpaceType::User))?;
            move_into_link_name_space(self.network.as_fd(), Some(LinkNameSpaceType::Network))?;
            net::socket_with(family, kind, flags | SocketFlags::CLOEXEC, protocol)
        })
    }

    fn tcp_socket(&self, family: AddressFamily) -> Result<OwnedFd> {
        self.socket(family, SocketType::STREAM, SocketFlags::empty(), None)
    }
}

impl Network {
    pub fn new(kernel: &Kernel, proxy: mpsc::Sender<TcpStream>) -> Self {
        Self {
            proxy,
            loopback: if kernel.namespaces {
                OnceLock::new()
            } else {
                None.into()
            },
        }
    }

    fn loopback(&self) -> Option<&Loopback> {
        self.loopback.get_or_init(|| Loopback::new().ok()).as_ref()
    }

    pub fn connect_inside(&self, address: SocketAddr) -> Option<TcpStream> {
        let family = if address.is_ipv4() {
            AddressFamily::INET
        } else {
            AddressFamily::INET6
        };
        let socket = self.loopback.get()?.as_ref()?.tcp_socket(family).ok()?;
        sockopt::set_socket_timeout(&socket, Timeout::Send, Some(LOOPBACK_WAIT)).ok()?;
        net::connect(&socket, &address).ok()?;
        Some(socket.into())
    }

    /// Answers `socket`. Its arguments are not in memory, so the kernel may safely go on with them.
    pub(super) fn socket(&self, request: &Request) -> Result<Answer> {
        let (family, kind, protocol) = (request.int(0), request.int(1) & 0xf, request.int(2));
        let flags = SocketFlags::from_bits_truncate(request.int(1) as u32 & !0xf);
        let is_tcp = match (family, kind, protocol) {
            (libc::AF_UNIX, libc::SOCK_STREAM | libc::SOCK_SEQPACKET, _) => {
                return Ok(Answer::Proceed);
            }
            (libc::AF_INET | libc::AF_INET6, libc::SOCK_STREAM, 0 | libc::IPPROTO_TCP) => true,
            (libc::AF_INET | libc::AF_INET6, libc::SOCK_DGRAM, 0 | libc::IPPROTO_UDP) => false,
            (libc::AF_NETLINK, libc::SOCK_RAW | libc::SOCK_DGRAM, libc::NETLINK_ROUTE) => false,
            _ => return Err(Errno::ACCESS),
        };
        match self.loopback() {
            Some(loopback) => {
                let socket = loopback.socket(
                    AddressFamily::from_raw(family as u16),
                    SocketType::from_raw(kind as u32),
                    flags,
                    None,
                )?;
                Ok(Answer::File(socket, flags.contains(SocketFlags::CLOEXEC)))
            }
            None if is_tcp => Ok(Answer::Proceed),
            None => Err(Errno::ACCESS),
        }
    }

    /// Answers `bind` where there is no private loopback. This only gives the reason early: `listen` is the guard.
    pub(super) fn bind(&self, rights: &Rights, request: &Request) -> Result<Answer> {
        let mut family = [0; size_of::<libc::sa_family_t>()];
        request.read(request.args[1], &mut family)?;
        if let Some((libc::AF_UNIX, _)) = split_family(&family) {
            return Ok(Answer::Proceed);
        }
        rights.record(Obstacle::Listening);
        Err(Errno::ACCESS)
    }

    pub(super) fn listen(&self, rights: &Rights, socket: &OwnedFd, backlog: i32) -> Result<()> {
        let is_private = match SocketAddrUnix::try_from(net::getsockname(socket)?) {
            // Landlock lets a named socket be made only in the temporary folder. Abstract names are the whole machine's.
            Ok(local) => local.path_bytes().is_some(),
            Err(_) => self.loopback().is_some(),
        };
        if !is_private {
            rights.record(Obstacle::Listening);
            return Err(Errno::ACCESS);
        }
        net::listen(socket, backlog)
    }

    /// Connects a socket to anything but a local name. This may wait.
    pub(super) fn connect(&self, rights: &Rights, socket: &OwnedFd, address: &[u8]) -> Result<()> {
        let family = sockopt::socket_domain(socket)?;
        let target = internet_address(address);
        if target == Some(PROXY) && sockopt::socket_type(socket)? == SocketType::STREAM {
            return self.connect_to_proxy(socket, family);
        }
        let result = match family != AddressFamily::UNIX && self.loopback().is_some() {
            true => raw::connect(socket.as_fd(), address),
            false => Err(Errno::ACCESS),
        };
        let has_failed = match result {
            // Polling leaves the error itself for the child to collect.
            Err(Errno::INPROGRESS) => {
                let mut events = [PollFd::new(socket, PollFlags::OUT)];
                poll(&mut events, Some(&REFUSAL_WAIT)).is_ok()
                    && events[0].revents().contains(PollFlags::ERR)
            }
            other => matches!(
                other,
                Err(Errno::ACCESS | Errno::NETUNREACH | Errno::CONNREFUSED)
            ),
        };
        if let Some(target) = target.filter(|_| has_failed) {
            rights.record(Obstacle::Address(target));
        }
        result
    }

    /// Listens for just this one connection, so that there is never a port by which others could use the proxy.
    fn connect_to_proxy(&self, socket: &OwnedFd, family: AddressFamily) -> Result<()> {
        let door = match self.loopback() {
            Some(loopback) => loopback.tcp_socket(AddressFamily::INET)?,
            None => net::socket_with(
                AddressFamily::INET,
                SocketType::STREAM,
                SocketFlags::CLOEXEC,
                None,
            )?,
        };
        net::bind(&door, &SocketAddr::from((Ipv4Addr::LOCALHOST, 0)))?;
        net::listen(&door, 8)?;
        sockopt::set_socket_timeout(&door, Timeout::Recv, Some(LOOPBACK_WAIT))?;
        let mut address = SocketAddr::try_from(net::getsockname(&door)?)?;
        if family == AddressFamily::INET6 {
            address.set_ip(Ipv4Addr::LOCALHOST.to_ipv6_mapped().into());
        }
        let result = net::connect(socket, &address);
        if matches!(result, Ok(()) | Err(Errno::INPROGRESS)) {
            let caller = SocketAddr::try_from(net::getsockname(socket)?)?;
            let (stream, peer) = TcpListener::from(door)
                .accept()
                .map_err(|_| Errno::CONNREFUSED)?;
            if (peer.ip(), peer.port()) != (caller.ip().to_canonical(), caller.port()) {
                return Err(Errno::CONNREFUSED);
            }
            self.proxy
                .try_send(stream)
                .map_err(|_| Errno::CONNREFUSED)?;
        }
        result
    }
}

fn split_family(address: &[u8]) -> Option<(i32, &[u8])> {
    let (family, rest) = address.split_first_chunk()?;
    Some((u16::from_ne_bytes(*family).into(), rest))
}

/// The path in a `sockaddr_un`. An abstract name has none.
pub fn local_name(address: &[u8]) -> Option<&Path> {
    let (libc::AF_UNIX, rest) = split_family(address)? else {
        return None;
    };
    rest.split(|byte| *byte == 0)
        .next()
        .filter(|name| !name.is_empty())
        .map(|name| OsStr::from_bytes(name).as_ref())
}

fn internet_address(address: &[u8]) -> Option<SocketAddr> {
    let (family, rest) = split_family(address)?;
    let (port, rest) = rest.split_first_chunk()?;
    let ip = match family {
        libc::AF_INET => IpAddr::from(*rest.first_chunk::<4>()?),
        libc::AF_INET6 => IpAddr::from(*rest.get(4..)?.first_chunk::<16>()?),
        _ => return None,
    };
    Some(SocketAddr::new(
        ip.to_canonical(),
        u16::from_be_bytes(*port),
    ))
}
