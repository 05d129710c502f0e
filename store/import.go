package store

import (
	"context"
	"encoding/binary"
	"fmt"
	"math"
	"slices"

	"github.com/cespare/xxhash/v2"

	"tierstat/internal/engine"
	"tierstat/internal/history"
)

// Import copies a source into blocks of their own, so what the store holds is never rewritten.
// It returns the names under which targets were added. One that was imported before is passed over.
func (s *Store) Import(ctx context.Context, source history.Source) (added []string, err error) {
	catalog, err := source.Catalog(ctx)
	if err != nil {
		return nil, err
	}
	events, err := source.Events(ctx, history.Span{To: history.Forever})
	if err != nil {
		return nil, err
	}
	// Targets without times get a block apart, which would otherwise span decades.
	batches := map[bool]*generation{}
	var targets []history.Target
	var digests []string
	for _, target := range catalog.Targets {
		entries, err := history.Entries(ctx, source, target.Name, events)
		if err != nil {
			return nil, err
		}
		digest := digestOf(target.Name, entries)
		if len(entries) == 0 || slices.Contains(s.manifest.Load().Imports, digest) && !s.expired(entries[len(entries)-1].Tried) {
			continue
		}
		// Without times, only its first counts can show that a file has merely grown.
		opening := "opening " + digestOf(target.Name, entries[max(0, slices.IndexFunc(entries, hasCounted)):][:1])
		if !entries[0].Tried.Real() && slices.Contains(s.manifest.Load().Imports, opening) {
			return nil, fmt.Errorf("the store already holds a %s that begins as this one does, and the same traffic must not count twice: import into another --store", target.Name)
		}
		if target, entries, err = s.fitIn(ctx, target, entries); err != nil {
			return nil, err
		}
		timed := entries[0].Tried.Real()
		if batches[timed] == nil {
			head, err := newHead(nil, s.dir)
			if err != nil {
				return nil, explainWrite(s.dir, err)
			}
			batches[timed] = &generation{part: &part{head: head}, refs: map[string]*targetRefs{}}
		}
		for _, e := range entries {
			if err := batches[timed].commit(target.Name, e); err != nil {
				return nil, fmt.Errorf("importing %s: %w", target.Name, err)
			}
		}
		targets, digests, added = append(targets, target), append(digests, digest, opening), append(added, target.Name)
	}
	for _, batch := range batches {
		blocks, err := s.writeBlock(batch.part, 3*batch.samples.Load())
		if err == nil {
			err = s.retire(nil, blocks)
		}
		if err != nil {
			return nil, explainWrite(s.dir, err)
		}
	}
	return added, s.edit(func(m manifest) manifest {
		m = m.withTargets(targets)
		m.Imports = slices.Concat(m.Imports, digests)
		for _, mark := range catalog.Marks {
			if !slices.Contains(m.Marks, mark) {
				m.Marks = history.WithMark(m.Marks, mark)
			}
		}
		return m
	})
}

// expired reports whether retention has deleted what the store held at a time.
func (s *Store) expired(at history.Time) bool {
	return at.Real() && !slices.ContainsFunc(s.spans(), func(held history.Span) bool { return held.From <= at && at <= held.To })
}

func hasCounted(e history.Entry) bool {
	for i, series := range e.Series() {
		if series.Metric.Kind.Cumulative() && e.Values[i] > 0 {
			return true
		}
	}
	return false
}

func sameModel(a, b history.Page) bool {
	return slices.ContainsFunc(a.Series(), func(s *engine.Series) bool {
		return s.Metric.Kind.Cumulative() && slices.ContainsFunc(b.Series(), func(o *engine.Series) bool { return o.Key == s.Key })
	})
}

func digestOf(name string, entries []history.Entry) string {
	digest, buffer := xxhash.New(), []byte(name)
	for _, e := range entries {
		// Adding up makes the digest independent of the order of a page's series.
		sum := uint64(e.Tried)
		for i, series := range e.Series() {
			if !math.IsNaN(e.Values[i]) {
				sum += series.Key * (math.Float64bits(e.Values[i]) | 1)
			}
		}
		_, _ = digest.Write(binary.BigEndian.AppendUint64(buffer, sum))
	}
	return fmt.Sprintf("%016x", digest.Sum64())
}

// fitIn settles what becomes of a target whose name the store already has, and of its entries.
func (s *Store) fitIn(ctx context.Context, target history.Target, entries []history.Entry) (history.Target, []history.Entry, error) {
	m, name := s.manifest.Load(), target.Name
	first, last := entries[0].Tried, entries[len(entries)-1].Tried
	for n := 2; ; n++ {
		i, taken := history.FindTarget(m.Targets, target.Name)
		if !taken {
			break
		}
		held, err := s.Read(ctx, []history.Request{{Target: target.Name, Times: []history.Time{first - 1, last, history.Forever}}})
		if err != nil {
			return target, nil, err
		}
		known, before, during, latest := m.Targets[i], held[0][0], held[0][1], held[0][2]
		if first.Real() && (during.Tried >= first || before.Tried.Real() && latest.Tried > last && known.Interval == 0) {
			return target, nil, fmt.Errorf("the store already holds %s at the time of these files, and the same traffic must not count twice: "+
				"import into another --store, or name the files with NAME=PATH", target.Name)
		}
		pages := entries
		if target.Origin == history.Lifetime {
			pages = entries[len(entries)-1:] // without the zeros that it counts from
		}
		if first.Real() && before.Tried.Real() && dumped(known) && dumped(target) && sameModel(before.Page, pages[0].Page) {
			target.Origin, entries = history.Dumps, carryOn(known, before, pages)
			break
		}
		target.Name = fmt.Sprintf("%s-%d", name, n)
	}
	for _, e := range entries {
		for i := range e.Events {
			e.Events[i].Target = target.Name
		}
	}
	return target, entries, nil
}

func dumped(t history.Target) bool { return t.Origin == history.Dumps || t.Origin == history.Lifetime }

// carryOn rewrites later dumps of a server to follow the last that the store holds.
func carryOn(known history.Target, last history.Point, entries []history.Entry) []history.Entry {
	tracker := history.NewTracker(known, last)
	for i, e := range entries {
		entries[i], tracker = tracker.Next(history.Scrape{At: e.Tried, Page: e.Page, Failure: e.Failure})
	}
	if known.Origin == history.Lifetime { // its one dump is now the first of several, and no longer counts from zero
		entries[0].Events = slices.Insert(entries[0].Events, 0, history.Event{At: last.At, Kind: history.Baseline})
	}
	return entries
}
