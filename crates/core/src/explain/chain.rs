//! What `explain` finds, and how it reads in a terminal.

use std::collections::BTreeSet;
use std::fmt::{Display, Write};

use narthex_api::ObjectId;
use narthex_schema::diagnostic::Diagnostic;
use serde::Serialize;

#[derive(Serialize)]
pub struct Report {
    subject: String,
    chains: Vec<Chain>,
    /// Whether its text has only what is wrong.
    #[serde(skip)]
    is_overview: bool,
}

#[derive(Default, Serialize)]
pub struct Chain {
    /// The object at which it starts, where that is not the report's subject.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub object: Option<String>,
    /// The workload through which it runs, where one is known.
    pub workload: Option<String>,
    pub links: Vec<Link>,
}

#[derive(Clone, Serialize)]
pub struct Link {
    name: &'static str,
    state: State,
    finding: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    details: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    fix: Option<String>,
    #[serde(rename = "fromStatus", skip_serializing_if = "std::ops::Not::not")]
    is_from_status: bool,
    /// Whether it works, and keeps an alert from paging on purpose.
    #[serde(rename = "held", skip_serializing_if = "std::ops::Not::not")]
    is_held: bool,
}

/// From best to worst.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
enum State {
    Ok,
    Unchecked,
    Broken,
}

impl Link {
    pub fn ok(name: &'static str, finding: impl Into<String>) -> Self {
        Self {
            name,
            state: State::Ok,
            finding: finding.into(),
            details: Vec::new(),
            fix: None,
            is_from_status: false,
            is_held: false,
        }
    }

    pub fn held(name: &'static str, finding: impl Into<String>) -> Self {
        Self { is_held: true, ..Self::ok(name, finding) }
    }

    pub fn broken(name: &'static str, finding: impl Into<String>, fix: impl Into<String>) -> Self {
        Self { state: State::Broken, fix: Some(fix.into()), ..Self::ok(name, finding) }
    }

    pub fn unchecked(name: &'static str, why: impl Display) -> Self {
        Self::unknown(name, format!("could not check: {why}"))
    }

    /// One that was looked at, and may or may not hold.
    pub fn unknown(name: &'static str, finding: impl Into<String>) -> Self {
        Self { state: State::Unchecked, ..Self::ok(name, finding) }
    }

    /// The link `valid`, broken by an error.
    pub fn rejection(what: &str, error: &Diagnostic) -> Self {
        let fix = error.hint.clone().unwrap_or_else(|| format!("correct {}", error.path));
        Self::broken("valid", format!("{what}: {}", Diagnostic { hint: None, ..error.clone() }), fix)
    }

    pub fn details(mut self, lines: impl IntoIterator<Item = impl Display>) -> Self {
        self.details.extend(lines.into_iter().map(|line| line.to_string()));
        self
    }

    /// Marks a finding as the operator's.
    pub fn by_status(mut self) -> Self {
        self.is_from_status = true;
        self
    }

    /// Says which of several parts of the subject it is about.
    pub fn about(mut self, part: &str) -> Self {
        if !part.is_empty() {
            self.finding = format!("{part}: {}", self.finding);
        }
        self
    }
}

impl Chain {
    pub fn of(links: impl IntoIterator<Item = Link>) -> Self {
        Self { links: links.into_iter().collect(), ..Self::default() }
    }

    pub fn starting_at(self, object: &ObjectId) -> Self {
        Self { object: Some(object.to_string()), ..self }
    }

    pub fn count(&self, name: &str) -> usize {
        self.links.iter().filter(|link| link.name == name).count()
    }

    /// Puts a link in the place of the unchecked ones of its name. If it is broken, the chain ends with it.
    pub fn settle(&mut self, link: Link) {
        let is_open = |other: &Link| other.name == link.name && other.state == State::Unchecked;
        let Some(place) = self.links.iter().position(is_open) else { return };
        self.links.retain(|other| !is_open(other));
        if link.state == State::Broken {
            self.links.truncate(place);
        }
        self.links.insert(place, link);
    }

    /// Returns whether to go on.
    pub fn add(&mut self, link: Link) -> bool {
        self.links.push_mut(link).state != State::Broken
    }

    pub fn is_broken(&self) -> bool {
        self.links.iter().any(|link| link.state == State::Broken)
    }
}

impl Report {
    pub(super) fn new(subject: String, chains: Vec<Chain>) -> Self {
        Self { subject, chains, is_overview: false }
    }

    pub(super) fn overview(subject: String, chains: Vec<Chain>) -> Self {
        Self { subject, chains, is_overview: true }
    }

    pub fn is_broken(&self) -> bool {
        self.chains.iter().any(Chain::is_broken)
    }

