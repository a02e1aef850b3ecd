//! Builds the tree of a YAML document, with aliases and merge keys resolved.

use std::collections::HashMap;
use std::ops::Range;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_saphyr::granit_parser::{
    ErrorKind, Event, Parser, ScalarStyle, ScanError, Span, StrInput, StructureStyle, Tag,
};

use super::dialect;
use super::tree::{MAX_DEPTH, YamlData, YamlNode, duplicate_key, syntax_error, too_deep};
use crate::diagnostic::{Diagnostic, DiagnosticCode};
use crate::policy::LocatedText;

/// The memory that anchors and aliases may take. A few nested ones can stand for gigabytes.
const MAX_COPIED_BYTES: usize = 64 << 20;

/// The most comments without a space before them, as in `"text"#comment`. Each costs another parse.
const MAX_REPAIRS: usize = 200;

const QUOTE_NEGATION: &str = "put a value that starts with ! in quotes";

/// The first document, as kube-apiserver reads it.
pub fn parse(text: &str, warnings: &mut Vec<Diagnostic>) -> Result<YamlNode, Diagnostic> {
    dialect::check_control_characters(text)?;
    // The server takes two things that the parser does not, so they are mended and tried again:
    // a comment with no space before it, and a tab that indents a line within brackets.
    let (mut written, mut without_tabs, mut repairs) = (text.to_owned(), false, 0);
    loop {
        let parsed = if without_tabs { written.replace('\t', " ") } else { written.clone() };
        let error = match Builder::new(&parsed).document(&written, warnings) {
            Ok(root) => return Ok(root),
            Err(YamlFault::Refused(diagnostic)) => return Err(diagnostic),
            Err(YamlFault::Scan(error)) => error,
        };
        let at = error.marker().byte_offset().filter(|&at| written.is_char_boundary(at));
        match (error.kind(), at) {
            (ErrorKind::CommentNotSeparated, Some(at)) if repairs < MAX_REPAIRS => {
                written.insert(at, ' ');
                repairs += 1;
            }
            _ if !without_tabs && written.contains('\t') => without_tabs = true,
            _ => {
                dialect::check_tabs(&written, &[])?;
                return Err(scan_error(&written, &error));
            }
        }
    }
}

pub fn parse_all(text: &str, warnings: &mut Vec<Diagnostic>) -> Result<Vec<YamlNode>, Diagnostic> {
    let mut builder = Builder { is_for_server: false, ..Builder::new(text) };
    let roots = std::iter::from_fn(|| builder.next_root().transpose()).collect();
    warnings.append(&mut builder.warnings);
    Result::map_err(roots, |fault| match fault {
        YamlFault::Refused(diagnostic) => diagnostic,
        YamlFault::Scan(error) => scan_error(text, &error),
    })
}

fn scan_error(text: &str, error: &ScanError) -> Diagnostic {
    let line = error.marker().line();
    let source = text.lines().nth(line.saturating_sub(1)).unwrap_or_default();
    let fix = match error.kind() {
        _ if source.starts_with("```") => "remove the Markdown fence around it",
        _ if source.contains("{{") || source.contains("{%") => "render this template first",
        ErrorKind::MissingAnchorOrAliasName | ErrorKind::UnknownAnchor => {
            "put a value that starts with * or & in quotes"
        }
        _ if [" !", "[!", ",!"].iter().any(|start| source.contains(start)) => QUOTE_NEGATION,
        _ => "check the indentation, quotes and brackets here and on the line before",
    };
    syntax_error(line, format!("invalid YAML: {}", error.info()), fix)
}

type Built<T> = Result<T, YamlFault>;

enum YamlFault {
    Scan(ScanError),
    Refused(Diagnostic),
}

fn refused(line: usize, cause: &str, fix: &str) -> YamlFault {
    YamlFault::Refused(syntax_error(line, cause, fix))
}

/// What surrounds a node.
#[derive(Clone, Copy, Default)]
struct NodeContext {
    depth: usize,
    in_flow: bool,
    /// The column of the enclosing block.
    indent: usize,
}

struct Builder<'a> {
    text: &'a str,
    parser: Parser<'a, StrInput<'a>>,
    anchors: HashMap<usize, YamlNode>,
    copied_bytes: usize,
    /// Whether scalars that only the server's YAML refuses are refused.
    is_for_server: bool,
    /// Scalars and brackets, within which a line may start with a tab.
    tabs_allowed: Vec<Range<usize>>,
    warnings: Vec<Diagnostic>,
}

