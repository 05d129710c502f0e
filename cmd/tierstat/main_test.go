package main

import (
	"bufio"
	"bytes"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"

	kit "tierstat/internal/testkit"
)

// TestMain puts tierstat on the PATH, as this test binary under another name.
func TestMain(m *testing.M) { testscript.Main(m, map[string]func(){"tierstat": main}) }

// TestScripts runs testdata/*.txtar. A script has a server at $URL, which serves its file "page".
func TestScripts(t *testing.T) {
	testscript.Run(t, testscript.Params{
		Dir: "testdata",
		Setup: func(env *testscript.Env) error {
			server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				page, err := os.ReadFile(filepath.Join(env.WorkDir, "page"))
				if token, _ := os.ReadFile(filepath.Join(env.WorkDir, "wanted")); token != nil && r.Header.Get("Authorization") != strings.TrimSpace(string(token)) {
					w.WriteHeader(http.StatusUnauthorized)
				} else if err != nil {
					w.WriteHeader(http.StatusServiceUnavailable)
				}
				_, _ = w.Write(page)
			}))
			env.Defer(server.Close)
			env.Setenv("URL", server.URL)
			env.Setenv("ADDR", server.Listener.Addr().String())
			env.Setenv("HOME", env.WorkDir)
			env.Setenv("XDG_DATA_HOME", filepath.Join(env.WorkDir, "data"))
			env.Setenv("TZ", "UTC")
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			// status N COMMAND... runs a command that must exit with that status.
			"status": func(ts *testscript.TestScript, _ bool, args []string) {
				if err := ts.Exec(args[1], args[2:]...); fmt.Sprint(err) != "exit status "+args[0] {
					ts.Fatalf("got %v, want exit status %s", err, args[0])
				}
			},
		},
	})
}

// home is a folder in which tierstat runs, with its data and settings inside it.
type home struct {
	t   *testing.T
	dir string
}

func newHome(t *testing.T) home { return home{t, t.TempDir()} }

func (h home) command(name string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(h.t.Context(), name, args...)
	cmd.Dir = h.dir
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + h.dir, "TZ=UTC", "LANG=C.UTF-8", "TERM=xterm-256color", "GOCOVERDIR=" + os.Getenv("GOCOVERDIR")}
	return cmd
}

// rows reads CSV into a map for each row.
func rows(t *testing.T, content []byte) (all []map[string]string) {
	t.Helper()
	records, err := csv.NewReader(bytes.NewReader(content)).ReadAll()
	kit.Must(t, err)
	for _, record := range records[1:] {
		row := map[string]string{}
		for i, name := range records[0] {
			row[name] = record[i]
		}
		all = append(all, row)
	}
	return all
}

func (h home) report(args ...string) []map[string]string {
	h.t.Helper()
	out, err := h.command("tierstat", append([]string{"report", "--format", "csv"}, args...)...).Output()
	kit.Must(h.t, err)
	return rows(h.t, out)
}

func promptTokens(rows []map[string]string) (sum int) {
	for _, row := range rows {
		n, _ := strconv.Atoi(row["prompt_tokens"]) // a row without a value adds nothing
		sum += n
	}
	return sum
}

func served(n int) kit.Page { return kit.Source(kit.Traffic{Computed: n}) }

func TestSignalsEndARecordingCleanly(t *testing.T) {
	for _, signal := range []syscall.Signal{syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP} {
		t.Run(signal.String(), func(t *testing.T) {
			h, server := newHome(t), kit.Serve(t, served(100))
			recorder := h.command("tierstat", "record", server.URL, "--store", "s", "--interval", "1h", "--snapshots", "rows.csv")
			log, err := recorder.StderrPipe()
			kit.Must(t, errors.Join(err, recorder.Start()))
			for lines := bufio.NewScanner(log); lines.Scan() && !strings.HasSuffix(lines.Text(), "is up"); {
				continue
			}
			server.Show(served(150)) // only the scrape on the way out can see this
			kit.Must(t, recorder.Process.Signal(signal))
			summary, err := io.ReadAll(log)
			kit.Must(t, errors.Join(err, recorder.Wait()))

			snapshots, err := os.ReadFile(filepath.Join(h.dir, "rows.csv"))
			unsealed, _ := filepath.Glob(filepath.Join(h.dir, "s", "live-*"))
			if kit.Must(t, err); promptTokens(h.report()) != 50 || promptTokens(rows(t, snapshots)) != 50 || unsealed != nil || !bytes.Contains(summary, []byte("0 of 50")) {
				t.Errorf("the store has %v and %v; the snapshots are\n%s%s", h.report(), unsealed, snapshots, summary)
			}
		})
	}
}

