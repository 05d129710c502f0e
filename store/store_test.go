package store

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"

	"tierstat/internal/history"
	kit "tierstat/internal/testkit"
	"tierstat/query"
)

func TestMain(m *testing.M) {
	if role := os.Getenv(roleVariable); role != "" {
		playRole(role, os.Args[len(os.Args)-1])
	}
	goleak.VerifyTestMain(m)
}

func page(n int) kit.Page {
	return kit.Lookup(kit.Traffic{Computed: n, Device: 3 * n}).Without("external")
}

func want(n int, more ...string) string {
	return strings.Join(append([]string{fmt.Sprintf("ok vllm/lookup device=%d computed=%d", 3*n, n)}, more...), " ")
}

// recorder is a store with one target, and a wall clock that the test sets.
type recorder struct {
	*Store
	t         kit.TB
	recording *history.Recording
	writer    *history.Writer
	wall      atomic.Int64

	mu       sync.Mutex
	warnings []string
}

func startRecorder(t kit.TB, dir string, at history.Time, retention time.Duration) *recorder {
	t.Helper()
	r := &recorder{t: t}
	r.wall.Store(int64(at))
	var err error
	r.Store, err = Open(context.Background(), dir, Options{
		Retention: retention, Now: func() time.Time { return time.UnixMilli(r.wall.Load()) },
		Warn: func(warning string) {
			r.mu.Lock()
			defer r.mu.Unlock()
			r.warnings = append(r.warnings, warning)
		},
	})
	kit.Must(t, err)
	r.recording = &history.Recording{Keeper: r.Store}
	writers, err := r.recording.Open(context.Background(), kit.Target("a"))
	kit.Must(t, err)
	r.writer = writers[0]
	return r
}

// write scrapes a page whose counters stand at n, and lets time pass.
func (r *recorder) write(n int, then time.Duration) error {
	s := kit.Scrapes(r.t, page(n))[0]
	s.At = r.Now()
	r.wall.Add(then.Milliseconds())
	return r.writer.Write(s)
}

func (r *recorder) count(from, to int, every time.Duration) {
	r.t.Helper()
	for n := from; n <= to; n++ {
		kit.Must(r.t, r.write(n, every))
	}
}

func (r *recorder) finish() {
	r.t.Helper()
	kit.Must(r.t, errors.Join(r.writer.Leave(false), r.Close()))
}

func read(t *testing.T, dir string) *Reader {
	t.Helper()
	reader, err := OpenReader(dir)
	kit.Must(t, err)
	t.Cleanup(func() { kit.Must(t, reader.Close()) })
	return reader
}

// fingerprint describes every file in a folder.
func fingerprint(t *testing.T, dir string) (all string) {
	t.Helper()
	kit.Must(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		info, err := entry.Info()
		if err == nil {
			all += fmt.Sprintln(path, info.Size(), info.ModTime())
		}
		return err
	}))
	return all
}

func TestDaysAreMergedIntoFewBlocks(t *testing.T) {
	dir := t.TempDir()
	r := startRecorder(t, dir, kit.Start, 0)
	r.count(0, 400, 4*time.Minute)
	kit.Eventually(t, "merging", func() bool { return len(r.list()) < 12 })
	kit.Expect(t, kit.Total(t, r), want(400))
	r.finish()
	kit.Expect(t, kit.Total(t, read(t, dir)), want(400))
}

func TestOnlyRetentionDeletes(t *testing.T) {
	dir, year := t.TempDir(), 365*24*time.Hour
	r := startRecorder(t, dir, kit.Start, 0)
	r.count(0, 10, time.Second)
	r.finish()
	r = startRecorder(t, dir, kit.Start.Add(year), 0)
	r.count(100, 130, time.Minute)
	r.finish()
	kit.Expect(t, kit.Total(t, read(t, dir)), want(40, "gap"))

	// What is left has lost its baseline, and counts from the first scrape that remains.
	startRecorder(t, dir, kit.Start.Add(year+31*time.Minute), 20*time.Minute).finish()
	kit.Expect(t, kit.Total(t, read(t, dir)), want(20))
}

