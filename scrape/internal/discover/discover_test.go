package discover

import (
	"context"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/net/dns/dnsmessage"

	"tierstat/internal/endpoint"
)

func names(specs []endpoint.Spec) string {
	var all []string
	for _, s := range specs {
		all = append(all, strings.TrimSpace(s.Label()+" "+s.Role+" "+s.ExternalTier))
	}
	return strings.Join(all, ", ")
}

func TestParseFile(t *testing.T) {
	for content, want := range map[string]string{
		"[]": "",
		"[\n\t{\"targets\": [\"a:1\", \"b:1\"], \"labels\": {\"role\": \"decode\", \"external_tier\": \"Host\"}}]": "a:1 decode host, b:1 decode host",
		"\uFEFF- targets: ['a:1']\r\n  labels: {role: gateway, __metrics_path__: /x, instance: n}\r\n":             "n",
		"- {targets: ['a:1'], labels: {instance: node}}\n- {targets: ['a:2'], labels: {instance: node}}":           "a:1, a:2",
		"":                  "error: it is empty",
		`{"targets": []}`:   "error: it is not a list",
		`[{"targets": ["a:`: "error: it is not a list",
		"- {targets: ['a:1'], labels: {external_tier: tape}}": "error: external_tier",
	} {
		specs, err := parseFile([]byte(content))
		if got := names(specs); err == nil && got != want || err != nil && (want == "" || !strings.HasPrefix("error: "+err.Error(), want)) {
			t.Errorf("%q gave %q, %v; want %q", content, got, err, want)
		}
	}
}

func TestAServerIsListedOnceAndATakenNameIsReported(t *testing.T) {
	var warnings []string
	f := &Finder{File: filepath.Join(t.TempDir(), "targets.yml"), Warn: func(w string) { warnings = append(warnings, w) }}
	const content = "- {targets: ['a:1', 'a:1/metrics']}\n- {targets: ['b:1'], labels: {__param_pod: x}}\n- {targets: ['b:1'], labels: {__param_pod: z}}"
	if err := os.WriteFile(f.File, []byte(content), 0o644); err != nil {
		t.Fatal(err)
	}
	specs, err := f.First(t.Context())
	if f.list(); err != nil || names(specs) != "a:1, b:1" || len(warnings) != 1 || !strings.Contains(warnings[0], "named b:1, and only the first") {
		t.Errorf("found %s, with %v and warnings %q", names(specs), err, warnings)
	}
}

// nameServer answers on the loopback interface with as many servers as it is set to, and fails at zero.
func nameServer(t *testing.T, servers *atomic.Int64) *net.Resolver {
	conn, err := (&net.ListenConfig{}).ListenPacket(t.Context(), "udp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = conn.Close() })
	go func() {
		for packet := make([]byte, 1500); ; {
			n, from, err := conn.ReadFrom(packet)
			var m dnsmessage.Message
			if err != nil || m.Unpack(packet[:n]) != nil {
				return
			}
			m.Response, m.Authoritative, m.Additionals = true, true, nil
			question, count := m.Questions[0], servers.Load()
			if count == 0 {
				m.RCode = dnsmessage.RCodeNameError
			}
			for i := range count {
				body := map[dnsmessage.Type]dnsmessage.ResourceBody{
					dnsmessage.TypeA:    &dnsmessage.AResource{A: [4]byte{127, 0, 0, byte(1 + i)}},
					dnsmessage.TypeAAAA: &dnsmessage.AAAAResource{AAAA: [16]byte{15: 1}},
					dnsmessage.TypeSRV:  &dnsmessage.SRVResource{Target: dnsmessage.MustNewName("pod.test."), Port: uint16(9000 + i)},
				}[question.Type]
				m.Answers = append(m.Answers, dnsmessage.Resource{Header: dnsmessage.ResourceHeader{Name: question.Name, Class: question.Class}, Body: body})
			}
			if reply, err := m.Pack(); err == nil {
				_, _ = conn.WriteTo(reply, from)
			}
		}
	}()
	return &net.Resolver{PreferGo: true, Dial: func(ctx context.Context, _, _ string) (net.Conn, error) {
		return (&net.Dialer{}).DialContext(ctx, "udp", conn.LocalAddr().String())
	}}
}

func TestNamesAreResolvedAgain(t *testing.T) {
	for url, want := range map[string][2]string{
		"dns+http://llm.test.:8000":          {"127.0.0.1:8000 decode", "127.0.0.1:8000 decode, 127.0.0.2:8000 decode"},
		"dnssrv+http://_http._tcp.llm.test.": {"pod.test:9000 decode", "pod.test:9000 decode, pod.test:9001 decode"},
	} {
		var servers atomic.Int64
		servers.Store(1)
		warnings, lists := make(chan string, 10), make(chan string, 10)
		f := &Finder{
			Specs: []endpoint.Spec{{URL: url, Role: "decode"}}, Resolver: nameServer(t, &servers), Refresh: 5 * time.Millisecond,
			Warn: func(warning string) { warnings <- warning },
		}
		if first, err := f.First(t.Context()); err != nil || names(first) != want[0] {
			t.Fatalf("%s gave %q, %v", url, names(first), err)
		}
		ctx, stop := context.WithCancel(t.Context())
		var following sync.WaitGroup
		following.Go(func() {
			f.Follow(ctx, func(specs []endpoint.Spec) error {
				lists <- names(specs)
				return nil
			})
		})
		servers.Store(0)
		warning := <-warnings
		servers.Store(2)
		if next := <-lists; next != want[1] || !strings.Contains(warning, "the last good list stands") {
			t.Errorf("after %q, %s gave %q", warning, url, next)
		}
		stop()
		following.Wait()
	}
}
