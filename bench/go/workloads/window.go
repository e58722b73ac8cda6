package main

import (
	"fmt"
	"os"
	"sync"
	"sync/atomic"
	"time"
)

// This file follows kit/src/window.rs, which explains it.

const (
	warming = iota
	open
	closed
)

type window struct {
	_              [128]byte
	length         time.Duration
	phase          atomic.Uint32
	unstartedCount atomic.Int64
	counted        atomic.Uint64
	elapsed        time.Duration
	_              [128]byte
}

type iterationCounter struct {
	window                         *window
	calls, nextUpdate, callsAtOpen uint64
	phase                          uint32
	isLeader                       bool
	phaseBegan, lastRead           time.Time
	stride                         uint64
}

func newWindow(tasks int) *window {
	w := &window{length: time.Duration(*ms) * time.Millisecond}
	w.unstartedCount.Store(int64(tasks))
	return w
}

func (w *window) newCounter(task int) *iterationCounter {
	now := time.Now()
	return &iterationCounter{window: w, nextUpdate: 2, isLeader: task == 0, phaseBegan: now, lastRead: now, stride: 1}
}

func (w *window) report(operationsPerIteration int) {
	operations := w.counted.Load() * uint64(operationsPerIteration)
	if operations == 0 {
		fail("nothing ran inside the window")
	}
	fmt.Printf("ns %.2f\n", float64(w.elapsed)/float64(operations))
	os.Exit(0)
}

func (counter *iterationCounter) advance() bool {
	counter.calls++
	if counter.calls == counter.nextUpdate {
		counter.updateWindow()
	}
	phase := counter.window.phase.Load()
	return phase == counter.phase || counter.enter(phase)
}

func (counter *iterationCounter) completedCount() uint64 { return counter.calls - 1 }

func (counter *iterationCounter) enter(phase uint32) bool {
	if phase == open {
		counter.callsAtOpen = counter.calls
	} else if counter.phase == open {
		counter.window.counted.Add(counter.calls - counter.callsAtOpen)
	}
	counter.phase = phase
	return phase == open
}

func (counter *iterationCounter) updateWindow() {
	w := counter.window
	if counter.completedCount() == 1 {
		w.unstartedCount.Add(-1)
	}
	if !counter.isLeader {
		return
	}
	now := time.Now()
	if w.unstartedCount.Load() > 0 || counter.calls == 2 {
		counter.phaseBegan = now
	} else {
		if now.Sub(counter.lastRead) < 100*time.Microsecond {
			counter.stride = min(2*counter.stride, 256)
		}
		counter.lastRead = now
		elapsed := now.Sub(counter.phaseBegan)
		if counter.phase == warming && elapsed >= w.length/5 {
			counter.phaseBegan = now
			w.phase.Store(open)
		} else if counter.phase == open && elapsed >= w.length {
			w.elapsed = elapsed
			w.phase.Store(closed)
		}
	}
	counter.nextUpdate = counter.calls + counter.stride
}

// Runs count goroutines that each run iterations in one window, and waits for them all.
func runInWindow(count int, task func(number int, counter *iterationCounter)) *window {
	w := newWindow(count)
	// Without a start barrier, the first goroutines keep this one from starting the rest.
	var start, group sync.WaitGroup
	start.Add(count)
	group.Add(count)
	for number := range count {
		go func() {
			start.Done()
			start.Wait()
			task(number, w.newCounter(number))
			group.Done()
		}()
	}
	group.Wait()
	return w
}

// The iterations of the only counted goroutine.
func newSingleCounter() *iterationCounter { return newWindow(1).newCounter(0) }
