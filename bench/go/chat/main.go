// A chat room: every line that a client sends goes to all of them.
//
//	chat [ADDR [IDLE_SECONDS]]
//
// This is the original of examples/chat.rs.
package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"log"
	"net"
	"os"
	"os/signal"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"
)

const (
	maxLine = 4096
	// A client that does not read holds up the room for this long, and is then dropped.
	writeTimeout = 2 * time.Second
)

type room struct {
	joins  chan chan string
	leaves chan chan string
	lines  chan string
}

func main() {
	log.SetFlags(0)
	if err := run(os.Args[1:]); err != nil {
		log.Fatalf("chat: %v", err)
	}
}

func run(args []string) error {
	addr, idle := "127.0.0.1:7000", 300*time.Second
	if len(args) > 0 {
		addr = args[0]
	}
	if len(args) > 1 {
		seconds, err := strconv.ParseUint(args[1], 10, 32)
		if err != nil || seconds == 0 || len(args) > 2 {
			return errors.New("usage: chat [ADDR [IDLE_SECONDS]]")
		}
		idle = time.Duration(seconds) * time.Second
	}

	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGINT, syscall.SIGTERM)
	defer stop()
	listener, err := net.Listen("tcp", addr)
	if err != nil {
		return err
	}
	fmt.Println("listening on", listener.Addr())
	context.AfterFunc(ctx, func() { listener.Close() })

	r := room{make(chan chan string), make(chan chan string), make(chan string)}
	var tasks sync.WaitGroup
	tasks.Go(func() { r.broadcast(ctx) })
	for {
		conn, err := listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			break
		} else if err != nil {
			log.Print(err)
			time.Sleep(10 * time.Millisecond)
			continue
		}
		outbox := make(chan string, 64)
		tasks.Go(func() { deliver(conn, outbox) })
		tasks.Go(func() { r.serve(ctx, conn, outbox, idle) })
	}
	tasks.Wait()
	return nil
}

// broadcast owns the list of members, and closes the outbox of each that leaves.
func (r room) broadcast(ctx context.Context) {
	members := map[chan string]bool{}
	for {
		select {
		case outbox := <-r.joins:
			members[outbox] = true
		case outbox := <-r.leaves:
			delete(members, outbox)
			close(outbox)
		case line := <-r.lines:
			for outbox := range members {
				outbox <- line
			}
		case <-ctx.Done():
			for outbox := range members {
				outbox <- "* the server is shutting down\n"
				close(outbox)
			}
			return
		}
	}
}

// serve reads one client's lines.
func (r room) serve(ctx context.Context, conn net.Conn, outbox chan string, idle time.Duration) {
	name := conn.RemoteAddr().String()
	outbox <- fmt.Sprintf("* you are %s\n", name)
	if !send(ctx, r.joins, outbox) {
		close(outbox)
		return
	}
	defer send(ctx, r.leaves, outbox)
	send(ctx, r.lines, fmt.Sprintf("* %s has joined\n", name))

	reader := bufio.NewReaderSize(conn, maxLine)
	why := ""
	for why == "" {
		conn.SetReadDeadline(time.Now().Add(idle))
		line, err := reader.ReadSlice('\n')
		switch {
		case errors.Is(err, os.ErrDeadlineExceeded):
			why = "was idle for too long"
		case errors.Is(err, bufio.ErrBufferFull):
			why = "sent too long a line"
		case len(line) == 0:
			why = "has left"
		default:
			text := strings.TrimRight(string(line), "\r\n")
			send(ctx, r.lines, fmt.Sprintf("%s: %s\n", name, text))
		}
	}
	send(ctx, r.lines, fmt.Sprintf("* %s %s\n", name, why))
}

// deliver writes one client's lines, and hangs up after the last.
func deliver(conn net.Conn, outbox chan string) {
	defer conn.Close()
	for line := range outbox {
		conn.SetWriteDeadline(time.Now().Add(writeTimeout))
		if _, err := conn.Write([]byte(line)); err != nil {
			conn.Close()
		}
	}
}

// send gives up, and returns false, once the broadcaster may have gone.
func send[T any](ctx context.Context, to chan T, value T) bool {
	select {
	case to <- value:
		return true
	case <-ctx.Done():
		return false
	}
}
