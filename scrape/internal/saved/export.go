package saved

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"math"
	"slices"

	"github.com/cespare/xxhash/v2"
	"github.com/prometheus/common/model"

	"tierstat/internal/history"
	"tierstat/scrape/internal/expo"
)

// exported gathers one target of a file that tierstat export wrote.
type exported struct {
	history.Target
	entries map[history.Time]*history.Entry
	events  []history.Event
}

func (t *exported) entry(at history.Time) *history.Entry {
	if t.entries[at] == nil {
		t.entries[at] = &history.Entry{Point: history.Point{Tried: at}}
	}
	return t.entries[at]
}

func (r *reader) export(f file, content io.Reader) error {
	decoder := expo.Decoder{SplitInstances: true}
	all := &found{file: f, kind: exportKind}
	targets := map[string]*exported{}
	var samples timedSamples
	digest, ended := xxhash.New(), false
	err := eachLine(io.TeeReader(content, digest), func(number int, line []byte, _ bool) error {
		s, kind, err := decoder.Decode(line)
		switch {
		case err != nil:
		case kind == expo.Comment:
			ended = string(line) == "# EOF"
		case kind == expo.Kept:
			err = samples.add(r, s)
		case kind == expo.Own && s.Labels.Get(model.MetricNameLabel) == history.MarkSeries:
			all.marks = append(all.marks, history.Mark{Name: s.Labels.Get("name"), At: history.Time(math.Round(s.Value * 1000))})
		case kind == expo.Own:
			if targets[s.Instance] == nil {
				targets[s.Instance] = &exported{Target: history.Target{Name: s.Instance}, entries: map[history.Time]*history.Entry{}}
			}
			targets[s.Instance].add(s)
		}
		if err != nil {
			return f.blameLine(number, err)
		}
		return nil
	})
	if err != nil {
		return err
	}
	if !ended {
		return errors.New("this export is cut short: it does not end with # EOF; copy it again")
	}
	for _, name := range slices.Sorted(maps.Keys(targets)) {
		if entries := targets[name].inOrder(samples[name]); entries != nil {
			all.records = append(all.records, &record{Target: targets[name].Target, fallback: nameOf(stem(f.path)) + "/" + name, entries: entries})
		}
	}
	all.runs = []string{fmt.Sprintf("%x", digest.Sum64())}
	r.found = append(r.found, all)
	return nil
}

func (t *exported) add(s expo.Sample) {
	switch s.Labels.Get(model.MetricNameLabel) {
	case history.TargetSeries:
		t.Target = history.TargetOf(s.Labels)
	case history.EventSeries:
		t.events = append(t.events, history.EventOf(s.Labels, s.At))
	case history.GoodSeries:
		t.entry(s.At).At, t.entry(s.At).Good = s.At, s.Value
	case history.FailedSeries:
		t.entry(s.At).Failed = s.Value
	case history.SkippedSeries:
		t.entry(s.At).Skipped = s.Value
	case history.DownSeries:
		t.entry(s.At).Failure, t.entry(s.At).DownSince = s.Labels.Get(history.ReasonLabel), history.Time(math.Round(s.Value*1000))
	}
}

func (t *exported) inOrder(samples *history.Table) []history.Entry {
	var entries []history.Entry
	for _, at := range slices.Sorted(maps.Keys(t.entries)) {
		e := *t.entries[at]
		if e.At != 0 && samples != nil {
			e.Page = samples.Page(at)
		}
		entries = append(entries, e)
	}
	if entries != nil {
		history.SortEvents(t.events)
		entries[0].Events = t.events
	}
	return entries
}
