package saved

import (
	"cmp"
	"fmt"
	"math"
	"path"
	"slices"
)

// witness is a target's dumps, as evidence of which traffic they saw.
type witness struct {
	*record
	dumps []*dump
	// from and to are its first and last counts. One dump counts from zero.
	from, to float64
	pages    map[uint64]*dump
}

func newWitness(rec *record, dumps []*dump) *witness {
	w := &witness{record: rec, dumps: good(dumps), pages: map[uint64]*dump{}}
	if w.to = w.dumps[len(w.dumps)-1].counted(); len(w.dumps) > 1 {
		w.from = w.dumps[0].counted()
	}
	for _, d := range w.dumps {
		if d.counted() > 0 {
			w.pages[d.fingerprint()] = d
		}
	}
	return w
}

// fingerprint is the same for pages with the same counters, in any order.
func (d *dump) fingerprint() (sum uint64) {
	for i, s := range d.page.Series() {
		if value := d.page.Values[i]; s.Metric.Kind.Cumulative() && value > 0 {
			bits := math.Float64bits(value)
			sum += s.Key * (bits ^ bits>>32)
		}
	}
	return sum
}

// unique reports whether a page has a sum of seconds, which two servers never share even under the same load.
func (d *dump) unique() bool {
	for i, s := range d.page.Series() {
		if value := d.page.Values[i]; s.Metric.Kind.Cumulative() && value > math.Floor(value) {
			return true
		}
	}
	return false
}

// repeats reports whether w saw some of the traffic that better did.
func (w *witness) repeats(better *witness) bool {
	a, b := w.dumps[0], better.dumps[0]
	switch {
	case a.name != b.name, a.pod != b.pod && a.pod != "" && b.pod != "": // they are said to be different servers
		return false
	case len(w.dumps) == len(better.dumps) && a.appended == b.appended && stem(path.Base(a.path)) != stem(path.Base(b.path)): // as replicas' dumps look
		return false
	case w.to == better.from && w.from != w.to || w.from == better.to && better.from != better.to: // one carries on from the other
		return false
	}
	for key, d := range w.pages {
		if better.pages[key] != nil && d.unique() {
			return true
		}
	}
	seen := func(d *dump) bool { return better.pages[d.fingerprint()] != nil }
	return seen(w.dumps[len(w.dumps)-1]) && (seen(a) || a.counted() == 0)
}

// withoutRepeats keeps one of several sets of dumps that share pages, such as a loop and a pair taken around it.
func (r *reader) withoutRepeats(all []*witness) (records []*record) {
	series := func(w *witness) int { return min(len(w.dumps), 2) }
	slices.SortStableFunc(all, func(a, b *witness) int {
		return cmp.Or(cmp.Compare(series(b), series(a)), cmp.Compare(b.to-b.from, a.to-a.from), cmp.Compare(len(b.dumps), len(a.dumps)))
	})
	holders := map[uint64][]*witness{}
	for _, w := range all {
		var rivals []*witness
		for key := range w.pages {
			rivals = append(rivals, holders[key]...)
		}
		slices.SortFunc(rivals, func(a, b *witness) int { return cmp.Compare(a.dumps[0].path, b.dumps[0].path) })
		rivals = slices.Compact(rivals)
		if i := slices.IndexFunc(rivals, w.repeats); i >= 0 {
			r.Note(fmt.Sprintf("using %s, and skipping %s, which has the same counters and so the same traffic", rivals[i].files(), w.files()))
			continue
		}
		for key := range w.pages {
			holders[key] = append(holders[key], w)
		}
		records = append(records, w.record)
	}
	return records
}

func (w *witness) files() string {
	first, last := w.dumps[0].path, w.dumps[len(w.dumps)-1].path
	if first == last {
		return first
	}
	return first + " to " + path.Base(last)
}
