package history

import (
	"context"
	"slices"
)

// Entries reads back every scrape of a target as it was kept. The events are those of the whole source.
func Entries(ctx context.Context, source Source, target string, events []Event) ([]Entry, error) {
	times, err := source.Attempts(ctx, target, Span{To: Forever})
	if err != nil || len(times) == 0 {
		return nil, err
	}
	points, err := source.Read(ctx, []Request{{Target: target, Times: times}})
	if err != nil {
		return nil, err
	}
	entries := make([]Entry, len(times))
	for i, p := range points[0] {
		if entries[i].Point = p; p.Failure != "" {
			entries[i].Page = Page{}
		}
	}
	for _, e := range events {
		if e.Target == target {
			i, _ := slices.BinarySearch(times, e.At+1)
			entries[max(0, i-1)].Events = append(entries[max(0, i-1)].Events, e)
		}
	}
	return entries, nil
}