func TestOtherFoldersAreRefusedUntouched(t *testing.T) {
	for name, c := range map[string]struct{ file, content, message string }{
		"someone's files": {"notes.txt", "mine", "not a tierstat store"},
		"a newer format":  {manifestName, `{"format": 2, "targets": "of another shape"}`, "upgrade tierstat"},
		"a torn manifest": {manifestName, `{"form`, "damaged"},
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			kit.Must(t, os.WriteFile(filepath.Join(dir, c.file), []byte(c.content), 0o644))
			before := fingerprint(t, dir)
			_, writeErr := Open(t.Context(), dir, Options{})
			_, readErr := OpenReader(dir)
			for _, err := range []error{writeErr, readErr} {
				if err == nil || !strings.Contains(err.Error(), c.message) {
					t.Errorf("got %v, want %q", err, c.message)
				}
			}
			if after := fingerprint(t, dir); after != before {
				t.Errorf("the folder has changed:\n%s", after)
			}
		})
	}
}

func TestReadersFollowTheOwner(t *testing.T) {
	dir := filepath.Join(t.TempDir(), strings.Repeat("too-deep-for-a-socket/", 10))
	first := startRecorder(t, dir, kit.Start, 0)
	first.count(0, 5, time.Second)
	first.finish()
	one, other := read(t, dir), read(t, dir)
	kit.Expect(t, kit.Total(t, one), want(5))

	// Readers are busy while an owner starts, records and stops. None may see the total fall.
	var readers sync.WaitGroup
	var done atomic.Bool
	for _, reader := range []*Reader{one, other} {
		readers.Go(func() {
			for last := 0.0; !done.Load(); {
				row, err := query.Total(t.Context(), reader, query.Query{})
				if err != nil || row.Prompt() < last {
					t.Errorf("read %v after %v: %v", row.Prompt(), last, err)
					return
				}
				last = row.Prompt()
			}
		})
	}
	second := startRecorder(t, dir, kit.Second(6), 0)
	kit.Must(t, second.Serve(second.recording, nil))
	second.count(6, 300, 20*time.Second)
	kit.Expect(t, kit.Total(t, one), want(300))

	_, err := Open(t.Context(), dir, Options{})
	if _, owned := errors.AsType[*OwnedError](err); !owned || !strings.Contains(err.Error(), fmt.Sprint(os.Getpid())) {
		t.Errorf("a second owner got %v", err)
	}
	o, _ := readOwner(dir)
	if info, err := os.Stat(filepath.Dir(o.Socket)); err != nil || info.Mode().Perm() != 0o700 {
		t.Errorf("the socket's folder is not private: %v %v", info, err)
	}
	second.finish()
	done.Store(true)
	readers.Wait()
	kit.Expect(t, kit.Total(t, other), want(300))
}

func TestWhatAReaderHasSeenIsFinal(t *testing.T) {
	r := startRecorder(t, t.TempDir(), kit.Start, 0)
	defer r.finish()
	r.count(0, 3, time.Second)
	late, err := r.recording.Open(t.Context(), kit.Target("late"))
	kit.Must(t, err)
	seen := query.Query{Span: history.Span{To: r.recording.Settle()}}
	for _, s := range kit.Scrapes(t, page(0), page(50)) {
		kit.Must(t, late[0].Write(s))
	}
	row, err := query.Total(t.Context(), r.recording, seen)
	kit.Must(t, err)
	kit.Expect(t, row, want(3))
	kit.Expect(t, kit.Total(t, r.recording), want(53))
}

