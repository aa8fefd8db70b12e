use std::ops::Range;

use bowline_core::{Limit, Limits};

use super::lexer::{Lexer, Token};
use super::{Application, Expr, Item, Kind, Literal, Parse, SyntaxError, macros};
use crate::Located;
use crate::budget::descend;
use crate::types::type_named;

/// Binary operators, loosest first. `||` and `&&` are looser still.
const PRECEDENCE: [&[&str]; 3] = [&["==", "!=", "<", "<=", ">", ">=", "in"], &["+", "-"], &["*", "/", "%"]];

const RESERVED: [&str; 17] = [
    "as",
    "break",
    "const",
    "continue",
    "else",
    "for",
    "function",
    "if",
    "import",
    "let",
    "loop",
    "namespace",
    "package",
    "return",
    "var",
    "void",
    "while",
];

/// Parses the expression that fills `span` of `source`.
pub fn parse(source: &str, span: Range<usize>, limits: &Limits) -> Parse<Expr> {
    limits.check(Limit::ExpressionBytes, span.len()).map_err(|limit| Located::new(span.start, limit))?;
    let mut lexer = Lexer::new(source, span.clone());
    let (token, token_span) = lexer.next()?;
    let mut parser = Parser { lexer, token, token_span, consumed: span.start, depth: 0, limits };
    let expr = parser.expression()?;
    if parser.token == Token::End { Ok(expr) } else { Err(parser.unexpected("an operator")) }
}

struct Parser<'a> {
    lexer: Lexer<'a>,
    token: Token<'a>,
    token_span: Range<usize>,
    /// The end of the token before this one.
    consumed: usize,
    depth: usize,
    limits: &'a Limits,
}

impl<'a> Parser<'a> {
    fn expression(&mut self) -> Parse<Expr> {
        self.depth += 1;
        self.check_depth(self.depth, self.offset())?;
        let expr = descend(|| self.conditional());
        self.depth -= 1;
        expr
    }

    fn conditional(&mut self) -> Parse<Expr> {
        let start = self.offset();
        let condition = self.logic(true)?;
        let offset = self.offset();
        if !self.eat("?")? {
            return Ok(condition);
        }
        let then = self.logic(true)?;
        self.expect(":")?;
        let otherwise = self.expression()?;
        self.node(Kind::Conditional(Box::new([condition, then, otherwise])), start, offset)
    }

    fn logic(&mut self, decisive: bool) -> Parse<Expr> {
        let symbol = if decisive { "||" } else { "&&" };
        let operand = |parser: &mut Self| if decisive { parser.logic(false) } else { parser.binary(0) };
        let start = self.offset();
        let first = operand(self)?;
        if self.token != Token::Symbol(symbol) {
            return Ok(first);
        }
        let mut operands = vec![first];
        while self.eat(symbol)? {
            operands.push(operand(self)?);
        }
        self.node(Kind::Logic { decisive, operands }, start, start)
    }

    fn binary(&mut self, level: usize) -> Parse<Expr> {
        let Some(symbols) = PRECEDENCE.get(level) else { return self.unary() };
        let start = self.offset();
        let mut left = self.binary(level + 1)?;
        while let Token::Symbol(symbol) = self.token
            && symbols.contains(&symbol)
        {
            let offset = self.advance()?;
            let right = self.binary(level + 1)?;
            left = self.node(operator(symbol, vec![left, right]), start, offset)?;
        }
        Ok(left)
    }

    fn unary(&mut self) -> Parse<Expr> {
        let start = self.offset();
        let Token::Symbol(symbol @ ("!" | "-")) = self.token else { return self.member() };
        let mut count = 0_usize;
        while self.eat(symbol)? {
            count += 1;
        }
        if count.is_multiple_of(2) {
            return self.member();
        }
        if symbol == "-"
            && let Some(number) = self.negative_number(start)?
        {
            return self.suffixes(number, start);
        }
        let operand = self.member()?;
        self.node(operator(symbol, vec![operand]), start, start)
    }

    /// The sign is part of a literal, or the least integer could not be written.
    fn negative_number(&mut self, start: usize) -> Parse<Option<Expr>> {
        let literal = match self.token {
            Token::Integer(magnitude) => self.integer(-i128::from(magnitude))?,
            Token::Literal(Literal::Double(magnitude)) => Literal::Double(-magnitude),
            _ => return Ok(None),
        };
        self.advance()?;
        self.node(Kind::Literal(literal), start, start).map(Some)
    }

    fn integer(&self, value: i128) -> Parse<Literal> {
        value.try_into().map(Literal::Int).map_err(|_| Located::new(self.offset(), SyntaxError::Number))
    }

    fn member(&mut self) -> Parse<Expr> {
        let start = self.offset();
        let primary = self.primary()?;
        self.suffixes(primary, start)
    }

    fn suffixes(&mut self, mut expr: Expr, start: usize) -> Parse<Expr> {
        loop {
            let bracket = self.offset();
            expr = if self.eat(".")? {
                self.selection(expr, start)?
            } else if self.eat("[")? {
                let Item { value: key, optional } = self.item()?;
                self.expect("]")?;
                self.node(Kind::Index { operand: expr.into(), key: key.into(), optional }, start, bracket)?
            } else {
                return Ok(expr);
            };
        }
    }

