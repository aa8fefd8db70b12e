use std::ops::Range;
use std::sync::Arc;

#[derive(Debug)]
pub struct Expr {
    pub kind: Kind,
    pub span: Range<usize>,
    /// The place that an error points at: an operator, or the name of a field or function.
    pub offset: usize,
    /// The levels of the tree from here down.
    pub height: usize,
}

#[derive(Debug)]
pub enum Kind {
    Literal(Literal),
    /// A `global` name has a leading dot, which looks past the variables of macros.
    Variable {
        name: String,
        global: bool,
    },
    Select {
        operand: Box<Expr>,
        field: String,
        optional: bool,
    },
    Has {
        operand: Box<Expr>,
        field: String,
    },
    Index {
        operand: Box<Expr>,
        key: Box<Expr>,
        optional: bool,
    },
    Call(Application),
    /// A chain of `||`, which one true operand decides, or of `&&`, which one false operand decides.
    Logic {
        decisive: bool,
        operands: Vec<Expr>,
    },
    /// The condition and its two branches.
    Conditional(Box<[Expr; 3]>),
    List(Vec<Item>),
    Map(Vec<(Expr, Item)>),
    Scoped(Box<Scoped>),
    /// The pieces of a string with text or several expressions in it.
    Template(Vec<Expr>),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Literal {
    Null,
    Bool(bool),
    Int(i64),
    Uint(u64),
    Double(f64),
    String(Arc<str>),
    Bytes(Arc<[u8]>),
    Type(&'static str),
}

/// A call of a function, method or operator. A method's receiver is its first argument.
#[derive(Debug)]
pub struct Application {
    pub name: String,
    pub is_method: bool,
    pub arguments: Vec<Expr>,
}

impl Application {
    pub fn is_operator(&self) -> bool {
        self.name == "in" || self.name.starts_with(|c: char| c.is_ascii_punctuation() && c != '_')
    }
}

/// A value in a list or map literal. An `optional` one is left out when it is empty.
#[derive(Debug)]
pub struct Item {
    pub value: Expr,
    pub optional: bool,
}

/// A macro that binds `variables`, taken from `subject`, for its filter and body.
#[derive(Debug)]
pub struct Scoped {
    pub name: &'static str,
    pub form: Form,
    pub subject: Expr,
    pub variables: Vec<String>,
    pub filter: Option<Expr>,
    pub body: Expr,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    Bind,
    OptMap,
    OptFlatMap,
    All,
    Exists,
    ExistsOne,
    Filter,
    SortBy,
    ToList,
    ToMap,
    ToEntries,
}

impl Expr {
    pub fn new(kind: Kind, span: Range<usize>, offset: usize) -> Self {
        let mut expr = Self { kind, span, offset, height: 0 };
        let mut below = 0;
        expr.for_each_child(|child, _| below = child.height.max(below));
        expr.height = below + 1;
        expr
    }

    pub fn as_text(&self) -> Option<&str> {
        match &self.kind {
            Kind::Literal(Literal::String(text)) => Some(text),
            _ => None,
        }
    }

    /// The variable, field or function that this node looks up, if any.
    pub fn name(&self) -> &str {
        match &self.kind {
            Kind::Variable { name, .. }
            | Kind::Select { field: name, .. }
            | Kind::Has { field: name, .. }
            | Kind::Call(Application { name, .. }) => name,
            _ => "",
        }
    }

    pub fn as_variable(&self) -> Option<&str> {
        match &self.kind {
            Kind::Variable { name, .. } => Some(name),
            _ => None,
        }
    }

    /// Visits the direct children in the order of the source, each with the names that are bound for it.
    pub fn for_each_child<'a>(&'a self, mut visit: impl FnMut(&'a Self, &'a [String])) {
        let mut plain = |child| visit(child, &[]);
        match &self.kind {
            Kind::Literal(_) | Kind::Variable { .. } => {}
            Kind::Select { operand, .. } | Kind::Has { operand, .. } => plain(operand),
            Kind::Index { operand, key, .. } => [&**operand, key].into_iter().for_each(plain),
            Kind::Call(Application { arguments: children, .. })
            | Kind::Logic { operands: children, .. }
            | Kind::Template(children) => children.iter().for_each(plain),
            Kind::Conditional(parts) => parts.iter().for_each(plain),
            Kind::List(items) => items.iter().map(|item| &item.value).for_each(plain),
            Kind::Map(entries) => entries.iter().flat_map(|(key, item)| [key, &item.value]).for_each(plain),
            Kind::Scoped(scoped) => {
                plain(&scoped.subject);
                scoped.filter.iter().chain([&scoped.body]).for_each(|child| visit(child, &scoped.variables));
            }
        }
    }
}
