package main

import (
	"fmt"
	"math/rand"
	"os"
	"runtime"
	"sync"
	"sync/atomic"
	"time"
)

const (
	poolBatch     = 256
	producerBatch = 4096
	lockBatch     = 16
	sleepDuration = time.Millisecond
)

//go:noinline
func computeXorshift(rounds uint64) uint64 {
	x := uint64(0x9e3779b97f4a7c15)
	for range rounds {
		x ^= x << 13
		x ^= x >> 7
		x ^= x << 17
	}
	return x
}

func sumBelow(n uint64) uint64 { return n * (n - 1) / 2 }

func shuffle[T any](items []T) []T {
	rand.New(rand.NewSource(1)).Shuffle(len(items), func(i, j int) { items[i], items[j] = items[j], items[i] })
	return items
}

func spawn() {
	results := make([]uint64, *tasks)
	var group sync.WaitGroup
	counter := newSingleCounter()
	for counter.advance() {
		group.Add(len(results))
		for i := range results {
			go func() {
				results[i] = uint64(i)
				group.Done()
			}()
		}
		group.Wait()
		var sum uint64
		for _, result := range results {
			sum += result
		}
		expect(sum, sumBelow(uint64(len(results))))
		clear(results)
	}
	counter.window.report(len(results))
}

func yield() {
	runInWindow(*tasks, func(_ int, counter *iterationCounter) {
		for counter.advance() {
			runtime.Gosched()
		}
	}).report(1)
}

func sleep() {
	runInWindow(*tasks, func(_ int, counter *iterationCounter) {
		began := time.Now()
		for counter.advance() {
			time.Sleep(sleepDuration)
		}
		if time.Since(began) < sleepDuration*time.Duration(counter.completedCount()) {
			fail("sleeps ended early")
		}
	}).report(1)
}

var started atomic.Int64

func park() {
	before, began := getMemoryUsage(), time.Now()
	for range *tasks {
		go func() {
			started.Add(1)
			select {}
		}()
	}
	for started.Load() < int64(*tasks) {
		time.Sleep(sleepDuration)
	}
	elapsed, count := time.Since(began), float64(*tasks)
	fmt.Printf("ns %.2f\nbytes %.2f\n", float64(elapsed)/count, (getMemoryUsage()-before)/count)
	os.Exit(0)
}

func fanOut() {
	type job struct{ rounds, expected uint64 }
	sized := func(times uint64) job { return job{times * *work, computeXorshift(times * *work)} }
	small, medium, large := sized(1), sized(8), sized(64)
	jobs := make([]job, *tasks)
	for i := range jobs {
		switch {
		case i%100 == 0:
			jobs[i] = large
		case i%100 < 10:
			jobs[i] = medium
		default:
			jobs[i] = small
		}
	}
	shuffle(jobs)
	var group sync.WaitGroup
	counter := newSingleCounter()
	for counter.advance() {
		results := make([]uint64, len(jobs))
		group.Add(len(jobs))
		for i, job := range jobs {
			go func() {
				results[i] = computeXorshift(job.rounds)
				group.Done()
			}()
		}
		group.Wait()
		for i, job := range jobs {
			expect(results[i], job.expected)
		}
	}
	counter.window.report(len(jobs))
}

func pool() {
	jobs, results := make(chan uint64, poolBatch), make(chan uint64, poolBatch)
	for range *tasks {
		go func() {
			for rounds := range jobs {
				results <- computeXorshift(rounds)
			}
		}()
	}
	expected := computeXorshift(*work)
	counter := newSingleCounter()
	for counter.advance() {
		for range poolBatch {
			jobs <- *work
		}
		for range poolBatch {
			expect(<-results, expected)
		}
	}
	counter.window.report(poolBatch)
}

func pingPong() { runPingPong(func() {}) }

// Each goroutine holds its P until the other has started, which is therefore on another.
func pingPongApart() {
	runPingPong(func() {
		for started.Add(1); started.Load() < 2; {
		}
	})
}

func runPingPong(onStart func()) {
	ping, pong := make(chan uint64), make(chan uint64)
	go func() {
		onStart()
		for number := range ping {
			pong <- number + 1
		}
	}()
	onStart()
	counter := newSingleCounter()
	for counter.advance() {
		ping <- counter.completedCount()
		expect(<-pong, counter.completedCount()+1)
	}
	counter.window.report(1)
}

// Go has no unbounded channel, so this one has room for a whole iteration.
func producers() {
	messages := *tasks * producerBatch
	numbers := make(chan uint64, messages)
	counter := newSingleCounter()
	for counter.advance() {
		for range *tasks {
			go func() {
				for number := range uint64(producerBatch) {
					numbers <- number
				}
			}()
		}
		var sum uint64
		for range messages {
			sum += <-numbers
		}
		expect(sum, uint64(*tasks)*sumBelow(producerBatch))
	}
	counter.window.report(messages)
}

func mutex() {
	var lock sync.Mutex
	var count uint64
	var finished atomic.Uint64
	contended := *tasks > 1
	w := runInWindow(*tasks, func(_ int, counter *iterationCounter) {
		for counter.advance() {
			for section := range lockBatch {
				lock.Lock()
				before := count
				if contended && section == 0 {
					runtime.Gosched()
				}
				count = before + 1
				lock.Unlock()
			}
		}
		finished.Add(counter.completedCount())
	})
	expect(count, lockBatch*finished.Load())
	w.report(lockBatch)
}

func startProducer() <-chan uint64 {
	numbers := make(chan uint64, *capacity)
	go func() {
		for number := uint64(0); ; number++ {
			numbers <- number
		}
	}()
	return numbers
}

func channel() {
	numbers := startProducer()
	counter := newSingleCounter()
	for counter.advance() {
		expect(<-numbers, counter.completedCount())
	}
	counter.window.report(1)
}

func selectFour() {
	a, b, c, d := startProducer(), startProducer(), startProducer(), startProducer()
	var expected [4]uint64
	counter := newSingleCounter()
	for counter.advance() {
		var arm int
		var number uint64
		select {
		case number = <-a:
			arm = 0
		case number = <-b:
			arm = 1
		case number = <-c:
			arm = 2
		case number = <-d:
			arm = 3
		}
		expect(number, expected[arm])
		expected[arm]++
	}
	counter.window.report(1)
}
