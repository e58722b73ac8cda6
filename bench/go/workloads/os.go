package main

import (
	"fmt"
	"os"
	"strings"
	"syscall"
)

// Go has already raised the soft limit to the hard one.
func checkDescriptorLimit(sockets int) {
	var limit syscall.Rlimit
	check(syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit))
	if needed := uint64(sockets + 64); limit.Max < needed {
		unavailable(fmt.Sprintf("needs %d descriptors, and `ulimit -Hn` is %d", needed, limit.Max))
	}
}

// The bytes that this process holds in anonymous pages and page tables.
func getMemoryUsage() float64 {
	kib := func(file, field string) (value float64) {
		_, rest, _ := strings.Cut(string(must(os.ReadFile("/proc/self/"+file))), field)
		must(fmt.Sscan(rest, &value))
		return value
	}
	return 1024 * (kib("smaps_rollup", "Anonymous:") + kib("status", "VmPTE:"))
}
