// A server for the Redis protocol, with expiry, pipelining and pub/sub.
//
//	redis [ADDR]
//
// This is the original of examples/redis.
package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"os"
	"os/signal"
	"sync"
	"syscall"
	"time"
)

const (
	// How long a client has to take its last replies after a signal.
	gracePeriod = 3 * time.Second
	// How long input is discarded before the connection is closed.
	linger = 250 * time.Millisecond
)

func main() {
	log.SetFlags(0)
	if err := run(os.Args[1:]); err != nil {
		log.Fatalf("redis: %v", err)
	}
}

func run(args []string) error {
	addr := "127.0.0.1:6379"
	if len(args) > 1 {
		return errors.New("usage: redis [ADDR]")
	} else if len(args) == 1 {
		addr = args[0]
	}

	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGINT, syscall.SIGTERM)
	defer stop()
	listener, err := net.Listen("tcp", addr)
	if err != nil {
		return err
	}
	fmt.Println("listening on", listener.Addr())
	context.AfterFunc(ctx, func() { listener.Close() })

	store, topics := newStore(), newTopics()
	var tasks sync.WaitGroup
	tasks.Go(func() { store.sweep(ctx) })
	for {
		conn, err := listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			break
		} else if err != nil {
			log.Print(err)
			time.Sleep(10 * time.Millisecond)
			continue
		}
		tasks.Go(func() { serve(ctx, conn, store, topics) })
	}
	tasks.Wait()
	return nil
}

func serve(ctx context.Context, conn net.Conn, store *store, topics *topics) {
	defer conn.Close()
	stop := context.AfterFunc(ctx, func() {
		conn.SetReadDeadline(time.Now())
		conn.SetWriteDeadline(time.Now().Add(gracePeriod))
	})
	defer stop()

	outbox := newOutbox(conn)
	var writer sync.WaitGroup
	writer.Go(outbox.deliver)

	client := client{store: store, topics: topics, outbox: outbox, subscribed: map[string]bool{}}
	reader := bufio.NewReaderSize(conn, maxLine)
	for !client.hasQuit {
		args, err := readRequest(reader)
		if err != nil {
			if errors.Is(err, errProtocol) {
				outbox.push(failure(err))
			}
			break
		}
		client.execute(args)
	}
	client.leaveTopics()
	outbox.close()
	writer.Wait()

	// Closing with input unread resets the connection, which can destroy the last replies.
	conn.(*net.TCPConn).CloseWrite()
	conn.SetReadDeadline(time.Now().Add(linger))
	io.Copy(io.Discard, reader)
}
