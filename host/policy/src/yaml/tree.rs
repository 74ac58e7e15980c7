//! Builds a document's tree, within limits that a hostile file cannot pass.

use std::collections::HashMap;
use std::ops::Range;
use std::rc::Rc;

use super::Fault;
use super::events::{Event, Events, Token};
use crate::message::shortened;

const MAX_DEPTH: usize = 64;
/// What aliases may add to a file, counting each value as its length and `NODE_WEIGHT` more.
const MAX_REPEATED: usize = 16 << 20;
const NODE_WEIGHT: usize = 32;
/// The parser compares each of these directives with all the others.
const MAX_TAG_DIRECTIVES: usize = 64;

pub(crate) enum Value {
    Scalar { text: String, plain: bool },
    List(Vec<Node>),
    Map(Vec<(Node, Node)>),
}

#[derive(Clone)]
pub(crate) struct Node {
    pub value: Rc<Value>,
    pub span: Range<usize>,
    pub line: usize,
    /// Written in brackets or braces.
    pub flow: bool,
    /// Written as `*name`, so its children's spans lie elsewhere.
    pub alias: bool,
    weight: usize,
    height: usize,
}

impl Node {
    pub fn text(&self) -> Option<&str> {
        match &*self.value {
            Value::Scalar { text, .. } => Some(text),
            _ => None,
        }
    }

    pub fn is_null(&self) -> bool {
        matches!(&*self.value, Value::Scalar { text, plain: true }
            if matches!(text.as_str(), "" | "~" | "null" | "Null" | "NULL"))
    }

    pub fn items(&self) -> &[Node] {
        match &*self.value {
            Value::List(items) => items,
            _ => &[],
        }
    }

    pub fn entries(&self) -> &[(Node, Node)] {
        match &*self.value {
            Value::Map(entries) => entries,
            _ => &[],
        }
    }

    pub fn entry(&self, key: &str) -> Option<&(Node, Node)> {
        self.entries()
            .iter()
            .find(|(name, _)| name.text() == Some(key))
    }

    pub fn get(&self, key: &str) -> Option<&Node> {
        self.entry(key).map(|(_, value)| value)
    }

    fn scalar(text: String, plain: bool, span: Range<usize>, line: usize) -> Self {
        let weight = NODE_WEIGHT + text.len();
        let value = Rc::new(Value::Scalar { text, plain });
        Self {
            value,
            span,
            line,
            flow: false,
            alias: false,
            weight,
            height: 0,
        }
    }
}

pub(super) fn parse(text: &str) -> Result<Node, Fault> {
    let mut root = None;
    if text.matches("%TAG").count() > MAX_TAG_DIRECTIVES {
        return Err(Fault::new("the file has too many %TAG directives"));
    }
    let mut builder = Builder {
        events: Events::new(text)?,
        anchors: HashMap::new(),
        repeated: 0,
    };
    loop {
        let event = builder.events.next()?;
        match event.token {
            Token::End => break,
            Token::Document if root.is_some() => {
                return Err(
                    Fault::new("a second document starts here. Remove the `---`").or_at(event.line),
                );
            }
            Token::Document => {
                let first = builder.events.next()?;
                root = Some(builder.node(first, 0)?);
            }
            _ => {}
        }
    }
    Ok(root.unwrap_or_else(|| Node::scalar(String::new(), true, text.len()..text.len(), 1)))
}

struct Builder<'a> {
    events: Events<'a>,
    anchors: HashMap<String, Node>,
    repeated: usize,
}

impl Builder<'_> {
    fn node(&mut self, event: Event, depth: usize) -> Result<Node, Fault> {
        let Event {
            token,
            anchor,
            tag,
            span,
            line,
        } = event;
        let refuse = |what: String| Err(Fault::new(what).or_at(line));
        let too_deep = || refuse(format!("this is nested more than {MAX_DEPTH} levels deep"));
        if let Some(tag) = tag.filter(|tag| tag != "tag:yaml.org,2002:str") {
            let tag = shortened(&tag);
            return refuse(format!(
                "the YAML tag `{tag}` is not supported. Put text that starts with `!` in quotes"
            ));
        }
        let node = match token {
            _ if depth > MAX_DEPTH => return too_deep(),
            Token::Scalar { text, plain } => Node::scalar(text, plain, span, line),
            Token::List { flow } => self.collection(false, flow, span, line, depth)?,
            Token::Map { flow } => self.collection(true, flow, span, line, depth)?,
            Token::Alias(name) => {
                let Some(target) = self.anchors.get(&name) else {
                    let name = shortened(&name);
                    return refuse(format!(
                        "no anchor is called `{name}`. Put text that starts with `*` in quotes"
                    ));
                };
                self.repeated += target.weight;
                if self.repeated > MAX_REPEATED {
                    return refuse(format!(
                        "aliases repeat more than {} MiB",
                        MAX_REPEATED >> 20
                    ));
                }
                if depth + target.height > MAX_DEPTH {
                    return too_deep();
                }
                Node {
                    span,
                    line,
                    alias: true,
                    ..target.clone()
                }
            }
            _ => return refuse("not valid YAML: a value is missing".into()),
        };
        if let Some(anchor) = anchor {
            self.anchors.insert(anchor, node.clone());
        }
        Ok(node)
    }

    fn collection(
        &mut self,
        is_map: bool,
        flow: bool,
        mut span: Range<usize>,
        line: usize,
        depth: usize,
    ) -> Result<Node, Fault> {
        let mut children: Vec<Node> = Vec::new();
        loop {
            let event = self.events.next()?;
            if matches!(event.token, Token::Close) {
                // The parser ends a block at the next token, past any comments between.
                span.end = children
                    .last()
                    .filter(|_| !flow)
                    .map_or(event.span.end, |last| last.span.end);
                break;
            }
            children.push(self.node(event, depth + 1)?);
        }
        let weight = NODE_WEIGHT + children.iter().map(|child| child.weight).sum::<usize>();
        let height = 1 + children.iter().map(|child| child.height).max().unwrap_or(0);
        let value = if is_map {
            Value::Map(pairs(children)?)
        } else {
            Value::List(children)
        };
        Ok(Node {
            value: Rc::new(value),
            span,
            line,
            flow,
            alias: false,
            weight,
            height,
        })
    }
}

fn pairs(children: Vec<Node>) -> Result<Vec<(Node, Node)>, Fault> {
    let mut seen = HashMap::new();
    for key in children.iter().step_by(2) {
        let name = key
            .text()
            .ok_or_else(|| Fault::new("a key must be text").or_at(key.line))?;
        if let Some(first) = seen.insert(name, key.line) {
            let name = shortened(name);
            let what =
                format!("the key `{name}` is repeated. Merge it with the one on line {first}");
            return Err(Fault::new(what).or_at(key.line));
        }
    }
    let mut children = children.into_iter();
    Ok(std::iter::from_fn(|| children.next().zip(children.next())).collect())
}
