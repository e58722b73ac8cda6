//! The commands.

use std::collections::HashSet;
use std::sync::Arc;

use greenstd::time::{Duration, Instant};

use super::outbox::Outbox;
use super::resp::{NULL, OK, PONG, Reply, array, bulk, failure, integer};
use super::store::{Entry, Store, parse_integer};
use super::topics::Topics;

const MAX_LIFETIME_MS: i64 = 100 * 365 * 24 * 3600 * 1000;

pub struct Client<'a> {
    store: &'a Store,
    topics: &'a Topics,
    outbox: &'a Arc<Outbox>,
    subscribed: HashSet<Vec<u8>>,
    pub has_quit: bool,
}

impl<'a> Client<'a> {
    pub fn new(store: &'a Store, topics: &'a Topics, outbox: &'a Arc<Outbox>) -> Client<'a> {
        Client { store, topics, outbox, subscribed: HashSet::new(), has_quit: false }
    }

    pub fn execute(&mut self, mut request: Vec<Vec<u8>>) {
        let Some((name, args)) = request.split_first_mut() else { return };
        name.make_ascii_uppercase();
        let reply = self.command(&String::from_utf8_lossy(name), args).unwrap_or_else(failure);
        self.outbox.push(&reply);
    }

    fn command(&mut self, name: &str, args: &[Vec<u8>]) -> Result<Reply, String> {
        let (store, is_subscriber) = (self.store, !self.subscribed.is_empty());
        match (name, args) {
            ("QUIT", _) => {
                self.has_quit = true;
                Ok(OK.into())
            }
            ("SUBSCRIBE", [_, ..]) => Ok(self.subscribe(args)),
            ("UNSUBSCRIBE", _) => Ok(self.unsubscribe(args.into())),
            ("PING", [] | [_]) if is_subscriber => {
                Ok(array(&[bulk(b"pong"), bulk(&args.concat())]))
            }
            _ if is_subscriber => {
                Err("a subscriber may only SUBSCRIBE, UNSUBSCRIBE, PING or QUIT".into())
            }
            ("PUBLISH", [topic, payload]) => Ok(integer(self.topics.publish(topic, payload))),
            ("PING", []) => Ok(PONG.into()),
            ("PING" | "ECHO", [text]) => Ok(bulk(text)),
            ("GET", [key]) => Ok(store.get(key).map_or_else(|| NULL.into(), |e| bulk(&e.value))),
            ("SET", [key, value]) => {
                store.set(key, Entry { value: value[..].into(), expiry: None });
                Ok(OK.into())
            }
            ("SET", [key, value, option, amount]) => self.set_expiring(key, value, option, amount),
            ("SETEX", [key, seconds, value]) => self.set_expiring(key, value, b"EX", seconds),
            ("TTL", [key]) => Ok(integer(self.seconds_left(key))),
            ("DEL", [_, ..]) => Ok(integer(args.iter().filter(|key| store.remove(key)).count())),
            ("INCR", [key]) => store.add(key, 1).map(integer),
            ("INCRBY", [key, step]) => store.add(key, parse_integer(step)?).map(integer),
            ("DBSIZE", []) => Ok(integer(store.size())),
            _ => Err(match name {
                "SET" => "syntax error: SET key value [EX seconds | PX milliseconds]".into(),
                "SUBSCRIBE" | "PUBLISH" | "PING" | "ECHO" | "GET" | "SETEX" | "TTL" | "DEL"
                | "INCR" | "INCRBY" | "DBSIZE" => format!("wrong number of arguments for '{name}'"),
                _ => format!("unknown command '{name:.64}'"),
            }),
        }
    }

    fn set_expiring(
        &self,
        key: &[u8],
        value: &[u8],
        option: &[u8],
        amount: &[u8],
    ) -> Result<Reply, String> {
        let unit_ms = match &option.to_ascii_uppercase()[..] {
            b"EX" => 1000,
            b"PX" => 1,
            _ => return Err("syntax error: expected EX or PX".into()),
        };
        let count = parse_integer(amount)?;
        if count <= 0 || count > MAX_LIFETIME_MS / unit_ms {
            return Err("invalid expire time".into());
        }
        let expiry = Instant::now() + Duration::from_millis((count * unit_ms) as u64);
        self.store.set(key, Entry { value: value.into(), expiry: Some(expiry) });
        Ok(OK.into())
    }

    fn seconds_left(&self, key: &[u8]) -> i64 {
        match self.store.get(key).map(|entry| entry.expiry) {
            None => -2,
            Some(None) => -1,
            Some(Some(expiry)) => (expiry - Instant::now()).as_secs_f64().round() as i64,
        }
    }

    /// Has no reply beyond the confirmation of each topic.
    fn subscribe(&mut self, topics: &[Vec<u8>]) -> Reply {
        for topic in topics {
            self.subscribed.insert(topic.clone());
            self.topics.subscribe(topic, self.outbox, &self.confirmation("subscribe", bulk(topic)));
        }
        Reply::new()
    }

    /// Takes no topics to mean all.
    fn unsubscribe(&mut self, mut topics: Vec<Vec<u8>>) -> Reply {
        if topics.is_empty() {
            topics.extend(self.subscribed.iter().cloned());
        }
        if topics.is_empty() {
            return self.confirmation("unsubscribe", NULL.into());
        }
        let mut reply = Reply::new();
        for topic in &topics {
            self.subscribed.remove(topic);
            self.topics.unsubscribe(topic, self.outbox);
            reply.extend(self.confirmation("unsubscribe", bulk(topic)));
        }
        reply
    }

    fn confirmation(&self, kind: &str, topic: Reply) -> Reply {
        array(&[bulk(kind.as_bytes()), topic, integer(self.subscribed.len())])
    }

    pub fn leave_topics(&self) {
        for topic in &self.subscribed {
            self.topics.unsubscribe(topic, self.outbox);
        }
    }
}
