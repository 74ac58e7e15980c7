//! Finds a page that would be slow to parse. For each tag, HTML's rules look through the elements that are still
//! open, so the time grows with the square of the depth.

use std::borrow::Cow;
use std::cell::Cell;
use std::rc::Rc;

use html5ever::tendril::{StrTendril, TendrilSink};
use html5ever::tree_builder::{ElementFlags, NodeOrText, QuirksMode, Tracer, TreeSink};
use html5ever::{Attribute, ParseOpts, QualName, local_name, ns, parse_document};

use crate::markdown::MAX_DEPTH;

/// How much is parsed between two looks at the depth.
const STEP_BYTES: usize = 1024;
/// The parser holds an open element up to twice, and a few others besides.
const MAX_HELD: usize = 2 * MAX_DEPTH + 4;

/// Runs the real parser, building nothing, and stops it as soon as it holds too much.
pub fn is_quick_to_parse(html: &str) -> bool {
    let mut parser = parse_document(NoTree::default(), ParseOpts::default());
    let mut rest = html;
    while !rest.is_empty() {
        let (step, later) = rest.split_at(rest.floor_char_boundary(STEP_BYTES));
        parser.process(step.into());
        rest = later;
        let (builder, held) = (&parser.tokenizer.sink, Count::default());
        builder.trace_handles(&held);
        // Unclosed formatting is copied into each later paragraph, which can make more elements than any tags could.
        if held.0.get() > MAX_HELD || builder.sink.made.get() > html.len() / 3 + MAX_HELD {
            return false;
        }
    }
    true
}

type Node = Rc<QualName>;

#[derive(Default)]
struct Count(Cell<usize>);

impl Tracer for Count {
    type Handle = Node;

    fn trace_handle(&self, _: &Node) {
        self.0.update(|count| count + 1);
    }
}

#[derive(Default)]
struct NoTree {
    made: Cell<usize>,
}

fn nameless() -> Node {
    Rc::new(QualName::new(None, ns!(), local_name!("")))
}

impl TreeSink for NoTree {
    type Handle = Node;
    type Output = ();
    type ElemName<'a> = &'a QualName;

    fn create_element(&self, name: QualName, _: Vec<Attribute>, _: ElementFlags) -> Node {
        self.made.update(|made| made + 1);
        Rc::new(name)
    }
    fn elem_name<'a>(&'a self, node: &'a Node) -> &'a QualName {
        node
    }
    fn same_node(&self, one: &Node, other: &Node) -> bool {
        Rc::ptr_eq(one, other)
    }
    fn get_document(&self) -> Node {
        nameless()
    }
    fn get_template_contents(&self, _: &Node) -> Node {
        nameless()
    }
    fn create_comment(&self, _: StrTendril) -> Node {
        nameless()
    }
    fn create_pi(&self, _: StrTendril, _: StrTendril) -> Node {
        nameless()
    }
    fn finish(self) {}
    fn parse_error(&self, _: Cow<'static, str>) {}
    fn set_quirks_mode(&self, _: QuirksMode) {}
    fn append(&self, _: &Node, _: NodeOrText<Node>) {}
    fn append_before_sibling(&self, _: &Node, _: NodeOrText<Node>) {}
    fn append_based_on_parent_node(&self, _: &Node, _: &Node, _: NodeOrText<Node>) {}
    fn append_doctype_to_document(&self, _: StrTendril, _: StrTendril, _: StrTendril) {}
    fn add_attrs_if_missing(&self, _: &Node, _: Vec<Attribute>) {}
    fn remove_from_parent(&self, _: &Node) {}
    fn reparent_children(&self, _: &Node, _: &Node) {}
}
