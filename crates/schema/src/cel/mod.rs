//! The rules of `x-kubernetes-validations`.
//!
//! The interpreter and Kubernetes' functions are `kube`'s. Its own walk is not used: it converts the value again at
//! every level, with or without a rule there, and knows neither optional syntax nor RE2.

mod dialect;

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use base64::prelude::{BASE64_STANDARD, Engine};
use kube_core::cel::cel::objects::OptionalValue;
use kube_core::cel::cel::parser::Expression;
use kube_core::cel::cel::{Context, ExecutionError, Value as Cel, functions};
use serde_json::Value;

pub use self::dialect::{parse, with_variables};
use super::node::{Node, Type};
use super::path::Path;
use crate::diagnostic::{Code, Diagnostic};

const RESERVED: [&str; 21] = [
    "true",
    "false",
    "null",
    "in",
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
    "package",
    "namespace",
    "return",
    "var",
    "void",
    "while",
];
const ESCAPES: [(&str, &str); 4] = [("__", "__underscores__"), (".", "__dot__"), ("-", "__dash__"), ("/", "__slash__")];

pub(super) struct CelRule {
    source: String,
    /// A `messageExpression` is never used in its place, as it may quote a secret.
    message: Option<String>,
    field_path: String,
    optional_old_self: bool,
    compiled: OnceLock<Compiled>,
}

enum Compiled {
    Ready(Box<Expression>),
    /// It compares with the stored value, so it does not apply to a create.
    Transition,
    Unreadable,
}

impl CelRule {
    pub fn new(rule: &Value) -> Self {
        let text = |key: &str| rule[key].as_str().map(String::from);
        Self {
            source: text("rule").unwrap_or_default(),
            message: text("message"),
            field_path: text("fieldPath").unwrap_or_default().replace("['", ".").replace("']", ""),
            optional_old_self: rule["optionalOldSelf"] == true,
            compiled: OnceLock::new(),
        }
    }

    fn compile(&self) -> Compiled {
        match parse(&self.source) {
            Some(rule) if !self.optional_old_self && rule.references().has_variable("oldSelf") => Compiled::Transition,
            Some(rule) => Compiled::Ready(Box::new(rule)),
            None => Compiled::Unreadable,
        }
    }

    fn check(&self, context: &Context, path: &Path) -> Option<Diagnostic> {
        let result = match self.compiled.get_or_init(|| self.compile()) {
            Compiled::Ready(expression) => Some(context.resolve(expression)),
            Compiled::Transition => return None,
            Compiled::Unreadable => None,
        };
        let source = || self.source.split_whitespace().collect::<Vec<_>>().join(" ");
        Some(match result {
            Some(Ok(Cel::Bool(true))) => return None,
            Some(Ok(Cel::Bool(false))) => {
                let field = format!("{path}{}", self.field_path);
                let message = self.message.clone().unwrap_or_else(|| format!("must satisfy `{}`", source()));
                Diagnostic::error(Code::SchemaViolation, field.trim_start_matches('.'), message)
            }
            // The server refuses an object on which a rule fails to run.
            Some(Err(ExecutionError::NoSuchKey(_))) => {
                path.violation(format!("lacks a field that the rule `{}` reads", source()))
            }
            Some(Err(
                ExecutionError::FunctionError { .. }
                | ExecutionError::IndexOutOfBounds(_)
                | ExecutionError::DivisionByZero(_)
                | ExecutionError::RemainderByZero(_)
                | ExecutionError::Overflow(..),
            )) => path.violation(format!("has a value on which the rule `{}` cannot run", source())),
            _ => path.violation(format!("only the API server can check the rule `{}`", source())).into_warning(),
        })
    }
}

pub(super) fn check(node: &Node, value: &Value, path: &Path, out: &mut Vec<Diagnostic>) {
    let no_old_self = || ("oldSelf".into(), Cel::Opaque(Arc::new(OptionalValue::none())));
    let old_self = node.rules.iter().any(|rule| rule.optional_old_self).then(no_old_self);
    with_variables([("self".into(), convert(Some(node), value))].into_iter().chain(old_self), |context| {
        out.extend(node.rules.iter().filter_map(|rule| rule.check(context, path)));
    });
}

/// The value with the types that its schema gives it in CEL.
fn convert(node: Option<&Node>, value: &Value) -> Cel {
    match value {
        Value::Null => Cel::Null,
        Value::Bool(value) => Cel::Bool(*value),
        Value::Number(number) => {
            match (node.map(|node| node.kind), number.as_i64(), number.as_f64().unwrap_or_default()) {
                (Some(Type::Number), _, float) => Cel::Float(float),
                (_, Some(integer), _) => Cel::Int(integer),
                (Some(Type::Integer | Type::IntOrString), _, float) => Cel::Int(float as i64),
                (_, _, float) => Cel::Float(float),
            }
        }
        Value::String(text) => {
            let typed = match node.and_then(|node| node.format).map(|format| format.name) {
                Some("duration") => functions::duration(text.clone().into()).ok(),
                Some("datetime") => functions::timestamp(text.clone().into()).ok(),
                Some("date") => functions::timestamp(format!("{text}T00:00:00Z").into()).ok(),
                Some("byte") => BASE64_STANDARD.decode(text).ok().map(|bytes| Cel::Bytes(bytes.into())),
                _ => None,
            };
            typed.unwrap_or_else(|| text.as_str().into())
        }
        Value::Array(items) => {
            let child = node.and_then(|node| node.items.as_deref());
            Cel::List(Arc::new(items.iter().map(|item| convert(child, item)).collect()))
        }
        Value::Object(fields) => {
            let mut map = HashMap::with_capacity(fields.len());
            let is_struct = node.is_some_and(|node| node.additional.is_none());
            for (name, field) in fields.iter().filter(|(_, field)| !(is_struct && field.is_null())) {
                let field = convert(node.and_then(|node| node.declared(name)), field);
                if let Some(escaped) = escape(name).filter(|_| is_struct) {
                    map.insert(escaped, field.clone());
                }
                map.insert(name.clone(), field);
            }
            map.into()
        }
    }
}

/// How rules spell a field whose name is no CEL identifier.
fn escape(name: &str) -> Option<String> {
    if RESERVED.contains(&name) {
        return Some(format!("__{name}__"));
    }
    let is_plain = !ESCAPES.iter().any(|(plain, _)| name.contains(plain));
    (!is_plain).then(|| ESCAPES.iter().fold(name.into(), |name: String, (plain, escaped)| name.replace(plain, escaped)))
}

/// The field that a rule means by this identifier.
pub fn unescape(identifier: &str) -> String {
    match RESERVED.into_iter().find(|word| identifier == format!("__{word}__")) {
        Some(word) => word.into(),
        None => ESCAPES.iter().rev().fold(identifier.into(), |name, (plain, escaped)| name.replace(escaped, plain)),
    }
}
