//! Calls through the library, which is always this checkout's.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use portcullis::admin::{Approvals, Presence};
use portcullis::{Answer, Home, Host};
use serde_json::{Value, json};
use tokio::runtime::{Builder, Runtime};
use wasmtime::component::{Component, Linker, ResourceTable};
use wasmtime::{Config, Enabled, Engine, PoolingAllocationConfig, Store};
use wasmtime_wasi::{WasiCtx, WasiCtxView, WasiView};

use crate::Bench;
use crate::contender::{ECHO, ECHO_MAY_READ, text};
use crate::site::Site;
use crate::table::{A_TENTH, Goal, Row};
use crate::timing::{Side, each, interleave, timed};

struct Embedded {
    host: Host,
    runtime: Runtime,
    site: Site,
}

impl Embedded {
    fn new(bench: &Bench) -> Result<Self> {
        let (site, runtime) = (
            Site::new(&bench.program)?,
            Builder::new_current_thread().enable_all().build()?,
        );
        site.settings(ECHO_MAY_READ)?;
        let host = Host::builder()
            .home(Home::at(site.state())?)
            .project(&site.project);
        let host =
            runtime.block_on(async { host.built_in_plugins().plugin("echo", ECHO).build() })?;
        Ok(Self {
            host,
            runtime,
            site,
        })
    }

    fn calling(&self, tool: &'static str, arguments: Value, expected: String) -> Result<Side<'_>> {
        Ok(Box::new(move |count| {
            self.runtime.block_on(async {
                let mut times = Vec::with_capacity(count);
                for arguments in vec![arguments.clone(); count] {
                    let start = Instant::now();
                    let reply = self.host.call(tool, arguments).await?;
                    times.push(start.elapsed());
                    ensure!(reply.to_string() == expected, "a wrong reply: {reply}");
                }
                Ok(times)
            })
        }))
    }
}

pub fn echo(bench: &Bench) -> Result<Vec<Row>> {
    let ours = Embedded::new(bench)?;
    let file = json!({"path": ours.site.write("4k.txt", text(4096))?});
    let sides = [
        ours.calling("echo_echo", json!({"text": text(64)}), text(64)),
        bench
            .peers
            .extism()
            .map(|extism| echoing(move |text| extism.echo(text))),
        bare_wasmtime(),
        ours.calling("echo_read", file.clone(), text(4096)),
        ours.calling("files_read", file, text(4096)),
    ];
    let [echo, extism, bare, read, files_read] =
        interleave(bench.rounds(40, 500), sides).map(|times| times.median());
    let work = "Library echo, fresh instance";
    Ok(vec![
        Row::new(work, "Extism", [echo.clone(), extism], A_TENTH),
        Row::new(work, "bare wasmtime", [echo.clone(), bare], Goal::None),
        Row::new(
            "Library read of 4 KiB",
            "library echo",
            [read, echo.clone()],
            Goal::None,
        ),
        Row::new(
            "Library `files_read` of 4 KiB",
            "library echo",
            [files_read, echo],
            Goal::None,
        ),
    ])
}

fn echoing<'a>(echo: impl Fn(&str) -> Result<String> + 'a) -> Side<'a> {
    let sent = text(64);
    each(move || {
        let (time, got) = timed(|| echo(&sent))?;
        ensure!(got == sent, "a wrong reply: {got}");
        Ok(time)
    })
}

struct Bare(WasiCtx, ResourceTable);

impl WasiView for Bare {
    fn ctx(&mut self) -> WasiCtxView<'_> {
        WasiCtxView {
            ctx: &mut self.0,
            table: &mut self.1,
        }
    }
}

/// No policy, no limits, no audit and no fiber: a typed, synchronous call on a pooled instance.
fn bare_wasmtime() -> Result<Side<'static>> {
    let mut pool = PoolingAllocationConfig::new();
    pool.linear_memory_keep_resident(4 << 20)
        .table_keep_resident(64 << 10)
        .pagemap_scan(Enabled::Auto);
    let engine = Engine::new(Config::new().allocation_strategy(pool))?;
    let component = Component::new(&engine, ECHO)?;
    let mut linker = Linker::new(&engine);
    wasmtime_wasi::p2::add_to_linker_sync(&mut linker)?;
    let pre = linker.instantiate_pre(&component)?;
    let interface = component.get_export_index(None, "test:echo/tools");
    let echo = component
        .get_export_index(interface.as_ref(), "echo")
        .context("the guest has no echo")?;
    Ok(echoing(move |text| {
        let mut store = Store::new(
            &engine,
            Bare(WasiCtx::builder().build(), ResourceTable::new()),
        );
        let function = pre
            .instantiate(&mut store)?
            .get_typed_func::<(&str,), (String,)>(&mut store, echo)?;
        Ok(function.call(&mut store, (text,))?.0)
    }))
}

/// From an answer by another connection to the database, to the end of the call that waited for it.
pub fn answer(bench: &Bench) -> Result<Vec<Row>> {
    let ours = Embedded::new(bench)?;
    let home = Home::at(ours.site.state())?;
    let (_app, approvals, mut round) = (Presence::app(&home)?, Approvals::new(home), 0);
    let delays = each(|| {
        let file = ours.site.write("old", "")?;
        round += 1;
        let answer = async {
            loop {
                // Varied, so that answers do not fall into step with the call's polling.
                tokio::time::sleep(Duration::from_millis(5 + round % 20)).await;
                if let Some(question) = approvals.pending()?.pop() {
                    let start = Instant::now();
                    return approvals.answer(&question.id, Answer::Once).map(|_| start);
                }
            }
        };
        let call = ours.host.call("files_delete", json!({"path": "old"}));
        let (_, answered) = ours
            .runtime
            .block_on(async { tokio::try_join!(call, answer) })?;
        let delay = answered.elapsed();
        ensure!(!file.exists(), "the file was not deleted");
        Ok(delay)
    });
    let [delays] = interleave(bench.rounds(50, 1), [Ok(delays)]);
    let work = "From an answer to the call's result, p99";
    Ok(vec![Row::new(
        work,
        "its median",
        [delays.p99(), delays.median()],
        Goal::None,
    )])
}
