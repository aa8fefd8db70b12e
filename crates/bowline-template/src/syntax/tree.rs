//! The parsed form of a template, in which functions are resolved and variables are numbered.

use crate::functions::{self, Function, Param};
use crate::value::{Str, with_stack};

/// A range of bytes in the source.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Span {
    pub start: usize,
    pub end: usize,
}

impl Span {
    #[inline]
    pub fn of(self, source: &[u8]) -> &[u8] {
        &source[self.start..self.end]
    }

    pub fn quote(self, source: &[u8]) -> String {
        quote(self.of(source))
    }
}

/// The text for a message: on one line, and cut short if it is long.
pub fn quote(text: &[u8]) -> String {
    const LONGEST: usize = 120;
    let shown = String::from_utf8_lossy(&text[..text.len().min(LONGEST)]);
    shown.split_whitespace().collect::<Vec<_>>().join(" ") + if text.len() > LONGEST { "…" } else { "" }
}

/// A whole file, or the inside of a `define`.
#[derive(Debug)]
pub struct Body {
    /// The text of the whole file.
    pub source: Str,
    pub offset: usize,
    pub block: Block,
    /// How many variables are alive at once. `$` is the first.
    pub slots: usize,
    /// Whether it holds only white space and comments, in which case it overrides nothing.
    pub is_blank: bool,
}

impl Body {
    /// Stands for a text that could not be parsed, so that an error can point into it.
    pub fn empty(source: Str) -> Self {
        Self { source, offset: 0, block: Block::default(), slots: 1, is_blank: true }
    }
}

#[derive(Debug, Default)]
pub struct Block(pub Vec<Node>);

#[derive(Debug)]
pub enum Node {
    Text(Span),
    Action(Pipeline),
    Choice(Box<Choice>),
    Range(Box<Range>),
    Template(Box<Invocation>),
    Break,
    Continue,
}

/// An `if` or a `with`, and all its `else` branches.
#[derive(Debug)]
pub struct Choice {
    pub sets_dot: bool,
    pub arms: Vec<(Pipeline, Block)>,
    pub otherwise: Block,
}

#[derive(Debug)]
pub struct Range {
    pub over: Pipeline,
    pub body: Block,
    pub otherwise: Block,
}

/// A `template` or `block` action.
#[derive(Debug)]
pub struct Invocation {
    pub offset: usize,
    pub name: Str,
    pub argument: Option<Pipeline>,
}

#[derive(Debug)]
pub struct Pipeline {
    pub span: Span,
    /// The variables that the result is declared as or assigned to.
    pub targets: Vec<Variable>,
    pub commands: Vec<Command>,
}

#[derive(Debug)]
pub struct Command {
    pub head: Operand,
    pub args: Vec<Operand>,
}

#[derive(Debug)]
pub struct Operand {
    pub span: Span,
    pub term: Term,
    /// Where the trailing `.a.b` starts; the end of the span if there is none.
    pub fields_start: usize,
}

impl Operand {
    pub fn has_fields(&self) -> bool {
        self.fields_start < self.span.end
    }
}

#[derive(Debug)]
pub enum Term {
    Dot,
    Nil,
    Bool(bool),
    Number(Number),
    String(Str),
    Variable(Variable),
    Call(Callee),
    Group(Box<Pipeline>),
}

#[derive(Clone, Copy, Debug)]
pub struct Variable {
    pub span: Span,
    /// Go lets some uses of an undeclared variable through the parser, to fail only if they run.
    pub slot: Option<u32>,
}

/// A numeric literal, by the type it has where no parameter asks for another.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Number {
    Int(i64),
    Float(f64),
    /// An integer too large for an `int`, which can still be a float.
    Huge(u64),
    Complex,
}

/// A function, or one of the four names that look like functions but need the evaluator itself.
#[derive(Clone, Copy, Debug)]
pub enum Callee {
    Function(&'static Function),
    And,
    Or,
    Include,
    Tpl,
}

impl Callee {
    pub const INTRINSIC: [Self; 4] = [Self::And, Self::Or, Self::Include, Self::Tpl];

    pub fn named(name: &[u8]) -> Option<Self> {
        let intrinsic = || Self::INTRINSIC.into_iter().find(|callee| callee.name().as_bytes() == name);
        functions::find(name).map(Self::Function).or_else(intrinsic)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Function(function) => function.name,
            Self::And => "and",
            Self::Or => "or",
            Self::Include => "include",
            Self::Tpl => "tpl",
        }
    }

    /// The fixed parameters, and the type of any further ones.
    #[inline]
    pub fn params(self) -> (&'static [Param], Option<Param>) {
        match self {
            Self::Function(function) => (function.params, function.rest),
            Self::And | Self::Or => (&[Param::Any], Some(Param::Any)),
            Self::Include | Self::Tpl => (&[Param::String, Param::Any], None),
        }
    }
}

// The limit on nesting can be raised at will, so even dropping a tree has to mind the stack.

impl Drop for Block {
    fn drop(&mut self) {
        with_stack(|| self.0.clear());
    }
}

impl Drop for Pipeline {
    fn drop(&mut self) {
        with_stack(|| self.commands.clear());
    }
}
