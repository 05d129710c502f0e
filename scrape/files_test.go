package scrape_test

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"tierstat/internal/engine"
	"tierstat/internal/figure"
	"tierstat/internal/history"
	"tierstat/internal/report"
	kit "tierstat/internal/testkit"
	"tierstat/query"
	"tierstat/scrape"
)

// folder is files by their paths.
type folder map[string]kit.Page

func (f folder) read(t *testing.T) (source history.Source, notes string, err error) {
	t.Helper()
	dir := filepath.Join(t.TempDir(), "run")
	for name, content := range f {
		kit.Must(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o755))
		kit.Must(t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o644))
	}
	if len(f) == 1 {
		dir = filepath.Join(dir, slices.Collect(maps.Keys(f))[0])
	}
	source, err = scrape.Files{Note: func(note string) { notes += note + "\n" }}.Read(t.Context(), dir)
	return source, notes, err
}

type filesCase struct {
	files folder
	// want has a line for each target; note is part of what the reader must say.
	want, note string
}

func describeTargets(t *testing.T, source history.Source) string {
	t.Helper()
	rows, err := query.Rows(t.Context(), source, query.Query{By: figure.ByTarget})
	kit.Must(t, err)
	var lines []string
	for _, row := range rows {
		line := row.Target + ": " + kit.Describe(row)
		if row.Span.From != 0 {
			line += " in " + row.Observed.Length().Round(time.Second).String()
		}
		lines = append(lines, line)
	}
	return strings.Join(lines, "\n")
}

func checkFiles(t *testing.T, cases map[string]filesCase) {
	t.Helper()
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			source, notes, err := c.files.read(t)
			kit.Must(t, err)
			if got := describeTargets(t, source); got != c.want || !strings.Contains(notes, c.note) {
				t.Errorf("\n got %s\nwant %s\nwith notes %q, want %q", got, c.want, notes, c.note)
			}
		})
	}
}

func gzipped(content kit.Page) kit.Page {
	var out bytes.Buffer
	w := gzip.NewWriter(&out)
	_, _ = w.Write([]byte(content)) // a buffer takes everything
	_ = w.Close()
	return kit.Page(out.String())
}

func (f folder) tarred() kit.Page {
	var out bytes.Buffer
	w := tar.NewWriter(&out)
	for _, name := range slices.Sorted(maps.Keys(f)) {
		_ = w.WriteHeader(&tar.Header{Name: name, Size: int64(len(f[name]))})
		_, _ = w.Write([]byte(f[name]))
	}
	_ = w.Close()
	return kit.Page(out.String())
}

func batch(second int, tags string, fresh, cached int, tiers string) kit.Page {
	return kit.Page(fmt.Sprintf("[%s%s] Prefill batch, #new-seq: 1, #new-token: %d, #cached-token: %d, %stoken usage: 0.02, #queue-req: 0\n",
		kit.Second(second).Std().Format(time.DateTime), tags, fresh, cached, tiers))
}

func TestSGLangLogs(t *testing.T) {
	const both = "s: ok sglang/log unattributed=300 computed=30 in 5s"
	tiers := func(device, host int) string {
		return fmt.Sprintf("#cached-token-device: %d, #cached-token-host: %d, ", device, host)
	}
	first, second := batch(0, "", 10, 100, ""), batch(5, "", 20, 200, "")
	checkFiles(t, map[string]filesCase{
		"among other lines": {folder{"s.log": "Starting\n" + first + "[x] Decode batch, #running-req: 1, #token: 9\n" + second}, both, ""},
		"old heads":         {folder{"s.log": first.Replace("batch,", "batch.") + second.Replace("batch,", "batch [17],")}, both, ""},
		"coloured":          {folder{"s.log": "\x1b[36mweb-1 |\x1b[0m " + first.Replace("Prefill", "\x1b[1mPrefill") + "[pod/a/b] " + second}, both, ""},
		"Docker's JSON":     {folder{"s.log": `{"log":"` + first.Replace("\n", `\n"}`+"\n") + `{"log":"` + second.Replace("\n", `\n"}`+"\n")}, both, ""},
		"two on a line":     {folder{"s.log": first.Replace("\n", "") + second}, both, ""},
		"cut in a number":   {folder{"s.log": first + second + second[:strings.Index(string(second), "200")+2]}, both, "skipped 1 line"},
		"ranks":             {folder{"s.log": batch(0, " DP0 PP0 TP0", 10, 100, "") + batch(0, " DP0 PP1 TP0", 10, 100, "") + batch(5, ".250 DP1 PP0 TP4", 20, 200, "")}, both, ""},
		"tiers": {folder{"s.log": batch(0, "", 10, 100, tiers(60, 40)) + batch(1, "", 10, 0, tiers(60, 40)) + batch(5, "", 5, 9, tiers(0, 2)+"#cached-token-storage: 7, ")},
			"s: ok sglang/log device=60 host=42 external=7 computed=25 in 5s", ""},
		"a copy":         {folder{"s.log": first + second, "s.log.gz": gzipped(first + second)}, both, "skipping"},
		"a grepped copy": {folder{"s.log": "Starting\n" + first + second, "t.txt": first + second}, both, "skipping"},
		"an earlier copy": {folder{"a.log": kit.Page(strings.Repeat(string(first), 60)), "s.log": kit.Page(strings.Repeat(string(first), 70))},
			"s: ok sglang/log unattributed=7000 computed=700 in 0s", "skipping the log"},
	})

	source, _, err := folder{"s.log": first + batch(7200, "", 1, 1, "")}.read(t)
	kit.Must(t, err)
	quiet, err := query.Total(t.Context(), source, query.Query{Span: history.Span{From: kit.Second(100), To: kit.Second(200)}})
	kit.Must(t, err)
	kit.Expect(t, quiet, "idle sglang/log computed=0")
}

