//! The keys and their values.

use std::collections::HashMap;
use std::sync::Arc;

use greenstd::context::Context;
use greenstd::select;
use greenstd::sync::Mutex;
use greenstd::time::{self, Duration, Instant};

#[derive(Clone)]
pub struct Entry {
    pub value: Arc<[u8]>,
    pub expiry: Option<Instant>,
}

impl Entry {
    fn has_expired(&self) -> bool {
        self.expiry.is_some_and(|expiry| expiry <= Instant::now())
    }
}

#[derive(Default)]
pub struct Store(Mutex<HashMap<Vec<u8>, Entry>>);

impl Store {
    pub fn get(&self, key: &[u8]) -> Option<Entry> {
        self.0.lock().unwrap().get(key).filter(|entry| !entry.has_expired()).cloned()
    }

    pub fn set(&self, key: &[u8], entry: Entry) {
        self.0.lock().unwrap().insert(key.into(), entry);
    }

    pub fn remove(&self, key: &[u8]) -> bool {
        self.0.lock().unwrap().remove(key).is_some_and(|entry| !entry.has_expired())
    }

    /// Keeps the key's expiry.
    pub fn add(&self, key: &[u8], step: i64) -> Result<i64, String> {
        let mut entries = self.0.lock().unwrap();
        let (old, expiry) = match entries.get(key).filter(|entry| !entry.has_expired()) {
            Some(entry) => (parse_integer(&entry.value)?, entry.expiry),
            None => (0, None),
        };
        let sum = old.checked_add(step).ok_or("increment or decrement would overflow")?;
        entries.insert(key.into(), Entry { value: sum.to_string().as_bytes().into(), expiry });
        Ok(sum)
    }

    /// Counts expired keys too, until they are swept.
    pub fn size(&self) -> usize {
        self.0.lock().unwrap().len()
    }

    /// Frees expired keys. Its interval lengthens as the store grows, to keep its share of time small.
    pub fn sweep(&self, ctx: &Context) {
        loop {
            let interval = Duration::from_secs(1) + Duration::from_micros(10 * self.size() as u64);
            select! {
                recv(time::after(interval)) => {
                    self.0.lock().unwrap().retain(|_, entry| !entry.has_expired());
                }
                recv(ctx.done()) => return,
            }
        }
    }
}

pub fn parse_integer(text: &[u8]) -> Result<i64, String> {
    let n = str::from_utf8(text).ok().and_then(|text| text.parse().ok());
    n.ok_or_else(|| "value is not an integer or out of range".into())
}
