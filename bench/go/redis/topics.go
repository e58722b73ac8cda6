// Who is subscribed to what.

package main

import "sync"

type topics struct {
	mu          sync.Mutex
	subscribers map[string]map[*outbox]bool
}

func newTopics() *topics {
	return &topics{subscribers: map[string]map[*outbox]bool{}}
}

// subscribe confirms under the lock, so that no message comes first and none after it is missed.
func (t *topics) subscribe(topic string, o *outbox, confirmation reply) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.subscribers[topic] == nil {
		t.subscribers[topic] = map[*outbox]bool{}
	}
	t.subscribers[topic][o] = true
	o.push(confirmation)
}

func (t *topics) unsubscribe(topic string, o *outbox) {
	t.mu.Lock()
	defer t.mu.Unlock()
	delete(t.subscribers[topic], o)
	if len(t.subscribers[topic]) == 0 {
		delete(t.subscribers, topic)
	}
}

// publish returns the number of subscribers.
func (t *topics) publish(topic, payload []byte) int {
	message := array(bulk([]byte("message")), bulk(topic), bulk(payload))
	t.mu.Lock()
	defer t.mu.Unlock()
	for o := range t.subscribers[string(topic)] {
		o.push(message)
	}
	return len(t.subscribers[string(topic)])
}