    fn selection(&mut self, operand: Expr, start: usize) -> Parse<Expr> {
        let optional = self.eat("?")?;
        let (field, offset) = match self.token {
            Token::Quoted(field) => (field, self.advance()?),
            _ => self.name("the name of a field")?,
        };
        let kind = if !optional && self.eat("(")? {
            macros::method(operand, field, self.arguments()?)?
        } else if let Some(name) = qualified_type(&operand, field) {
            Kind::Literal(Literal::Type(name))
        } else {
            Kind::Select { operand: operand.into(), field: field.to_owned(), optional }
        };
        self.node(kind, start, offset)
    }

    fn primary(&mut self) -> Parse<Expr> {
        let start = self.offset();
        let kind = match self.token.clone() {
            Token::Name(_) | Token::Symbol(".") => self.variable_or_call()?,
            Token::Integer(value) => {
                let literal = self.integer(value.into())?;
                self.advance().map(|_| Kind::Literal(literal))?
            }
            Token::Literal(literal) => self.advance().map(|_| Kind::Literal(literal))?,
            _ if self.eat("(")? => {
                let inner = self.expression()?;
                return self.expect(")").map(|()| inner);
            }
            _ if self.eat("[")? => Kind::List(self.separated("]", Self::item)?),
            _ if self.eat("{")? => Kind::Map(self.separated("}", Self::entry)?),
            _ => return Err(self.unexpected("a value")),
        };
        self.node(kind, start, start)
    }

    fn variable_or_call(&mut self) -> Parse<Kind> {
        let global = self.eat(".")?;
        let (name, offset) = self.name("a name")?;
        if RESERVED.contains(&name) {
            return Err(Located::new(offset, SyntaxError::Reserved(name.to_owned())));
        }
        if self.eat("(")? {
            return macros::function(name, self.arguments()?);
        }
        Ok(Kind::Variable { name: name.to_owned(), global })
    }

    fn item(&mut self) -> Parse<Item> {
        Ok(Item { optional: self.eat("?")?, value: self.expression()? })
    }

    fn entry(&mut self) -> Parse<(Expr, Item)> {
        let Item { value: key, optional } = self.item()?;
        self.expect(":")?;
        Ok((key, Item { value: self.expression()?, optional }))
    }

    /// Unlike a literal, a call takes no trailing comma.
    fn arguments(&mut self) -> Parse<Vec<Expr>> {
        if self.eat(")")? {
            return Ok(Vec::new());
        }
        let mut arguments = vec![self.expression()?];
        while self.eat(",")? {
            arguments.push(self.expression()?);
        }
        self.expect(")").map(|()| arguments)
    }

    fn separated<T>(&mut self, close: &'static str, element: fn(&mut Self) -> Parse<T>) -> Parse<Vec<T>> {
        let mut elements = Vec::new();
        while self.token != Token::Symbol(close) {
            elements.push(element(self)?);
            if !self.eat(",")? {
                break;
            }
        }
        self.expect(close).map(|()| elements)
    }

    fn node(&self, kind: Kind, start: usize, offset: usize) -> Parse<Expr> {
        let expr = Expr::new(kind, start..self.consumed, offset);
        self.check_depth(expr.height, offset).map(|()| expr)
    }

    fn check_depth(&self, depth: usize, offset: usize) -> Parse<()> {
        self.limits.check(Limit::ExpressionDepth, depth).map_err(|limit| Located::new(offset, limit))
    }

    fn offset(&self) -> usize {
        self.token_span.start
    }

    /// Moves on, and gives the offset of the token that was passed.
    fn advance(&mut self) -> Parse<usize> {
        let Range { start, end } = self.token_span;
        (self.token, self.token_span) = self.lexer.next()?;
        self.consumed = end;
        Ok(start)
    }

    fn name(&mut self, expected: &str) -> Parse<(&'a str, usize)> {
        match self.token {
            Token::Name(name) => Ok((name, self.advance()?)),
            _ => Err(self.unexpected(expected)),
        }
    }

    fn eat(&mut self, symbol: &'static str) -> Parse<bool> {
        if self.token == Token::Symbol(symbol) { self.advance().map(|_| true) } else { Ok(false) }
    }

    fn expect(&mut self, symbol: &'static str) -> Parse<()> {
        if self.eat(symbol)? { Ok(()) } else { Err(self.unexpected(&format!("`{symbol}`"))) }
    }

    fn unexpected(&self, expected: &str) -> Located<SyntaxError> {
        let found = match self.token {
            Token::Name(text) | Token::Quoted(text) | Token::Symbol(text) => format!("`{text}`"),
            Token::Integer(_) | Token::Literal(_) => "a literal".to_owned(),
            Token::End => "the end of the expression".to_owned(),
        };
        Located::new(self.offset(), SyntaxError::Unexpected { expected: expected.to_owned(), found })
    }
}

fn operator(symbol: &str, arguments: Vec<Expr>) -> Kind {
    Kind::Call(Application { name: symbol.to_owned(), is_method: false, arguments })
}

/// The type that `operand.last` spells, such as `net.IP` or `google.protobuf.Duration`.
fn qualified_type(operand: &Expr, last: &str) -> Option<&'static str> {
    match &operand.kind {
        Kind::Variable { name, .. } => type_named(&format!("{name}.{last}")),
        Kind::Select { operand, field, .. } => {
            type_named(&format!("{}.{field}.{last}", operand.as_variable()?))
        }
        _ => None,
    }
}
