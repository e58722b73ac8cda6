package main

import (
	"fmt"
	"os"
	"sync"
	"sync/atomic"
	"time"
)

// This file follows green/src/timers.rs.

const (
	pendingDelay   = time.Hour
	requestTimeout = 30 * time.Second
	setupDelay     = 100 * time.Millisecond
	minFireDelayMs = 500
)

func stopTimers() {
	initialMemory := getMemoryUsage()
	pending := make([]*time.Timer, *tasks)
	for index := range pending {
		pending[index] = startTimer(pendingDelay+time.Duration(index)*time.Millisecond, uint64(index))
	}
	time.Sleep(setupDelay)
	fmt.Printf("bytes %.2f\n", (getMemoryUsage()-initialMemory)/float64(*tasks))

	counter := newSingleCounter()
	for counter.advance() {
		stopTimer(startTimer(requestTimeout, counter.completedCount()))
	}
	for _, timer := range pending {
		stopTimer(timer)
	}
	counter.window.report(1)
}

func startTimer(delay time.Duration, index uint64) *time.Timer {
	return time.AfterFunc(delay, func() {
		fail(fmt.Sprintf("timer %d fired before it was stopped", index))
	})
}

func stopTimer(timer *time.Timer) {
	if !timer.Stop() {
		fail("Stop() returned false for a pending timer")
	}
}

func fireTimers() {
	var indexSum atomic.Uint64
	var group sync.WaitGroup
	group.Add(*tasks)
	deadline := time.Now().Add(time.Duration(max(*ms, minFireDelayMs)) * time.Millisecond)
	for index := range uint64(*tasks) {
		time.AfterFunc(time.Until(deadline), func() {
			if time.Until(deadline) > 0 {
				fail(fmt.Sprintf("timer %d fired before its deadline", index))
			}
			indexSum.Add(index)
			group.Done()
		})
	}
	group.Wait()
	elapsed := time.Since(deadline)
	expect(indexSum.Load(), sumBelow(uint64(*tasks)))
	fmt.Printf("ns %.2f\n", float64(elapsed)/float64(*tasks))
	os.Exit(0)
}
