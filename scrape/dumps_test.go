package scrape_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	kit "tierstat/internal/testkit"
)

func TestOneDumpAsPeopleSaveIt(t *testing.T) {
	clean := "# HELP python_info Python.\npython_info{major=\"3\"} 1.0\n" + page(7)
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(string(clean.Replace("\n", "\r\n")))
	kit.Must(t, err)
	cases := map[string]filesCase{}
	for name, content := range map[string]kit.Page{
		"clean": clean, "CRLF": clean.Replace("\n", "\r\n"), "CR": clean.Replace("\n", "\r"), "BOM": "\uFEFF" + page(7), "UTF-16": kit.Page(utf16), "gzip": gzipped(clean),
		"indented": "\t " + clean.Replace("\n", "\n    "), "no last newline": clean[:len(clean)-1], "grepped": page(7).Without("prompt").Without("num_"),
		"grep -n": "7:" + page(7).Without("num_").Replace("\nv", "\n12:v"), "grep --color": clean.Replace("hits", "\x1b[01;31m\x1b[Khits\x1b[m\x1b[K"),
		"pasted":      "$ curl -i :8000/metrics\nHTTP/1.1 200 OK\ncontent-length: 512\n\n" + clean + "$ \n",
		"OpenMetrics": clean.Replace(" 21\n", " 21.0 # {trace=\"a\"} 1\n").Replace(" 28\n", " 2.8e+01\n") + "# EOF\n",
	} {
		cases[name] = filesCase{folder{"gpu.json": content}, "gpu: " + want(7), "since the server started"}
	}
	checkFiles(t, cases)
}

