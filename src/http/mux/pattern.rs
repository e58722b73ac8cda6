//! The syntax of a pattern, and how two patterns relate.

use std::borrow::Cow;
use std::sync::Arc;

use http::Method;
use percent_encoding::percent_decode_str;

use crate::http::path::clean_path;
use crate::http::request::RouteInfo;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Segment {
    /// Decoded. It is empty only for the `{$}` after a final slash.
    Literal(Vec<u8>),
    /// `{name}`: one segment that is not empty.
    Single,
    /// `{name...}` or a final slash: the rest of the path, which may be empty.
    Rest,
}

#[derive(Debug)]
pub(super) struct Pattern {
    pub(super) method: Option<Method>,
    /// In lower case, or empty for any host.
    pub(super) host: String,
    pub(super) segments: Vec<Segment>,
    pub(super) info: Arc<RouteInfo>,
}

/// How the set of requests that one pattern matches relates to another's.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Relation {
    Equal,
    Subset,
    Superset,
    Overlapping,
    Disjoint,
}

impl Relation {
    /// The relation of two products, from those of their factors.
    fn combine(self, other: Relation) -> Relation {
        match (self, other) {
            (Relation::Disjoint, _) | (_, Relation::Disjoint) => Relation::Disjoint,
            (Relation::Equal, relation) | (relation, Relation::Equal) => relation,
            _ if self == other => self,
            _ => Relation::Overlapping,
        }
    }
}

pub(super) fn decode_segment(segment: &str) -> Cow<'_, [u8]> {
    percent_decode_str(segment).into()
}

impl Pattern {
    pub(super) fn parse(text: &str) -> Result<Pattern, String> {
        let (method, rest) = match text.split_once([' ', '\t']) {
            Some((name, rest)) => {
                let method = name.parse().map_err(|_| format!("{name:?} is not a method"))?;
                (Some(method), rest.trim_start())
            }
            None => (None, text),
        };
        let (host, path) =
            rest.split_at(rest.find('/').ok_or("it has no path, which starts with '/'")?);
        if host.contains('{') {
            return Err("a host cannot have a wildcard: is the first '/' missing?".into());
        }
        if clean_path(path) != path {
            return Err(format!(
                "it can never match, since requests are redirected to {}",
                clean_path(path)
            ));
        }

        let (mut segments, mut wildcard_names) = (Vec::new(), Vec::<String>::new());
        let mut parts = path[1..].split('/').peekable();
        while let Some(part) = parts.next() {
            let wildcard = part.strip_prefix('{').and_then(|part| part.strip_suffix('}'));
            let (segment, name) = match wildcard {
                None if part.is_empty() => (Segment::Rest, None),
                None if part.contains('{') => {
                    return Err(format!("a wildcard must be a whole segment, unlike {part:?}"));
                }
                None => (Segment::Literal(decode_segment(part).into()), None),
                Some(name) if (name == "$" || name.ends_with("...")) && parts.peek().is_some() => {
                    return Err(format!("{part} must be the last segment"));
                }
                Some("$") => (Segment::Literal(Vec::new()), None),
                Some(name) => match name.strip_suffix("...") {
                    Some(name) => (Segment::Rest, Some(name)),
                    None => (Segment::Single, Some(name)),
                },
            };
            if let Some(name) = name {
                let is_identifier = name.starts_with(|c: char| !c.is_numeric())
                    && name.chars().all(|c| c.is_alphanumeric() || c == '_');
                if !is_identifier {
                    return Err(format!("the wildcard name {name:?} is not an identifier"));
                }
                if wildcard_names.iter().any(|other| other == name) {
                    return Err(format!("the wildcard name {name:?} is used twice"));
                }
                wildcard_names.push(name.into());
            }
            segments.push(segment);
        }
        let info = Arc::new(RouteInfo { pattern: text.into(), wildcard_names });
        Ok(Pattern { method, host: host.to_ascii_lowercase(), segments, info })
    }

    /// Compares with a pattern for the same host.
    pub(super) fn compare(&self, other: &Pattern) -> Relation {
        let of_methods = match (&self.method, &other.method) {
            (own, other) if own == other => Relation::Equal,
            (None, _) | (Some(Method::GET), Some(Method::HEAD)) => Relation::Superset,
            (_, None) | (Some(Method::HEAD), Some(Method::GET)) => Relation::Subset,
            _ => Relation::Disjoint,
        };
        let mut relation = of_methods;
        for pair in self.segments.iter().zip(&other.segments) {
            relation = relation.combine(match pair {
                (Segment::Rest, Segment::Rest) => return relation,
                (Segment::Rest, _) => return relation.combine(Relation::Superset),
                (_, Segment::Rest) => return relation.combine(Relation::Subset),
                (own, other) if own == other => Relation::Equal,
                (Segment::Single, Segment::Literal(text)) if !text.is_empty() => Relation::Superset,
                (Segment::Literal(text), Segment::Single) if !text.is_empty() => Relation::Subset,
                _ => Relation::Disjoint,
            });
        }
        if self.segments.len() == other.segments.len() { relation } else { Relation::Disjoint }
    }
}
