package saved

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"tierstat/internal/history"
	"tierstat/internal/text"
)

var (
	// moments are words that name a point in a run, not a server.
	moments    = regexp.MustCompile(`(?i)(^|[^a-z])(?:(before|pre|start|begin|initial|baseline)|after|post|end|final|finish)($|[^a-z])`)
	lastNumber = regexp.MustCompile(`(\d+)\D*$`)
	extensions = regexp.MustCompile(`(\.[a-zA-Z][a-zA-Z0-9]{0,6})+$`)
)

func stem(name string) string { return extensions.ReplaceAllString(name, "") }

func tidy(name string) string { return strings.Trim(name, "-_.@ /") }

// withoutMoment removes the last word such as "before" from a path.
func withoutMoment(name string) (rest string, early, found bool) {
	all := moments.FindAllStringSubmatchIndex(name, -1)
	if all == nil {
		return name, false, false
	}
	m := all[len(all)-1]
	return name[:m[3]] + name[m[6]:], m[4] >= 0, true
}

// series is the part of a dump's path that stays the same from one dump of a server to the next.
func (d *dump) series() string {
	name := stem(d.path)
	if rest, _, found := withoutMoment(name); found {
		return rest
	}
	if m := lastNumber.FindStringSubmatchIndex(name); m != nil {
		return name[:m[2]] + name[m[3]:]
	}
	return name
}

// signature lists the engines and models on a page.
func signature(page history.Page) string {
	seen := map[string]bool{}
	for _, s := range page.Series() {
		if s.Scope.Model != "" || s.Scope.Engine == "llamacpp" {
			seen[s.Scope.Engine+" "+s.Scope.Model] = true
		}
	}
	return strings.Join(slices.Sorted(maps.Keys(seen)), ", ")
}

// identity says which target a dump belongs to, and what to call it.
type identity struct{ user, key, name string }

func (d *dump) identify(inTimedFolders map[string]int) identity {
	id := identity{user: d.name}
	dir, base := path.Split(d.path)
	at, before, after := nameTime(base)
	if !d.appended {
		d.at = cmp.Or(d.at, at)
	}
	switch {
	case d.pod != "":
		id.key, id.name = d.pod, d.pod
	case d.name != "":
	case at != 0:
		rest, _, _ := withoutMoment(dir + cmp.Or(tidy(before), tidy(stem(after))))
		id.key, id.name = rest, nameOf(rest)
		d.suffix, _, _ = withoutMoment(tidy(stem(after)))
	case inTimedFolders[base] > 1 && d.folderTime() != 0 && !d.appended:
		d.at = cmp.Or(d.at, d.folderTime())
		id.key, id.name = path.Join(dir, "..", base), nameOf(path.Join(dir, "..", base))
	case d.appended:
		id.key, id.name = d.path, nameOf(stem(d.path))
	default:
		id.key = "\x00" + signature(d.page)
	}
	return id
}

// folderTime is the time in the name of a dump's folder, unless the folder holds a whole run.
func (d *dump) folderTime() history.Time {
	if _, _, found := withoutMoment(stem(path.Base(d.path))); found {
		return 0
	}
	at, _, _ := nameTime(path.Base(path.Dir(d.path)))
	return at
}

// nameOf is the last telling part of a path.
func nameOf(p string) string {
	parts := strings.Split(p, "/")
	for _, part := range slices.Backward(parts) {
		if name := tidy(stem(part)); name != "" && !slices.Contains([]string{"metrics", "metric", "raw", "dump"}, strings.ToLower(name)) {
			return name
		}
	}
	return "metrics"
}

