package store

import (
	"bufio"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"tierstat/internal/engine"
	kit "tierstat/internal/testkit"
)

// Some faults need a process of their own. The test binary is run again in a role.
const roleVariable = "TIERSTAT_TEST_ROLE"

type fatal struct{}

func (fatal) Helper()                             {}
func (fatal) Fatalf(format string, args ...any)   { panic(fmt.Sprintf(format, args...)) }
func (f fatal) Errorf(format string, args ...any) { f.Fatalf(format, args...) }

// playRole records as fast as it can, and prints each count that was committed.
func playRole(role, dir string) {
	var first, seconds int
	_, err := fmt.Sscanf(role, "from %d at %d", &first, &seconds)
	kit.Must(fatal{}, err)
	r := startRecorder(fatal{}, dir, kit.Second(seconds), 0)
	for n := first; ; n++ {
		kit.Must(fatal{}, r.write(n, 20*time.Second))
		fmt.Println(n)
	}
}

func TestKillAtAnyMoment(t *testing.T) {
	dir, random := t.TempDir(), rand.New(rand.NewPCG(1, 1))
	var total, next, second, restarts int
	for round := range 10 {
		if round%3 == 2 { // the server restarts while nothing is recording
			next, restarts = 1, restarts+1
		}
		child := exec.CommandContext(t.Context(), os.Args[0], dir)
		child.Env, child.Stderr = append(os.Environ(), fmt.Sprintf("%s=from %d at %d", roleVariable, next, second)), os.Stderr
		out, err := child.StdoutPipe()
		kit.Must(t, err)
		kit.Must(t, child.Start())
		// Blocks are sealed every 30 scrapes and merged every 180, so the kill falls into all of that.
		committed, enough := -1, next+20+random.IntN(400)
		for lines := bufio.NewScanner(out); lines.Scan(); {
			if committed, err = strconv.Atoi(lines.Text()); committed == enough {
				kit.Must(t, child.Process.Kill())
			}
			kit.Must(t, err)
		}
		if err := child.Wait(); committed < enough {
			t.Fatalf("the recorder stopped by itself: %v", err)
		}

		reader := read(t, dir)
		row := kit.Total(t, reader)
		// One more scrape may have been committed just before the kill.
		gained := int(row.Tokens(engine.Computed)) - total
		if last := max(next, 1) - 1 + gained; last != committed && last != committed+1 || row.Restarts != restarts {
			t.Fatalf("round %d committed up to %d from %d, but the store gained %d: %s", round, committed, next, gained, kit.Describe(row))
		}
		catalog, err := reader.Catalog(t.Context())
		kit.Must(t, err)
		total, next, second = total+gained, max(next, 1)+gained, int(catalog.Span.To.Sub(kit.Start).Seconds())+1
	}
}

// crash copies a store as a crash would leave it, and returns the copy with its log.
func crash(t *testing.T, r *recorder) (dir, log string) {
	t.Helper()
	dir = t.TempDir()
	kit.Must(t, os.CopyFS(dir, os.DirFS(r.dir)))
	logs, err := filepath.Glob(filepath.Join(dir, livePrefix+"*", "00000000"))
	kit.Must(t, err)
	return dir, logs[0]
}

