//! One exported function, seen as a tool.

use std::borrow::Cow;
use std::collections::BTreeMap;

use portcullis_policy::{ToolTags, printable};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use wasmtime::component::Val;

use super::names::{export_id, snake, spells};
use super::output::{self, Returns};
use super::shape::{Field, Shape};
use super::{ArgumentError, Output, arguments, schema, tags};
use crate::addon::Definition;

const COMMAND_DOCS: &str = "Runs the program, and returns what it printed.
- `args`: Its arguments, without the program's own name.
- `stdin`: Its standard input.";

/// An exported function that can be called with JSON.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Export {
    /// The tool's own name: snake_case, at most 31 characters, and unique in its component.
    pub name: String,
    /// The exported interface that holds the function, with its version.
    pub interface: Option<String>,
    /// The function's WIT name.
    pub function: String,
    /// Its doc comment, without the lines on parameters. This is the guest's text, unescaped.
    pub description: String,
    /// What the manifest says of it, with parameter names in snake_case.
    pub tags: ToolTags,
    /// Whether it is `wasi:cli/run`. Its [`arguments`](Self::arguments) are then `args`, an
    /// `option<list<string>>`, and `stdin`, an `option<string>`: for WASI, not for the function.
    pub command: bool,
    pub(super) params: Vec<Field>,
    param_docs: BTreeMap<String, String>,
    returns: Returns,
    /// Set for a native add-on's tool. `function` is then the program's name for it, and its
    /// [`arguments`](Self::arguments) are one string of JSON.
    #[serde(skip)]
    pub(crate) addon: Option<Box<Definition>>,
}

impl Export {
    pub(super) fn new(
        interface: Option<&str>,
        function: &str,
        params: Vec<Field>,
        result: Option<Shape>,
    ) -> Self {
        Self {
            name: String::new(),
            interface: interface.map(Into::into),
            function: function.into(),
            description: format!("Calls `{}`.", export_id(interface, function)),
            tags: tags::untagged(&params),
            command: false,
            params,
            param_docs: BTreeMap::new(),
            returns: Returns::new(result),
            addon: None,
        }
    }

    pub(crate) fn of_addon(
        name: String,
        function: &str,
        tags: ToolTags,
        definition: Definition,
    ) -> Self {
        Self {
            name,
            description: definition.description.clone(),
            tags,
            addon: Some(Box::new(definition)),
            ..Self::new(None, function, Vec::new(), None)
        }
    }

    pub(super) fn into_command(mut self) -> Result<Self, String> {
        if !self.params.is_empty() || self.returns != Returns::new(Some(Shape::result(None, None)))
        {
            return Err("its type is not the one that wasi:cli/run defines".into());
        }
        let optional = |shape| Shape::Option(Box::new(shape));
        self.params = vec![
            (
                "args".into(),
                optional(Shape::List(Box::new(Shape::String))),
            ),
            ("stdin".into(), optional(Shape::String)),
        ];
        self.tags = tags::untagged(&self.params);
        self.command = true;
        self.document(COMMAND_DOCS);
        Ok(self)
    }

    /// Splits a doc comment into the tool's description and those of its parameters.
    pub(super) fn document(&mut self, docs: &str) {
        let mut description = Vec::new();
        let mut param_docs = BTreeMap::<_, String>::new();
        let mut open = None;
        for line in docs.lines() {
            let text = line.trim();
            let item = text
                .strip_prefix("- `")
                .and_then(|rest| rest.split_once("`:"));
            if let Some((name, text)) = item
                && let Some((_, (name, _))) = self.param(name)
            {
                let entry = param_docs.entry(snake(name)).or_default();
                *entry = text.trim().into();
                open = Some(entry);
            } else if let Some(entry) = &mut open
                && !text.is_empty()
                && !text.starts_with("- ")
            {
                entry.push(' ');
                entry.push_str(text);
            } else {
                open = None;
                description.push(line);
            }
        }
        self.param_docs = param_docs;
        match description.join("\n").trim() {
            "" => {}
            text => self.description = text.into(),
        }
    }

    /// A parameter and its position, by either spelling.
    pub(super) fn param(&self, name: &str) -> Option<(usize, &Field)> {
        self.params
            .iter()
            .enumerate()
            .find(|(_, (wit, _))| spells(name, wit))
    }

    /// The JSON Schema of its arguments: a plain object, with everything written in place.
    pub fn input_schema(&self) -> Map<String, Value> {
        match &self.addon {
            Some(tool) => tool.input_schema.clone(),
            None => schema::input(&self.params, &self.param_docs),
        }
    }

    /// The JSON Schema of [`Output::structured`], for a tool that gives one.
    pub fn output_schema(&self) -> Option<Map<String, Value>> {
        match &self.addon {
            Some(tool) => tool.output_schema.clone(),
            None => self.returns.structured().map(schema::output),
        }
    }

    /// Checks the arguments, and puts them in the function's order.
    pub fn arguments(&self, args: Map<String, Value>) -> Result<Vec<Val>, ArgumentError> {
        let Some(tool) = &self.addon else {
            return arguments::read(&self.params, args);
        };
        let args = tool.arguments(&self.tags, args);
        let args = args.map_err(|why| ArgumentError::new(printable(&why).into_owned()))?;
        Ok(vec![Val::String(Value::Object(args).to_string())])
    }

    /// One of the values from [`arguments`](Self::arguments) as text, or `None` if it was left out.
    ///
    /// Rules must be matched against this. The caller's JSON has several spellings of one call.
    pub fn argument_text<'a>(&self, name: &str, values: &'a [Val]) -> Option<Cow<'a, str>> {
        if let (Some(_), [Val::String(json)]) = (&self.addon, values) {
            return Definition::argument_text(json, name).map(Cow::Owned);
        }
        let (index, (_, shape)) = self.param(name)?;
        let (shape, value) = match (shape, values.get(index)?) {
            (Shape::Option(shape), Val::Option(value)) => (&**shape, value.as_deref()?),
            plain => plain,
        };
        Some(match value {
            Val::String(text) => Cow::Borrowed(text),
            other => Cow::Owned(output::text(shape, other.clone())),
        })
    }

    /// A command's arguments and standard input, from the values of [`arguments`](Self::arguments).
    pub fn command_line<'a>(&self, values: &'a [Val]) -> Option<(Vec<&'a str>, Option<&'a str>)> {
        let ([Val::Option(args), Val::Option(stdin)], true) = (values, self.command) else {
            return None;
        };
        let text = |value: &'a Val| {
            if let Val::String(text) = value {
                Some(text.as_str())
            } else {
                None
            }
        };
        let args = match args.as_deref() {
            Some(Val::List(args)) => args.iter().filter_map(text).collect(),
            _ => Vec::new(),
        };
        Some((args, stdin.as_deref().and_then(text)))
    }

    /// Whether the function returns a value, so that a call needs a slot for one.
    pub fn has_result(&self) -> bool {
        self.returns.has_result()
    }

    /// What the function's result means. An `Err` is the text of its WIT error case.
    pub fn returned(&self, result: Option<Val>) -> Result<Output, String> {
        self.returns.output(result)
    }
}
