//! Everything that a guest can import.

use wasmtime::Engine;
use wasmtime::component::{HasData, HasSelf, Linker, ResourceTable};
use wasmtime_wasi::cli::{WasiCli, WasiCliView};
use wasmtime_wasi::clocks::{WasiClocks, WasiClocksView};
use wasmtime_wasi::p2::bindings::{cli, clocks, io, random, sockets};
use wasmtime_wasi::random::{WasiRandom, WasiRandomView};
use wasmtime_wasi::sockets::{WasiSockets, WasiSocketsCtxView, WasiSocketsView};

use super::{Guest, host_interface};
use crate::{Error, ErrorKind};

struct Io;

impl HasData for Io {
    type Data<'a> = &'a mut ResourceTable;
}

pub(super) fn linker(engine: &Engine) -> wasmtime::Result<Linker<Guest>> {
    let mut linker = Linker::<Guest>::new(engine);
    let l = &mut linker;
    io::error::add_to_linker::<_, Io>(l, |guest| &mut guest.table)?;
    io::poll::add_to_linker::<_, Io>(l, |guest| &mut guest.table)?;
    io::streams::add_to_linker::<_, Io>(l, |guest| &mut guest.table)?;
    clocks::wall_clock::add_to_linker::<_, WasiClocks>(l, Guest::clocks)?;
    clocks::monotonic_clock::add_to_linker::<_, WasiClocks>(l, Guest::clocks)?;
    random::random::add_to_linker::<_, WasiRandom>(l, Guest::random)?;
    random::insecure::add_to_linker::<_, WasiRandom>(l, Guest::random)?;
    random::insecure_seed::add_to_linker::<_, WasiRandom>(l, Guest::random)?;
    cli::environment::add_to_linker::<_, HasSelf<_>>(l, |guest| guest)?;
    cli::exit::add_to_linker::<_, WasiCli>(l, Guest::cli)?;
    cli::stdin::add_to_linker::<_, WasiCli>(l, Guest::cli)?;
    cli::stdout::add_to_linker::<_, WasiCli>(l, Guest::cli)?;
    cli::stderr::add_to_linker::<_, WasiCli>(l, Guest::cli)?;
    cli::terminal_input::add_to_linker::<_, WasiCli>(l, Guest::cli)?;
    cli::terminal_output::add_to_linker::<_, WasiCli>(l, Guest::cli)?;
    cli::terminal_stdin::add_to_linker::<_, WasiCli>(l, Guest::cli)?;
    cli::terminal_stdout::add_to_linker::<_, WasiCli>(l, Guest::cli)?;
    cli::terminal_stderr::add_to_linker::<_, WasiCli>(l, Guest::cli)?;

    // Language runtimes import sockets whether or not they use them, so these link, and fail when used.
    sockets::network::add_to_linker::<_, WasiSockets>(l, &Default::default(), Guest::sockets)?;
    sockets::instance_network::add_to_linker::<_, WasiSockets>(l, Guest::sockets)?;
    sockets::tcp::add_to_linker::<_, WasiSockets>(l, Guest::sockets)?;
    sockets::udp::add_to_linker::<_, WasiSockets>(l, Guest::sockets)?;
    sockets::tcp_create_socket::add_to_linker::<_, WasiSockets>(l, closed_sockets)?;
    sockets::udp_create_socket::add_to_linker::<_, WasiSockets>(l, closed_sockets)?;
    sockets::ip_name_lookup::add_to_linker::<_, WasiSockets>(l, closed_sockets)?;

    crate::fs::link(l)?;
    crate::net::link(l)?;
    crate::exec::link(l)?;
    host_interface::link(l)?;
    Ok(linker)
}

fn closed_sockets(guest: &mut Guest) -> WasiSocketsCtxView<'_> {
    let message = "Blocked: raw sockets and name look-ups are closed to every plugin. A plugin reaches the network through wasi:http";
    guest.call.refuse(Error::new(ErrorKind::Denied, message));
    guest.sockets()
}
