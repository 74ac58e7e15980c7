//! The generated bindings of `portcullis:host`.

wasmtime::component::bindgen!({
    path: "wit",
    world: "plugin",
    imports: {
        "portcullis:host/policy.request": async,
        "portcullis:host/policy.allowed": async,
        "portcullis:host/api.routes": async,
        "portcullis:host/exec": async,
        "portcullis:host/state": async,
    },
});

pub(crate) use self::portcullis::host::*;
