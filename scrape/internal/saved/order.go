package saved

import (
	"cmp"
	"fmt"
	"math"
	"path"
	"regexp"
	"slices"
	"strconv"

	"tierstat/internal/engine"
	"tierstat/internal/history"
	"tierstat/internal/text"
)

func (r *reader) orderWithoutTimes(dumps []*dump, name string) {
	if !slices.ContainsFunc(dumps, func(d *dump) bool { return d.path != dumps[0].path }) {
		return // one file keeps its own order
	}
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
	r.Note(fmt.Sprintf("the dumps of %s have no times, so they are ordered by %s: %s", name, how, text.List(slices.Compact(files))))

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

var digits = regexp.MustCompile(`\d{1,19}`)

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
	good := slices.DeleteFunc(slices.Clone(dumps), func(d *dump) bool { return d.failure != "" })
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