func TestDamagedLog(t *testing.T) {
	r := startRecorder(t, t.TempDir(), kit.Start, 0)
	defer r.finish()
	r.count(0, 2000, 250*time.Millisecond)
	for name, c := range map[string]struct {
		damage func(log []byte) []byte
		least  int
	}{
		"a flipped byte": {func(log []byte) []byte { log[len(log)/3] ^= 0xff; return log }, 2000},
		"a page of junk": {func(log []byte) []byte { copy(log[walPageSize:], strings.Repeat("junk", walPageSize/4)); return log }, 2000},
		"a torn tail":    {func(log []byte) []byte { return log[:len(log)-9] }, 1999},
	} {
		t.Run(name, func(t *testing.T) {
			dir, log := crash(t, r)
			content, err := os.ReadFile(log)
			kit.Must(t, err)
			kit.Must(t, os.WriteFile(log, c.damage(content), 0o644))

			check := func() {
				t.Helper()
				reader := read(t, dir)
				kit.Expect(t, kit.Total(t, reader), want(c.least))
				catalog, err := reader.Catalog(t.Context())
				kit.Must(t, err)
				if len(catalog.Warnings) != 1 || !strings.Contains(catalog.Warnings[0], "scrapes between 2026-03-02T10:0") {
					t.Errorf("the lost span is not told: %q", catalog.Warnings)
				}
			}
			check()
			next := startRecorder(t, dir, kit.Second(501), 0)
			next.finish()
			if len(next.warnings) != 1 {
				t.Errorf("the next owner warned of %q", next.warnings)
			}
			check()
		})
	}
}

// mount mounts a file system for the length of a test, which is skipped where that is not allowed.
func mount(t *testing.T, args ...string) string {
	t.Helper()
	dir := t.TempDir()
	if out, err := exec.CommandContext(t.Context(), "mount", append(args, dir)...).CombinedOutput(); err != nil {
		t.Skipf("cannot mount a file system here: %s", out)
	}
	t.Cleanup(func() { kit.Must(t, exec.Command("umount", "-l", dir).Run()) }) //nolint:noctx // the test's context has ended
	return dir
}

// surviveFullDisk records on, through a time without room.
func surviveFullDisk(t *testing.T, dir string, fill, free func()) {
	t.Helper()
	r := startRecorder(t, dir, kit.Start, 0)
	r.count(0, 100, 10*time.Millisecond)
	fill()
	n, err := 100, error(nil)
	for err == nil && n < 10_000 {
		n++
		err = r.write(n, 10*time.Millisecond)
	}
	row := kit.Total(t, r)
	stillFull := r.write(n, 10*time.Millisecond)
	free()
	if err == nil || !strings.Contains(err.Error(), "is full") || stillFull == nil {
		t.Fatalf("a full disk gave %v, and then %v", err, stillFull)
	}
	kit.Expect(t, row, want(n-1))
	kit.Eventually(t, "recording to resume", func() bool { return r.write(n, 0) == nil })
	r.wall.Add(10)
	r.count(n+1, n+200, 10*time.Millisecond)
	r.finish()
	kit.Expect(t, kit.Total(t, read(t, dir)), want(n+200, "gap"))
}

func TestFullDisk(t *testing.T) {
	disk := mount(t, "-t", "tmpfs", "-o", "size=4m", "tmpfs")
	ballast := filepath.Join(disk, "ballast")
	surviveFullDisk(t, filepath.Join(disk, "store"),
		func() { _ = os.WriteFile(ballast, make([]byte, 8<<20), 0o644) }, // it fails, having taken all the room
		func() { kit.Must(t, os.Remove(ballast)) })
}

// TestFileSizeLimit makes writes fail as on a full disk, without the right to mount one.
func TestFileSizeLimit(t *testing.T) {
	const alone = "TIERSTAT_TEST_ALONE" // the limit would break go test's own files
	if os.Getenv(alone) == "" {
		child := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
		child.Env = append(os.Environ(), alone+"=1")
		if out, err := child.CombinedOutput(); err != nil {
			t.Fatalf("%v\n%s", err, out)
		}
		return
	}
	var usual syscall.Rlimit
	kit.Must(t, syscall.Getrlimit(syscall.RLIMIT_FSIZE, &usual))
	dir := t.TempDir()
	surviveFullDisk(t, dir,
		func() { kit.Must(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &syscall.Rlimit{Cur: 0, Max: usual.Max})) },
		func() { kit.Must(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &usual)) })
}