func TestOrderAndTargetsOfDumps(t *testing.T) {
	const (
		t0, t1, t2 = "Mon Mar  2 10:00:00 UTC 2026\n", "Mon Mar  2 10:00:10 UTC 2026\n", "Mon Mar  2 10:00:20 UTC 2026\n"
		badGateway = "<html>502 Bad Gateway</html>\n"
	)
	stamped := func(n, seconds int) kit.Page { return page(n).Replace("\n", fmt.Sprintf(" %d\n", kit.Second(seconds))) }
	other := func(n int) kit.Page { return page(n).Replace(`"m"`, `"other"`) }
	scrapedAs := func(job string, p kit.Page) kit.Page { return p.Replace("{", `{instance="a:1",job="`+job+`",`) }
	bySeries := strings.SplitAfter(string(stamped(10, 0)+stamped(15, 30)), "\n")
	slices.Sort(bySeries)
	checkFiles(t, map[string]filesCase{
		"by counters":       {folder{"after.txt": page(15), "before.txt": page(10)}, "run: " + want(5), "smallest first"},
		"one cut short":     {folder{"a": page(20), "b": page(21).Without("hits").Without("prompt").Without("num_"), "c": page(22)}, "run: " + want(2, "gap"), "failed scrape"},
		"by running number": {folder{"m9": page(10), "m10": page(20), "m11": page(3)}, "m: " + want(13, "restarts=1"), "numbers in their names"},
		"by time of day":    {folder{"m_10-00-50": page(10), "m_10-01-05": page(20)}, "run: " + want(10), ""},
		"by process": {
			folder{"a": page(50).With("process_start_time_seconds", 1), "b": page(3).With("process_start_time_seconds", 2)}, "run: " + want(3, "restarts=1"), "NAME=FILE"},
		"two models":   {folder{"a": page(10), "b": other(20)}, "a: " + want(10) + "\nb: " + want(20), ""},
		"two pairs":    {folder{"x_pre": page(10), "x_post": page(11), "y_pre": page(500), "y_post": page(502)}, "x: " + want(1) + "\ny: " + want(2), ""},
		"epoch names":  {folder{"pod_1772445600.prom": page(10), "pod_1772445615.prom": badGateway, "pod_1772449200.prom": page(30)}, "pod: " + want(20, "gap in 1h0m0s"), ""},
		"dated a pair": {folder{"before_20260302_100000": page(10), "after_20260302_100100": page(12)}, "run: " + want(2, "in 1m0s"), ""},
		"named after the time": {folder{"m_1772445600_a": page(10), "m_1772445600_b": page(3), "m_1772445660_a": page(11), "m_1772445660_b": page(5)},
			"a: " + want(1, "in 1m0s") + "\nb: " + want(2, "in 1m0s"), ""},
		"timed folders": {folder{"1772445600/a1": page(10), "1772445600/a2": page(3), "1772445660/a1": page(11), "1772445660/a2": page(5)},
			"a1: " + want(1, "in 1m0s") + "\na2: " + want(2, "in 1m0s"), ""},
		"headers": {folder{
			"1": "# Timestamp: 2026-03-02T10:00:30+0000\n# Date: " + t0 + "# Pod: p\n" + page(12), "2": "# Timestamp: 2026-03-02T11:00:00+0100\n# Pod: p\n" + page(10),
		}, "p: " + want(2, "in 30s"), ""},
		"times on samples":      {folder{"z": stamped(10, 0), "a": stamped(15, 30)}, "run: " + want(5, "in 30s"), ""},
		"a job that is renamed": {folder{"all": scrapedAs("old", stamped(10, 0)+stamped(11, 15)) + scrapedAs("new", stamped(15, 30))}, "a:1: " + want(5, "in 30s"), ""},
		"series after series":   {folder{"all": kit.Page(strings.Join(bySeries, ""))}, "all: " + want(5, "in 30s"), ""},
		"an error among good":   {folder{"m1": page(1), "m2": badGateway, "m3": page(4), "README": "notes\n"}, "m: " + want(3), ""},
		"an archive":            {folder{"r.tgz": gzipped(folder{"../p_1772445600.gz": gzipped(page(1)), "p_1772445601": page(4), "._p_1772445601": "x"}.tarred())}, "p: " + want(3, "in 1s"), ""},

		"a loop":                     {folder{"loop": page(10) + page(20) + page(2)}, "loop: " + want(12, "restarts=1"), ""},
		"a loop with dates":          {folder{"loop": t0 + page(10) + t1 + badGateway + t2 + page(14)}, "loop: " + want(4, "gap in 20s"), "1 line"},
		"an error without a newline": {folder{"loop": t0 + page(10) + t1 + `{"detail":"Not Found"}` + t2 + page(14)}, "loop: " + want(4, "gap in 20s"), "1 line"},
		"the same, before a page":    {folder{"loop": page(10) + `{"detail":"Not Found"}` + "# HELP a b\n" + page(14)}, "loop: " + want(4), "1 line"},
		"dates after pages":          {folder{"loop": page(10) + t0 + page(14) + t2}, "loop: " + want(4, "in 20s"), ""},
		"a change of zone":           {folder{"loop": "Sun Nov  1 01:59:00 PDT 2026\n" + page(1) + "Sun Nov  1 01:01:00 PST 2026\n" + page(3)}, "loop: " + want(2, "in 2m0s"), ""},
		"one pod header":             {folder{"loop": "# Pod: p\n" + t0 + page(10) + t1 + page(14)}, "p: " + want(4, "in 10s"), ""},
		"a loop of two":              {folder{"l": t0 + page(10) + page(3) + t1 + page(11) + page(5)}, "l-1: " + want(1, "in 10s") + "\nl-2: " + want(2, "in 10s"), "2 servers"},
		"a loop stopped":             {folder{"loop": page(100) + page(200) + page(300)[:len(page(300).Without("hits").Without("prompt").Without("num_"))-2]}, "loop: " + want(100, "gap"), "failed scrape"},
		"a log beside dumps":         {folder{"before": page(1), "after": page(2), "server.log": batch(0, "", 64, 0, "")}, "run: " + want(1), "skipping the log"},
	})
}

func TestNamesOfDumps(t *testing.T) {
	pairs := "gpu1: " + want(1) + "\ngpu2: " + want(2)
	twoServers := func(pattern, first, second string) folder {
		name := func(when, server string) string { return fmt.Sprintf(pattern, when, server) }
		return folder{name(first, "gpu1"): page(10), name(second, "gpu1"): page(11), name(first, "gpu2"): page(500), name(second, "gpu2"): page(502)}
	}
	timedPair := func(first, second string) filesCase {
		return filesCase{folder{fmt.Sprintf(first, 1772445600): page(10), fmt.Sprintf(second, 1772445660): page(15)}, "run: " + want(5, "in 1m0s"), ""}
	}
	checkFiles(t, map[string]filesCase{
		"dots":                     {twoServers("%[2]s.%[1]s.txt", "pre", "post"), pairs, ""},
		"the server as extension":  {twoServers("%s.%s", "before", "after"), pairs, ""},
		"the running number first": {twoServers("%s_%s.txt", "001", "002"), "gpu1: " + want(1) + "\ngpu2: " + want(2), ""},
		"dots after the time":      {twoServers("%s.%s.prom", "1772445600", "1772445660"), "gpu1: " + want(1, "in 1m0s") + "\ngpu2: " + want(2, "in 1m0s"), ""},
		"one stamp for a pair":     {folder{"m_1772445600_after": page(15), "m_1772445600_before": page(10)}, "m: " + want(5), "smallest first"},
		"one stamp for each run": {
			folder{"m_1772445600_after": page(15), "m_1772445600_before": page(10), "m_1772445660_after": page(19), "m_1772445660_before": page(15)}, "m: " + want(9, "in 1m0s"), ""},
		"camel case":            timedPair("metricsBefore_%d", "metricsAfter_%d"),
		"glued words":           timedPair("prerun_%d", "postrun_%d"),
		"start and stop":        timedPair("start_%d", "stop_%d"),
		"labels after the time": timedPair("%d_cold.txt", "%d_warm.txt"),
		"servers after the time": {
			folder{"1772445600_a": page(10).With("process_start_time_seconds", 1), "1772445601_b": page(15).With("process_start_time_seconds", 2)},
			"a: " + want(10) + "\nb: " + want(15), "since the server started"},
		"a failed half":       {folder{"before.txt": `{"error":"Unauthorized"}`, "after.txt": page(3)}, "after: " + want(3), "before.txt (1 line"},
		"a store among dumps": {folder{"s/tierstat.json": `{"format": 1}`, "a": page(3)}, "a: " + want(3), "/s (a tierstat store"},
	})
}

