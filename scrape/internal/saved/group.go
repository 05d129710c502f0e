package saved

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"tierstat/internal/history"
	"tierstat/internal/text"
)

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
type identity struct {
	user, key, name string
	// bare is set for files that have nothing before the time in their names.
	bare bool
}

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
		rest, _, _ := withoutMoment(dir + tidy(before))
		id.key, id.name = rest, nameOf(rest)
		d.suffix, _, _ = withoutMoment(stem(after))
		d.suffix, id.bare = tidy(d.suffix), tidy(before) == ""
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
	r.noteStrays()
	var targets []*witness
	for _, id := range order {
		parts := part(id, groups[id])
		for _, dumps := range parts {
			if len(good(dumps)) == 0 {
				for _, d := range dumps {
					r.passOver(d.file, d.failure, d.pod != "")
				}
				continue
			}
			name := cmp.Or(strings.Trim(id.user+"/"+id.name, "/"), commonName(dumps))
			if suffix := dumps[0].suffix; len(parts) > 1 || id.bare && !slices.ContainsFunc(dumps, func(d *dump) bool { return d.suffix != suffix }) {
				name = cmp.Or(suffix, name)
			}
			dumps = r.inOrder(dumps, name)
			rec := r.recordOf(dumps, name)
			rec.fallback = tidy(dumps[0].series())
			targets = append(targets, newWitness(rec, dumps))
		}
	}
	all := &found{kind: dumpKind, records: r.withoutRepeats(targets)}
	var names []string
	for _, rec := range all.records {
		if names = append(names, rec.Name); rec.Origin == history.Lifetime {
			r.Note(rec.Name + " has one dump, so its figures are totals since the server started")
		}
	}
	if all.records == nil {
		return nil
	}
	if r.pages.junkLines > 0 {
		r.Note(fmt.Sprintf("skipped %s without a metric, in %s", text.Plural(r.pages.junkLines, "line"), text.List(r.pages.junkFiles)))
	}
	all.path = "of " + text.List(names)
	return all
}

// part separates servers whose dumps look alike.
func part(id identity, dumps []*dump) [][]*dump {
	byModel := strings.HasPrefix(id.key, "\x00")
	series := map[string][]*dump{}
	for _, d := range dumps {
		name := d.suffix
		if byModel {
			name = d.series()
		}
		series[name] = append(series[name], d)
	}
	var parts [][]*dump
	for _, name := range slices.Sorted(maps.Keys(series)) {
		parts = append(parts, series[name])
	}
	switch {
	case byModel: // a-before, a-after, b-before, b-after
		if !slices.ContainsFunc(parts, func(p []*dump) bool { return len(p) < 2 }) {
			return parts
		}
	case concurrent(parts): // TIME-a, TIME-b
		return parts
	case id.bare && 2*breaks(byTime(dumps)) >= len(parts): // only the counters can tell TIME-a from TIME-cold
		return parts
	}
	return [][]*dump{dumps}
}

// concurrent reports whether any two of the series cover the same time.
func concurrent(parts [][]*dump) bool {
	spans := make([]history.Span, len(parts))
	for i, dumps := range parts {
		for _, d := range dumps {
			spans[i] = spans[i].Join(history.Span{From: d.at, To: d.at})
		}
	}
	slices.SortFunc(spans, func(a, b history.Span) int { return cmp.Compare(a.From, b.From) })
	for i := 1; i < len(spans); i++ {
		if spans[i].From <= spans[i-1].To {
			return true
		}
	}
	return false
}

// noteStrays names the files without metrics that, by their names, were meant to be among the dumps.
func (r *reader) noteStrays() {
	meant := map[string]bool{}
	key := func(f file) string { return f.series() + strings.TrimPrefix(f.path, stem(f.path)) }
	for _, d := range r.dumps {
		if r.strays != nil && !d.appended {
			meant[key(d.file)] = true
		}
	}
	for _, d := range r.strays {
		r.passOver(d.file, d.failure, meant[key(d.file)])
	}
}