impl<'a> Builder<'a> {
    fn new(text: &'a str) -> Self {
        Self {
            text,
            parser: Parser::new_from_str(text),
            anchors: HashMap::new(),
            copied_bytes: 0,
            is_for_server: true,
            tabs_allowed: Vec::new(),
            warnings: Vec::new(),
        }
    }

    fn next(&mut self) -> Built<Option<(Event<'a>, Span)>> {
        self.parser.next_event().transpose().map_err(YamlFault::Scan)
    }

    /// Builds the first document. `written` is the parser's text with the tabs that the file had.
    fn document(mut self, written: &str, warnings: &mut Vec<Diagnostic>) -> Built<YamlNode> {
        let root = self.next_root()?.unwrap_or(YamlNode { line: 1, data: YamlData::Null });
        let end = self.next()?.and_then(|(_, span)| span.start.byte_offset());
        let read = end.and_then(|end| written.get(..end)).unwrap_or(written);
        dialect::check_tabs(read, &self.tabs_allowed).map_err(YamlFault::Refused)?;

        warnings.append(&mut self.warnings);
        let second = match self.next_root() {
            Ok(None | Some(YamlNode { data: YamlData::Null, .. })) => None,
            Ok(Some(YamlNode { line, .. })) | Err(YamlFault::Refused(Diagnostic { line, .. })) => {
                Some(line)
            }
            Err(YamlFault::Scan(error)) => Some(error.marker().line()),
        };
        warnings.extend(second.map(|line| {
            let cause = "only the first YAML document is read, so this one is ignored";
            let fix = "keep one policy in the file";
            Diagnostic::warning(DiagnosticCode::ExtraDocument, line, cause, fix)
        }));
        Ok(root)
    }

    fn next_root(&mut self) -> Built<Option<YamlNode>> {
        while let Some((event, span)) = self.next()? {
            if event.is_node() {
                return self.node(event, span, NodeContext::default()).map(Some);
            }
        }
        Ok(None)
    }

    fn node(&mut self, event: Event<'a>, span: Span, context: NodeContext) -> Built<YamlNode> {
        let line = span.start.line();
        if context.depth > MAX_DEPTH {
            return Err(YamlFault::Refused(too_deep(line)));
        }
        let inside = |style| NodeContext {
            depth: context.depth + 1,
            in_flow: context.in_flow || style == StructureStyle::Flow,
            indent: span.start.col(),
        };
        let anchor = event.anchor_id();
        if let Some(tag) = event.tag().map(Tag::original).filter(|tag| !tag.starts_with("!!")) {
            let cause = format!("YAML takes {tag} for a tag, and not for a part of the value");
            let warning = Diagnostic::warning(DiagnosticCode::YamlTag, line, cause, QUOTE_NEGATION);
            self.warnings.push(warning);
        }
        let data = match event {
            Event::Alias { anchor_id, .. } => {
                let cycle =
                    || refused(line, "this alias lies inside its own anchor", "move it out");
                let data = self.anchors.get(&anchor_id).ok_or_else(cycle)?.data.clone();
                return self.charge(YamlNode { line, data }, context);
            }
            Event::Scalar { value, style, tag, .. } => {
                if self.is_for_server {
                    self.check_scalar(span, style, context)?;
                }
                scalar(&value, style, tag.as_deref()).ok_or_else(|| {
                    refused(line, &format!("{value} has no JSON form"), "put it in quotes")
                })?
            }
            Event::SequenceStart { style, .. } => self.collection(span, inside(style), false)?,
            Event::MappingStart { style, .. } => self.collection(span, inside(style), true)?,
            _ => return Err(refused(line, "invalid YAML", "a value belongs here")),
        };
        let node = YamlNode { line, data };
        if let Some(anchor) = anchor {
            let copy = self.charge(node.clone(), context)?;
            self.anchors.insert(anchor, copy);
        }
        Ok(node)
    }

    /// Counts a copy against the limits.
    fn charge(&mut self, copy: YamlNode, context: NodeContext) -> Built<YamlNode> {
        let (bytes, depth) = copy.measure();
        self.copied_bytes += bytes;
        if self.copied_bytes > MAX_COPIED_BYTES || context.depth + depth > MAX_DEPTH {
            return Err(refused(copy.line, "the aliases expand too far", "nest fewer of them"));
        }
        Ok(copy)
    }

