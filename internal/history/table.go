package history

import (
	"maps"
	"math"
	"slices"

	"tierstat/internal/engine"
)

// Table gathers one target's samples, in any order, into a page for each time. Its zero value is empty.
type Table struct {
	layout  Layout
	columns map[uint64]int
	rows    map[Time][]float64
}

// Set sets one sample, and returns the number of cells by which the table grew.
func (t *Table) Set(s *engine.Series, at Time, value float64) (grown int) {
	if t.columns == nil {
		t.columns, t.rows = map[uint64]int{}, map[Time][]float64{}
	}
	column, known := t.columns[s.Key]
	if !known {
		column = t.Width()
		t.columns[s.Key], t.layout.Series = column, append(t.layout.Series, s)
	}
	row := t.rows[at]
	if grown = max(0, column+1-len(row)); grown > 0 {
		row = padded(row, column+1)
		t.rows[at] = row
	}
	row[column] = value
	return grown
}

// Width is the number of series.
func (t *Table) Width() int { return len(t.layout.Series) }

func padded(row []float64, width int) []float64 {
	for len(row) < width {
		row = append(row, math.NaN())
	}
	return row
}

// Page is the samples of one time. Call it once all are set.
func (t *Table) Page(at Time) Page { return Page{&t.layout, padded(t.rows[at], t.Width())} }

// Scrapes is the pages in time order.
func (t *Table) Scrapes() []Scrape {
	var scrapes []Scrape
	for _, at := range slices.Sorted(maps.Keys(t.rows)) {
		scrapes = append(scrapes, Scrape{At: at, Page: t.Page(at)})
	}
	return scrapes
}
