//! Builds components from WIT, and checks JSON against the schemas that they give.

use serde_json::{Map, Value};
use wasm_encoder::{
    CodeSection, ConstExpr, ExportKind, ExportSection, Function, FunctionSection, GlobalSection,
    GlobalType, MemorySection, MemoryType, Module, TypeSection, ValType,
};
use wit_parser::abi::{AbiVariant, WasmType};
use wit_parser::{Resolve, WorldItem};

use crate::component::{Description, Export, describe};

pub const HOST_WIT: &str = include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/../../wit/host.wit"));

/// A component for the only world of the package `test:pkg@1.0.0`, whose body is `wit`.
///
/// A function that takes and returns its values through memory returns its first argument.
/// The others trap.
pub fn component(wit: &str) -> Vec<u8> {
    let mut resolve = Resolve::default();
    resolve.push_str("host.wit", HOST_WIT).unwrap();
    let package = resolve
        .push_str("test.wit", &format!("package test:pkg@1.0.0;\n{wit}"))
        .unwrap();
    let world = resolve.select_world(&[package], None).unwrap();

    let mut allocate = Function::new([]);
    let mut body = allocate.instructions();
    body.global_get(0).global_get(0).local_get(3).i32_add();
    body.i32_const(7)
        .i32_add()
        .i32_const(-8)
        .i32_and()
        .global_set(0)
        .end();
    let mut functions = vec![(
        "cabi_realloc".to_owned(),
        vec![ValType::I32; 4],
        vec![ValType::I32],
        allocate,
    )];
    for (key, item) in &resolve.worlds[world].exports {
        let (prefix, exported) = match item {
            WorldItem::Function(function) => (String::new(), vec![function]),
            WorldItem::Interface { id, .. } => (
                format!("{}#", resolve.name_world_key(key)),
                resolve.interfaces[*id].functions.values().collect(),
            ),
            WorldItem::Type { .. } => continue,
        };
        for function in exported {
            let signature = resolve.wasm_signature(AbiVariant::GuestExport, function);
            let mut body = Function::new([]);
            if signature.indirect_params && signature.retptr {
                body.instructions().local_get(0).end();
            } else {
                body.instructions().unreachable().end();
            }
            let name = format!("{prefix}{}", function.name);
            functions.push((
                name,
                core(&signature.params),
                core(&signature.results),
                body,
            ));
        }
    }
    let mut module = module(functions);
    let utf8 = wit_component::StringEncoding::UTF8;
    wit_component::embed_component_metadata(&mut module, &resolve, world, utf8).unwrap();
    crate::component::adapt(&module).unwrap().into_owned()
}

fn core(types: &[WasmType]) -> Vec<ValType> {
    let core = |ty: &WasmType| match ty {
        WasmType::I32 | WasmType::Pointer | WasmType::Length => ValType::I32,
        WasmType::I64 | WasmType::PointerOrI64 => ValType::I64,
        WasmType::F32 => ValType::F32,
        WasmType::F64 => ValType::F64,
    };
    types.iter().map(core).collect()
}

/// A core module that exports its memory and these functions.
pub fn module(functions: Vec<(String, Vec<ValType>, Vec<ValType>, Function)>) -> Vec<u8> {
    let (mut types, mut declared) = (TypeSection::new(), FunctionSection::new());
    let (mut exports, mut code) = (ExportSection::new(), CodeSection::new());
    for (index, (name, params, results, body)) in (0..).zip(functions) {
        types.ty().function(params, results);
        declared.function(index);
        exports.export(&name, ExportKind::Func, index);
        code.function(&body);
    }
    exports.export("memory", ExportKind::Memory, 0);
    let (mut memories, mut globals) = (MemorySection::new(), GlobalSection::new());
    memories.memory(MemoryType {
        minimum: 32,
        maximum: None,
        memory64: false,
        shared: false,
        page_size_log2: None,
    });
    let next_free = GlobalType {
        val_type: ValType::I32,
        mutable: true,
        shared: false,
    };
    globals.global(next_free, &ConstExpr::i32_const(8));
    let mut module = Module::new();
    module.section(&types).section(&declared).section(&memories);
    module.section(&globals).section(&exports).section(&code);
    module.finish()
}

/// Described and passed through JSON, as the cache does.
pub fn cached(wasm: &[u8]) -> Description {
    serde_json::from_str(&serde_json::to_string(&describe(wasm).unwrap()).unwrap()).unwrap()
}

pub fn described(wit: &str) -> Description {
    cached(&component(wit))
}

/// The one tool of an interface whose body is `wit`.
pub fn tool(wit: &str) -> Export {
    described(&format!(
        "interface tools {{ {wit} }} world w {{ export tools; }}"
    ))
    .tools
    .remove(0)
}

pub fn object(value: Value) -> Map<String, Value> {
    serde_json::from_value(value).unwrap()
}

/// Validates by the keywords that our schemas may use, and fails on any other, such as `$ref`.
pub fn fits(schema: &Value, value: &Value) -> bool {
    let all = |rule: &Value| rule.as_array().unwrap().clone();
    let size = || match value {
        Value::String(text) => text.chars().count() as f64,
        Value::Array(items) => items.len() as f64,
        Value::Object(keys) => keys.len() as f64,
        number => number.as_f64().unwrap_or(f64::NAN),
    };
    let items = || value.as_array().into_iter().flatten();
    let keys = || value.as_object().into_iter().flatten();
    schema
        .as_object()
        .unwrap()
        .iter()
        .all(|(keyword, rule)| match keyword.as_str() {
            "type" => match rule.as_str().unwrap() {
                "integer" => value.is_i64() || value.is_u64(),
                "number" => value.is_number(),
                "string" => value.is_string(),
                "boolean" => value.is_boolean(),
                "array" => value.is_array(),
                "object" => value.is_object(),
                "null" => value.is_null(),
                other => panic!("unexpected type {other}"),
            },
            "anyOf" => all(rule).iter().any(|schema| fits(schema, value)),
            "enum" => all(rule).contains(value),
            "minimum" | "minLength" | "minItems" | "minProperties" => {
                size() >= rule.as_f64().unwrap()
            }
            "maximum" | "maxLength" | "maxItems" | "maxProperties" => {
                size() <= rule.as_f64().unwrap()
            }
            "pattern" => value.as_str().unwrap().parse::<i128>().is_ok(),
            "items" => items().all(|item| fits(rule, item)),
            "prefixItems" => all(rule)
                .iter()
                .zip(items())
                .all(|(schema, item)| fits(schema, item)),
            "uniqueItems" => {
                items().all(|item| items().filter(|other| *other == item).count() == 1)
            }
            "properties" => {
                keys().all(|(key, item)| rule.get(key).is_none_or(|schema| fits(schema, item)))
            }
            "additionalProperties" => {
                keys().all(|(key, _)| schema["properties"].get(key).is_some())
            }
            "required" => all(rule)
                .iter()
                .all(|key| value.get(key.as_str().unwrap()).is_some()),
            "description" | "contentEncoding" => true,
            other => panic!("unexpected keyword {other}"),
        })
}