    fn check_scalar(&mut self, span: Span, style: ScalarStyle, context: NodeContext) -> Built<()> {
        let source = span.slice(self.text).unwrap_or_default();
        if let Some((cause, fix)) = dialect::scalar_fault(source, style, context.in_flow) {
            return Err(refused(span.start.line(), cause, fix));
        }
        if let Some(mut range) = span.byte_range().filter(|r| !r.is_empty() && !context.in_flow) {
            if matches!(style, ScalarStyle::Plain { .. }) {
                range.end += dialect::trailing_space(&self.text[range.end..], context.indent);
            }
            self.tabs_allowed.push(range);
        }
        Ok(())
    }

    fn collection(&mut self, start: Span, inside: NodeContext, is_map: bool) -> Built<YamlData> {
        let (mut children, ranges_before) = (Vec::new(), self.tabs_allowed.len());
        let mut first_end = None;
        let end = loop {
            let ended = || refused(1, "the file ends too early", "check that it is complete");
            match self.next()?.ok_or_else(ended)? {
                (Event::SequenceEnd { .. } | Event::MappingEnd { .. }, span) => break span,
                (event, span) if event.is_node() => {
                    first_end = first_end.or(span.end.byte_offset());
                    children.push(self.node(event, span, inside)?);
                }
                _ => {}
            }
        };
        let start = start.start.byte_offset().unwrap_or_default();
        if inside.in_flow {
            self.tabs_allowed.truncate(ranges_before);
            self.tabs_allowed.push(start..end.end.byte_offset().unwrap_or(start));
        }
        if !is_map {
            return Ok(YamlData::List(children));
        }
        // To the server `[system:]` is a list of one string, not of a map.
        if let Some(end) = first_end.filter(|_| inside.in_flow)
            && let (Some(key), Some(":]" | ":,")) =
                (self.text.get(start..end), self.text.get(end..end + 2))
            && !key.starts_with(['{', '"', '\''])
        {
            return Ok(YamlData::String { text: format!("{key}:"), verbatim: false });
        }
        self.map(children)
    }

    /// Pairs up keys and values. A later key replaces an earlier one, also when it comes from `<<`.
    fn map(&mut self, children: Vec<YamlNode>) -> Built<YamlData> {
        let mut entries: Vec<(LocatedText, YamlNode)> = Vec::new();
        let mut known: HashMap<String, (usize, bool)> = HashMap::new();
        let mut children = children.into_iter();
        while let (Some(key), Some(value)) = (children.next(), children.next()) {
            let key = key_text(key)?;
            let is_merged = key.value == "<<";
            for (key, value) in if is_merged { merged(value)? } else { vec![(key, value)] } {
                let (at, was_merged) =
                    known.entry(key.value.clone()).or_insert((entries.len(), true));
                let Some(earlier) = entries.get_mut(*at) else {
                    *was_merged = is_merged;
                    entries.push((key, value));
                    continue;
                };
                // Overriding a merged key is intended, and gets no warning.
                if !std::mem::replace(was_merged, is_merged) {
                    self.warnings.push(duplicate_key(&key, earlier.0.line));
                }
                *earlier = (key, value);
            }
        }
        Ok(YamlData::Map(entries))
    }
}

fn key_text(key: YamlNode) -> Built<LocatedText> {
    let fix = "if this is a template, render it first";
    let text = key.scalar().ok_or_else(|| refused(key.line, "a key must be a string", fix))?;
    Ok(LocatedText { value: text.to_owned(), line: key.line })
}

/// The entries that `<<: value` brings in. Of a list of maps, the first counts most.
fn merged(value: YamlNode) -> Built<Vec<(LocatedText, YamlNode)>> {
    let maps = if let YamlData::List(maps) = value.data { maps } else { vec![value] };
    let mut all = Vec::new();
    for map in maps.into_iter().rev() {
        let YamlData::Map(entries) = map.data else {
            return Err(refused(map.line, "<< can only merge maps", "give it an alias of a map"));
        };
        all.extend(entries);
    }
    Ok(all)
}

fn scalar(text: &str, style: ScalarStyle, tag: Option<&Tag>) -> Option<YamlData> {
    let string = |text: &str| YamlData::String {
        text: text.into(),
        verbatim: matches!(style, ScalarStyle::Literal { .. }),
    };
    match tag.map(Tag::original).as_deref() {
        None if matches!(style, ScalarStyle::Plain { .. }) => dialect::resolve(text),
        Some("!!int" | "!!float" | "!!bool" | "!!null") => dialect::resolve(text),
        Some("!!binary") => {
            let bytes = BASE64_STANDARD.decode(text.replace('\n', "")).ok()?;
            Some(string(&String::from_utf8_lossy(&bytes)))
        }
        _ => Some(string(text)),
    }
}
