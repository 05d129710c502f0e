package saved

import (
	"bytes"
	"fmt"
	"regexp"
	"slices"
	"time"

	"github.com/prometheus/common/model"
	"github.com/prometheus/prometheus/model/labels"

	"tierstat/internal/engine"
	"tierstat/internal/history"
	"tierstat/internal/text"
	"tierstat/scrape/internal/expo"
)

// logCells bounds the memory of a log: past it, lines are added up over longer periods.
const logCells = 2_000_000

// logReader adds SGLang's "Prefill batch" lines up into counters.
type logReader struct {
	lines, unreadable int

	ranks   map[string]*logRank // by the tags of the line's prefix
	layout  *history.Layout
	totals  []float64
	scrapes []history.Scrape
	// period is the time over which lines are added up, in milliseconds.
	period history.Time

	at        history.Time
	lastStamp []byte
	// opening is the state after the first lines, by which an earlier copy of the log is known.
	opening []string
}

// openingLines is more than replicas have in common from their warm-up.
const openingLines = 50

// state is the same for logs with the same batches, whatever other lines they have.
func (l *logReader) state() string { return fmt.Sprint(l.lines, l.at, l.totals) }

type logCounter int

const (
	newTokens logCounter = iota
	deviceTokens
	hostTokens
	storageTokens
	unattributedTokens
	repeatedTokens
	strayTierTokens
	strayCachedTokens
	strayDifference
	logCounters
)

var logLabelValues = [logCounters]string{"input", "device_hit", "host_hit", "storage_hit", "unattributed", "repeated", "tiers", "cached", "difference"}

type logRank struct {
	labels labels.Labels
	// places are the counters' positions in the totals, counted from 1.
	places [logCounters]int
}

// batch is the token counts on one line; -1 is an absent field.
type batch struct{ fresh, cached, device, host, storage float64 }

// line reports whether a line held a batch. Processes that share a log can put several on one.
func (l *logReader) line(line []byte, whole bool) (found bool) {
	prefix, rest, more := bytes.Cut(line, batchMarker)
	for more {
		var fields []byte
		if fields, rest, more = bytes.Cut(rest, batchMarker); bytes.Contains(fields[:min(len(fields), 48)], []byte("#new-")) {
			l.batch(prefix, fields, whole || more)
			found = true
		}
		prefix = fields
	}
	return found
}

// batch reads what stands before and after the words "Prefill batch".
func (l *logReader) batch(prefix, fields []byte, whole bool) {
	b, ok := parseBatch(fields, whole)
	rank := l.rank(l.readTime(prefix))
	if !ok || rank == nil {
		l.unreadable++
		return
	}
	if l.lines == openingLines {
		l.opening = []string{l.state()}
	}
	l.lines++
	l.add(rank, newTokens, b.fresh)
	split := max(0, b.device) + max(0, b.host) + max(0, b.storage)
	if b.device < 0 && b.host < 0 && b.storage < 0 {
		l.add(rank, unattributedTokens, b.cached)
		return
	}
	credit := 1.0
	if split != b.cached {
		credit = 0
		l.add(rank, unattributedTokens, b.cached)
		if b.cached == 0 {
			l.add(rank, repeatedTokens, split)
		} else {
			l.add(rank, strayTierTokens, split)
			l.add(rank, strayCachedTokens, b.cached)
			l.add(rank, strayDifference, max(split-b.cached, b.cached-split))
		}
	}
	l.add(rank, deviceTokens, credit*max(0, b.device))
	l.add(rank, hostTokens, credit*max(0, b.host))
	if b.storage >= 0 {
		l.add(rank, storageTokens, credit*b.storage)
	}
}

// parseBatch takes fields by their exact keys: their order and company vary by release.
func parseBatch(fields []byte, whole bool) (b batch, ok bool) {
	b = batch{-1, -1, -1, -1, -1}
	for {
		_, rest, found := bytes.Cut(fields, []byte("#"))
		key, value, paired := bytes.Cut(rest, []byte(":"))
		if fields = value; !found || !paired {
			return b, b.fresh >= 0 && b.cached >= 0
		}
		var into *float64
		switch string(key) {
		case "new-token":
			into = &b.fresh
		case "cached-token":
			into = &b.cached
		case "cached-token-device":
			into = &b.device
		case "cached-token-host":
			into = &b.host
		case "cached-token-storage":
			into = &b.storage
		default:
			continue
		}
		value = bytes.TrimLeft(value, " ")
		digits := 0
		for *into = 0; digits < len(value) && value[digits] >= '0' && value[digits] <= '9'; digits++ {
			*into = *into*10 + float64(value[digits]-'0')
		}
		if digits == 0 || digits > 12 || digits == len(value) && !whole || digits < len(value) && !bytes.ContainsAny(value[digits:digits+1], ", \"\\") {
			return b, false
		}
	}
}