func TestSnapshotsAddUpAcrossAKill(t *testing.T) {
	h, server := newHome(t), kit.Serve(t, kit.Script(func(i int) kit.Page { return served(7 * i) })...)
	record := func(more ...string) *exec.Cmd {
		return h.command("tierstat", append([]string{"record", server.URL, "--interval", "20ms", "--snapshots", "rows.csv", "--every", "100ms"}, more...)...)
	}
	killed := record()
	kit.Must(t, killed.Start())
	server.AwaitScrapes(t, 20)
	server.Show(served(500))
	server.AwaitScrapes(t, 2)
	kit.Must(t, killed.Process.Kill())
	_ = killed.Wait()
	server.Show(served(520))
	kit.Must(t, record("--duration", "300ms").Run())

	snapshots, err := os.ReadFile(filepath.Join(h.dir, "rows.csv"))
	if kit.Must(t, err); promptTokens(rows(t, snapshots)) != 520 || len(rows(t, snapshots)) < 3 || promptTokens(h.report()) != 520 {
		t.Errorf("the store has %v; the snapshots are\n%s", h.report(), snapshots)
	}
}

func TestTheCommandWaitsForAFailedBaselineToBeTriedAgain(t *testing.T) {
	h := newHome(t)
	server := kit.Serve(t, kit.Down, served(100), served(150))
	out, err := h.command("tierstat", "record", server.URL, "--interval", "1h", "--", "true").CombinedOutput()
	if kit.Must(t, err); !bytes.Contains(out, []byte("0 of 50")) || bytes.Contains(out, []byte("not counted")) {
		t.Errorf("record said:\n%s", out)
	}
}

func TestAStalledPipeDoesNotOutlastASignal(t *testing.T) {
	t.Parallel()
	h, server := newHome(t), kit.Serve(t, served(1))
	unread, pipe, err := os.Pipe()
	kit.Must(t, errors.Join(err, pipe.SetWriteDeadline(time.Now().Add(100*time.Millisecond))))
	_, _ = pipe.Write(make([]byte, 4<<20)) // it ends when the pipe is full
	var log bytes.Buffer
	recorder := h.command("tierstat", "record", server.URL, "--interval", "20ms", "--every", "20ms", "--snapshots", "-")
	recorder.Stdout, recorder.Stderr = pipe, &log
	kit.Must(t, recorder.Start())
	server.AwaitScrapes(t, 5)
	kit.Must(t, recorder.Process.Signal(syscall.SIGTERM))
	_ = recorder.Wait()
	if kit.Must(t, errors.Join(pipe.Close(), unread.Close())); !strings.Contains(log.String(), "stopped reading") || len(h.report()) != 1 {
		t.Errorf("record said:\n%s", &log)
	}
}

func TestASignalReachesTheCommand(t *testing.T) {
	recorder := newHome(t).command("tierstat", "record", kit.Serve(t, served(1)).URL, "--", "sh", "-c", "echo started; exec sleep 60")
	out, err := recorder.StdoutPipe()
	kit.Must(t, errors.Join(err, recorder.Start()))
	_, err = bufio.NewReader(out).ReadString('\n')
	kit.Must(t, errors.Join(err, recorder.Process.Signal(syscall.SIGTERM)))
	if err := recorder.Wait(); recorder.ProcessState.ExitCode() != 128+int(syscall.SIGTERM) {
		t.Errorf("record ended with %v", err)
	}
}
