package saved

import (
	"cmp"
	"fmt"
	"math"
	"path"
	"slices"
	"strconv"

	"tierstat/internal/engine"
	"tierstat/internal/history"
	"tierstat/internal/text"
)

func good(dumps []*dump) []*dump {
	return slices.DeleteFunc(slices.Clone(dumps), func(d *dump) bool { return d.failure != "" })
}

func oneFile(dumps []*dump) bool {
	return !slices.ContainsFunc(dumps, func(d *dump) bool { return d.path != dumps[0].path })
}

// breaks counts the restarts that it takes to explain dumps in that order.
func breaks(dumps []*dump) (n int) {
	dumps = good(dumps)
	for i := 1; i < len(dumps); i++ {
		if dumps[i].page.Restarted(dumps[i-1].page) {
			n++
		}
	}
	return n
}

// byTime sorts a copy. Files of one time, as when a script takes its stamp once, go by their counters.
func byTime(dumps []*dump) []*dump {
	sorted := slices.Clone(dumps)
	slices.SortStableFunc(sorted, func(a, b *dump) int {
		if a.at != b.at || a.path == b.path {
			return cmp.Compare(a.at, b.at)
		}
		return cmp.Or(cmp.Compare(a.started(), b.started()), cmp.Compare(a.counted(), b.counted()))
	})
	return sorted
}

// inOrder returns a target's dumps as they were taken. Either all of them have a time afterwards, or none.
func (r *reader) inOrder(dumps []*dump, name string) []*dump {
	oneTime := len(good(dumps)) > 1 && !slices.ContainsFunc(dumps, func(d *dump) bool { return d.at != dumps[0].at })
	if oneTime || slices.ContainsFunc(dumps, func(d *dump) bool { return d.at == 0 }) {
		dumps = good(dumps)
		for _, d := range dumps {
			d.at = 0
		}
		if !oneFile(dumps) {
			r.orderWithoutTimes(dumps, name)
		}
		return dumps
	}
	sorted := byTime(dumps)
	if oneFile(dumps) && !slices.Equal(sorted, dumps) && breaks(dumps) < breaks(sorted) {
		r.Note("the clock goes back in " + dumps[0].path + ", so the file's own order is kept: totals are exact, but steps near that moment are not")
		return dumps
	}
	return sorted
}

// recordOf turns dumps that are in order into scrapes.
func (r *reader) recordOf(dumps []*dump, name string) *record {
	rec := &record{Target: history.Target{Name: name, Origin: history.Dumps}}
	r.dropIncomplete(dumps)
	for i, d := range dumps {
		s := history.Scrape{At: cmp.Or(d.at, placeholder(i)), Page: d.page, Failure: d.failure}
		if i > 0 {
			s.At = max(s.At, rec.scrapes[i-1].At+1)
		}
		rec.scrapes = append(rec.scrapes, s)
	}
	if first := dumps[0]; len(good(dumps)) == 1 {
		rec.Origin = history.Lifetime
		rec.scrapes = fromZero(slices.DeleteFunc(rec.scrapes, func(s history.Scrape) bool { return s.Failure != "" }))
	} else if oneFile(dumps) && first.pod == "" && breaks(dumps) > 0 {
		r.Note("the counters in " + first.path + " start again, which is read as a restart; if it holds several servers, put a line \"# Pod: NAME\" before each page")
	}
	return rec
}

func (r *reader) orderWithoutTimes(dumps []*dump, name string) {
	how, shared := "the numbers in their names", sharedCounts(dumps)
	if numbers, ok := runningNumbers(dumps); ok {
		slices.SortStableFunc(dumps, func(a, b *dump) int { return slices.Compare(numbers[a.path], numbers[b.path]) })
	} else {
		how = "their counters, smallest first"
		slices.SortStableFunc(dumps, func(a, b *dump) int {
			return cmp.Or(cmp.Compare(a.started(), b.started()), cmp.Compare(shared[a], shared[b]), cmp.Compare(a.counted(), b.counted()))
		})
	}
	var files []string
	for _, d := range dumps {
		files = append(files, path.Base(d.path))
	}
	r.Note(fmt.Sprintf("the dumps of %s have no distinct times, so they are ordered by %s: %s", name, how, text.List(slices.Compact(files))))

	first, last := dumps[0], dumps[len(dumps)-1]
	_, firstIsEarly, firstSays := withoutMoment(stem(first.path))
	_, lastIsEarly, _ := withoutMoment(stem(last.path))
	switch {
	case first.started() != last.started() || !slices.IsSortedFunc(dumps, func(a, b *dump) int { return cmp.Compare(shared[a], shared[b]) }):
		r.Note("they come from more than one process, which is read as a restart; if they are different servers, name each with NAME=FILE")
	case firstSays && !firstIsEarly && lastIsEarly && first.counted() != last.counted():
		r.Note("their names suggest the opposite order; if the server restarted between them, give " + first.path + " alone")
	}
}

