//! Who is subscribed to what.

use std::collections::HashMap;
use std::sync::Arc;

use greenstd::sync::Mutex;

use super::outbox::Outbox;
use super::resp::{array, bulk};

/// Outboxes by their addresses, as in a Go map with pointers for keys.
type Subscribers = HashMap<usize, Arc<Outbox>>;

#[derive(Default)]
pub struct Topics(Mutex<HashMap<Vec<u8>, Subscribers>>);

impl Topics {
    /// Confirms under the lock, so that no message comes first and none after it is missed.
    pub fn subscribe(&self, topic: &[u8], outbox: &Arc<Outbox>, confirmation: &[u8]) {
        let mut topics = self.0.lock().unwrap();
        let subscribers = topics.entry(topic.into()).or_default();
        subscribers.insert(Arc::as_ptr(outbox).addr(), outbox.clone());
        outbox.push(confirmation);
    }

    pub fn unsubscribe(&self, topic: &[u8], outbox: &Arc<Outbox>) {
        let mut topics = self.0.lock().unwrap();
        let Some(subscribers) = topics.get_mut(topic) else { return };
        subscribers.remove(&Arc::as_ptr(outbox).addr());
        if subscribers.is_empty() {
            topics.remove(topic);
        }
    }

    /// Returns the number of subscribers.
    pub fn publish(&self, topic: &[u8], payload: &[u8]) -> usize {
        let message = array(&[bulk(b"message"), bulk(topic), bulk(payload)]);
        let topics = self.0.lock().unwrap();
        let Some(subscribers) = topics.get(topic) else { return 0 };
        for outbox in subscribers.values() {
            outbox.push(&message);
        }
        subscribers.len()
    }
}
