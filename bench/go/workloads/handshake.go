package main

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"fmt"
	"io"
	"net"
	"time"
)

// This file follows green/src/handshake.rs.

const greeting = "ok"

func repeatHandshakes() {
	clientConfig, serverConfig := createConfigs(must(net.ResolveTCPAddr("tcp", *addr)).IP)
	listener := must(tls.Listen("tcp", *addr, serverConfig))
	go acceptAll(listener, sendGreeting)
	runInWindow(*tasks, func(_ int, counter *iterationCounter) {
		for counter.advance() {
			receiveGreeting(listener.Addr(), clientConfig)
		}
	}).report(1)
}

func sendGreeting(conn net.Conn) {
	must(io.WriteString(conn, greeting))
	check(conn.Close())
}

func receiveGreeting(address net.Addr, config *tls.Config) {
	conn := must(tls.Dial("tcp", address.String(), config))
	if state := conn.ConnectionState(); state.Version != tls.VersionTLS13 || state.DidResume {
		fail(fmt.Sprintf("expected a full TLS 1.3 handshake: version %#x, resumed %t", state.Version, state.DidResume))
	}
	message(greeting).check(must(io.ReadAll(conn)))
	check(conn.Close())
}

// A client without a ClientSessionCache never resumes.
func createConfigs(ip net.IP) (clientConfig, serverConfig *tls.Config) {
	generateKey := func() *ecdsa.PrivateKey { return must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader)) }
	caKey, key, expiry := generateKey(), generateKey(), time.Now().Add(24*time.Hour)
	caTemplate := &x509.Certificate{
		Subject:               pkix.Name{CommonName: "benchmark CA"},
		NotAfter:              expiry,
		IsCA:                  true,
		BasicConstraintsValid: true,
	}
	ca := must(x509.ParseCertificate(must(x509.CreateCertificate(rand.Reader, caTemplate, caTemplate, caKey.Public(), caKey))))
	template := &x509.Certificate{IPAddresses: []net.IP{ip}, NotAfter: expiry}
	der := must(x509.CreateCertificate(rand.Reader, template, ca, key.Public(), caKey))
	// tls.LoadX509KeyPair sets Leaf too.
	certificate := tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key, Leaf: must(x509.ParseCertificate(der))}
	roots := x509.NewCertPool()
	roots.AddCert(ca)
	return &tls.Config{RootCAs: roots}, &tls.Config{Certificates: []tls.Certificate{certificate}}
}
