//! The patterns of one host, by segment.

use std::collections::BTreeMap;

use http::Method;

use super::pattern::{Pattern, Segment, decode_segment};
use crate::http::handler::Handler;

pub(super) struct Route {
    pub(super) pattern: Pattern,
    pub(super) handler: Box<dyn Handler>,
}

#[derive(Default)]
pub(super) struct Node {
    literals: BTreeMap<Vec<u8>, Node>,
    single: Option<Box<Node>>,
    /// The routes whose patterns end here, and those that go on with [`Segment::Rest`].
    exact_routes: Vec<Route>,
    rest_routes: Vec<Route>,
}

impl Node {
    pub(super) fn insert(&mut self, route: Route) {
        let mut node = self;
        for segment in &route.pattern.segments {
            node = match segment {
                Segment::Literal(text) => node.literals.entry(text.clone()).or_default(),
                Segment::Single => node.single.get_or_insert_default(),
                Segment::Rest => return node.rest_routes.push(route),
            };
        }
        node.exact_routes.push(route);
    }

    /// Calls `visit` with the routes that match `path`, from the most specific on, until it returns a
    /// value. `path` follows a slash, or is `None` after the last segment.
    fn search<'a, T>(
        &'a self,
        path: Option<&str>,
        visit: &mut impl FnMut(&'a [Route]) -> Option<T>,
    ) -> Option<T> {
        let Some(path) = path else { return visit(&self.exact_routes) };
        let (segment, rest) =
            path.split_once('/').map_or((path, None), |(segment, rest)| (segment, Some(rest)));
        let literal = self.literals.get(&*decode_segment(segment));
        let single = self.single.as_deref().filter(|_| !segment.is_empty());
        let found = literal.into_iter().chain(single).find_map(|node| node.search(rest, visit));
        found.or_else(|| visit(&self.rest_routes))
    }

    /// Returns the most specific route for a request. No two routes conflict, so of those that match, one
    /// with a more specific path never has a less specific method.
    pub(super) fn find_route(&self, method: &Method, path: &str) -> Option<&Route> {
        self.search(path.strip_prefix('/'), &mut |routes| {
            let find = |method| routes.iter().find(|route| route.pattern.method.as_ref() == method);
            let for_head = || if method == Method::HEAD { find(Some(&Method::GET)) } else { None };
            find(Some(method)).or_else(for_head).or_else(|| find(None))
        })
    }

    pub(super) fn list_methods<'a>(&'a self, path: &str, methods: &mut impl Extend<&'a str>) {
        self.search(path.strip_prefix('/'), &mut |routes| {
            methods
                .extend(routes.iter().flat_map(|route| &route.pattern.method).map(Method::as_str));
            None::<()>
        });
    }

    /// Adds at least the routes that can match a path which `segments` matches.
    pub(super) fn collect_overlapping<'a>(
        &'a self,
        segments: &[Segment],
        routes: &mut Vec<&'a Route>,
    ) {
        routes.extend(self.exact_routes.iter().chain(&self.rest_routes));
        let (literal, remaining) = match segments {
            [] => return,
            [Segment::Literal(text), remaining @ ..] => (Some(text), remaining),
            [Segment::Single, remaining @ ..] => (None, remaining),
            [Segment::Rest, ..] => (None, segments),
        };
        let mut visit = |node: &'a Node| node.collect_overlapping(remaining, routes);
        match literal {
            Some(text) => self.literals.get(text).into_iter().for_each(&mut visit),
            None => self.literals.values().for_each(&mut visit),
        }
        self.single.as_deref().into_iter().for_each(visit);
    }
}
