//! Makes up the differences between the interpreter and the API server's CEL, by rewriting rules and replacing functions.

use std::cell::RefCell;
use std::collections::HashMap;
use std::sync::{Arc, LazyLock};

use kube_core::cel::KubeCelExt;
use kube_core::cel::cel::common::ast::{CallExpr, EntryExpr, Expr, operators as op};
use kube_core::cel::cel::extractors::This;
use kube_core::cel::cel::parser::{Expression, Parser};
use kube_core::cel::cel::{Context, ExecutionError, FunctionContext, ResolveResult, Value as Cel, functions};
use narthex_syntax::{duration, re2};
use regex::Regex;

const MAX_CACHED_PATTERNS: usize = 256;
/// The parser and the interpreter recurse for each bracket and operator, and these many fit a thread's stack.
const MAX_NESTING: usize = 16;
const MAX_OPERATORS: usize = 200;
const STRING_LITERAL: &str = r#""(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'"#;
const TYPES: [&str; 9] = ["int", "uint", "double", "bool", "string", "bytes", "list", "map", "null_type"];

thread_local! {
    static FUNCTIONS: Context<'static> = {
        let mut context = Context::default().with_all();
        context.add_function("matches", matches);
        context.add_function("size", size);
        context.add_function("duration", strict_duration);
        context.add_function("type", type_of);
        context.add_function("dyn", |value: Cel| -> ResolveResult { Ok(value) });
        context.add_function("keysOrIndices", keys_or_indices);
        TYPES.into_iter().for_each(|name| context.add_variable_from_value(name, name));
        context
    };
    static PATTERNS: RefCell<HashMap<Arc<String>, Regex>> = RefCell::default();
}

/// Runs `evaluate` with Kubernetes' functions and these variables.
pub fn with_variables<T>(variables: impl Iterator<Item = (String, Cel)>, evaluate: impl FnOnce(&Context) -> T) -> T {
    FUNCTIONS.with(|functions| {
        let mut context = functions.new_inner_scope();
        variables.for_each(|(name, value)| context.add_variable_from_value(name, value));
        evaluate(&context)
    })
}

/// The syntax tree of a rule, if the interpreter can run it.
pub fn parse(source: &str) -> Option<Expression> {
    // The parser reads `!!a` as `!a`.
    static DOUBLE_NEGATION: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(&format!(r"({STRING_LITERAL})|!\s*!")).expect("a constant pattern"));
    if is_too_deep(source) {
        return None;
    }
    let mut expression = parse_plainly(&DOUBLE_NEGATION.replace_all(source, "$1"))?;
    adapt(&mut expression)?;
    Some(expression)
}

fn is_too_deep(source: &str) -> bool {
    static STRING: LazyLock<Regex> = LazyLock::new(|| Regex::new(STRING_LITERAL).expect("a constant pattern"));
    let (code, mut depth) = (STRING.replace_all(source, "''"), 0usize);
    let is_nested_too_deeply = code.chars().any(|character| {
        depth = (depth + usize::from("([{".contains(character))).saturating_sub(usize::from(")]}".contains(character)));
        depth > MAX_NESTING
    });
    is_nested_too_deeply || code.matches(|character| "+-*/%.[<>=?".contains(character)).count() > MAX_OPERATORS
}

fn parse_plainly(source: &str) -> Option<Expression> {
    Parser::new().enable_optional_syntax(true).parse(source).ok()
}

/// None for a struct literal, on which the interpreter panics.
fn operands(expression: &mut Expression) -> Option<Vec<&mut Expression>> {
    Some(match &mut expression.expr {
        Expr::Call(call) => call.target.as_deref_mut().into_iter().chain(&mut call.args).collect(),
        Expr::Comprehension(each) => vec![&mut each.iter_range, &mut each.loop_step],
        Expr::List(list) => list.elements.iter_mut().collect(),
        Expr::Map(map) => {
            let entries = map.entries.iter_mut().map(|entry| match &mut entry.expr {
                EntryExpr::MapEntry(entry) => Some([&mut entry.key, &mut entry.value]),
                EntryExpr::StructField(_) => None,
            });
            entries.collect::<Option<Vec<_>>>()?.into_iter().flatten().collect()
        }
        Expr::Select(select) => vec![&mut select.operand],
        Expr::Ident(_) | Expr::Literal(_) => Vec::new(),
        Expr::Struct(_) | Expr::Unspecified => return None,
    })
}

fn adapt(expression: &mut Expression) -> Option<()> {
    operands(expression)?.into_iter().try_for_each(adapt)?;
    let rewritten = match &mut expression.expr {
        Expr::Call(call) if call.func_name == op::OPT_SELECT => {
            call.func_name = op::OPT_INDEX.into();
            None
        }
        Expr::Call(call) => rewritten(call),
        Expr::Select(select) if is_optional(&select.operand) => {
            let test = if select.test { ".hasValue()" } else { "" };
            filled(&format!("_0[?'{}']{test}", select.field), &[&select.operand])
        }
        _ => None,
    };
    if let Some(rewritten) = rewritten {
        *expression = rewritten;
    }
    Some(())
}