// groupDumps sorts the dumps into targets.
func (r *reader) groupDumps() *found {
	groups := map[identity][]*dump{}
	var order []identity
	inTimedFolders := map[string]int{}
	for _, d := range r.dumps {
		if !d.appended && d.folderTime() != 0 {
			inTimedFolders[path.Base(d.path)]++
		}
	}
	for _, d := range r.dumps {
		id := d.identify(inTimedFolders)
		if groups[id] == nil {
			order = append(order, id)
		}
		groups[id] = append(groups[id], d)
	}
	all := &found{kind: dumpKind}
	var paths []string
	for _, id := range order {
		dumps := groups[id]
		if !slices.ContainsFunc(dumps, func(d *dump) bool { return d.failure == "" }) {
			for _, d := range dumps {
				r.passOver(d.file, d.failure, d.pod != "")
			}
			continue
		}
		parts := part(id, dumps)
		for _, dumps := range parts {
			name := cmp.Or(strings.Trim(id.user+"/"+id.name, "/"), commonName(dumps))
			if len(parts) > 1 && dumps[0].suffix != "" {
				name = tidy(dumps[0].suffix)
			}
			rec := r.order(dumps, name)
			rec.fallback = strings.Trim(stem(dumps[0].series()), "-_/ ")
			all.records, paths = append(all.records, rec), append(paths, rec.Name)
		}
	}
	if all.records == nil {
		return nil
	}
	if r.pages.junkLines > 0 {
		r.Note(fmt.Sprintf("skipped %s without a metric, in %s", text.Plural(r.pages.junkLines, "line"), text.List(r.pages.junkFiles)))
	}
	all.path = "of " + text.List(paths)
	return all
}

func commonName(dumps []*dump) string {
	if len(dumps) == 1 {
		return nameOf(stem(dumps[0].path))
	}
	if series := dumps[0].series(); !slices.ContainsFunc(dumps, func(d *dump) bool { return d.series() != series }) {
		return nameOf(series)
	}
	return nameOf(path.Dir(dumps[0].path))
}

// part separates servers whose dumps look alike: those whose names form several series (a-before,
// a-after, b-before, b-after), and those named after their time, if they cover the same time.
func part(id identity, dumps []*dump) [][]*dump {
	byModel := strings.HasPrefix(id.key, "\x00")
	series, spans := map[string][]*dump{}, map[string]history.Span{}
	for _, d := range dumps {
		name := d.suffix
		if byModel {
			name = d.series()
		}
		series[name], spans[name] = append(series[name], d), spans[name].Join(history.Span{From: d.at, To: d.at})
	}
	var parts [][]*dump
	for _, name := range slices.Sorted(maps.Keys(series)) {
		parts = append(parts, series[name])
	}
	if byModel && !slices.ContainsFunc(parts, func(p []*dump) bool { return len(p) < 2 }) {
		return parts
	}
	ordered := slices.SortedFunc(maps.Values(spans), func(a, b history.Span) int { return cmp.Compare(a.From, b.From) })
	for i := 1; i < len(ordered) && !byModel; i++ {
		if ordered[i].From <= ordered[i-1].To {
			return parts
		}
	}
	return [][]*dump{dumps}
}

// order puts a target's dumps in order and turns them into scrapes.
func (r *reader) order(dumps []*dump, name string) *record {
	rec := &record{Target: history.Target{Name: name, Origin: history.Dumps}}
	timed := !slices.ContainsFunc(dumps, func(d *dump) bool { return d.at == 0 })
	if timed {
		slices.SortStableFunc(dumps, func(a, b *dump) int { return cmp.Compare(a.at, b.at) })
	} else {
		dumps = slices.DeleteFunc(dumps, func(d *dump) bool { return d.failure != "" })
		r.orderWithoutTimes(dumps, name)
	}
	r.dropIncomplete(dumps)
	good := 0
	for i, d := range dumps {
		s := history.Scrape{At: placeholder(i), Page: d.page, Failure: d.failure}
		if timed {
			s.At = d.at
		}
		if i > 0 {
			s.At = max(s.At, rec.scrapes[i-1].At+1)
		}
		if d.failure == "" {
			good++
		}
		rec.scrapes = append(rec.scrapes, s)
	}
	if good == 1 {
		rec.Origin = history.Lifetime
		rec.scrapes = fromZero(slices.DeleteFunc(rec.scrapes, func(s history.Scrape) bool { return s.Failure != "" }))
		r.Note(name + " has one dump, so its figures are totals since the server started")
	}
	return rec
}
