//! Builds values from the parser's events. The library's own builder follows YAML 1.2, and kubectl does not.

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use serde_json::{Map, Number, Value};
use serde_saphyr::granit_parser::{Event, Parser, ScalarStyle, Span, StrInput, Tag};

use super::{go_dialect, scalar};

/// Below the 128 levels that `serde_json` decodes.
pub(super) const MAX_DEPTH: usize = 100;
/// How many bytes of values the aliases of one document may add.
const MAX_ALIASED_BYTES: usize = 16 << 20;
const BYTES_PER_NODE: usize = size_of::<Value>();

/// The message never quotes the text, which may be a Secret's.
#[derive(Debug, thiserror::Error)]
#[error("line {line}: {message}")]
pub struct Error {
    pub message: String,
    pub line: usize,
    pub offset: usize,
}

pub struct Document {
    pub value: Value,
    /// Where it stands in the text, from the start of a line or of a JSON value.
    pub range: Range<usize>,
    /// Whether a key of its YAML replaced another, which may have been a merged one.
    pub replaces_keys: bool,
}

/// The documents that are not empty, of YAML or of a stream of JSON values. It ends after an error.
pub fn documents(text: &str) -> Box<dyn Iterator<Item = Result<Document, Error>> + '_> {
    if let Some(documents) = json_documents(text) {
        return Box::new(documents.into_iter().map(Ok));
    }
    let mut reader = Some(Reader::new(text, false));
    Box::new(std::iter::from_fn(move || reader.as_mut()?.document().inspect_err(|_| reader = None).transpose()))
}

/// Reads what a program has written, which quotes every string that could be taken for a number.
pub fn parse_generated(text: &str) -> Result<Value, Error> {
    Ok(documents(text).next().transpose()?.map_or(Value::Null, |document| document.value))
}

/// Reads a configuration file that is passed on. Its owner reads `012345` in a string field as that text, so a
/// number that would be spelt differently when written again stays a string.
pub fn parse_config(text: &str) -> Result<Value, Error> {
    parse_config_with_text(text, &[])
}

/// [`parse_config`] for a file in which all that stands under these keys is text, even `yes` and `off`.
pub fn parse_config_with_text(text: &str, text_keys: &[&str]) -> Result<Value, Error> {
    let read = |text: &str| -> Result<Value, Error> {
        let mut reader = Reader { text_keys, ..Reader::new(text, true) };
        Ok(reader.document()?.map_or(Value::Null, |document| document.value))
    };
    read(text).or_else(|error| read(&go_dialect::respell(text).ok_or(error)?))
}

/// Whether a mapping of a configuration file has a key twice. Here the last one counts, and a server refuses the file.
pub fn repeats_keys(text: &str) -> bool {
    let read = |text: &str| {
        let mut reader = Reader::new(text, true);
        reader.document().ok().map(|_| reader.repeats_keys)
    };
    read(text).or_else(|| read(&go_dialect::respell(text)?)) == Some(true)
}

fn json_documents(text: &str) -> Option<Vec<Document>> {
    text.trim_start().starts_with('{').then_some(())?;
    let mut stream = serde_json::Deserializer::from_str(text).into_iter();
    let (mut documents, mut start) = (Vec::new(), 0);
    while let Some(value) = stream.next() {
        let mut value = value.ok()?;
        drop_points(&mut value);
        documents.push(Document { value, range: start..stream.byte_offset(), replaces_keys: false });
        start = stream.byte_offset();
    }
    Some(documents)
}

/// As it would be written. A fraction can differ from its spelling in JSON: `1.0e-6` for `1e-6`.
fn spelling(number: &Number) -> String {
    if number.is_f64() { super::to_string(&number.clone().into()).trim_end().to_owned() } else { number.to_string() }
}

fn drop_points(value: &mut Value) {
    match value {
        Value::Number(number) if number.is_f64() => *value = number.as_f64().and_then(scalar::number).into(),
        Value::Array(items) => items.iter_mut().for_each(drop_points),
        Value::Object(entries) => entries.values_mut().for_each(drop_points),
        _ => {}
    }
}

pub(super) fn byte_range(span: &Span) -> Range<usize> {
    span.byte_range().unwrap_or_default()
}

