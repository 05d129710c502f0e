package saved

import (
	"maps"
	"math"
	"slices"

	"tierstat/internal/history"
	"tierstat/scrape/internal/expo"
)

// timedSamples are those that carry their own time, by the instance that they name.
type timedSamples map[string]*history.Table

func (ts *timedSamples) add(r *reader, s expo.Sample) error {
	if *ts == nil {
		*ts = timedSamples{}
	}
	t := (*ts)[s.Instance]
	if t == nil {
		t = &history.Table{}
		(*ts)[s.Instance] = t
	}
	grown := t.Set(s.Series, s.At, s.Value)
	if t.Width() > expo.MaxSeries {
		return expo.ErrTooManySeries
	}
	return r.hold(grown)
}

// dumps joins samples that were stamped moments apart, as some collectors do, into one page.
func (ts timedSamples) dumps(f file) []*dump {
	const moment = 1000
	var dumps []*dump
	for _, instance := range slices.Sorted(maps.Keys(ts)) {
		var open *dump
		var began history.Time
		scrapes := ts[instance].Scrapes()
		if instance != "" {
			scrapes = withoutRelabelling(scrapes)
		}
		for _, s := range scrapes {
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
