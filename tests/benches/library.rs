//! A call through the library beside the same call on bare, tuned wasmtime, and how soon an answer arrives.
//!
//! `cargo bench --bench library`

use std::path::Path;
use std::time::{Duration, Instant};

use portcullis::admin::{Approvals, Presence};
use portcullis::{Answer, Home, Host};
use serde_json::json;
use wasmtime::component::{Component, Linker, ResourceTable};
use wasmtime::{Config, Enabled, Engine, PoolingAllocationConfig, Store};
use wasmtime_wasi::{WasiCtx, WasiCtxView, WasiView};

const ECHO: &[u8] = include_bytes!("../guests/built/echo.wasm");

async fn median(rounds: usize, mut work: impl AsyncFnMut()) -> Duration {
    let mut times = Vec::new();
    for _ in 0..rounds {
        let start = Instant::now();
        work().await;
        times.push(start.elapsed());
    }
    times.sort();
    times[rounds / 2]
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
async fn bare_echo(text: &str) -> wasmtime::Result<Duration> {
    let mut pool = PoolingAllocationConfig::new();
    pool.linear_memory_keep_resident(4 << 20)
        .table_keep_resident(64 << 10)
        .pagemap_scan(Enabled::Auto);
    let engine = Engine::new(Config::new().allocation_strategy(pool))?;
    let component = Component::new(&engine, ECHO)?;
    let mut linker = Linker::new(&engine);
    wasmtime_wasi::p2::add_to_linker_sync(&mut linker)?;
    let pre = linker.instantiate_pre(&component)?;
    let interface = component
        .component_type()
        .exports(&engine)
        .next()
        .and_then(|(name, _)| component.get_export_index(None, name));
    let echo = component
        .get_export_index(interface.as_ref(), "echo")
        .unwrap();
    Ok(median(20_000, async || {
        let mut store = Store::new(
            &engine,
            Bare(WasiCtx::builder().build(), ResourceTable::new()),
        );
        let function = pre
            .instantiate(&mut store)
            .unwrap()
            .get_typed_func::<(&str,), (String,)>(&mut store, echo)
            .unwrap();
        assert_eq!(function.call(&mut store, (text,)).unwrap().0, text);
    })
    .await)
}

/// From an answer by another connection to the database, to the end of the call that waited for it.
async fn answer_delay(
    host: &Host,
    home: &Home,
    project: &Path,
) -> portcullis::Result<Vec<Duration>> {
    let (_app, approvals, mut delays) = (
        Presence::app(home)?,
        Approvals::new(home.clone()),
        Vec::new(),
    );
    for round in 0..50 {
        std::fs::write(project.join("old"), "").unwrap();
        let answer = async {
            loop {
                tokio::time::sleep(Duration::from_millis(5 + round % 20)).await;
                if let Some(question) = approvals.pending()?.pop() {
                    let start = Instant::now();
                    return approvals.answer(&question.id, Answer::Once).map(|_| start);
                }
            }
        };
        let (_, answered) =
            tokio::try_join!(host.call("files_delete", json!({"path": "old"})), answer)?;
        delays.push(answered.elapsed());
    }
    delays.sort();
    Ok(delays)
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> wasmtime::Result<()> {
    let top = tempfile::tempdir()?;
    let (home, project) = (
        Home::at(top.path().join("home"))?,
        top.path().join("project"),
    );
    std::fs::create_dir_all(home.path())?;
    std::fs::create_dir(&project)?;
    std::fs::write(
        home.settings(),
        "rules: {deny: ['fs(./secrets)']}\nextensions: {echo: {needs: [fs]}}",
    )?;
    std::fs::write(project.join("4k"), "x".repeat(4096))?;
    let host = Host::builder()
        .home(home.clone())
        .project(&project)
        .built_in_plugins()
        .plugin("echo", ECHO)
        .build()?;
    let call = async |tool, arguments: serde_json::Value| {
        median(20_000, async || {
            drop(host.call(tool, arguments.clone()).await.unwrap())
        })
        .await
    };

    let text = "x".repeat(64);
    let (bare, ours) = (
        bare_echo(&text).await?,
        call("echo_echo", json!({"text": text})).await,
    );
    println!("echo, bare wasmtime        {bare:.1?}");
    println!(
        "echo, library              {ours:.1?}  ({:.2} times bare)",
        ours.div_duration_f64(bare)
    );
    println!(
        "read 4 KiB, small guest    {:.1?}",
        call("echo_read", json!({"path": project.join("4k")})).await
    );
    println!(
        "read 4 KiB, files_read     {:.1?}",
        call("files_read", json!({"path": "4k"})).await
    );
    let delays = answer_delay(&host, &home, &project).await?;
    println!(
        "answer to result           {:.1?}, at most {:.1?}",
        delays[delays.len() / 2],
        delays[delays.len() - 1]
    );
    Ok(())
}
