// A TCP proxy that passes on half-closes. Given a certificate, it terminates TLS.
//
//	proxy [ADDR] BACKEND [CERT.pem KEY.pem]
//
// This is the original of examples/proxy.rs.
package main

import (
	"context"
	"crypto/tls"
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
	// For the handshake, and again for reaching the backend.
	setupTimeout = 10 * time.Second
	// How long open connections may go on after a signal.
	grace = 3 * time.Second
)

func main() {
	log.SetFlags(0)
	if err := run(os.Args[1:]); err != nil {
		log.Fatalf("proxy: %v", err)
	}
}

func run(args []string) error {
	if len(args)%2 == 1 {
		args = append([]string{"127.0.0.1:7001"}, args...)
	}
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGINT, syscall.SIGTERM)
	defer stop()
	listener, err := listen(args)
	if err != nil {
		return err
	}
	fmt.Println("listening on", listener.Addr())
	context.AfterFunc(ctx, func() { listener.Close() })

	relays, cut := context.WithCancel(context.Background())
	var tasks sync.WaitGroup
	for {
		front, err := listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			break
		} else if err != nil {
			log.Print(err)
			time.Sleep(10 * time.Millisecond)
			continue
		}
		tasks.Go(func() {
			if err := relay(relays, front, args[1]); err != nil {
				log.Printf("%s: %v", front.RemoteAddr(), err)
			}
		})
	}
	time.AfterFunc(grace, cut)
	tasks.Wait()
	return nil
}

func listen(args []string) (net.Listener, error) {
	switch len(args) {
	case 2:
		return net.Listen("tcp", args[0])
	case 4:
		cert, err := tls.LoadX509KeyPair(args[2], args[3])
		if err != nil {
			return nil, err
		}
		return tls.Listen("tcp", args[0], &tls.Config{Certificates: []tls.Certificate{cert}})
	default:
		return nil, errors.New("usage: proxy [ADDR] BACKEND [CERT.pem KEY.pem]")
	}
}

// relay returns when both directions have ended, when either fails, or when ctx is cancelled.
func relay(ctx context.Context, front net.Conn, backend string) error {
	defer front.Close()
	stop := context.AfterFunc(ctx, func() { front.Close() })
	defer stop()

	if session, ok := front.(*tls.Conn); ok {
		front.SetDeadline(time.Now().Add(setupTimeout))
		if err := session.Handshake(); err != nil {
			return err
		}
		front.SetDeadline(time.Time{})
	}
	dialer := net.Dialer{Timeout: setupTimeout}
	back, err := dialer.DialContext(ctx, "tcp", backend)
	if err != nil {
		return err
	}
	defer back.Close()

	results := make(chan error, 2)
	go func() { results <- forward(front, back) }()
	go func() { results <- forward(back, front) }()
	for range 2 {
		select {
		case err := <-results:
			if err != nil {
				return err
			}
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

// forward copies one direction, and then passes its end on.
func forward(from, to net.Conn) error {
	if _, err := io.Copy(to, from); err != nil {
		return err
	}
	return to.(interface{ CloseWrite() error }).CloseWrite()
}