func TestALongLogKeepsItsTotals(t *testing.T) {
	var log strings.Builder
	const lines = 80_000
	for i := range lines {
		log.WriteString(string(batch(i, "", 1, 2, "")))
	}
	source, notes, err := folder{"s.log": kit.Page(log.String())}.read(t)
	kit.Must(t, err)
	if kit.Expect(t, kit.Total(t, source), fmt.Sprintf("ok sglang/log unattributed=%d computed=%d", 2*lines, lines)); !strings.Contains(notes, "exact to 2s") {
		t.Errorf("the notes are %q", notes)
	}
}

func sample(t testing.TB, name string) kit.Page {
	t.Helper()
	content, err := os.ReadFile(filepath.Join("testdata", name))
	kit.Must(t, err)
	return kit.Page(content)
}

func TestAIPerf(t *testing.T) {
	const run = "gpu:8000: ok vllm/lookup device=1200000 external=300000 computed=500000"
	csv, whole, lines := sample(t, "aiperf.csv"), sample(t, "aiperf.json"), sample(t, "aiperf.jsonl")
	sliceless := whole.Replace(`"timeslices"`, `"other"`)
	checkFiles(t, map[string]filesCase{
		"CSV":                 {folder{"e.csv": csv}, run, ""},
		"CSV with semicolons": {folder{"e.csv": csv.Replace(",", ";").Replace(".0000", ",0000")}, run, ""},
		"CSV (Macintosh)":     {folder{"e.csv": csv.Replace("\r", "").Replace("\n", "\r")}, run, ""},
		"CSV with groups":     {folder{"e.csv": csv.Replace("1200000.0000", `"1,200,000"`).Replace("300000.0000", `"300,000"`)}, run, ""},
		"JSON":                {folder{"e.json": whole}, run + " in 3s", ""},
		"JSON without slices": {folder{"e.json": sliceless}, run + " in 4s", ""},
		"JSON Lines":          {folder{"e.jsonl": lines + lines[:50]}, run + " in 2s", "cut short"},
		"an artifacts folder": {
			folder{"server_metrics_export.csv": csv, "server_metrics_export.json": whole, "server_metrics_export.jsonl": lines,
				"profile_export.jsonl": `{"metadata": {}, "metrics": {"ttft": 1}}` + "\n", "logs/aiperf.log": "done\n", "x.parquet": "PAR1\x00"},
			run + " in 3s", "skipping the AIPerf export"},
	})

	source, _, err := folder{"e.csv": csv}.read(t)
	kit.Must(t, err)
	if load := kit.Load(t, source); load.Of(engine.Waiting) != 9 || load.Of(engine.BlockSize) != 32 || load.TimeToFirstToken(0.5) != 0.625 {
		t.Errorf("waiting %v, block %v, median %v", load.Of(engine.Waiting), load.Of(engine.BlockSize), load.TimeToFirstToken(0.5))
	}
}

