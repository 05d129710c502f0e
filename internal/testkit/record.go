package testkit

import (
	"flag"
	"fmt"
	"math"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"tierstat/internal/engine"
	"tierstat/internal/figure"
	"tierstat/internal/history"
	"tierstat/query"
	"tierstat/scrape"
)

// Start is the time of a recording's first scrape: 2026-03-02 10:00:00 UTC.
const Start history.Time = 1_772_445_600_000

// Second is the time that many seconds after the start.
func Second(n int) history.Time { return Start + history.Time(1000*n) }

// TB is the part of testing.TB that property tests have too.
type TB interface {
	Helper()
	Fatalf(format string, args ...any)
	Errorf(format string, args ...any)
}

// Must stops the test at an error.
func Must(t TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%v", err)
	}
}

// SeedProperties makes property tests repeatable and quick, unless flags say otherwise. Call it before flag.Parse.
func SeedProperties() {
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.checks": "60", "rapid.nofailfile": "true"} {
		if err := flag.Set(name, value); err != nil {
			panic(err)
		}
	}
}

// Scrapes parses pages as one server's scrapes, a second apart.
func Scrapes(t TB, pages ...Page) []history.Scrape {
	t.Helper()
	var parser scrape.Parser
	scrapes := make([]history.Scrape, len(pages))
	for i, page := range pages {
		if scrapes[i] = (history.Scrape{At: Second(i), Failure: "HTTP 503"}); page != Down {
			parsed, err := parser.Parse(strings.NewReader(string(page)))
			Must(t, err)
			scrapes[i].Page, scrapes[i].Failure = parsed, ""
		}
	}
	return scrapes
}

// Target is a target that is scraped every second.
func Target(name string) history.Target {
	return history.Target{Name: name, Origin: history.Scraped, Interval: time.Second}
}

// Record holds each list of pages as a target: t0, t1 and so on.
func Record(t TB, scripts ...[]Page) *history.Memory {
	t.Helper()
	memory := &history.Memory{}
	for i, pages := range scripts {
		memory.Fill(Target(fmt.Sprint("t", i)), Scrapes(t, pages...))
	}
	return memory
}

// Total is the one row of a source.
func Total(t *testing.T, source history.Source) figure.Row {
	t.Helper()
	row, err := query.Total(t.Context(), source, query.Query{})
	Must(t, err)
	return row
}

// SinceStart is the row of one page, counted from zero.
func SinceStart(t *testing.T, page Page) figure.Row {
	t.Helper()
	return Total(t, Record(t, []Page{page}).SinceStart())
}

// Describe writes what tests assert of a row, leaving out the bands that are unseen or an empty remainder.
func Describe(r figure.Row) string {
	words := []string{r.State.String(), r.Ledger}
	for _, band := range engine.Bands {
		if tokens := r.Tokens(band); !math.IsNaN(tokens) && (band != engine.Unattributed || tokens != 0) {
			words = append(words, fmt.Sprintf("%s=%.0f", band, tokens))
		}
	}
	if r.Restarts > 0 {
		words = append(words, fmt.Sprint("restarts=", r.Restarts))
	}
	return strings.Join(strings.Fields(strings.Join(append(words, r.Flags()), " ")), " ")
}

// Expect holds a row to its description.
func Expect(t TB, r figure.Row, want string) {
	t.Helper()
	if got := Describe(r); got != want {
		t.Errorf("\n got %s\nwant %s", got, want)
	}
}

// Eventually waits for a condition. The limit only keeps a broken test from hanging.
func Eventually(t TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}

// Server answers each scrape with the next page, and then with the last for ever.
type Server struct {
	*httptest.Server
	mu     sync.Mutex
	pages  []Page
	served int
}

// Serve starts a server on the loopback interface.
func Serve(t *testing.T, pages ...Page) *Server {
	s := &Server{pages: pages}
	s.Server = httptest.NewServer(s)
	t.Cleanup(s.Close)
	return s
}

func (s *Server) ServeHTTP(w http.ResponseWriter, _ *http.Request) {
	s.mu.Lock()
	defer s.mu.Unlock()
	page := s.pages[0]
	if s.served++; len(s.pages) > 1 {
		s.pages = s.pages[1:]
	}
	if page == Down {
		w.WriteHeader(http.StatusServiceUnavailable)
	}
	_, _ = w.Write([]byte(page))
}

// Show replaces the pages that are still to come.
func (s *Server) Show(pages ...Page) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.pages = pages
}

// AwaitScrapes waits for that many more scrapes to begin.
func (s *Server) AwaitScrapes(t TB, n int) {
	t.Helper()
	count := func() int {
		s.mu.Lock()
		defer s.mu.Unlock()
		return s.served
	}
	goal := count() + n
	Eventually(t, "scrapes", func() bool { return count() >= goal })
}

// Load is the load of a whole source.
func Load(t *testing.T, source history.Source) *figure.Load {
	t.Helper()
	row, err := query.Total(t.Context(), source, query.Query{Load: true})
	Must(t, err)
	return row.Load
}