var (
	anyStamp = regexp.MustCompile(`\d{4}-\d\d-\d\d[ T]\d\d:\d\d:\d\d([.,]\d+)?(Z|[+-]\d\d:\d\d)?`)
	rankTag  = regexp.MustCompile(`\b(DP|PP|TP|ATTN_CP)(\d+)\b`)
)

// readTime moves the clock to the line's time, and returns the rank tags of its prefix.
func (l *logReader) readTime(prefix []byte) (tags []byte) {
	const stampLength = len(time.DateTime)
	own := prefix[bytes.LastIndexByte(prefix, '[')+1:]
	if i := bytes.IndexAny(own, "DPTA"); i >= 0 {
		tags = own[i:]
	}
	stamp := own[:min(len(own), stampLength)]
	if bytes.Equal(stamp, l.lastStamp) && len(stamp) == stampLength {
		return tags
	}
	t, err := time.ParseInLocation(time.DateTime, string(stamp), time.Local)
	at := history.TimeOf(t)
	if err == nil {
		l.lastStamp = append(l.lastStamp[:0], stamp...)
	} else if other, ok := lineTime(string(anyStamp.Find(prefix))); ok { // a container's, or another log format's
		at = other
	} else {
		return tags
	}
	if at.Real() && at > l.at {
		if l.at != 0 && at/max(1, l.period) != l.at/max(1, l.period) {
			l.snapshot()
		}
		l.at = at
	}
	return tags
}

func (l *logReader) rank(tags []byte) *logRank {
	if r := l.ranks[string(tags)]; r != nil {
		return r
	}
	ranks := labels.NewBuilder(labels.EmptyLabels())
	for _, m := range rankTag.FindAllSubmatch(tags, -1) {
		if string(m[1]) == "DP" || string(m[2]) != "0" { // the first of a set of copies is the same with or without its tag
			ranks.Set(string(bytes.ToLower(m[1]))+"_rank", string(m[2]))
		}
	}
	r := &logRank{labels: ranks.Labels()}
	if l.ranks == nil {
		l.ranks = map[string]*logRank{}
	}
	if same := l.ranks[r.labels.String()]; same != nil {
		r = same
	} else if len(l.totals) > expo.MaxSeries {
		return nil
	}
	if l.ranks[r.labels.String()] = r; len(l.ranks) < expo.MaxSeries {
		l.ranks[string(tags)] = r
	}
	return r
}

func (l *logReader) add(r *logRank, c logCounter, tokens float64) {
	if r.places[c] == 0 {
		name, label := engine.LogTokens, "mode"
		if c >= repeatedTokens {
			name, label = engine.LogStrayTokens, "field"
		}
		series := engine.Identify(labels.NewBuilder(r.labels).Set(model.MetricNameLabel, name).Set(label, logLabelValues[c]).Labels())
		l.layout = &history.Layout{Series: append(slices.Clip(history.Page{Layout: l.layout}.Series()), series)}
		l.totals = append(l.totals, 0)
		r.places[c] = len(l.totals)
	}
	l.totals[r.places[c]-1] += tokens
}

func (l *logReader) snapshot() {
	l.scrapes = append(l.scrapes, history.Scrape{At: l.at, Page: history.Page{Layout: l.layout, Values: slices.Clone(l.totals)}})
	const overhead = 30
	for len(l.scrapes)*(len(l.totals)+overhead) > logCells {
		l.period = 2 * max(l.period, 1000)
		all := l.scrapes
		l.scrapes = []history.Scrape{all[0]}
		for i := 1; i < len(all); i++ {
			if i+1 == len(all) || all[i].At/l.period != all[i+1].At/l.period {
				l.scrapes = append(l.scrapes, all[i])
			}
		}
	}
}

func (r *reader) addLog(f file, l *logReader) {
	if l.at == 0 {
		l.at = placeholder(0)
	}
	l.snapshot()
	if l.unreadable > 0 {
		r.Note(fmt.Sprintf("%s: skipped %s of Prefill batch that are cut short or damaged", f.path, text.Plural(l.unreadable, "line")))
	}
	if l.period > 0 {
		r.Note(fmt.Sprintf("%s is long, so its times are exact to %s; its totals are exact", f.path, text.Duration(l.period.Sub(0))))
	}
	rec := &record{Target: history.Target{Name: nameOf(stem(f.path)), Origin: history.Log}, fallback: f.path, scrapes: fromZero(l.scrapes)}
	r.found = append(r.found, &found{file: f, kind: logKind, records: []*record{rec}, runs: append(l.opening, l.state()), rank: -l.lines})
}
