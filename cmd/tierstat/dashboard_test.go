package main

import (
	"bytes"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/charmbracelet/x/ansi"
	"github.com/charmbracelet/x/vt"
	"github.com/creack/pty"

	"tierstat/internal/demo"
	"tierstat/internal/history"
	"tierstat/internal/report"
	kit "tierstat/internal/testkit"
	"tierstat/internal/text"
)

var update = flag.Bool("update", false, "rewrite the golden screens and the README's screenshot")

// terminal is the real program on a pseudo-terminal, and an emulator that shows its screen.
type terminal struct {
	*vt.SafeEmulator
	t       *testing.T
	program *exec.Cmd
	pty     *os.File
	drained chan struct{}
}

func (h home) open(width, height int, env []string, args ...string) *terminal {
	term := &terminal{SafeEmulator: vt.NewSafeEmulator(width, height), t: h.t, program: h.command("tierstat", args...), drained: make(chan struct{})}
	term.program.Env = append(term.program.Env, env...)
	var err error
	term.pty, err = pty.StartWithSize(term.program, &pty.Winsize{Cols: uint16(width), Rows: uint16(height)})
	kit.Must(h.t, err)
	// Both copies end with an error when the program does.
	go func() { _, _ = io.Copy(term.pty, term) }()
	go func() {
		defer close(term.drained)
		_, _ = io.Copy(term, term.pty)
	}()
	h.t.Cleanup(func() {
		_ = term.program.Wait()
		_ = term.pty.Close()
		_ = term.InputPipe().(io.Closer).Close()
	})
	return term
}

func (term *terminal) screen() string {
	lines := strings.Split(ansi.Strip(term.Render()), "\n")
	for i := range lines {
		lines[i] = strings.TrimRight(lines[i], " \r")
	}
	return strings.TrimRight(strings.Join(lines, "\n"), "\n") + "\n"
}

func (term *terminal) await(what string, holds func(screen string) bool) {
	term.t.Helper()
	for deadline := time.Now().Add(30 * time.Second); !holds(term.screen()); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			term.t.Fatalf("gave up waiting for %s; the screen is\n%s", what, term.screen())
		}
	}
}

// see waits for the screen to match a regular expression.
func (term *terminal) see(pattern string) {
	term.t.Helper()
	term.await(pattern, regexp.MustCompile(pattern).MatchString)
}

// press types keys, and waits for what they should bring.
func (term *terminal) press(keys, pattern string) {
	term.t.Helper()
	_, err := io.WriteString(term.pty, keys)
	kit.Must(term.t, err)
	term.see(pattern)
}

func (term *terminal) resize(width, height int) {
	term.Resize(width, height)
	kit.Must(term.t, pty.Setsize(term.pty, &pty.Winsize{Cols: uint16(width), Rows: uint16(height)}))
}

// exits holds the program to a clean end, with the terminal as it found it.
func (term *terminal) exits() {
	term.t.Helper()
	err := term.program.Wait()
	if <-term.drained; err != nil || term.IsAltScreen() || term.CursorHidden() {
		term.t.Errorf("the program ended with %v, and left\n%s", err, term.screen())
	}
}

func (term *terminal) golden(name string) {
	term.t.Helper()
	path := filepath.Join("testdata", "screens", fmt.Sprintf("%s-%dx%d.txt", name, term.Width(), term.Height()))
	if *update {
		time.Sleep(time.Second)
		kit.Must(term.t, os.WriteFile(path, []byte(term.screen()), 0o644))
	}
	want, err := os.ReadFile(path)
	kit.Must(term.t, err)
	term.await("the screen in "+path, func(screen string) bool { return screen == string(want) })
}

const (
	escape, enter        = "\x1b", "\r"
	arrowLeft, arrowDown = "\x1b[D", "\x1b[B"
)

// demoHome holds ten minutes of the demo's fleet, at a fixed time, as the file "demo".
func demoHome(t *testing.T) home {
	h, recording := newHome(t), &history.Recording{Keeper: &history.Memory{}}
	var exported bytes.Buffer
	kit.Must(t, demo.New("127.0.0.1:9400").Backfill(t.Context(), recording, func() history.Time { return kit.Start }))
	kit.Must(t, report.WriteOpenMetrics(t.Context(), &exported, recording, history.Span{}))
	kit.Must(t, os.WriteFile(filepath.Join(h.dir, "demo"), exported.Bytes(), 0o644))
	return h
}

func TestEveryView(t *testing.T) {
	h := demoHome(t)
	for _, size := range [][2]int{{80, 24}, {200, 60}} {
		term := h.open(size[0], size[1], nil, "view", "demo", "--window", "1m")
		term.see(`Findings \(\d\)`)
		term.golden("overview")
		for _, step := range [][2]string{
			{"2sss", "fleet"}, {"3", "tiers"}, {"4", "findings"}, {enter, "evidence"}, {"1" + arrowDown + arrowDown + "e", "explain"}, {"2?", "help"},
			{"1t[[" + arrowLeft, "cursor"},
		} {
			term.press(step[0], "")
			term.golden(step[1])
		}
		term.press("q", "")
		term.exits()
	}
}