/// The parser's events, without comments.
pub(super) struct Events<'t>(Parser<'t, StrInput<'t>>);

impl<'t> Events<'t> {
    pub(super) fn new(text: &'t str) -> Self {
        let mut options = serde_saphyr::granit_parser::Options::default();
        options.set_emit_comments(false);
        Self(Parser::new_from_str_with_options(text, options))
    }

    pub(super) fn next(&mut self) -> Result<(Event<'t>, Span), Error> {
        match self.0.next_event() {
            Some(Ok(event)) => Ok(event),
            Some(Err(error)) => Err(Error {
                // Some messages quote a character or a name from the text.
                message: error.info().split(['`', '"']).next().unwrap_or_default().trim_end_matches([' ', ':']).into(),
                line: error.marker().line(),
                offset: error.marker().byte_offset().unwrap_or_default(),
            }),
            None => Ok((Event::StreamEnd, Span::default())),
        }
    }
}

struct Anchored {
    value: Value,
    bytes: usize,
    depth: usize,
}

struct Reader<'t> {
    text: &'t str,
    events: Events<'t>,
    keep_spelling: bool,
    text_keys: &'t [&'t str],
    /// Whether the node being read stands under one of `text_keys`.
    in_text: bool,
    replaces_keys: bool,
    /// Whether a key that was replaced had been written in the same mapping, and not merged into it.
    repeats_keys: bool,
    anchors: HashMap<usize, Anchored>,
    /// The size of all values so far, and how much of that is copies.
    bytes: usize,
    aliased_bytes: usize,
}

impl<'t> Reader<'t> {
    fn new(text: &'t str, keep_spelling: bool) -> Self {
        Self {
            text,
            events: Events::new(text),
            keep_spelling,
            text_keys: &[],
            in_text: false,
            replaces_keys: false,
            repeats_keys: false,
            anchors: HashMap::new(),
            bytes: 0,
            aliased_bytes: 0,
        }
    }

    fn document(&mut self) -> Result<Option<Document>, Error> {
        loop {
            let (event, span) = self.events.next()?;
            if event == Event::StreamEnd {
                return Ok(None);
            }
            if !event.is_node() {
                continue;
            }
            self.anchors.clear();
            (self.aliased_bytes, self.replaces_keys) = (0, false);
            let value = self.node(event, &span, 0)?;
            let end = byte_range(&self.events.next()?.1).start;
            if !value.is_null() {
                let before = self.text.get(..byte_range(&span).start).unwrap_or_default();
                let start = before.rfind(['\n', '\r']).map_or(0, |line_break| line_break + 1);
                return Ok(Some(Document { value, range: start..end.max(start), replaces_keys: self.replaces_keys }));
            }
        }
    }

    fn node(&mut self, event: Event, span: &Span, depth: usize) -> Result<Value, Error> {
        let too_deep = || error(span, format!("nested more than {MAX_DEPTH} levels deep"));
        if depth > MAX_DEPTH {
            return Err(too_deep());
        }
        let (anchor, bytes_before) = (event.anchor_id(), self.bytes);
        self.bytes += BYTES_PER_NODE;
        let value = match event {
            Event::Scalar(text, style, _, tag) => {
                // An alias may yet put it where text is read.
                let is_text = self.in_text || anchor.is_some() && !self.text_keys.is_empty();
                self.scalar(text.into_owned(), style, tag.as_deref(), is_text)
            }
            Event::SequenceStart(..) => self.sequence(depth)?,
            Event::MappingStart(..) => self.mapping(depth)?,
            Event::Alias(id) => {
                let anchored = self.anchors.get(&id).ok_or_else(|| error(span, "an alias stands inside its anchor"))?;
                if depth + anchored.depth > MAX_DEPTH {
                    return Err(too_deep());
                }
                let (value, bytes) = (anchored.value.clone(), anchored.bytes);
                self.bytes += bytes;
                self.charge_copy(bytes, span)?;
                value
            }
            _ => return Err(error(span, "a value is missing")),
        };
        if let Some(id) = anchor {
            let bytes = self.bytes - bytes_before;
            self.charge_copy(bytes, span)?;
            self.anchors.insert(id, Anchored { depth: depth_of(&value), value: value.clone(), bytes });
        }
        Ok(value)
    }

