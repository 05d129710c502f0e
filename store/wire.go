package store

import (
	"errors"

	"github.com/prometheus/prometheus/model/labels"

	"tierstat/internal/engine"
	"tierstat/internal/history"
)

// wireResult is one request's points as they cross the socket, with each layout sent once.
type wireResult = struct {
	Layouts [][][]labels.Label
	Points  []wirePoint
}

type wirePoint struct {
	At, Tried, DownSince  history.Time
	Good, Failed, Skipped float64
	Failure               string
	Layout                int // counted from 1
	Values                []float64
}

func toWire(results [][]history.Point) []wireResult {
	wire := make([]wireResult, len(results))
	for i, points := range results {
		numbers := map[*history.Layout]int{nil: 0}
		for _, p := range points {
			if _, sent := numbers[p.Layout]; !sent {
				layout := make([][]labels.Label, len(p.Layout.Series))
				for j, s := range p.Layout.Series {
					s.Labels.Range(func(l labels.Label) { layout[j] = append(layout[j], l) })
				}
				wire[i].Layouts = append(wire[i].Layouts, layout)
				numbers[p.Layout] = len(wire[i].Layouts)
			}
			wire[i].Points = append(wire[i].Points, wirePoint{p.At, p.Tried, p.DownSince, p.Good, p.Failed, p.Skipped, p.Failure, numbers[p.Layout], p.Values})
		}
	}
	return wire
}

func fromWire(wire []wireResult, identities *engine.Identities) ([][]history.Point, error) {
	results := make([][]history.Point, len(wire))
	for i, result := range wire {
		layouts := []*history.Layout{nil}
		for _, series := range result.Layouts {
			layout := &history.Layout{}
			for _, ls := range series {
				s := identities.Of(labels.New(ls...))
				if s == nil {
					return nil, errors.New("the recorder that owns the store is a newer tierstat: read it with that release")
				}
				layout.Series = append(layout.Series, s)
			}
			layouts = append(layouts, layout)
		}
		for _, p := range result.Points {
			page := history.Page{Layout: layouts[p.Layout], Values: p.Values}
			results[i] = append(results[i], history.Point{
				At: p.At, Good: p.Good, Page: page, Tried: p.Tried, Failed: p.Failed, Skipped: p.Skipped, Failure: p.Failure, DownSince: p.DownSince,
			})
		}
	}
	return results, nil
}
