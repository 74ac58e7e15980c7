//! Random values of random types go out as JSON, come back, and pass through a running guest.

use serde_json::{Value, json};
use wasmtime::component::{Component, Linker, Type, Val};
use wasmtime::{Engine, Store};

use super::guest::{cached, component, fits, object};

/// Xorshift, so that every run tries the same cases.
struct Random(u64);

impl Random {
    fn bits(&mut self) -> u64 {
        self.0 ^= self.0 << 13;
        self.0 ^= self.0 >> 7;
        self.0 ^= self.0 << 17;
        self.0
    }

    fn below(&mut self, limit: usize) -> usize {
        (self.bits() >> 8) as usize % limit
    }

    fn pick<T>(&mut self, among: impl IntoIterator<Item = T>) -> T {
        let mut among: Vec<T> = among.into_iter().collect();
        among.swap_remove(self.below(among.len()))
    }

    /// Adds a type's definition to `types`, and returns its name.
    fn wit_type(&mut self, depth: usize, types: &mut Vec<String>) -> String {
        if depth == 0 || self.below(5) == 0 {
            let leaves = "bool u8 u16 u32 u64 s8 s16 s32 s64 f32 f64 char string list<u8> result colour perms";
            return self.pick(leaves.split(' ')).into();
        }
        let (a, b) = (
            self.wit_type(depth - 1, types),
            self.wit_type(depth - 1, types),
        );
        let name = format!("t{}", types.len());
        types.push(self.pick([
            format!("type {name} = list<{a}>;"),
            format!("type {name} = option<{a}>;"),
            format!("type {name} = option<option<{a}>>;"),
            format!("type {name} = tuple<{a}, {b}>;"),
            format!("type {name} = result<{a}, {b}>;"),
            format!("record {name} {{ first-ONE: {a}, some: {b} }}"),
            format!("variant {name} {{ null, the-one({a}), some({b}) }}"),
        ]));
        name
    }

    fn payload(&mut self, ty: Option<Type>) -> Option<Box<Val>> {
        ty.map(|ty| Box::new(self.value(&ty)))
    }

    fn value(&mut self, ty: &Type) -> Val {
        let random = self.bits();
        let bits = self.pick([random, random, random >> 40, 0, u64::MAX, 1 << 63, 1 << 53]);
        let heads = self.below(3) > 0;
        let special = self.pick([f64::NAN, f64::INFINITY, f64::NEG_INFINITY, -0.0]);
        match ty {
            Type::Bool => Val::Bool(heads),
            Type::U8 => Val::U8(bits as u8),
            Type::U16 => Val::U16(bits as u16),
            Type::U32 => Val::U32(bits as u32),
            Type::U64 => Val::U64(bits),
            Type::S8 => Val::S8(bits as i8),
            Type::S16 => Val::S16(bits as i16),
            Type::S32 => Val::S32(bits as i32),
            Type::S64 => Val::S64(bits as i64),
            Type::Float32 => Val::Float32(if heads {
                f32::from_bits(bits as u32)
            } else {
                special as f32
            }),
            Type::Float64 => Val::Float64(if heads { f64::from_bits(bits) } else { special }),
            Type::Char => Val::Char(self.pick("1\"\0é🦀".chars())),
            Type::String => Val::String(self.pick(["", "null", "\"a\"", "{}", "7", "é\n"]).into()),
            Type::List(list) => {
                Val::List((0..self.below(4)).map(|_| self.value(&list.ty())).collect())
            }
            Type::Tuple(tuple) => Val::Tuple(tuple.types().map(|ty| self.value(&ty)).collect()),
            Type::Record(record) => Val::Record(
                record
                    .fields()
                    .map(|field| (field.name.into(), self.value(&field.ty)))
                    .collect(),
            ),
            Type::Variant(variant) => {
                let case = self.pick(variant.cases());
                Val::Variant(case.name.into(), self.payload(case.ty))
            }
            Type::Enum(cases) => Val::Enum(self.pick(cases.names()).into()),
            Type::Flags(flags) => Val::Flags(
                flags
                    .names()
                    .filter(|_| self.below(2) == 0)
                    .map(Into::into)
                    .collect(),
            ),
            Type::Option(option) => Val::Option(self.payload(heads.then(|| option.ty()))),
            Type::Result(result) if heads => Val::Result(Ok(self.payload(result.ok()))),
            Type::Result(result) => Val::Result(Err(self.payload(result.err()))),
            other => panic!("{other:?} is never generated"),
        }
    }
}

#[test]
fn every_value_survives_json_and_a_guest() {
    let mut random = Random(0x9e37_79b9_7f4a_7c15);
    let mut types =
        vec!["enum colour { null, dark-red } flags perms { can-read, can-write }".to_owned()];
    let mut exports = String::new();
    for index in 0..80 {
        let ty = random.wit_type(index % 4, &mut types);
        // The padding makes both directions go through memory, where the guest echoes.
        let padding = ["u8"; 17].join(", ");
        exports += &format!(
            "record r{index} {{ value: {ty}, padding: option<tuple<{padding}>> }}
             export echo{index}: func(x: r{index}) -> r{index};"
        );
    }
    let wasm = component(&format!("world w {{ {} {exports} }}", types.join("\n")));
    let engine = Engine::default();
    let mut store = Store::new(&engine, ());
    let compiled = Component::new(&engine, &wasm).unwrap();
    let instance = Linker::new(&engine)
        .instantiate(&mut store, &compiled)
        .unwrap();

    let tools = cached(&wasm).tools;
    assert_eq!(tools.len(), 80);
    for tool in tools {
        let function = instance
            .get_func(&mut store, tool.function.as_str())
            .unwrap();
        let ty = function.ty(&store).results().next().unwrap();
        let schema = Value::from(tool.output_schema().unwrap());
        for _ in 0..25 {
            let value = random.value(&ty);
            let written = tool
                .returned(Some(value.clone()))
                .unwrap()
                .structured
                .unwrap();
            assert!(fits(&schema, &written), "{written} does not fit {schema}");
            let reparsed: Value = serde_json::from_str(&written.to_string()).unwrap();
            for given in [reparsed, written.to_string().into()] {
                let args = tool.arguments(object(json!({"x": given}))).unwrap();
                let mut results = [Val::Bool(false)];
                function.call(&mut store, &args, &mut results).unwrap();
                assert_eq!(results[0], value, "through {written}");
            }
        }
    }
}