    fn charge_copy(&mut self, bytes: usize, span: &Span) -> Result<(), Error> {
        self.aliased_bytes += bytes;
        if self.aliased_bytes > MAX_ALIASED_BYTES {
            return Err(error(span, format!("aliases expand to more than {} MiB", MAX_ALIASED_BYTES >> 20)));
        }
        Ok(())
    }

    fn scalar(&mut self, text: String, style: ScalarStyle, tag: Option<&Tag>, is_text: bool) -> Value {
        self.bytes += text.len();
        let is_typed = match tag {
            Some(tag) => matches!(tag.core_suffix(), Some("int" | "float" | "bool" | "null")),
            None => style == ScalarStyle::Plain,
        };
        match is_typed.then(|| scalar::resolve(&text)).flatten() {
            Some(Value::Number(number)) if self.keep_spelling && spelling(&number) != text => text.into(),
            Some(Value::Bool(flag)) if is_text && flag.to_string() != text => text.into(),
            Some(value) => value,
            None => text.into(),
        }
    }

    fn sequence(&mut self, depth: usize) -> Result<Value, Error> {
        let mut items = Vec::new();
        loop {
            match self.events.next()? {
                (Event::SequenceEnd, _) => return Ok(items.into()),
                (event, span) => items.push(self.node(event, &span, depth + 1)?),
            }
        }
    }

    fn mapping(&mut self, depth: usize) -> Result<Value, Error> {
        let (mut entries, mut merged) = (Map::new(), HashSet::new());
        loop {
            let (event, key_span) = self.events.next()?;
            if event == Event::MappingEnd {
                return Ok(entries.into());
            }
            let plain = event.scalar().filter(|(_, style)| *style == ScalarStyle::Plain).map(|(text, _)| text);
            let is_merge = plain == Some("<<");
            let spelling = plain.filter(|_| self.keep_spelling).map(str::to_owned);
            let key = self.node(event, &key_span, depth + 1)?;
            let (event, span) = self.events.next()?;
            let is_alias = matches!(event, Event::Alias(_));
            let around = self.in_text;
            self.in_text |= key.as_str().is_some_and(|key| self.text_keys.contains(&key));
            let value = self.node(event, &span, depth + 1)?;
            self.in_text = around;
            let key = match (spelling, key) {
                _ if is_merge && is_alias && value.is_array() => {
                    return Err(error(&span, "<< takes no alias of a list, but a list of aliases"));
                }
                _ if is_merge => {
                    let known = entries.len();
                    merge(&mut entries, value).ok_or_else(|| error(&span, "<< takes a mapping or a list of them"))?;
                    merged.extend(entries.keys().skip(known).cloned());
                    continue;
                }
                (Some(_), Value::Null) => String::new(),
                (Some(key), _) | (_, Value::String(key)) => key,
                (_, key @ (Value::Bool(_) | Value::Number(_))) => key.to_string(),
                _ => return Err(error(&key_span, "a key must be text; is this a template that was not rendered?")),
            };
            let was_merged = merged.remove(&key);
            let replaces = entries.insert(key, value).is_some();
            self.replaces_keys |= replaces;
            self.repeats_keys |= replaces && !was_merged;
        }
    }
}

/// As in kubectl, the first of several merged mappings wins, and what stands later in the mapping wins over a merge.
fn merge(entries: &mut Map<String, Value>, merged: Value) -> Option<()> {
    let sources = if let Value::Array(sources) = merged { sources } else { vec![merged] };
    for source in sources.into_iter().rev() {
        let Value::Object(source) = source else { return None };
        entries.extend(source);
    }
    Some(())
}

fn depth_of(value: &Value) -> usize {
    match value {
        Value::Array(items) => 1 + items.iter().map(depth_of).max().unwrap_or(0),
        Value::Object(entries) => 1 + entries.values().map(depth_of).max().unwrap_or(0),
        _ => 0,
    }
}

fn error(span: &Span, message: impl Into<String>) -> Error {
    Error { message: message.into(), line: span.start.line(), offset: byte_range(span).start }
}