    pub fn to_text(&self, is_coloured: bool) -> String {
        let paint =
            |colour: u8, text: &str| if is_coloured { format!("\x1b[{colour}m{text}\x1b[0m") } else { text.into() };
        let mark = |state, is_held| match state {
            State::Ok if is_held => paint(33, "held  "),
            State::Ok => paint(32, "ok    "),
            State::Broken => paint(31, "BROKEN"),
            State::Unchecked => paint(33, "?     "),
        };
        let names = self.chains.iter().flat_map(|chain| &chain.links).map(|link| link.name.len());
        let width = names.fold(10, usize::max);
        let write_link = |out: &mut String, link: &Link| {
            let _ = writeln!(
                out,
                "  {}  {:<width$}  {}",
                mark(link.state, link.is_held),
                link.name,
                printable(&link.finding)
            );
            let fix = link.fix.as_ref().map(|fix| format!("fix: {fix}"));
            for line in link.details.iter().chain(&fix) {
                let _ = writeln!(out, "{:12}{:width$}{}", "", "", printable(line));
            }
        };
        let mut out = String::new();
        for chain in &self.chains {
            let through = chain.workload.as_ref().map_or(String::new(), |workload| format!(", through {workload}"));
            let title = printable(&format!("{}{through}", chain.object.as_ref().unwrap_or(&self.subject)));
            if self.is_overview {
                let _ = writeln!(out, "{}  {title}", mark(chain.state(), chain.is_held()));
                let at_fault = chain
                    .links
                    .iter()
                    .filter(|link| link.is_held || (link.state != State::Ok && link.state == chain.state()));
                at_fault.for_each(|link| write_link(&mut out, link));
            } else {
                let gap = if out.is_empty() { "" } else { "\n" };
                let _ = writeln!(out, "{gap}{}", paint(1, &title));
                chain.links.iter().for_each(|link| write_link(&mut out, link));
                // An application's own links only lead to its monitors, whose chains have the verdict.
                if chain.object.is_some() || self.chains.iter().all(|chain| chain.object.is_none()) {
                    let _ = writeln!(out, "{}", chain.summary());
                }
            }
        }
        if self.is_overview {
            let [whole, broken, unknown] = [State::Ok, State::Broken, State::Unchecked]
                .map(|state| self.chains.iter().filter(|chain| chain.state() == state).count());
            let _ = writeln!(out, "{}: {whole} ok, {broken} broken, {unknown} unknown.", printable(&self.subject));
        }
        out
    }
}

impl Chain {
    /// That of its worst link.
    fn state(&self) -> State {
        self.links.iter().map(|link| link.state).max().unwrap_or(State::Unchecked)
    }

    fn is_held(&self) -> bool {
        self.links.iter().any(|link| link.is_held)
    }

    fn summary(&self) -> String {
        let in_state = |state| self.links.iter().filter(move |link| link.state == state).map(|link| link.name);
        let mut unchecked: Vec<_> = in_state(State::Unchecked).collect();
        unchecked.dedup();
        let verdict = match in_state(State::Broken).next() {
            Some(name) => format!("First broken link: {name}."),
            None if unchecked.is_empty() && self.is_held() => {
                "Nothing is broken, and some alerts are held on purpose.".into()
            }
            None if unchecked.is_empty() => "Every link holds.".into(),
            None => "Whether it works is unknown.".into(),
        };
        let mut reported: Vec<_> = self.links.iter().filter(|link| link.is_from_status).map(|link| link.name).collect();
        reported.dedup();
        let notes = [("Not checked", unchecked), ("From the status", reported)];
        let notes = notes.iter().filter(|(_, names)| !names.is_empty());
        notes.fold(verdict, |text, (what, names)| format!("{text} {what}: {}.", names.join(", ")))
    }
}

/// Names and scrape errors are other people's text, which must not drive the terminal.
pub fn printable(text: &str) -> String {
    text.replace('\n', "; ")
        .chars()
        .map(|c| if c.is_control() { c.escape_default().to_string() } else { c.to_string() })
        .collect()
}

/// The first few of these, each once, and how many more there are.
pub fn few(items: impl IntoIterator<Item = impl Display>) -> String {
    const SHOWN: usize = 5;
    let items: BTreeSet<_> = items.into_iter().map(|item| item.to_string()).collect();
    let shown = items.iter().take(SHOWN).map(String::as_str).collect::<Vec<_>>().join(", ");
    match items.len() {
        0 => "none".into(),
        1..=SHOWN => shown,
        all => format!("{shown} and {} more", all - SHOWN),
    }
}

pub fn counted(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}
