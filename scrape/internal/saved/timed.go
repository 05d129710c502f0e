package saved

import (
	"maps"
	"math"
	"slices"

	"tierstat/internal/engine"
	"tierstat/internal/history"
	"tierstat/scrape/internal/expo"
)

// table gathers one target's samples, in any order, into a page for each time.
type table struct {
	layout  history.Layout
	columns map[uint64]int
	rows    map[history.Time][]float64
}

func (t *table) set(s *engine.Series, at history.Time, value float64) {
	if t.columns == nil {
		t.columns, t.rows = map[uint64]int{}, map[history.Time][]float64{}
	}
	column, known := t.columns[s.Key]
	if !known {
		column = len(t.layout.Series)
		t.columns[s.Key], t.layout.Series = column, append(t.layout.Series, s)
	}
	row := padded(t.rows[at], column+1)
	row[column], t.rows[at] = value, row
}

func padded(row []float64, width int) []float64 {
	for len(row) < width {
		row = append(row, math.NaN())
	}
	return row
}

func (t *table) page(at history.Time) history.Page {
	return history.Page{Layout: &t.layout, Values: padded(t.rows[at], len(t.layout.Series))}
}

func (t *table) scrapes() []history.Scrape {
	var scrapes []history.Scrape
	for _, at := range slices.Sorted(maps.Keys(t.rows)) {
		scrapes = append(scrapes, history.Scrape{At: at, Page: t.page(at)})
	}
	return scrapes
}

// timedSamples are those that carry their own time, by the instance that they name.
type timedSamples map[string]*table

func (ts *timedSamples) add(r *reader, s expo.Sample) error {
	if *ts == nil {
		*ts = timedSamples{}
	}
	t := (*ts)[s.Instance]
	if t == nil {
		t = &table{}
		(*ts)[s.Instance] = t
	}
	cells := len(t.rows[s.At])
	t.set(s.Series, s.At, s.Value)
	if len(t.layout.Series) > expo.MaxSeries {
		return expo.ErrTooManySeries
	}
	if cells == 0 {
		return r.hold(len(t.layout.Series))
	}
	r.values += len(t.rows[s.At]) - cells
	return nil
}

// dumps joins samples that were stamped moments apart, as some collectors do, into one page.
func (ts timedSamples) dumps(f file) []*dump {
	const moment = 1000
	var dumps []*dump
	for _, instance := range slices.Sorted(maps.Keys(ts)) {
		var open *dump
		var began history.Time
		for _, s := range ts[instance].scrapes() {
			if open == nil || s.At-began > moment || !fillIn(open.page.Values, s.Values) {
				open, began = &dump{file: f, stamp: stamp{pod: instance}, page: s.Page}, s.At
				dumps = append(dumps, open)
			}
			open.at = s.At
		}
	}
	return dumps
}

// fillIn copies values into the holes of a row, if they all fit.
func fillIn(row, values []float64) bool {
	for i, v := range values {
		if !math.IsNaN(v) && !math.IsNaN(row[i]) {
			return false
		}
	}
	for i, v := range values {
		if !math.IsNaN(v) {
			row[i] = v
		}
	}
	return true
}
