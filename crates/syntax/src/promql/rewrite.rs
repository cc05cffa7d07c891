//! Changes to the expression of an alert. The result is printed as Prometheus would print it.

use super::ast::{Expr, Matcher, Node, Number, Operation};
use super::{Dialect, Error, Result, parse};
use crate::literal::Text;

/// The series whose label has this value.
pub struct Excluded<'a> {
    pub label: &'a str,
    pub value: &'a str,
    pub is_regex: bool,
}

/// Replaces the constant in the comparison that decides which series the expression yields.
pub fn set_threshold(source: &str, dialect: &Dialect, value: f64) -> Result<String> {
    let mut expr = parse(source, dialect)?;
    let absent = || Error::new(source, 0, "it has no single outermost comparison with a number by <, <=, > or >=");
    threshold(&mut expr).ok_or_else(absent)?.node = Node::Number(Number { value, is_duration: false });
    Ok(expr.to_string())
}

fn threshold<'e, 'a>(expr: &'e mut Expr<'a>) -> Option<&'e mut Expr<'a>> {
    let (first, operations) = match &mut expr.node {
        Node::Parenthesized(inner) => return threshold(inner),
        Node::Chain(first, operations) => (first, operations),
        _ => return None,
    };
    // These only take series away from what is on their left.
    let filters = operations.iter().rev().take_while(|it| matches!(it.operator, "and" | "unless")).count();
    let end = operations.len() - filters;
    let Some((last, earlier)) = operations[..end].split_last_mut() else { return threshold(first) };
    let is_bound = |it: &Operation| matches!(it.operator, "<" | "<=" | ">" | ">=") && !it.returns_bool;
    if !is_bound(last) || earlier.iter().any(is_bound) {
        None
    } else if is_constant(&last.right) {
        Some(&mut last.right)
    } else {
        (earlier.is_empty() && is_constant(first)).then_some(first)
    }
}

fn is_constant(expr: &Expr) -> bool {
    match &expr.node {
        Node::Number(_) => true,
        Node::Parenthesized(inner) | Node::Signed(_, inner) => is_constant(inner),
        Node::Chain(first, rest) => is_constant(first) && rest.iter().all(|it| is_constant(&it.right)),
        _ => false,
    }
}

/// Keeps the expression from reading these series, except where their absence would raise an alert.
pub fn exclude(source: &str, dialect: &Dialect, excluded: &[Excluded]) -> Result<String> {
    let mut expr = parse(source, dialect)?;
    let matchers = Vec::from_iter(excluded.iter().map(|it| Matcher {
        name: Text::new(it.label),
        operator: if it.is_regex { "!~" } else { "!=" },
        value: Text::new(it.value),
    }));
    match narrow(&mut expr, &matchers) {
        0 => Err(Error::new(source, 0, "it selects no series outside absent()")),
        _ => Ok(expr.to_string()),
    }
}

/// Returns how many selectors were narrowed.
fn narrow<'a>(expr: &mut Expr<'a>, matchers: &[Matcher<'a>]) -> usize {
    let parts = match &mut expr.node {
        Node::Selector(selector) => {
            selector.matchers.extend_from_slice(matchers);
            return 1;
        }
        Node::Call("absent" | "absent_over_time", _) => Vec::new(),
        // Its second argument names the labels to add.
        Node::Call("info", arguments) => arguments.iter_mut().take(1).collect(),
        Node::Chain(first, rest) => {
            let read = rest.iter_mut().filter(|it| it.operator != "unless").map(|it| &mut it.right);
            [&mut **first].into_iter().chain(read).collect()
        }
        node => node.children_mut(),
    };
    parts.into_iter().map(|part| narrow(part, matchers)).sum()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_threshold_is_the_constant_of_the_outermost_comparison() {
        for (source, expected) in [
            ("a > 1", "a > 0.5"),
            ("1 <= a", "0.5 <= a"),
            ("a / b * 100 < -5", "a / b * 100 < 0.5"),
            ("sum(a > 3) > (25 / 100)", "sum(a > 3) > 0.5"),
            ("(a < 5 and b > 2) unless c > 7", "(a < 0.5 and b > 2) unless c > 7"),
            ("a > 14 * 0.01 and on (x) b > 2", "a > 0.5 and on (x) b > 2"),
            ("a > 1 or b > 1", ""),
            ("a > 0.9 < 1", ""),
            ("a > b", ""),
            ("a > time()", ""),
            ("a == 0", ""),
            ("a > bool 1", ""),
            ("a and b > 1", ""),
            ("sum(a > 1)", ""),
        ] {
            assert_eq!(set_threshold(source, &Dialect::ANY, 0.5).unwrap_or_default(), expected, "{source}");
        }
    }

    #[test]
    fn an_exclusion_narrows_only_what_raises_the_alert() {
        let excluded = [Excluded { label: "ns", value: "a\"} or b", is_regex: false }];
        for (source, expected) in [
            (r#"rate(a{ns=~".+"}[5m]) / b > 1"#, r#"rate(a{@,ns=~".+"}[5m]) / b{@} > 1"#),
            ("a unless b or c", "a{@} unless b or c{@}"),
            ("a == 0 or absent(a)", "a{@} == 0 or absent(a)"),
            ("absent(a)", ""),
            ("vector(1)", ""),
        ] {
            let expected = expected.replace('@', r#"ns!="a\"} or b""#);
            assert_eq!(exclude(source, &Dialect::ANY, &excluded).unwrap_or_default(), expected, "{source}");
        }
    }
}
