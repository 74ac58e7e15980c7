//! The engine's settings: the wasm features that plugins need and no others, and the pool that makes instances cheap.

use portcullis_policy::Limits;
use rustix::process::{Resource, getrlimit};
use wasmtime::{Config, Enabled, Engine, PoolingAllocationConfig, WasmFeatures};

/// Per component. Python's, the largest that we know, has one memory, and tables of under 20,000 entries.
pub(super) const MAX_MEMORIES: u32 = 4;
pub(super) const MAX_TABLES: u32 = 16;
pub(super) const MAX_TABLE_ENTRIES: usize = 200_000;
const MAX_CORE_INSTANCES: u32 = 256;

/// Up to this much of a finished instance's memory is wiped in place, which is faster than handing it back.
const KEEP_RESIDENT: usize = 4 << 20;

/// Where address space is capped, fewer calls run at once, so that the rest wait instead of finding no memory.
pub(crate) fn calls_that_fit() -> u32 {
    let cap = getrlimit(Resource::As).current.unwrap_or(u64::MAX);
    // One that waits for an answer must not hold up all the others.
    let calls = (cap / Limits::default().memory).max(2);
    calls.try_into().unwrap_or(u32::MAX)
}

pub(super) fn start(concurrency: u32) -> wasmtime::Result<Engine> {
    // The pool reserves 4 GiB of address space for each memory. Where that is capped, memories are made on demand,
    // and every access is bounds-checked instead.
    Engine::new(config().allocation_strategy(pool(concurrency))).or_else(|_| {
        Engine::new(
            config()
                .memory_reservation(0)
                .memory_reservation_for_growth(16 << 20)
                .memory_guard_size(64 << 10),
        )
    })
}

fn config() -> Config {
    let mut config = Config::new();
    config.epoch_interruption(true);
    config.wasm_features(
        WasmFeatures::MEMORY64 | WasmFeatures::RELAXED_SIMD | WasmFeatures::FUNCTION_REFERENCES,
        false,
    );
    // A trap's message is for the caller, who has no use for frames, and these tables slow every load.
    config
        .wasm_backtrace_max_frames(None)
        .generate_address_map(false)
        .native_unwind_info(false);
    config
}

fn pool(concurrency: u32) -> PoolingAllocationConfig {
    let has_pagemap = PoolingAllocationConfig::is_pagemap_scan_available();
    let mut pool = PoolingAllocationConfig::new();
    pool.total_component_instances(concurrency)
        .total_stacks(concurrency)
        .total_core_instances(concurrency * MAX_CORE_INSTANCES)
        .total_memories(concurrency * MAX_MEMORIES)
        .total_tables(concurrency * MAX_TABLES)
        .max_core_instances_per_component(MAX_CORE_INSTANCES)
        .max_memories_per_component(MAX_MEMORIES)
        .max_memories_per_module(MAX_MEMORIES)
        .max_tables_per_component(MAX_TABLES)
        .max_tables_per_module(MAX_TABLES)
        .table_elements(MAX_TABLE_ENTRIES)
        .max_unused_warm_slots(8)
        .pagemap_scan(Enabled::Auto)
        // Without the kernel's list of dirty pages, all of what is kept has to be wiped.
        .linear_memory_keep_resident(if has_pagemap {
            KEEP_RESIDENT
        } else {
            128 << 10
        })
        .table_keep_resident(64 << 10);
    pool
}