// TestFormat1 reads a store that tierstat record wrote from the demo's fleet, with one run sealed
// and a second killed. It must never be written again: every release has to open it.
func TestFormat1(t *testing.T) {
	check := func(source history.Source) {
		t.Helper()
		kit.Expect(t, kit.Total(t, source), "ok sglang/request vllm/source vllm/tiers device=461312 host=113664 p2p=0 disk=56320 external=8960 computed=162244 gap")
		phase, err := query.Total(t.Context(), source, query.Query{Phase: "second"})
		kit.Must(t, err)
		kit.Expect(t, phase, "ok sglang/request vllm/source vllm/tiers device=161792 host=15360 p2p=0 disk=22272 external=0 computed=55934 gap")
	}
	const fixture = "testdata/format1"
	before := fingerprint(t, fixture)
	check(read(t, fixture))
	if fingerprint(t, fixture) != before {
		t.Error("reading has changed the store")
	}
	copied := t.TempDir()
	kit.Must(t, os.CopyFS(copied, os.DirFS(fixture)))
	owned, err := Open(t.Context(), copied, Options{})
	kit.Must(t, err)
	kit.Must(t, owned.Close())
	check(read(t, copied))
}

func TestPromtoolDumpsAFinishedStore(t *testing.T) {
	promtool, dir := kit.Program(t, "promtool"), t.TempDir()
	r := startRecorder(t, dir, kit.Start, 0)
	r.count(0, 29, time.Minute)
	r.finish()
	out, err := exec.CommandContext(t.Context(), promtool, "tsdb", "dump", dir).CombinedOutput()
	if n := strings.Count(string(out), `"vllm:prefix_cache_hits_total", engine="0", instance="a"`); err != nil || n != 30 {
		t.Errorf("promtool dumped %d samples, want 30: %v\n%.300s", n, err, out)
	}
	kit.Expect(t, kit.Total(t, read(t, dir)), want(29))
}

func TestDumpsImportedOneAtATimeGiveTheirIncrease(t *testing.T) {
	r := startRecorder(t, t.TempDir(), kit.Start, 0)
	defer r.finish()
	for i, c := range []struct{ count, total int }{{100, 100}, {110, 10}, {125, 25}} {
		at, one := kit.Start.Add(time.Duration(i-5)*time.Minute), &history.Memory{}
		one.Fill(history.Target{Name: "b", Origin: history.Lifetime}, []history.Scrape{{At: at - 1}, {At: at, Page: kit.Scrapes(t, page(c.count))[0].Page}})
		_, err := r.Import(t.Context(), one)
		kit.Must(t, err)
		kit.Expect(t, kit.Total(t, r), want(c.total))
	}
}

func TestImport(t *testing.T) {
	dumps := func(name string, first history.Time, counts ...int) history.Source {
		memory := &history.Memory{}
		var scrapes []history.Scrape
		for i, n := range counts {
			scrapes = append(scrapes, history.Scrape{At: first.Add(time.Duration(i) * time.Hour), Page: kit.Scrapes(t, page(n))[0].Page})
		}
		memory.Fill(history.Target{Name: name, Origin: history.Dumps}, scrapes)
		return memory
	}
	r := startRecorder(t, t.TempDir(), kit.Start, 0)
	defer r.finish()
	r.count(0, 7, time.Second) // these stay unsealed, where an import could hide them
	around := kit.Start.Add(-30 * time.Minute)
	for i, c := range []struct {
		source history.Source
		added  string
		total  int
	}{
		{dumps("b", around, 100, 120), "b", 27},
		{dumps("b", around, 100, 120), "", 27},
		{dumps("b", around.Add(5*time.Hour), 150), "b", 57},
		{dumps("untimed", 1000, 0, 3), "untimed", 60},
		{dumps("untimed", 1000, 0, 4), "untimed-2", 64},
	} {
		added, err := r.Import(t.Context(), c.source)
		kit.Must(t, err)
		if total := kit.Total(t, r); strings.Join(added, " ") != c.added || total.Prompt() != float64(4*c.total) {
			t.Errorf("import %d added %v and left %s", i, added, kit.Describe(total))
		}
	}
	if _, err := r.Import(t.Context(), dumps("b", around, 100, 121)); err == nil {
		t.Error("a second record of the same time was imported")
	}
}
