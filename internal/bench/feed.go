package main

import (
	"bytes"
	"fmt"
	"path/filepath"
	"slices"
	"sync/atomic"
	"time"

	"tierstat/internal/history"
	"tierstat/scrape"
	"tierstat/store"
)

const (
	// start is not on a block's edge, as a real recording's would not be.
	start history.Time = 1_772_445_600_000 + 17*60_000
	// tapeLength is how many simulated seconds are played in a loop.
	tapeLength = 3607
)

// tape is a simulated replica's pages, one a second.
func tape() []history.Page {
	fleet, pages := simulated(2, false), make([]history.Page, tapeLength+1)
	var parser scrape.Parser
	for i := range pages {
		fleet.Advance(time.Second)
		pages[i] = must(parser.Parse(bytes.NewReader(fleet.Replicas[0].Page())))
	}
	return pages
}

// play continues a page by a second of the tape.
func play(tape []history.Page, second int, page history.Page) history.Page {
	before, now := tape[second%tapeLength], tape[second%tapeLength+1]
	page.Values = slices.Clone(page.Values)
	for i, s := range page.Series() {
		if s.Metric.Kind.Cumulative() {
			page.Values[i] += now.Values[i] - before.Values[i]
		} else {
			page.Values[i] = now.Values[i]
		}
	}
	return page
}

// feed records a scrape a second of each target, as fast as the store seals them. Each is called after every scrape.
func (b *bench) feed(name string, targets int, length time.Duration, each func(elapsed time.Duration, pages []history.Page)) (dir string) {
	dir = filepath.Join(b.dir, name)
	var now atomic.Int64
	now.Store(int64(start))
	kept := must(store.Open(b.ctx, dir, store.Options{Now: func() time.Time { return time.UnixMilli(now.Load()) }}))
	played, pages, specs := tape(), make([]history.Page, targets), make([]history.Target, targets)
	for i := range specs {
		specs[i], pages[i] = history.Target{Name: fmt.Sprintf("gpu-%03d:8000", i), Origin: history.Scraped, Interval: time.Second}, played[0]
	}
	writers := must((&history.Recording{Keeper: kept}).Open(b.ctx, specs...))
	for second := range int(length.Seconds()) + 1 {
		elapsed := time.Duration(second) * time.Second
		now.Store(int64(start.Add(elapsed)))
		for i, w := range writers {
			pages[i] = play(played, second+31*i, pages[i])
			check(w.Write(history.Scrape{At: start.Add(elapsed), Page: pages[i]}))
		}
		each(elapsed, pages)
		for second%300 == 0 && len(must(filepath.Glob(filepath.Join(dir, "live-*")))) > 1 {
			time.Sleep(time.Millisecond)
		}
	}
	check(kept.Close())
	return dir
}
