package main

import (
	"bufio"
	"encoding/binary"
	"fmt"
	"io"
	"math"
	"net"
	"os"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// This file follows green/src/light_tasks.rs and green/src/loaded.rs.

const (
	lightTaskCount    = 100
	lightRoundCount   = 500
	minYieldCount     = 2
	maxAttemptCount   = 4
	minLoadedLengthMs = 500
	readBufferSize    = 64 << 10
)

var (
	// Each is on its own cache line.
	yieldCounts [lightTaskCount]struct {
		atomic.Uint64
		_ [120]byte
	}
	writeCount atomic.Uint64
	isStopped  atomic.Bool
)

func startLightTasks() {
	expected := computeXorshift(lightRoundCount)
	for index := range yieldCounts {
		go func() {
			for iteration := uint64(1); ; iteration++ {
				expect(computeXorshift(lightRoundCount), expected)
				yieldCounts[index].Store(iteration)
				runtime.Gosched()
			}
		}()
	}
	for slices.Contains(getYieldCounts(), 0) {
		runtime.Gosched()
	}
}

func getYieldCounts() []uint64 {
	counts := make([]uint64, lightTaskCount)
	for index := range counts {
		counts[index] = yieldCounts[index].Load()
	}
	return counts
}

func measureWithProgress(measure func()) {
	for range maxAttemptCount {
		initialCounts := getYieldCounts()
		measure()
		minCount := uint64(math.MaxUint64)
		for index, count := range getYieldCounts() {
			minCount = min(minCount, count-initialCounts[index])
		}
		if minCount >= minYieldCount {
			fmt.Printf("light-yields %d\n", minCount)
			return
		}
	}
	fail(fmt.Sprintf("a light task starved in each of %d measurements", maxAttemptCount))
}

func sendWithSelect() {
	*ms = max(*ms, minLoadedLengthMs)
	startLightTasks()
	numbers, done := make(chan uint64), make(chan struct{})
	go func() {
		for number := uint64(0); ; number++ {
			select {
			case numbers <- number:
			case <-done:
				fail("`done` has no sender")
			}
		}
	}()
	var counter *iterationCounter
	var expected uint64
	measureWithProgress(func() {
		for counter = newSingleCounter(); counter.advance(); expected++ {
			expect(<-numbers, expected)
		}
	})
	counter.window.report(1)
}

func writeToSharedSocket() {
	if *size < 8 {
		fail(fmt.Sprintf("--size is %d, but a sequence number needs 8 bytes", *size))
	}
	listener := must(net.Listen("tcp", *addr))
	client := must(net.Dial("tcp", listener.Addr().String()))
	server := must(listener.Accept())
	startLightTasks()
	messageCount := make(chan uint64)
	go func() { messageCount <- readMessages(server) }()
	var writers sync.WaitGroup
	for index := range *tasks {
		writers.Go(func() { writeMessages(index, client) })
	}

	length := time.Duration(max(*ms, minLoadedLengthMs)) * time.Millisecond
	measureWhileSleeping(length / 5)
	var writeTime, wakeInterval float64
	measureWithProgress(func() { writeTime, wakeInterval = measureWhileSleeping(length) })

	isStopped.Store(true)
	writers.Wait()
	check(client.(*net.TCPConn).CloseWrite())
	expect(<-messageCount, writeCount.Load())
	fmt.Printf("ns %.2f\nwake-interval %.2f\n", writeTime, wakeInterval)
	os.Exit(0)
}

func measureWhileSleeping(length time.Duration) (writeTime, wakeInterval float64) {
	start, initialWriteCount := time.Now(), writeCount.Load()
	for wakeCount := 1; ; wakeCount++ {
		time.Sleep(sleepDuration)
		count, elapsed := writeCount.Load()-initialWriteCount, time.Since(start)
		if elapsed >= length && count > 0 {
			if elapsed < sleepDuration*time.Duration(wakeCount) {
				fail("sleeps ended early")
			}
			return float64(elapsed) / float64(count), float64(elapsed) / float64(wakeCount)
		}
	}
}

func writeMessages(index int, conn net.Conn) {
	message := newMessage(index)
	for number := uint64(index); !isStopped.Load(); number += uint64(*tasks) {
		must(conn.Write(message.stamp(number)))
		writeCount.Add(1)
	}
}

func readMessages(conn net.Conn) (messageCount uint64) {
	messages, nextNumbers := make([]message, *tasks), make([]uint64, *tasks)
	for index := range messages {
		messages[index], nextNumbers[index] = newMessage(index), uint64(index)
	}
	reader, buffer := bufio.NewReaderSize(conn, readBufferSize), make([]byte, *size)
	for ; ; messageCount++ {
		_, err := io.ReadFull(reader, buffer)
		if err == io.EOF {
			return messageCount
		}
		check(err)
		index := binary.LittleEndian.Uint64(buffer) % uint64(*tasks)
		messages[index].stamp(nextNumbers[index]).check(buffer)
		nextNumbers[index] += uint64(*tasks)
	}
}
