//! The servers that were ported from Go, each in a process of its own, as their clients see them.

#![cfg(all(feature = "http", feature = "signal", feature = "tls"))]

#[path = "../support/pki.rs"]
mod pki;
#[path = "../support/mod.rs"]
mod support;

#[expect(dead_code, reason = "its `main`")]
#[path = "../../examples/chat.rs"]
mod chat_example;
#[expect(dead_code, reason = "its `main`")]
#[path = "../../examples/http.rs"]
mod http_example;
#[expect(dead_code, reason = "its `main`")]
#[path = "../../examples/proxy.rs"]
mod proxy_example;
#[expect(dead_code, reason = "its `main`")]
#[path = "../../examples/redis/main.rs"]
mod redis_example;
#[expect(dead_code, reason = "its `main`")]
#[path = "../../examples/service.rs"]
mod service_example;

mod chat;
mod proxy;
mod redis;
mod server;
mod web;
