// A JSON service that stores notes. examples/service.rs is its port.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"log/slog"
	"net"
	"net/http"
	"os"
	"os/signal"
	"strconv"
	"sync"
	"syscall"
	"time"
)

const (
	maxNoteLen      = 4096
	maxNoteCount    = 10_000
	computeTimeout  = time.Second
	upstreamTimeout = 2 * time.Second
	shutdownTimeout = 10 * time.Second
)

type note struct {
	Text string `json:"text"`
}

type service struct {
	mutex       sync.RWMutex
	notes       []note
	upstreamURL string
}

func main() {
	if err := run(os.Args[1:]); err != nil {
		log.Fatal("service: ", err)
	}
}

// run serves until a signal comes, and then until the requests in progress have ended.
func run(args []string) error {
	if len(args) != 3 {
		return errors.New("usage: service ADDR STATIC_DIRECTORY UPSTREAM_URL")
	}
	root, err := os.OpenRoot(args[1])
	if err != nil {
		return err
	}
	s := &service{upstreamURL: args[2]}
	mux := http.NewServeMux()
	mux.HandleFunc("POST /notes", s.createNote)
	mux.HandleFunc("GET /notes/{id}", s.getNote)
	mux.HandleFunc("GET /upstream", s.checkUpstream)
	mux.Handle("GET /primes/{limit}", http.TimeoutHandler(http.HandlerFunc(countPrimes), computeTimeout, "too slow"))
	mux.Handle("GET /static/", http.StripPrefix("/static", http.FileServerFS(root.FS())))

	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGINT, syscall.SIGTERM)
	defer stop()
	listener, err := net.Listen("tcp", args[0])
	if err != nil {
		return err
	}
	fmt.Println("listening on", listener.Addr())
	server := &http.Server{Handler: logRequests(mux), ReadHeaderTimeout: 10 * time.Second, IdleTimeout: 2 * time.Minute}
	drained := make(chan error, 1)
	context.AfterFunc(ctx, func() {
		gracePeriod, cancel := context.WithTimeout(context.Background(), shutdownTimeout)
		defer cancel()
		drained <- server.Shutdown(gracePeriod)
	})
	if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return <-drained
}

func logRequests(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		start := time.Now()
		next.ServeHTTP(w, r)
		slog.Info("served", "method", r.Method, "path", r.URL.Path, "elapsed", time.Since(start))
	})
}

func sendJSON(w http.ResponseWriter, status int, value any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	json.NewEncoder(w).Encode(value)
}

func (s *service) createNote(w http.ResponseWriter, r *http.Request) {
	var created note
	if err := json.NewDecoder(http.MaxBytesReader(w, r.Body, maxNoteLen)).Decode(&created); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if len(s.notes) == maxNoteCount {
		http.Error(w, "the store is full", http.StatusInsufficientStorage)
		return
	}
	s.notes = append(s.notes, created)
	sendJSON(w, http.StatusCreated, map[string]int{"id": len(s.notes) - 1})
}

func (s *service) getNote(w http.ResponseWriter, r *http.Request) {
	id, err := strconv.Atoi(r.PathValue("id"))
	s.mutex.RLock()
	notes := s.notes
	s.mutex.RUnlock()
	if err != nil || id < 0 || id >= len(notes) {
		http.NotFound(w, r)
		return
	}
	sendJSON(w, http.StatusOK, notes[id])
}

func (s *service) checkUpstream(w http.ResponseWriter, r *http.Request) {
	ctx, cancel := context.WithTimeout(r.Context(), upstreamTimeout)
	defer cancel()
	var response *http.Response
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, s.upstreamURL, nil)
	if err == nil {
		response, err = http.DefaultClient.Do(request)
	}
	var length int64
	if err == nil {
		defer response.Body.Close()
		length, err = io.Copy(io.Discard, response.Body)
	}
	if err != nil {
		slog.Error("the upstream request has failed", "error", err)
		http.Error(w, "Bad Gateway", http.StatusBadGateway)
		return
	}
	sendJSON(w, http.StatusOK, map[string]any{"status": response.StatusCode, "length": length})
}

// countPrimes uses trial division, to be slow.
func countPrimes(w http.ResponseWriter, r *http.Request) {
	limit, err := strconv.ParseUint(r.PathValue("limit"), 10, 32)
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	count := 0
	for n := uint64(2); n <= limit && r.Context().Err() == nil; n++ {
		divisor := uint64(2)
		for divisor*divisor <= n && n%divisor != 0 {
			divisor++
		}
		if divisor*divisor > n {
			count++
		}
	}
	sendJSON(w, http.StatusOK, map[string]int{"count": count})
}
