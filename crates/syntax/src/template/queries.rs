//! The PromQL that an alert's template runs.

use super::lexer::{Lexer, Token};
use crate::literal::Text;
use crate::version::Version;

/// One for each use of `query`, with `None` where its text is not written out. `unknown` is put in place of each verb
/// of a `printf` that makes the text.
pub fn queries(text: &str, unknown: &str) -> Vec<Option<String>> {
    let (mut lexer, mut found, mut action) = (Lexer::new(text, Version::ANY), Vec::new(), Vec::new());
    loop {
        let before = lexer.rest;
        match lexer.next() {
            Ok(Token::End) | Err(_) => return found,
            Ok(Token::Open) => action.clear(),
            Ok(Token::Space | Token::Text { .. }) => {}
            Ok(Token::Close) => {
                let uses = (0..action.len()).filter(|place| action[*place] == "query");
                found.extend(uses.map(|place| argument(&action[..place], &action[place + 1..], unknown)));
            }
            Ok(_) => action.push(&before[..before.len() - lexer.rest.len()]),
        }
    }
}

/// From the words before and after `query`.
fn argument(before: &[&str], after: &[&str], unknown: &str) -> Option<String> {
    let literal = |word: &str| {
        let (text, _) = Text::read(word).ok().filter(|_| word.starts_with(['"', '`']))?;
        text.as_str().map(str::to_owned)
    };
    let formatted = |format: &str| {
        let format = ["%s", "%v", "%d"].iter().fold(literal(format)?, |text, verb| text.replace(verb, unknown));
        Some(format.replace("%q", &format!("\"{unknown}\""))).filter(|text| !text.contains('%'))
    };
    if let Some((&"|", piped)) = before.split_last() {
        let start = piped.iter().rposition(|word| ["with", "range", "if", ":=", "=", "("].contains(word));
        return match &piped[start.map_or(0, |start| start + 1)..] {
            [text] => literal(text),
            ["printf", format, rest @ ..] if !rest.contains(&"|") && !rest.contains(&")") => formatted(format),
            _ => None,
        };
    }
    match after {
        ["(", "printf", format, rest @ ..]
            if !rest.iter().take_while(|it| **it != ")").any(|it| ["|", "("].contains(it)) =>
        {
            formatted(format)
        }
        [text, ..] => literal(text),
        [] => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finds_each_query_and_guesses_none() {
        for (text, expected) in [
            ("a slow query {{ $labels.query }}", &[][..]),
            (r#"{{ range query "up" }}{{ query `a{b="c"}` | first }}{{ end }}"#, &[Some("up"), Some(r#"a{b="c"}"#)]),
            (r#"{{ with printf "a{b='%s'}" $labels.b | query }}{{ end }}"#, &[Some("a{b='?'}")]),
            (r#"{{ query (printf "a{b=%q}" .Labels.b) | first }}"#, &[Some(r#"a{b="?"}"#)]),
            (r#"{{ "up" | query }} {{ query $labels.a }} {{ "a" | toUpper | query }}"#, &[Some("up"), None, None]),
        ] {
            assert_eq!(Vec::from_iter(queries(text, "?").iter().map(Option::as_deref)), expected, "{text}");
        }
    }
}
