package board

import (
	"context"
	"slices"
	"sync"

	lru "github.com/hashicorp/golang-lru/v2"

	"tierstat/internal/history"
)

const (
	cachedPoints = 20_000
	// fewTimes tells the ends of a range, which the next refresh asks for again, from the steps of a chart.
	fewTimes = 8
)

// cache spares a source the reads that it has answered. Nothing before a catalog's end ever changes.
type cache struct {
	history.Source
	points *lru.Cache[pointKey, cachedPoint]

	mu     sync.Mutex
	events []history.Event // in time order
	// known is the span whose events have been read.
	known history.Span
}

type pointKey struct {
	target string
	at     history.Time
}

type cachedPoint struct {
	history.Point
	notBefore history.Time
}

func newCache(source history.Source) *cache {
	points, _ := lru.New[pointKey, cachedPoint](cachedPoints) // it fails only for a size below 1
	return &cache{Source: source, points: points}
}

// refresh reads the catalog, and the events that are new.
func (c *cache) refresh(ctx context.Context) (history.Catalog, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	catalog, err := c.Catalog(ctx)
	if err != nil {
		return catalog, err
	}
	if catalog.Span.From < c.known.From || catalog.Span.To < c.known.To { // an import, or a clock gone back
		c.events, c.known = nil, history.Span{}
		c.points.Purge()
	}
	if catalog.Span.To > c.known.To {
		fresh, err := c.Source.Events(ctx, history.Span{From: c.known.To, To: catalog.Span.To})
		if err != nil {
			return catalog, err
		}
		history.SortEvents(fresh)
		c.events, c.known = append(c.events, fresh...), catalog.Span
	}
	return catalog, nil
}

func (c *cache) Events(_ context.Context, span history.Span) ([]history.Event, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return history.EventsIn(c.events, span), nil
}

func (c *cache) Read(ctx context.Context, requests []history.Request) ([][]history.Point, error) {
	if slices.ContainsFunc(requests, func(r history.Request) bool { return len(r.Times) > fewTimes }) {
		return c.Source.Read(ctx, requests)
	}
	c.mu.Lock()
	final := c.known.To
	c.mu.Unlock()
	results := make([][]history.Point, len(requests))
	var misses []history.Request
	var places [][]*history.Point
	for i, r := range requests {
		results[i] = make([]history.Point, len(r.Times))
		// Every series is read, so that one point serves all queries.
		miss, missed := history.Request{Target: r.Target, NotBefore: r.NotBefore}, []*history.Point(nil)
		for j, at := range r.Times {
			if p, ok := c.points.Get(pointKey{r.Target, at}); ok && (p.At != 0 || p.notBefore <= r.NotBefore) {
				results[i][j] = p.Since(r.NotBefore)
			} else {
				miss.Times, missed = append(miss.Times, at), append(missed, &results[i][j])
			}
		}
		if missed != nil {
			misses, places = append(misses, miss), append(places, missed)
		}
	}
	if misses == nil {
		return results, nil
	}
	read, err := c.Source.Read(ctx, misses)
	if err != nil {
		return nil, err
	}
	for i, miss := range misses {
		for j, at := range miss.Times {
			if *places[i][j] = read[i][j]; at <= final {
				c.points.Add(pointKey{miss.Target, at}, cachedPoint{read[i][j], miss.NotBefore})
			}
		}
	}
	return results, nil
}