// runningNumbers returns the numbers in each file's path, if every path has as many and no two have the same.
func runningNumbers(dumps []*dump) (numbers map[string][]uint64, ok bool) {
	numbers, paths := map[string][]uint64{}, map[string]string{}
	for _, d := range dumps {
		var own []uint64
		for _, run := range digits.FindAllString(stem(d.path), -1) {
			n, _ := strconv.ParseUint(run, 10, 64) // 19 digits always fit
			own = append(own, n)
		}
		numbers[d.path] = own
		if other, taken := paths[fmt.Sprint(own)]; len(own) != len(numbers[dumps[0].path]) || taken && other != d.path {
			return nil, false
		}
		paths[fmt.Sprint(own)] = d.path
	}
	return numbers, true
}

// sharedCounts adds up, for each dump, the counters that all of them have. One that was cut short is then no smaller for it.
func sharedCounts(dumps []*dump) map[*dump]float64 {
	wholeCounters := func(d *dump, visit func(key uint64, value float64)) {
		for i, s := range d.page.Series() {
			if s.Metric.Kind == engine.Counter && !math.IsNaN(d.page.Values[i]) && (!d.cut || i < len(d.page.Values)-1) {
				visit(s.Key, d.page.Values[i])
			}
		}
	}
	holders, pages := map[uint64]int{}, 0
	for _, d := range dumps {
		if wholeCounters(d, func(key uint64, _ float64) { holders[key]++ }); d.failure == "" {
			pages++
		}
	}
	counts := map[*dump]float64{}
	for _, d := range dumps {
		wholeCounters(d, func(key uint64, value float64) {
			if holders[key] == pages {
				counts[d] += value
			}
		})
	}
	return counts
}

func (d *dump) sum(of func(*engine.Metric) bool) (total float64) {
	for i, s := range d.page.Series() {
		if of(s.Metric) && !math.IsNaN(d.page.Values[i]) {
			total += d.page.Values[i]
		}
	}
	return total
}

func (d *dump) started() float64 {
	return d.sum(func(m *engine.Metric) bool { return m == engine.StartTime })
}

func (d *dump) counted() float64 {
	return d.sum(func(m *engine.Metric) bool { return m.Kind == engine.Counter && m.Essential })
}

// dropIncomplete turns a dump that was cut short into a failed scrape, so that it is not taken for a restart.
func (r *reader) dropIncomplete(dumps []*dump) {
	good := good(dumps)
	for i, previous := 1, 0; i < len(good); i++ {
		d, before := good[i], good[previous].page
		page := d.page
		if n := len(page.Values); d.cut && n > 0 && endsLower(before, page) {
			page.Values = slices.Clone(page.Values)
			page.Values[n-1] = math.NaN()
		}
		comesBack := i+1 < len(good) && !good[i+1].page.Lacks(before)
		if page.Lacks(before) && (comesBack || i+1 == len(good) && (d.appended || d.cut || !lazy(page))) {
			d.page, d.failure = history.Page{}, "the dump is cut short"
			r.Note("a dump in " + d.path + " lacks counters that the one before it has, and counts as a failed scrape")
			continue
		}
		previous = i
	}
}

// endsLower reports whether the last value of a page is below that series' earlier one, as a number cut short is.
func endsLower(before, page history.Page) bool {
	last := len(page.Values) - 1
	i := slices.IndexFunc(before.Series(), func(s *engine.Series) bool { return s.Key == page.Series()[last].Key })
	return i >= 0 && page.Values[last] < before.Values[i]
}

func lazy(page history.Page) bool {
	return slices.ContainsFunc(page.Series(), func(s *engine.Series) bool { return s.Metric.Engine.Lazy })
}
