//! A YAML document as a tree whose every item knows its position, with scalars kept as written.
//!
//! Items live in one list and refer to each other by index. An alias is therefore free, and no depth of
//! nesting makes building or dropping the tree recurse.

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use bowline_core::{Diagnose, Diagnostic, ErrorCode, Limit, LimitExceeded, Limits};
use granit_parser::{ErrorKind, Event, Marker, Parser, ScalarStyle, ScanError, Span, Tag};

use crate::place::{Place, Position};

/// A long scalar counts as one value for each so many bytes, so that aliases cannot multiply text either.
const BYTES_PER_VALUE: usize = 256;

#[derive(Debug, thiserror::Error)]
pub(super) enum YamlError {
    #[error("invalid YAML: {}", .0.info())]
    Syntax(ScanError),
    #[error(transparent)]
    Limit(#[from] LimitExceeded),
    #[error("{} appears twice; the first is on line {first_line}", called("key", .key.as_deref()))]
    DuplicateKey { key: Option<String>, first_line: usize },
    #[error("a key must be text, not a list or a mapping")]
    ComplexKey,
    #[error("`<<` takes a mapping or a list of mappings")]
    BadMerge,
    #[error("this alias is inside the value that it refers to")]
    RecursiveAlias,
    #[error("{} has no meaning in a stack file", called("tag", .0.as_deref()))]
    Tag(Option<String>),
}

fn called(noun: &str, name: Option<&str>) -> String {
    name.map_or_else(|| format!("the {noun} here"), |name| format!("the {noun} `{name}`"))
}

impl YamlError {
    /// The error at its place, naming only what the quoted line shows too. The rest may be a password without quotes.
    pub fn at(mut self, place: &Place) -> Diagnostic {
        if let Self::DuplicateKey { key: name, .. } | Self::Tag(name) = &mut self {
            let line = place.location().excerpt.unwrap_or_default();
            name.take_if(|name| !line.contains(name.as_str()));
        }
        place.blame(self)
    }
}

impl Diagnose for YamlError {
    fn code(&self) -> ErrorCode {
        match self {
            Self::Limit(..) => ErrorCode::LimitExceeded,
            _ => ErrorCode::InvalidYaml,
        }
    }

    fn hint(&self) -> Option<String> {
        let hint = match self {
            Self::Limit(limit) => return limit.hint(),
            Self::DuplicateKey { .. } => "keep one of the two",
            Self::ComplexKey => "stack files are not templates; put quotes around text that starts with `{`",
            Self::Tag(_) => "put quotes around text that starts with `!`",
            Self::Syntax(error) => match error.kind() {
                ErrorKind::TabNotAllowed | ErrorKind::TabInBlockIndentation | ErrorKind::TabInIndentation => {
                    "indent with spaces"
                }
                ErrorKind::MappingValueNotAllowed => "check the indentation, and quote text that holds `: `",
                _ => return None,
            },
            Self::BadMerge | Self::RecursiveAlias => return None,
        };
        Some(hint.to_owned())
    }
}

pub(super) type ItemId = usize;

#[derive(Debug)]
pub(super) struct Item {
    pub content: Content,
    pub position: Position,
    /// Where a scalar is written. Empty for any other item.
    pub bytes: Range<usize>,
    /// How many values the item would hold with its aliases written out.
    weight: usize,
}

#[derive(Debug)]
pub(super) enum Content {
    /// `plain` is false where quotes or a tag make the scalar text, whatever it looks like.
    Scalar {
        text: String,
        plain: bool,
    },
    List(Vec<ItemId>),
    /// Keys are unique scalars, and merges are already applied.
    Mapping(Vec<(ItemId, ItemId)>),
}

impl Item {
    /// An item that comes from no text, and so has no position of its own.
    pub fn unwritten(content: Content) -> Self {
        Self { content, position: Position { line: 1, column: 1 }, bytes: 0..0, weight: 1 }
    }

    pub fn text(&self) -> Option<&str> {
        match &self.content {
            Content::Scalar { text, .. } => Some(text),
            _ => None,
        }
    }

    pub fn is_null(&self) -> bool {
        self.is_plain(&["", "~", "null", "Null", "NULL"])
    }