// TestPowerLoss copies a disk's image from under a recorder, which loses whatever was not synced.
func TestPowerLoss(t *testing.T) {
	image := filepath.Join(t.TempDir(), "disk")
	if out, err := exec.CommandContext(t.Context(), "mkfs.ext4", "-q", image, "16M").CombinedOutput(); err != nil {
		t.Skipf("cannot make a file system here: %v %s", err, out)
	}
	r := startRecorder(t, filepath.Join(mount(t, "-o", "loop,commit=600", image), "store"), kit.Start, 0)
	defer r.finish()
	r.count(0, 50, time.Second)
	synced := r.syncs.Load()
	kit.Eventually(t, "a sync", func() bool { return r.syncs.Load() > synced })

	content, err := os.ReadFile(image)
	kit.Must(t, err)
	kit.Must(t, os.WriteFile(image+"-after", content, 0o644))
	kit.Expect(t, kit.Total(t, read(t, filepath.Join(mount(t, "-o", "loop", image+"-after"), "store"))), want(50))
}

func TestReadOnlyMedia(t *testing.T) {
	r := startRecorder(t, t.TempDir(), kit.Start, 0)
	defer r.finish()
	r.count(0, 9, time.Second)
	unsealed, _ := crash(t, r)
	kit.Expect(t, kit.Total(t, read(t, mount(t, "-o", "bind,ro", unsealed))), want(9))
}

func TestClockJumps(t *testing.T) {
	const year = 365 * 24 * time.Hour
	for name, c := range map[string]struct {
		jumps []time.Duration
		// lost is the number of jumps at which the next scrape is a new baseline.
		lost int
	}{
		"back a little":                          {[]time.Duration{-30 * time.Second}, 0},
		"back to 1970":                           {[]time.Duration{-56 * year}, 0},
		"back a day":                             {[]time.Duration{-24 * time.Hour}, 1},
		"a night's sleep":                        {[]time.Duration{8 * time.Hour}, 1},
		"a year on, and back":                    {[]time.Duration{year, -year + 10*time.Minute}, 2},
		"a year on, and back into the recording": {[]time.Duration{year, -year - 15*time.Second}, 2},
	} {
		t.Run(name, func(t *testing.T) {
			dir, n := t.TempDir(), 10
			r := startRecorder(t, dir, kit.Start, 0)
			r.count(0, n, time.Second)
			for _, jump := range c.jumps {
				r.wall.Add(jump.Milliseconds())
				r.count(n+1, n+10, time.Second)
				n += 10
			}
			r.finish()
			recorded := n - c.lost
			if got := kit.Total(t, read(t, dir)); got.Tokens(engine.Computed) != float64(recorded) || got.Restarts != 0 {
				t.Errorf("got %s, want %d computed", kit.Describe(got), recorded)
			}

			// The next run has the right time again.
			today := kit.Start.Add(30 * 24 * time.Hour)
			r = startRecorder(t, dir, today, 0)
			r.count(1000, 1005, time.Second)
			if end := r.recording.Settle(); end != today.Add(5*time.Second) {
				t.Errorf("the next run ends at %s", end.Std())
			}
			r.finish()
			if got := kit.Total(t, read(t, dir)); got.Tokens(engine.Computed) != float64(recorded+5) {
				t.Errorf("got %s, want %d computed", kit.Describe(got), recorded+5)
			}
		})
	}
}

func TestARunThatStartsWithTheClockBehind(t *testing.T) {
	dir := t.TempDir()
	r := startRecorder(t, dir, kit.Start, 0)
	r.count(0, 25, time.Minute) // three blocks, a minute apart
	r.finish()
	r = startRecorder(t, dir, kit.Second(120), 0)
	r.count(26, 30, time.Second)
	r.finish()
	kit.Expect(t, kit.Total(t, read(t, dir)), want(30))
}

func TestAClockThatJumpsOnDeletesNothing(t *testing.T) {
	dir := t.TempDir()
	r := startRecorder(t, dir, kit.Start, 24*time.Hour)
	r.count(0, 10, time.Second)
	r.wall.Add((100 * 24 * time.Hour).Milliseconds())
	r.count(11, 12, time.Second)
	r.finish()
	kit.Expect(t, kit.Total(t, read(t, dir)), want(11, "gap"))
}
