// The wire format: requests in, replies out.

package main

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
)

const (
	maxLine = 16 << 10
	maxArgs = 1 << 16
	// For all the arguments of a request together.
	maxRequest = 16 << 20
)

var errProtocol = errors.New("Protocol error")

func malformed(reason string) error {
	return fmt.Errorf("%w: %s", errProtocol, reason)
}

// readRequest reads an array of bulk strings, or a line of words as typed into a terminal.
func readRequest(reader *bufio.Reader) ([][]byte, error) {
	line, err := readLine(reader)
	if err != nil {
		return nil, err
	}
	if !bytes.HasPrefix(line, []byte("*")) {
		if bytes.ContainsAny(line, `"'`) {
			return nil, malformed("an inline command takes no quotes")
		}
		return bytes.Fields(bytes.Clone(line)), nil
	}
	count, err := parseLength(line, '*')
	if err != nil {
		return nil, err
	}
	if count > maxArgs {
		return nil, malformed(fmt.Sprintf("more than %d arguments", maxArgs))
	}
	args, remaining := make([][]byte, 0, min(count, 8)), uint64(maxRequest)
	for range count {
		if line, err = readLine(reader); err != nil {
			return nil, err
		}
		length, err := parseLength(line, '$')
		if err != nil {
			return nil, err
		}
		if length > remaining {
			return nil, malformed(fmt.Sprintf("a request of more than %d bytes", maxRequest))
		}
		remaining -= length
		arg, err := readBytes(reader, int(length)+2)
		if err != nil {
			return nil, err
		}
		if !bytes.HasSuffix(arg, []byte("\r\n")) {
			return nil, malformed("a string does not end where its length says")
		}
		args = append(args, arg[:length])
	}
	return args, nil
}

// readBytes allocates as the bytes arrive, since a client can send a length and no data.
func readBytes(reader io.Reader, length int) ([]byte, error) {
	data := make([]byte, 0, min(length, maxLine))
	for len(data) < length {
		start := len(data)
		data = append(data, make([]byte, min(length-start, maxLine))...)
		if _, err := io.ReadFull(reader, data[start:]); err != nil {
			return nil, err
		}
	}
	return data, nil
}

func readLine(reader *bufio.Reader) ([]byte, error) {
	line, err := reader.ReadSlice('\n')
	if errors.Is(err, bufio.ErrBufferFull) {
		return nil, malformed(fmt.Sprintf("a line of more than %d bytes", maxLine))
	}
	return bytes.TrimRight(line, "\r\n"), err
}

func parseLength(line []byte, prefix byte) (uint64, error) {
	if len(line) > 0 && line[0] == prefix {
		if length, err := strconv.ParseUint(string(line[1:]), 10, 64); err == nil {
			return length, nil
		}
	}
	return 0, malformed(fmt.Sprintf("expected '%c' and a length", prefix))
}

type reply []byte

var (
	null = reply("$-1\r\n")
	ok   = reply("+OK\r\n")
	pong = reply("+PONG\r\n")
)

// failure keeps to one line, since the message may quote the client.
func failure(err error) reply {
	return reply("-ERR " + strings.NewReplacer("\r", " ", "\n", " ").Replace(err.Error()) + "\r\n")
}

func integer(n int64) reply {
	return fmt.Appendf(nil, ":%d\r\n", n)
}

func bulk(value []byte) reply {
	out := fmt.Appendf(make([]byte, 0, len(value)+16), "$%d\r\n", len(value))
	return append(append(out, value...), "\r\n"...)
}

func array(items ...reply) reply {
	out := fmt.Appendf(nil, "*%d\r\n", len(items))
	for _, item := range items {
		out = append(out, item...)
	}
	return out
}
