// Checks examples/http.rs with Go's client, and against its twin in ../http. .ci/interop runs this.
package main

import (
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"strings"
	"time"
)

func main() {
	if len(os.Args) != 3 {
		log.Fatal("usage: interop GREENSTD_ADDR GO_ADDR")
	}
	checkClient(os.Args[1])
	checkSlowClients(os.Args[1])
	if compareServers(os.Args[1], os.Args[2]) > 0 {
		os.Exit(1)
	}
}

func dial(addr string) net.Conn {
	conn, err := net.Dial("tcp", addr)
	if err != nil {
		log.Fatal(err)
	}
	return conn
}

func checkEcho(client *http.Client, addr, text string) (protocol string) {
	response, err := client.Post("http://"+addr+"/echo", "text/plain", strings.NewReader(text))
	if err != nil {
		log.Fatal(err)
	}
	defer response.Body.Close()
	if body, err := io.ReadAll(response.Body); err != nil || string(body) != text {
		log.Fatalf("%s: %d of %d bytes were echoed: %v", response.Proto, len(body), len(text), err)
	}
	return response.Proto
}

func checkClient(addr string) {
	for _, expected := range []string{"HTTP/1.1", "HTTP/2.0"} {
		var protocols http.Protocols
		protocols.SetHTTP1(expected == "HTTP/1.1")
		protocols.SetUnencryptedHTTP2(expected == "HTTP/2.0")
		client := &http.Client{Transport: &http.Transport{Protocols: &protocols}, Timeout: time.Minute}
		for _, count := range []int{0, 1, 1 << 20} {
			if actual := checkEcho(client, addr, strings.Repeat("abc", count)); actual != expected {
				log.Fatalf("the protocol is %s, expected %s", actual, expected)
			}
		}
	}
}

// checkSlowClients makes requests beside connections that have sent only a part of a body.
func checkSlowClients(addr string) {
	const slowCount, requestCount = 10_000, 1000
	client := &http.Client{Timeout: 10 * time.Second}
	measureRequest := func() time.Duration {
		start := time.Now()
		for range requestCount {
			checkEcho(client, addr, "abc")
		}
		return time.Since(start) / requestCount
	}
	alone := measureRequest()
	for range slowCount {
		conn := dial(addr)
		defer conn.Close()
		io.WriteString(conn, post+"Content-Length: 100\r\n\r\na")
	}
	fmt.Printf("a request takes %v alone, and %v beside %d slow clients\n", alone, measureRequest(), slowCount)
}
