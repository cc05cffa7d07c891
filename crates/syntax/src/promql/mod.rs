//! PromQL as each version of Prometheus reads it. The `promql-parser` crate knows one version, refuses parts of that
//! one (`1_000`, raw strings, duration expressions) and gives no positions.

pub mod analysis;
mod ast;
mod dialect;
mod functions;
mod lexer;
mod modifiers;
mod parser;
mod printer;
mod reads;
mod rewrite;
mod selector;
mod selectors;
#[cfg(test)]
mod tests;

use std::fmt;

pub use self::ast::Type;
use self::ast::{Expr, Matcher, Node};
pub use self::dialect::Dialect;
use self::parser::Parser;
pub use self::reads::reads;
pub use self::rewrite::{Excluded, exclude, set_threshold};
pub use self::selectors::{Test, selectors};
use super::literal::Text;

/// What is wrong with an expression, and where. Lines and columns count from 1.
#[derive(Clone, Debug, PartialEq)]
pub struct Error {
    pub line: usize,
    pub column: usize,
    pub message: String,
}

impl Error {
    fn new(source: &str, offset: usize, message: impl Into<String>) -> Self {
        let before = source.get(..offset).unwrap_or(source);
        let column = before.chars().rev().take_while(|&c| c != '\n').count() + 1;
        Self { line: before.matches('\n').count() + 1, column, message: message.into() }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}: {}", self.line, self.column, self.message)
    }
}

impl std::error::Error for Error {}

type Result<T> = std::result::Result<T, Error>;

/// Whether that dialect loads the expression, and the type of its result.
pub fn check(source: &str, dialect: &Dialect) -> Result<Type> {
    parse(source, dialect).map(|expr| expr.yields)
}

/// Rewrites an expression so that it reads only series whose `label` is `value`, and prints it as Prometheus would.
pub fn enforce_label(source: &str, dialect: &Dialect, label: &str, value: &str) -> Result<String> {
    let mut expr = parse(source, dialect)?;
    let matcher = Matcher { name: Text::new(label), operator: "=", value: Text::new(value) };
    enforce(&mut expr, &matcher, source)?;
    let printed = expr.to_string();
    // Printing rounds to milliseconds, which can make a range zero.
    match check(&printed, dialect) {
        Ok(_) => Ok(printed),
        Err(error) => Err(Error::new(source, 0, format!("once label {label} is enforced, {}", error.message))),
    }
}

fn enforce<'a>(expr: &mut Expr<'a>, matcher: &Matcher<'a>, source: &str) -> Result<()> {
    match &mut expr.node {
        Node::Selector(selector) => {
            selector.matchers.retain(|own| own.name != matcher.name);
            selector.matchers.push(matcher.clone());
            Ok(())
        }
        Node::Call("info", arguments) if arguments.len() == 1 => {
            let message = "info() without a second argument reads other namespaces: name the labels that it should add";
            Err(Error::new(source, expr.offset, message))
        }
        node => node.children_mut().into_iter().try_for_each(|child| enforce(child, matcher, source)),
    }
}

fn parse<'a>(source: &'a str, dialect: &Dialect) -> Result<Expr<'a>> {
    Parser::parse(source, dialect)
        .or_else(|error| dialect.alternatives().find_map(|older| Parser::parse(source, &older).ok()).ok_or(error))
}
