package main

import (
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"os"
	"sync"
	"syscall"
	"time"
)

// This file follows kit/src/blocking/handoff.rs, and kit/src/request.rs has the protocol.

const (
	operationEcho = iota
	operationCompute
	operationSyscall
	operationLock
)

const burstBlockTime = 5 * time.Millisecond

// Go's standard lock parks the goroutine, whereas Rust's blocks the thread.
var requestMutex sync.Mutex

// Blocks the thread, as a call into a C library would. time.Sleep would only park the goroutine.
func sleepInKernel(duration time.Duration) {
	remaining := syscall.NsecToTimespec(int64(duration))
	for {
		if err := syscall.Nanosleep(&remaining, &remaining); err != syscall.EINTR {
			check(err)
			return
		}
	}
}

func serveRequests(conn net.Conn) {
	request, reply := make([]byte, 16), make([]byte, 8)
	sendReply := func(value uint64) {
		binary.LittleEndian.PutUint64(reply, value)
		must(conn.Write(reply))
	}
	for {
		_, err := io.ReadFull(conn, request)
		if err == io.EOF {
			check(conn.Close())
			return
		}
		check(err)
		argument := binary.LittleEndian.Uint64(request[8:])
		duration := time.Duration(argument) * time.Millisecond
		switch operation := binary.LittleEndian.Uint64(request); operation {
		case operationEcho:
			sendReply(argument)
		case operationCompute:
			sendReply(computeXorshift(argument))
		case operationSyscall:
			sleepInKernel(duration)
			sendReply(argument)
		case operationLock:
			requestMutex.Lock()
			sendReply(argument)
			time.Sleep(duration)
			requestMutex.Unlock()
		default:
			fail(fmt.Sprintf("unknown operation %d", operation))
		}
	}
}

func spawnBlockingBurst() {
	results := make([]uint64, *tasks)
	var group sync.WaitGroup
	start := time.Now()
	for index := range results {
		group.Go(func() {
			sleepInKernel(burstBlockTime)
			results[index] = uint64(index)
		})
	}
	group.Wait()
	elapsed := time.Since(start)
	var sum uint64
	for _, result := range results {
		sum += result
	}
	expect(sum, sumBelow(uint64(len(results))))
	fmt.Printf("ns %.2f\n", float64(elapsed))
	os.Exit(0)
}