    fn is_plain(&self, spellings: &[&str]) -> bool {
        matches!(&self.content, Content::Scalar { text, plain: true } if spellings.contains(&text.as_str()))
    }
}

#[derive(Debug, Default)]
pub(super) struct Document {
    pub items: Vec<Item>,
    /// None for a file with nothing but comments.
    pub root: Option<ItemId>,
    /// Where content follows the first document.
    pub surplus: Option<Position>,
}

type Located<T> = Result<T, (YamlError, Position)>;

/// Reads the first document of `text`.
pub(super) fn parse(text: &str, limits: &Limits) -> Located<Document> {
    let options = granit_parser::options! {
        emit_comments: false,
        flow_nesting_limit: limits.get(Limit::YamlDepth).saturating_add(1),
        block_nesting_limit: limits.get(Limit::YamlDepth).saturating_add(1),
    };
    let mut events = Parser::new_from_str_with_options(text, options);
    let mut builder = Builder { limits: *limits, ..Builder::default() };
    for event in events.by_ref() {
        let (event, span) = event.map_err(|error| syntax_error(error, limits))?;
        if matches!(event, Event::DocumentEnd { .. }) {
            break;
        }
        builder.accept(event, span, text)?;
    }
    builder.document.surplus = events.find_map(|event| match event {
        Ok((Event::Scalar { .. }, span)) if span.is_empty() => None,
        Ok((event, span)) => event.is_node().then(|| position(&span.start)),
        Err(error) => Some(position(error.marker())),
    });
    Ok(builder.document)
}

fn position(marker: &Marker) -> Position {
    Position { line: marker.line(), column: marker.col() + 1 }
}

fn syntax_error(error: ScanError, limits: &Limits) -> (YamlError, Position) {
    let at = position(error.marker());
    match error.kind() {
        ErrorKind::RecursionLimitExceeded => {
            (LimitExceeded { limit: Limit::YamlDepth, max: limits.get(Limit::YamlDepth) }.into(), at)
        }
        _ => (YamlError::Syntax(error), at),
    }
}

/// A list or mapping whose end has not been reached.
struct Open {
    children: Vec<ItemId>,
    anchor: usize,
    position: Position,
}

#[derive(Default)]
struct Builder {
    document: Document,
    open: Vec<Open>,
    anchors: HashMap<usize, ItemId>,
    aliased_weight: usize,
    limits: Limits,
}

impl Builder {
    fn accept(&mut self, event: Event<'_>, span: Span, source: &str) -> Located<()> {
        let at = position(&span.start);
        if let Some(tag) = event.tag().filter(|tag| !tag.is_yaml_core_schema()) {
            return Err((YamlError::Tag(Some(tag.original())), at));
        }
        match event {
            Event::Scalar { value, style, anchor_id, tag, .. } => {
                let unquoted = matches!(style, ScalarStyle::Plain { .. });
                let is_text = |tag: &Tag| tag.is_yaml_core_schema_tag("str");
                let plain = unquoted && !tag.as_deref().is_some_and(is_text);
                // The parser spells a missing value `~`.
                let missing = unquoted && value == "~" && span.slice(source) != Some("~");
                let text = if missing { String::new() } else { value.into_owned() };
                let weight = 1 + text.len() / BYTES_PER_VALUE;
                let content = Content::Scalar { text, plain };
                let bytes = span.byte_range().unwrap_or_default();
                self.add(Item { content, position: at, bytes, weight }, anchor_id);
            }
            Event::SequenceStart { anchor_id, .. } | Event::MappingStart { anchor_id, .. } => {
                self.open.push(Open { children: Vec::new(), anchor: anchor_id, position: at });
                self.limits.check(Limit::YamlDepth, self.open.len()).map_err(|limit| (limit.into(), at))?;
            }
            Event::SequenceEnd { .. } => self.close(|_, children| Ok(Content::List(children)))?,
            Event::MappingEnd { .. } => self.close(|builder, children| builder.mapping(&children))?,
            Event::Alias { anchor_id, .. } => self.alias(anchor_id).map_err(|error| (error, at))?,
            _ => {}
        }
        Ok(())
    }

    fn add(&mut self, item: Item, anchor: usize) {
        let id = self.document.items.len();
        self.document.items.push(item);
        if anchor != 0 {
            self.anchors.insert(anchor, id);
        }
        self.attach(id);
    }

    fn attach(&mut self, id: ItemId) {
        match self.open.last_mut() {
            Some(parent) => parent.children.push(id),
            None => self.document.root = Some(id),
        }
    }

    fn alias(&mut self, anchor: usize) -> Result<(), YamlError> {
        let id = *self.anchors.get(&anchor).ok_or(YamlError::RecursiveAlias)?;
        self.aliased_weight = self.aliased_weight.saturating_add(self.document.items[id].weight);
        self.limits.check(Limit::YamlAliasNodes, self.aliased_weight)?;
        self.attach(id);
        Ok(())
    }

    fn close(&mut self, content: impl FnOnce(&Self, Vec<ItemId>) -> Located<Content>) -> Located<()> {
        if let Some(Open { children, anchor, position }) = self.open.pop() {
            let weights = children.iter().map(|&child| self.document.items[child].weight);
            let weight = weights.fold(1, usize::saturating_add);
            let content = content(self, children)?;
            self.add(Item { content, position, bytes: 0..0, weight }, anchor);
        }
        Ok(())
    }

    /// A mapping's own keys beat merged ones, and an earlier merge beats a later one.
    fn mapping(&self, children: &[ItemId]) -> Located<Content> {
        let items = &self.document.items;
        let mut lines = HashMap::new();
        let (mut entries, mut merged) = (Vec::new(), Vec::new());
        for &[key, value] in children.as_chunks().0 {
            let at = items[key].position;
            let text = items[key].text().ok_or((YamlError::ComplexKey, at))?;
            if let Some(first_line) = lines.insert(text, at.line) {
                return Err((YamlError::DuplicateKey { key: Some(text.to_owned()), first_line }, at));
            }
            if items[key].is_plain(&["<<"]) {
                merged = self.merged_entries(value).ok_or((YamlError::BadMerge, at))?;
            } else {
                entries.push((key, value));
            }
        }
        if !merged.is_empty() {
            let mut seen: HashSet<_> = entries.iter().map(|&(key, _)| items[key].text()).collect();
            entries.extend(merged.into_iter().filter(|&(key, _)| seen.insert(items[key].text())));
        }
        Ok(Content::Mapping(entries))
    }

    fn merged_entries(&self, value: ItemId) -> Option<Vec<(ItemId, ItemId)>> {
        let sources = match &self.document.items[value].content {
            Content::List(sources) => sources.as_slice(),
            _ => &[value],
        };
        let mut merged = Vec::new();
        for &source in sources {
            let Content::Mapping(entries) = &self.document.items[source].content else { return None };
            merged.extend(entries);
        }
        Some(merged)
    }
}