func TestTheScreenAgreesWithTheReport(t *testing.T) {
	h := demoHome(t)
	term := h.open(130, 30, nil, "view", "demo", "--window", "1m")
	term.see("hit rate")
	term.press("2/-2"+enter, `1 of 2 matching -2`)
	term.press(enter, `only gpu-2`)
	term.press("[", `at 2026-03-02 09:57:00`)

	want := h.report("demo", "--from", "2026-03-02T09:56:00Z", "--to", "2026-03-02T09:57:00Z")[1]
	for _, band := range []string{"device", "host", "p2p", "disk", "external", "computed"} {
		tokens, err := strconv.ParseFloat(want[band+"_tokens"], 64)
		share, shareErr := strconv.ParseFloat(want[band+"_share"], 64)
		kit.Must(t, errors.Join(err, shareErr))
		term.see(band + ` +` + text.Count(tokens) + ` +\S+ +` + text.Percent(share))
	}
	term.press("x", `wrote tierstat-overview-\d+.csv and tierstat-history`)
	files, _ := filepath.Glob(filepath.Join(h.dir, "tierstat-overview-*.csv"))
	exported, err := os.ReadFile(files[0])
	if kit.Must(t, err); rows(t, exported)[0]["prompt_tokens"] != want["prompt_tokens"] {
		t.Errorf("x wrote\n%s", exported)
	}
	term.press(escape, `─ window 1m ─ 5/5 up`)
}

func TestLive(t *testing.T) {
	h, server := newHome(t), kit.Serve(t, kit.Down)
	term := h.open(80, 24, nil, "a="+server.URL, "--interval", "100ms")
	term.see(`(?s)No server has answered.*HTTP 503.*--enable-metrics.*tierstat demo`)
	server.Show(kit.Tiers(kit.Traffic{}), kit.Tiers(kit.Traffic{Computed: 100, Device: 600, Host: 300}))
	term.see(`hit rate 90.0%  900 of 1,000 tokens`)

	term.press("mwarm"+enter, "marked warm")
	term.press("p", "paused")
	server.Show(kit.Tiers(kit.Traffic{Computed: 1100, Device: 600, Host: 300}))
	server.AwaitScrapes(t, 3)
	term.see(`900 of 1,000 tokens`)
	term.press("n", `(?s)live.*900 of 2,000 tokens`)

	second := h.open(80, 24, nil, "a="+server.URL)
	second.see(`(?s)live.*900 of 2,000 tokens`)
	server.Show(kit.Down)
	term.press("2", `a +down since [\d:]+ HTTP 503`)

	kit.Must(t, term.program.Process.Signal(syscall.SIGTERM))
	term.exits()
	second.see(`ends \d`)
	if phase := h.report("--phase", "warm"); promptTokens(phase) != 1000 {
		t.Errorf("the phase is %v", phase)
	}
}

func TestAnySizeAndAnyName(t *testing.T) {
	h := newHome(t)
	for i := range 1000 {
		name := fmt.Sprintf("模型-%s-%03d", strings.Repeat("é", 40*(i%2)), i)
		dumps := fmt.Sprintf("# Pod: %s\n1772445600\n%s1772445660\n%s", name, served(0), served(i+1))
		kit.Must(t, os.WriteFile(filepath.Join(h.dir, fmt.Sprint(i)), []byte(dumps), 0o644))
	}
	term := h.open(80, 24, nil, "view", ".")
	term.see("1000/1000 up")
	term.press("2", "1 of 1000")
	term.press("G", `-999 .*\n.*\n.*1000 of 1000`)
	for _, size := range [][2]int{{1, 1}, {20, 5}, {36, 8}, {50, 14}, {240, 70}} {
		term.resize(size[0], size[1])
		term.press("1t34??3+-H2", "")
		time.Sleep(50 * time.Millisecond)
	}
	term.see(`(?s)1 Overview.*1000 of 1000`)
	term.press("q", "")
	term.exits()
}

func TestWithoutColourOrUnicode(t *testing.T) {
	term := demoHome(t).open(100, 30, []string{"NO_COLOR=1"}, "view", "demo", "--ascii")
	term.see(`Findings \(\d\)`)
	for _, step := range [][2]string{{"h", `####+=+x+\++~+\.+`}, {"2", "traffic"}, {"3", "passed on"}, {"4", "recounted"}, {"?", "Everywhere"}} {
		term.press(step[0], step[1])
		if fancy := regexp.MustCompile(`[^\x00-\x7f]|\x1b\[[\d;]*(3|9)\d`).FindString(term.Render()); fancy != "" {
			t.Errorf("found %q in\n%s", fancy, term.screen())
		}
	}
}

func TestDemo(t *testing.T) {
	h := newHome(t)
	term := h.open(104, 34, []string{"COLORTERM=truecolor"}, "demo")
	term.see(`(?s)live.*simulated.*5/5 up.*device.*host.*p2p.*disk.*external.*↻.*gpu-3: Queries are`)
	if *update {
		kit.Must(t, os.WriteFile("../../docs/dashboard.svg", screenshot(term), 0o644))
	}
	term.press("q", "")
	term.exits()
	if left, err := os.ReadDir(h.dir); err != nil || len(left) > 0 {
		t.Errorf("the demo left %v, %v", left, err)
	}
}