func TestLoopsKeepTheirOrderAndServers(t *testing.T) {
	at := func(seconds int) kit.Page { return kit.Page(fmt.Sprintln(int64(kit.Second(seconds)) / 1000)) }
	const a, b = "== a ==\n", "### b:8000\n"
	checkFiles(t, map[string]filesCase{
		"the clock goes back":   {folder{"l": at(0) + page(10) + at(20) + page(11) + at(15) + page(12) + at(30) + page(14)}, "l: " + want(4, "in 30s"), "clock goes back"},
		"joined in wrong order": {folder{"l": at(30) + page(14) + at(0) + page(10)}, "l: " + want(4, "in 30s"), ""},
		"headings":              {folder{"l": a + page(10) + b + page(50) + a + page(11) + b + page(52)}, "a: " + want(1) + "\nb:8000: " + want(2), "names above its pages"},
		"headings and dates": {
			folder{"l": at(0) + a + page(10) + at(0) + b + page(50) + at(9) + a + page(11) + at(9) + b + page(52)}, "a: " + want(1, "in 9s") + "\nb:8000: " + want(2, "in 9s"), ""},
		"headings of moments": {folder{"l": "before\n" + page(10) + "after\n" + page(11) + "before\n" + page(11) + "after\n" + page(15)}, "l: " + want(5), ""},
		"no headings":         {folder{"l": page(10) + page(50) + page(11) + page(52)}, "l: " + want(92, "restarts=1"), "# Pod: NAME"},
	})
}

func TestDumpsOfTheSameTrafficCountOnce(t *testing.T) {
	const skipped = "the same counters"
	timed := func(n int) kit.Page { return page(n).Plus("time_to_first_token_seconds_sum", float64(n)*0.0137) }
	pair := folder{"before": page(10), "after": page(15)}
	checkFiles(t, map[string]filesCase{
		"a pair around a loop":      {folder{"before": page(10), "after": page(15), "loop": page(10) + page(12) + page(15)}, "loop: " + want(5), skipped},
		"a pair and a loop of two":  {folder{"before": page(10), "after": page(15), "loop": page(10) + page(15)}, "run: " + want(5), skipped},
		"a pair that outlasts it":   {folder{"before": timed(10), "after": timed(19), "loop": timed(10) + timed(12) + timed(15)}, "run: " + want(9), skipped},
		"a last dump beside a loop": {folder{"final": page(15), "loop": page(10) + page(12) + page(15)}, "loop: " + want(5), skipped},
		"an earlier copy":           {folder{"a": page(10) + page(12), "b": page(10) + page(12) + page(15)}, "b: " + want(5), skipped},
		"a folder and its archive":  {folder{"r/before": page(10), "r/after": page(15), "r.tar": pair.tarred()}, "r: " + want(5), skipped},
		"runs that follow": {
			folder{"a/before": timed(10), "a/after": timed(15), "b/before": timed(15), "b/after": timed(17)}, "a: " + want(5) + "\nb: " + want(2), ""},
		"replicas under one load": {
			folder{"a_before": page(10), "a_after": page(15), "b_before": page(10), "b_after": page(15)}, "a: " + want(5) + "\nb: " + want(5), ""},
		"replicas after one warm-up": {
			folder{"a/before": page(10), "a/after": page(15), "b/before": page(10), "b/after": page(17)}, "a: " + want(5) + "\nb: " + want(7), ""},
	})
}
