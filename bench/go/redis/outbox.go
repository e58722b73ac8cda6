// What waits to be written to one client.

package main

import (
	"net"
	"sync"
)

// A client that falls this far behind is dropped.
const maxPending = 64 << 20

// An outbox never makes its callers wait for the client. So a publisher is not held up by a slow
// subscriber, and a client may send a whole pipeline before it reads any reply.
type outbox struct {
	conn    net.Conn
	wake    chan struct{}
	mu      sync.Mutex
	pending []byte
}

func newOutbox(conn net.Conn) *outbox {
	return &outbox{conn: conn, wake: make(chan struct{}, 1)}
}

func (o *outbox) push(r reply) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if len(o.pending) > maxPending {
		o.conn.Close()
		return
	}
	o.pending = append(o.pending, r...)
	select {
	case o.wake <- struct{}{}:
	default:
	}
}

// close lets deliver return once everything is written. Nothing may be pushed afterwards.
func (o *outbox) close() {
	close(o.wake)
}

func (o *outbox) deliver() {
	var batch []byte
	for range o.wake {
		o.mu.Lock()
		batch, o.pending = o.pending, batch[:0]
		o.mu.Unlock()
		if _, err := o.conn.Write(batch); err != nil {
			o.conn.Close()
			return
		}
		if cap(batch) > maxLine {
			batch = nil
		}
	}
}
