package main

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/binary"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"net"
	"os"
	"time"
)

const hotTrips = 50

// Keepalive is off, as it is for the other contestants, except when the row is about Go's defaults.
func keepAlive() time.Duration {
	if *network == "dial" {
		return 0
	}
	return -1
}

func listen() net.Listener {
	if *network == "unix" {
		return must(net.Listen("unix", fmt.Sprintf("@greenstd-bench-%d", os.Getpid())))
	}
	config := net.ListenConfig{KeepAlive: keepAlive()}
	listener := must(config.Listen(context.Background(), "tcp", *addr))
	if *network == "tls" {
		return tls.NewListener(listener, tlsConfig())
	}
	return listener
}

func connect(to net.Addr) net.Conn {
	dialer := net.Dialer{KeepAlive: keepAlive()}
	conn := must(dialer.Dial(to.Network(), to.String()))
	if *network == "tls" {
		return tls.Client(conn, tlsConfig())
	}
	return conn
}

func acceptAll(listener net.Listener, handler func(net.Conn)) {
	for {
		go handler(must(listener.Accept()))
	}
}

func startServer(handler func(net.Conn)) net.Addr {
	listener := listen()
	go acceptAll(listener, handler)
	return listener.Addr()
}

func acceptMain() {
	listener := listen()
	go churn(listener.Addr())
	acceptAll(listener, replyOnce)
}

type message []byte

func newMessage(connection int) message {
	m := make(message, *size)
	random := rand.NewPCG(uint64(connection), 0)
	for i := 0; i < len(m); i += 8 {
		m[i:].stamp(random.Uint64())
	}
	return m
}

func (m message) stamp(iteration uint64) message {
	var word [8]byte
	binary.LittleEndian.PutUint64(word[:], iteration)
	copy(m, word[:])
	return m
}

func (m message) check(received []byte) {
	if !bytes.Equal(m, received) {
		fail("the received bytes differ from the message that was sent")
	}
}

func newBuffer() []byte { return make([]byte, max(*size+64, 1024)) }

// Reads a whole message, or nothing at the end of the stream.
func receive(conn net.Conn, buffer []byte) []byte {
	filled := 0
	for filled < *size {
		if *timeout {
			check(conn.SetReadDeadline(time.Now().Add(30 * time.Second)))
		}
		count, err := conn.Read(buffer[filled:])
		filled += count
		if err == io.EOF {
			break
		}
		check(err)
	}
	return buffer[:filled]
}

func replyAlways(conn net.Conn) {
	buffer := newBuffer()
	for request := receive(conn, buffer); len(request) > 0; request = receive(conn, buffer) {
		computeXorshift(*work)
		must(conn.Write(request))
	}
	check(conn.Close())
}

func replyOnce(conn net.Conn) {
	must(conn.Write(receive(conn, newBuffer())))
	check(conn.Close())
}

func writeForever(conn net.Conn) {
	m := newMessage(0)
	for iteration := uint64(0); ; iteration++ {
		must(conn.Write(m.stamp(iteration)))
	}
}

func drain(from net.Addr) {
	conn, m, buffer := connect(from), newMessage(0), make([]byte, *size)
	counter := newSingleCounter()
	for counter.advance() {
		must(io.ReadFull(conn, buffer))
		m.stamp(counter.completedCount()).check(buffer)
	}
	counter.window.report(1)
}

func relay(source net.Addr) {
	drain(startServer(func(to net.Conn) { must(io.Copy(to, connect(source))) }))
}

type client struct {
	conn    net.Conn
	message message
	buffer  []byte
}

func openClient(to net.Addr, number int) *client {
	c := &client{connect(to), newMessage(number), newBuffer()}
	c.roundTrip(math.MaxUint64)
	return c
}

func openAll(to net.Addr) []*client {
	clients := make([]*client, *conns)
	for number := range clients {
		clients[number] = openClient(to, number)
	}
	return shuffle(clients)
}

func (c *client) roundTrip(iteration uint64) {
	must(c.conn.Write(c.message.stamp(iteration)))
	c.message.check(receive(c.conn, c.buffer))
}

func echo(to net.Addr) {
	clients := openAll(to)
	runInWindow(len(clients), func(number int, counter *iterationCounter) {
		for counter.advance() {
			clients[number].roundTrip(counter.completedCount())
		}
	}).report(1)
}

func skew(to net.Addr) {
	partitions := make([][]*client, *tasks)
	for i, c := range openAll(to) {
		partitions[i%*tasks] = append(partitions[i%*tasks], c)
	}
	runInWindow(len(partitions), func(number int, counter *iterationCounter) {
		for partition := partitions[number]; counter.advance(); {
			partition[int(counter.completedCount()/hotTrips)%len(partition)].roundTrip(counter.completedCount())
		}
	}).report(1)
}

func churn(to net.Addr) {
	runInWindow(*tasks, func(number int, counter *iterationCounter) {
		for counter.advance() {
			c := openClient(to, number)
			expect(uint64(len(receive(c.conn, c.buffer))), 0)
			check(c.conn.Close())
		}
	}).report(1)
}

// Go connects a UDP socket only as it creates it, so the server's port is found first and bound again.
func udpPair() (client, server *net.UDPConn) {
	placeholder := must(net.ListenPacket("udp", loopback))
	serverAddr := placeholder.LocalAddr().(*net.UDPAddr)
	client = must(net.DialUDP("udp", nil, serverAddr))
	check(placeholder.Close())
	return client, must(net.DialUDP("udp", serverAddr, client.LocalAddr().(*net.UDPAddr)))
}

func udp() {
	clients := make([]*net.UDPConn, *conns)
	for number := range clients {
		client, server := udpPair()
		clients[number] = client
		go func() {
			for buffer := newBuffer(); ; {
				must(server.Write(buffer[:must(server.Read(buffer))]))
			}
		}()
	}
	shuffle(clients)
	runInWindow(len(clients), func(number int, counter *iterationCounter) {
		client, m, buffer := clients[number], newMessage(number), newBuffer()
		for counter.advance() {
			must(client.Write(m.stamp(counter.completedCount())))
			m.check(buffer[:must(client.Read(buffer))])
		}
	}).report(1)
}