func TestUnusableFilesAreExplained(t *testing.T) {
	zipped, csv := gzipped(page(1)), sample(t, "aiperf.csv")
	for message, content := range map[string]kit.Page{
		"f:2: vllm:prefix_cache_hits_total has \"1x\"": page(1).Replace(" 3\n", " 1x\n"),
		"f:1: cannot read":                 page(1).Replace(`"m"} 4`, `"m 4`),
		"on the page twice":                page(1).Without("num_") + page(2).Without("queries").Without("prompt") + page(1).Replace(`"m"`, `"n"`),
		"f (empty)":                        "",
		"an HTML page":                     "<html></html>",
		"not text":                         "\x00\x01\x02",
		"a vLLM log holds no token counts": "INFO Engine 000: Avg prompt throughput: 1.0 tokens/s, Prefix cache hit rate: 3.0%\n",
		"f: it is cut short":               zipped[:len(zipped)-12],
		"700 times its size":               gzipped(gzipped(kit.Page(strings.Repeat("#"+strings.Repeat(" ", 1000)+"\n", 80_000)))),
		"a spreadsheet has rounded it":     csv.Replace("1200000.0000", "1.2E+06"),
		"a second row":                     csv + csv,
		"damaged or cut short":             sample(t, "aiperf.json")[:700],
	} {
		t.Run(message, func(t *testing.T) {
			if _, _, err := (folder{"f": content}).read(t); err == nil || !strings.Contains(err.Error(), message) {
				t.Errorf("got %v", err)
			}
		})
	}
}

func TestAnExportReadsBackToTheSameRows(t *testing.T) {
	odd := func(n int) kit.Page { return page(n).Replace(`"m"`, `"a \"b\"\\ \n c"`) }
	source := kit.Record(t, []kit.Page{page(5), kit.Down, page(9), page(2), page(4)}, []kit.Page{odd(1), odd(2).Without("hits"), odd(3), odd(3), odd(4)})
	kit.Must(t, source.Register(history.Target{Name: "t1", Origin: history.Scraped, Role: "decode", ExternalTier: "host"}))
	kit.Must(t, source.AddMark(history.Mark{Name: `a "mark"`, At: kit.Second(2)}))
	table := func(source history.Source, span history.Span) string {
		var out strings.Builder
		rows, err := query.Rows(t.Context(), source, query.Query{Span: span, By: figure.ByStream, Step: time.Second})
		kit.Must(t, errors.Join(err, report.WriteRows(report.NewRowWriter(&out, report.CSV, nil), rows...)))
		return out.String()
	}
	for _, span := range []history.Span{{}, {From: kit.Second(2) + 1}} {
		var exported strings.Builder
		kit.Must(t, report.WriteOpenMetrics(t.Context(), &exported, source, span))
		again, _, err := folder{"run.om": kit.Page(exported.String())}.read(t)
		kit.Must(t, err)
		if before, after := table(source, span), table(again, span); before != after {
			t.Errorf("before:\n%s\nafter:\n%s", before, after)
		}
		if _, _, err := (folder{"run.om": kit.Page(exported.String()).Without("# EOF")}).read(t); err == nil {
			t.Error("an export without its end was read")
		}
	}
}

// FuzzFiles holds that any file gives an error or figures whose bands add up, and never a panic.
func FuzzFiles(f *testing.F) {
	for _, seed := range []kit.Page{
		page(1) + "1772445600\n" + page(2), kit.Tiers(kit.Traffic{Host: 1}).Replace("\n", " 1772445600000\n"), gzipped(folder{"a_1772445600": page(1)}.tarred()),
		batch(0, " DP1", 1, 2, "#cached-token-host: 2, "), sample(f, "aiperf.csv"), sample(f, "aiperf.json"), sample(f, "aiperf.jsonl"),
		"# TYPE x unknown\ntierstat_target_info{instance=\"a\"} 1 5\ntierstat_scrapes_good_total{instance=\"a\"} 1 5\n# EOF\n",
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, content []byte) {
		source, err := scrape.Files{Stdin: bytes.NewReader(content)}.Read(t.Context(), "-")
		if err != nil {
			return
		}
		_, err = query.Audit(t.Context(), source, query.Query{})
		kit.Must(t, err)
		if row := kit.Total(t, source); row.Known() && row.Prompt() < 1e15 && row.Cached() < 1e15 && row.Cached()+row.Tokens(engine.Computed) != row.Prompt() {
			t.Errorf("the bands of %s do not add up", kit.Describe(row))
		}
	})
}

func BenchmarkLog(b *testing.B) {
	var log bytes.Buffer
	for i := 0; log.Len() < 32<<20; i++ {
		log.WriteString(string(batch(i/20, fmt.Sprintf(" DP%d TP%[1]d", i%8), 512, 1024, "")))
	}
	b.SetBytes(int64(log.Len()))
	for b.Loop() {
		_, err := scrape.Files{Stdin: bytes.NewReader(log.Bytes())}.Read(b.Context(), "-")
		kit.Must(b, err)
	}
}
