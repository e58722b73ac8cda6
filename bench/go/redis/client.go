// The commands.

package main

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
)

const maxLifetime = 100 * 365 * 24 * time.Hour

type client struct {
	store      *store
	topics     *topics
	outbox     *outbox
	subscribed map[string]bool
	hasQuit    bool
}

func (c *client) execute(request [][]byte) {
	if len(request) == 0 {
		return
	}
	r, err := c.command(strings.ToUpper(string(request[0])), request[1:])
	if err != nil {
		r = failure(err)
	}
	c.outbox.push(r)
}

func (c *client) command(name string, args [][]byte) (reply, error) {
	switch n := len(args); {
	case name == "QUIT":
		c.hasQuit = true
		return ok, nil
	case name == "SUBSCRIBE" && n > 0:
		return c.subscribe(args), nil
	case name == "UNSUBSCRIBE":
		return c.unsubscribe(args), nil
	case name == "PING" && n <= 1 && len(c.subscribed) > 0:
		return array(bulk([]byte("pong")), bulk(slices.Concat(args...))), nil
	case len(c.subscribed) > 0:
		return nil, errors.New("a subscriber may only SUBSCRIBE, UNSUBSCRIBE, PING or QUIT")
	case name == "PUBLISH" && n == 2:
		return integer(int64(c.topics.publish(args[0], args[1]))), nil
	case name == "PING" && n == 0:
		return pong, nil
	case (name == "PING" || name == "ECHO") && n == 1:
		return bulk(args[0]), nil
	case name == "GET" && n == 1:
		if e, found := c.store.get(args[0]); found {
			return bulk(e.value), nil
		}
		return null, nil
	case name == "SET" && n == 2:
		c.store.set(args[0], entry{value: args[1]})
		return ok, nil
	case name == "SET" && n == 4:
		return c.setExpiring(args[0], args[1], args[2], args[3])
	case name == "SETEX" && n == 3:
		return c.setExpiring(args[0], args[2], []byte("EX"), args[1])
	case name == "TTL" && n == 1:
		return integer(c.secondsLeft(args[0])), nil
	case name == "DEL" && n > 0:
		removed := slices.DeleteFunc(args, func(key []byte) bool { return !c.store.remove(key) })
		return integer(int64(len(removed))), nil
	case name == "INCR" && n == 1:
		sum, err := c.store.add(args[0], 1)
		return integer(sum), err
	case name == "INCRBY" && n == 2:
		step, err := parseInteger(args[1])
		if err != nil {
			return nil, err
		}
		sum, err := c.store.add(args[0], step)
		return integer(sum), err
	case name == "DBSIZE" && n == 0:
		return integer(int64(c.store.size())), nil
	}
	switch name {
	case "SET":
		return nil, errors.New("syntax error: SET key value [EX seconds | PX milliseconds]")
	case "SUBSCRIBE", "PUBLISH", "PING", "ECHO", "GET", "SETEX", "TTL", "DEL", "INCR", "INCRBY", "DBSIZE":
		return nil, fmt.Errorf("wrong number of arguments for '%s'", name)
	}
	return nil, fmt.Errorf("unknown command '%.64s'", name)
}

func (c *client) setExpiring(key, value, option, amount []byte) (reply, error) {
	var unit time.Duration
	switch strings.ToUpper(string(option)) {
	case "EX":
		unit = time.Second
	case "PX":
		unit = time.Millisecond
	default:
		return nil, errors.New("syntax error: expected EX or PX")
	}
	count, err := parseInteger(amount)
	if err != nil {
		return nil, err
	}
	if count <= 0 || count > int64(maxLifetime/unit) {
		return nil, errors.New("invalid expire time")
	}
	c.store.set(key, entry{value, time.Now().Add(time.Duration(count) * unit)})
	return ok, nil
}

func (c *client) secondsLeft(key []byte) int64 {
	switch e, found := c.store.get(key); {
	case !found:
		return -2
	case e.expiry.IsZero():
		return -1
	default:
		return int64(time.Until(e.expiry).Round(time.Second).Seconds())
	}
}

// subscribe has no reply beyond the confirmation of each topic.
func (c *client) subscribe(topics [][]byte) reply {
	for _, topic := range topics {
		c.subscribed[string(topic)] = true
		c.topics.subscribe(string(topic), c.outbox, c.confirmation("subscribe", bulk(topic)))
	}
	return nil
}

// unsubscribe takes no topics to mean all.
func (c *client) unsubscribe(topics [][]byte) reply {
	if len(topics) == 0 {
		for topic := range c.subscribed {
			topics = append(topics, []byte(topic))
		}
	}
	if len(topics) == 0 {
		return c.confirmation("unsubscribe", null)
	}
	var r reply
	for _, topic := range topics {
		delete(c.subscribed, string(topic))
		c.topics.unsubscribe(string(topic), c.outbox)
		r = append(r, c.confirmation("unsubscribe", bulk(topic))...)
	}
	return r
}

func (c *client) confirmation(kind string, topic reply) reply {
	return array(bulk([]byte(kind)), topic, integer(int64(len(c.subscribed))))
}

func (c *client) leaveTopics() {
	for topic := range c.subscribed {
		c.topics.unsubscribe(topic, c.outbox)
	}
}
