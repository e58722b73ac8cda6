// The keys and their values.

package main

import (
	"context"
	"errors"
	"maps"
	"strconv"
	"sync"
	"time"
)

type entry struct {
	value  []byte
	expiry time.Time
}

func (e entry) hasExpired() bool {
	return !e.expiry.IsZero() && !e.expiry.After(time.Now())
}

type store struct {
	mu      sync.Mutex
	entries map[string]entry
}

func newStore() *store {
	return &store{entries: map[string]entry{}}
}

func (s *store) get(key []byte) (entry, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	e, found := s.entries[string(key)]
	return e, found && !e.hasExpired()
}

func (s *store) set(key []byte, e entry) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.entries[string(key)] = e
}

func (s *store) remove(key []byte) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	e, found := s.entries[string(key)]
	delete(s.entries, string(key))
	return found && !e.hasExpired()
}

// add keeps the key's expiry.
func (s *store) add(key []byte, step int64) (int64, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	e, found := s.entries[string(key)]
	if !found || e.hasExpired() {
		e = entry{value: []byte("0")}
	}
	old, err := parseInteger(e.value)
	if err != nil {
		return 0, err
	}
	sum := old + step
	if (sum < old) != (step < 0) {
		return 0, errors.New("increment or decrement would overflow")
	}
	s.entries[string(key)] = entry{strconv.AppendInt(nil, sum, 10), e.expiry}
	return sum, nil
}

// size counts expired keys too, until they are swept.
func (s *store) size() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.entries)
}

// sweep frees expired keys. Its interval lengthens as the store grows, to keep its share of time small.
func (s *store) sweep(ctx context.Context) {
	for {
		select {
		case <-time.After(time.Second + time.Duration(s.size())*10*time.Microsecond):
			s.mu.Lock()
			maps.DeleteFunc(s.entries, func(_ string, e entry) bool { return e.hasExpired() })
			s.mu.Unlock()
		case <-ctx.Done():
			return
		}
	}
}

func parseInteger(text []byte) (int64, error) {
	n, err := strconv.ParseInt(string(text), 10, 64)
	if err != nil {
		return 0, errors.New("value is not an integer or out of range")
	}
	return n, nil
}
