package main

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"time"
)

// A testCase is the bytes of one connection.
type testCase struct {
	name, requests string
}

// The cases in which greenstd deliberately differs from Go, by name.
var differences = map[string]struct{ expected, reason string }{
	"HTTP/3.0":                            {"400", "hyper has one status for a malformed request line"},
	"an unknown coding":                   {"400", "RFC 9112 requires this if the last coding is not chunked"},
	"two codings":                         {"501; 200 item next", "the end of the body is certain, so the connection stays open"},
	"a folded header":                     {"400", "RFC 9112 makes folding obsolete"},
	"a header of 100 KB":                  {"431", "the default limit is 64 KiB"},
	"chunks and a length":                 {"200 a", "RFC 9112 requires the connection to close"},
	"chunks in HTTP/1.0":                  {"400", "RFC 9112 makes this faulty framing"},
	"an invalid chunk size":               {"400", failedRead},
	"a bare line feed after a chunk size": {"400", failedRead},
	"a truncated body":                    {"400", failedRead},
}

const (
	failedRead = "the handler returns the error of its read, which Go's cannot"

	get  = "GET /items/1 HTTP/1.1\r\nHost: a\r\n"
	post = "POST /echo HTTP/1.1\r\nHost: a\r\n"
	// A request that is answered only if the connection has stayed open.
	next = "GET /items/next HTTP/1.1\r\nHost: a\r\n\r\n"
)

func makeTargetCase(method, target string) testCase {
	line := method + " " + target
	return testCase{name: line, requests: line + " HTTP/1.1\r\nHost: a\r\n\r\n"}
}

func listCases() []testCase {
	var cases []testCase
	for _, target := range []string{
		"/items/7", "/items/7?q=1", "/items/a%20b", "/items/a%2Fb", "/items/%C3%A9", "/%69tems/7", "/items/", "/items",
		"/items/7/", "//items/7", "/items/./7", "/a/../items/7", "/items/%2e%2e", "/items/%zz", "/echo", "/ITEMS/7",
		"http://b/items/7", "items/7", "*",
	} {
		cases = append(cases, makeTargetCase("GET", target))
	}
	for _, method := range []string{"POST", "DELETE", "get", "G E T"} {
		cases = append(cases, makeTargetCase(method, "/items/7"))
	}
	chunked := post + "Transfer-Encoding: chunked\r\n\r\n"
	return append(cases, []testCase{
		{name: "pipelining", requests: get + "\r\n" + post + "Content-Length: 2\r\n\r\nab" + next},
		{name: "Connection: close", requests: get + "Connection: close\r\n\r\n" + next},
		{name: "HTTP/1.0", requests: "GET /items/1 HTTP/1.0\r\n\r\n" + next},
		{name: "HTTP/1.0 with keep-alive", requests: "GET /items/1 HTTP/1.0\r\nConnection: keep-alive\r\n\r\n" + next},
		{name: "HTTP/3.0", requests: "GET /items/1 HTTP/3.0\r\nHost: a\r\n\r\n"},
		{name: "no Host", requests: "GET /items/1 HTTP/1.1\r\n\r\n"},
		{name: "two Hosts", requests: get + "Host: b\r\n\r\n"},
		{name: "an invalid Host", requests: "GET /items/1 HTTP/1.1\r\nHost: a b\r\n\r\n"},
		{name: "bare line feeds", requests: "GET /items/1 HTTP/1.1\nHost: a\n\n"},
		{name: "a space before a colon", requests: post + "Content-Length : 2\r\n\r\nab" + next},
		{name: "a folded header", requests: get + "A: b\r\n c\r\n\r\n"},
		{name: "a NUL in a header", requests: get + "A: b\x00c\r\n\r\n"},
		{name: "a header of 100 KB", requests: get + "A: " + strings.Repeat("b", 100_000) + "\r\n\r\n"},
		{name: "equal lengths", requests: post + "Content-Length: 2\r\nContent-Length: 2\r\n\r\nab" + next},
		{name: "unequal lengths", requests: post + "Content-Length: 2\r\nContent-Length: 3\r\n\r\nabc" + next},
		{name: "a signed length", requests: post + "Content-Length: +2\r\n\r\nab" + next},
		{name: "a length beyond 64 bits", requests: post + "Content-Length: 99999999999999999999\r\n\r\n"},
		{name: "an unread body", requests: get + "Content-Length: 2\r\n\r\nab" + next},
		{name: "chunks", requests: chunked + "1;x=y\r\na\r\n1\r\nb\r\n0\r\nA: b\r\n\r\n" + next},
		{name: "chunks and a length", requests: post + "Content-Length: 3\r\nTransfer-Encoding: chunked\r\n\r\n1\r\na\r\n0\r\n\r\n" + next},
		{name: "an invalid chunk size", requests: chunked + "x\r\na\r\n0\r\n\r\n" + next},
		{name: "a bare line feed after a chunk size", requests: chunked + "1\na\r\n0\r\n\r\n" + next},
		{name: "an unknown coding", requests: post + "Transfer-Encoding: gzip\r\n\r\n" + next},
		{name: "two codings", requests: post + "Transfer-Encoding: gzip, chunked\r\n\r\n0\r\n\r\n" + next},
		{name: "chunks in HTTP/1.0", requests: "POST /echo HTTP/1.0\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n"},
		{name: "a truncated body", requests: post + "Content-Length: 3\r\n\r\nab"},
		{name: "an unknown expectation", requests: post + "Expect: x\r\nContent-Length: 2\r\n\r\nab"},
	}...)
}

// summarizeResponses gives each status, with the body of a 200, and any Location and Allow.
func summarizeResponses(addr, requests string) string {
	conn := dial(addr)
	defer conn.Close()
	conn.SetDeadline(time.Now().Add(10 * time.Second))
	io.WriteString(conn, requests)
	conn.(*net.TCPConn).CloseWrite()
	var summaries []string
	for reader := bufio.NewReader(conn); ; {
		response, err := http.ReadResponse(reader, nil)
		if err != nil {
			return strings.Join(summaries, "; ")
		}
		body, _ := io.ReadAll(response.Body)
		if response.StatusCode != http.StatusOK {
			body = []byte(response.Header.Get("Location") + response.Header.Get("Allow"))
		}
		summaries = append(summaries, strings.TrimSpace(fmt.Sprintf("%d %s", response.StatusCode, body)))
	}
}

func compareServers(greenstdAddr, goAddr string) (failureCount int) {
	cases := listCases()
	for _, test := range cases {
		actual, expected := summarizeResponses(greenstdAddr, test.requests), summarizeResponses(goAddr, test.requests)
		if difference, isListed := differences[test.name]; isListed {
			fmt.Printf("%s: Go gives %q, and greenstd %q: %s\n", test.name, expected, difference.expected, difference.reason)
			expected = difference.expected
		}
		if actual != expected {
			fmt.Printf("FAILED %s: got %q, expected %q\n", test.name, actual, expected)
			failureCount++
		}
	}
	fmt.Println(len(cases), "cases compared")
	return failureCount
}