fn is_optional(expression: &Expression) -> bool {
    let Expr::Call(call) = &expression.expr else { return false };
    call.func_name == op::OPT_INDEX || call.func_name == op::INDEX && call.args.first().is_some_and(is_optional)
}

/// Macros with two variables, macros of optionals and comparisons of optionals, in terms that the interpreter has.
fn rewritten(call: &CallExpr) -> Option<Expression> {
    let name = |index: usize| match &call.args.get(index)?.expr {
        Expr::Ident(name) => Some(name),
        _ => None,
    };
    match (call.func_name.as_str(), call.target.as_deref(), call.args.as_slice()) {
        (function @ ("all" | "exists" | "exists_one" | "existsOne"), Some(range), [_, _, test]) => {
            let (function, key, value) = (function.replace("One", "_one"), name(0)?, name(1)?);
            let template = format!("[_0].all(__, keysOrIndices(__).{function}({key}, [__[{key}]].all({value}, _1)))");
            filled(&template, &[range, test])
        }
        ("optMap", Some(optional), [_, mapped]) => {
            filled(&format!("[?_0].map({}, _1)[?0]", name(0)?), &[optional, mapped])
        }
        ("optFlatMap", Some(optional), [_, mapped]) => {
            filled(&format!("[?_0].map({}, [?_1])[?0][?0]", name(0)?), &[optional, mapped])
        }
        (op::EQUALS, None, [a, b]) if is_optional(a) || is_optional(b) => filled("[?_0] == [?_1]", &[a, b]),
        (op::NOT_EQUALS, None, [a, b]) if is_optional(a) || is_optional(b) => filled("[?_0] != [?_1]", &[a, b]),
        _ => None,
    }
}

/// A template, with `_0` and `_1` replaced by these expressions.
fn filled(template: &str, parts: &[&Expression]) -> Option<Expression> {
    fn fill(expression: &mut Expression, parts: &[&Expression]) -> Option<()> {
        if let Expr::Ident(name) = &expression.expr
            && let Some(part) = name.strip_prefix('_').and_then(|number| parts.get(number.parse::<usize>().ok()?))
        {
            *expression = (*part).clone();
            return Some(());
        }
        operands(expression)?.into_iter().try_for_each(|operand| fill(operand, parts))
    }
    let mut expression = parse_plainly(template)?;
    fill(&mut expression, parts)?;
    Some(expression)
}

fn matches(This(text): This<Arc<String>>, pattern: Arc<String>) -> Result<bool, ExecutionError> {
    PATTERNS.with_borrow_mut(|patterns| {
        if let Some(regex) = patterns.get(&pattern) {
            return Ok(regex.is_match(&text));
        }
        let regex = re2::compile(&pattern).map_err(|error| ExecutionError::function_error("matches", error))?;
        let found = regex.is_match(&text);
        if patterns.len() < MAX_CACHED_PATTERNS {
            patterns.insert(pattern, regex);
        }
        Ok(found)
    })
}

/// A string's size is in characters.
fn size(context: &FunctionContext, This(value): This<Cel>) -> Result<i64, ExecutionError> {
    match value {
        Cel::String(text) => Ok(text.chars().count() as i64),
        value => functions::size(context, This(value)),
    }
}

/// The interpreter's own ignores what follows a duration.
fn strict_duration(text: Arc<String>) -> ResolveResult {
    let unsigned = text.strip_prefix('-').unwrap_or(&text);
    duration::go(unsigned).map_err(|error| ExecutionError::function_error("duration", error))?;
    functions::duration(text)
}

/// A type is its name, which the variables of [`TYPES`] hold too.
fn type_of(value: Cel) -> ResolveResult {
    let name = match value {
        Cel::Int(_) => "int",
        Cel::UInt(_) => "uint",
        Cel::Float(_) => "double",
        Cel::Bool(_) => "bool",
        Cel::String(_) => "string",
        Cel::Bytes(_) => "bytes",
        Cel::List(_) => "list",
        Cel::Map(_) => "map",
        Cel::Null => "null_type",
        _ => return Err(ExecutionError::NoSuchOverload),
    };
    Ok(name.into())
}

fn keys_or_indices(range: Cel) -> ResolveResult {
    match range {
        Cel::List(items) => Ok(Cel::List(Arc::new((0..items.len() as i64).map(Cel::Int).collect()))),
        Cel::Map(map) => Ok(Cel::List(Arc::new(map.map.keys().map(Cel::from).collect()))),
        _ => Err(ExecutionError::NoSuchOverload),
    }
}
