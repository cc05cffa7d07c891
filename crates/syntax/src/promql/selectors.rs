//! Every selector through which an expression reads series.

use super::ast::{Expr, METRIC_NAME, Node};
use super::{Dialect, Result, parse};

/// One condition of a selector. A name before the braces is one on `__name__`.
#[derive(Debug, PartialEq)]
pub struct Test {
    pub label: String,
    /// `=`, `!=`, `=~` or `!~`.
    pub operator: &'static str,
    pub value: String,
}

/// Unlike [`super::reads`] it leaves none out. It omits only conditions that are not text.
pub fn selectors(source: &str) -> Result<Vec<Vec<Test>>> {
    let mut found = Vec::new();
    collect(&mut parse(source, &Dialect::ANY)?, &mut found);
    Ok(found)
}

fn collect(expr: &mut Expr, found: &mut Vec<Vec<Test>>) {
    let named = |name: &str| Test { label: METRIC_NAME.into(), operator: "=", value: name.into() };
    match &expr.node {
        Node::Selector(selector) => {
            let matchers = selector.matchers.iter().filter_map(|matcher| {
                let (label, value) = (matcher.name.as_str()?.into(), matcher.value.as_str()?.into());
                Some(Test { label, operator: matcher.operator, value })
            });
            found.push((!selector.name.is_empty()).then(|| named(selector.name)).into_iter().chain(matchers).collect());
        }
        Node::Call("info", _) => found.push(vec![named("target_info")]),
        _ => {}
    }
    expr.node.children_mut().into_iter().for_each(|child| collect(child, found));
}
