// Command workloads runs one benchmark workload on Go. It takes the same command line and prints
// the same figures as the Rust contestants, whose sources describe each workload.
package main

import (
	"flag"
	"fmt"
	"os"
	"runtime"
)

var (
	workers  = flag.Int("workers", 1, "GOMAXPROCS")
	ms       = flag.Int("ms", 1000, "milliseconds to measure for")
	tasks    = flag.Int("tasks", 1, "goroutines")
	conns    = flag.Int("conns", 1, "connections")
	size     = flag.Int("size", 64, "bytes in a message")
	capacity = flag.Int("capacity", 0, "messages that a channel holds")
	work     = flag.Uint64("work", 0, "rounds of arithmetic in a job, or before a reply")
	timeout  = flag.Bool("timeout", false, "set a deadline before every read")
	network  = flag.String("net", "tcp", "tcp, dial, unix or tls")
	addr     = flag.String("addr", loopback, "where a TCP server listens")
)

const loopback = "127.0.0.1:0"

// A workload that runs as a goroutine of its own, as it does on the other runtimes.
func inTask(workload func()) func() {
	return func() {
		go workload()
		select {}
	}
}

var workloads = map[string]func(){
	"spawn":           inTask(spawn),
	"yield":           inTask(yield),
	"sleep":           inTask(sleep),
	"park":            inTask(park),
	"pool":            inTask(pool),
	"fan-out":         inTask(fanOut),
	"ping-pong":       inTask(pingPong),
	"ping-pong-apart": inTask(pingPongApart),
	"producers":       inTask(producers),
	"mutex":           inTask(mutex),
	"chan":            inTask(channel),
	"select":          inTask(selectFour),
	"select-send":     inTask(sendWithSelect),
	"shared-writes":   inTask(writeToSharedSocket),
	"timer-stop":      inTask(stopTimers),
	"timer-fire":      inTask(fireTimers),
	"tls-handshake":   inTask(repeatHandshakes),
	"udp":             inTask(udp),
	"echo":            inTask(func() { echo(startServer(replyAlways)) }),
	"skew":            inTask(func() { skew(startServer(replyAlways)) }),
	"churn":           inTask(func() { churn(startServer(replyOnce)) }),
	"bulk":            inTask(func() { drain(startServer(writeForever)) }),
	"relay":           inTask(func() { relay(startServer(writeForever)) }),
	"serve":           inTask(func() { acceptAll(listen(), replyAlways) }),
	"serve-mixed":     inTask(func() { acceptAll(listen(), serveRequests) }),
	"blocking-burst":  inTask(spawnBlockingBurst),
	"accept-main":     acceptMain,
}

func main() {
	if len(os.Args) < 2 || workloads[os.Args[1]] == nil {
		unavailable("usage: on-go WORKLOAD [--flag value]..., with a workload that Go has")
	}
	check(flag.CommandLine.Parse(os.Args[2:]))
	runtime.GOMAXPROCS(*workers)
	checkDescriptorLimit(2 * *conns)
	workloads[os.Args[1]]()
}

func unavailable(reason string) {
	fmt.Fprintln(os.Stderr, reason)
	os.Exit(69)
}

func fail(reason any) {
	fmt.Fprintln(os.Stderr, reason)
	os.Exit(1)
}

func check(err error) {
	if err != nil {
		fail(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func expect(actual, expected uint64) {
	if actual != expected {
		failWithMismatch(actual, expected)
	}
}

//go:noinline
func failWithMismatch(actual, expected uint64) {
	fail(fmt.Sprintf("actual %d, expected %d", actual, expected))
}
