package query

import (
	"iter"
	"slices"

	"tierstat/internal/engine"
	"tierstat/internal/figure"
)

// class ranks streams that count the same prompts. A group holds only its lowest class.
type class int

const (
	serving class = iota
	decoding
	overlapping       // plus the engine's place in engine.All
	unknown     class = 1 << 10
)

func classOf(g figure.Group) class {
	for i, e := range engine.All {
		if e.Overlaps && e.Name == g.Engine {
			return overlapping + class(i)
		}
	}
	switch {
	case g.Role == engine.Decode:
		return decoding
	case g.Engine == "" && g.Role == "":
		return unknown
	}
	return serving
}

// grouper adds cells up into rows.
type grouper struct {
	query Query
	// counted is each group's class. It is fixed for the whole range, so that
	// a step in which the prefill nodes are down does not count decode instead.
	counted map[figure.Group]class
	index   map[figure.Group]int
	out     []figure.Row
	partial []figure.Row
}

func newGrouper(q Query, targets []*target) *grouper {
	g := &grouper{query: q, counted: map[figure.Group]class{}, index: map[figure.Group]int{}}
	join := func(member figure.Group) {
		if known, ok := g.counted[g.key(member)]; q.Only.Matches(member) && (!ok || classOf(member) < known) {
			g.counted[g.key(member)] = classOf(member)
		}
	}
	for _, t := range targets {
		if len(t.epochs) == 0 {
			join(figure.Group{Target: t.Name, Role: t.Role})
		}
		for p := range t.plans {
			join(p.group)
		}
	}
	return g
}

func (g *grouper) key(member figure.Group) figure.Group {
	var key figure.Group
	switch g.query.By {
	case figure.ByStream:
		return member
	case figure.ByTarget:
		key.Target = member.Target
	case figure.ByModel:
		key.Model = member.Model
	case figure.ByRole:
		key.Role = member.Role
	default:
		return key
	}
	if c := classOf(member); c >= overlapping && c != unknown {
		key.Engine = member.Engine
	}
	return key
}

func (g *grouper) leavesOut(member figure.Group) bool {
	c := classOf(member)
	if c == serving || c == unknown {
		return false
	}
	counted, ok := g.counted[g.key(member)]
	return ok && c > counted
}

// rows returns a step's rows, which are valid until the next call.
func (g *grouper) rows(s step, cells []cell) []figure.Row {
	if s.hidden {
		return nil
	}
	g.out = g.out[:0]
	clear(g.index)
	for own := range byTarget(cells) {
		g.addTarget(own)
	}
	if by := g.query.By; (by == "" || by == figure.ByFleet || by == figure.ByPhase) && len(g.out) == 0 {
		g.out = append(g.out, figure.Row{Span: s.Span, Gap: true})
	}
	for own := range byTarget(cells) {
		g.countLeftOut(own)
	}
	for i := range g.out {
		row := &g.out[i]
		row.Phase = s.phase
		if row.Key.Target == "" {
			row.Target, row.Rank = "", ""
		} else if g.query.By != figure.ByStream {
			row.Rank = ""
		}
	}
	byKey := func(a, b figure.Row) int { return a.Key.Compare(b.Key) }
	if !slices.IsSortedFunc(g.out, byKey) {
		slices.SortFunc(g.out, byKey)
	}
	return g.out
}

// byTarget yields the cells of each target.
func byTarget(cells []cell) iter.Seq[[]cell] {
	return func(yield func([]cell) bool) {
		for len(cells) > 0 {
			n := 1
			for n < len(cells) && cells[n].Target == cells[0].Target {
				n++
			}
			if !yield(cells[:n]) {
				return
			}
			cells = cells[n:]
		}
	}
}

// addTarget merges a target's own streams first, so that its scrapes and restarts count once.
func (g *grouper) addTarget(cells []cell) {
	g.partial = g.partial[:0]
	for i := range cells {
		c := &cells[i]
		if c.shared && g.query.By == figure.ByStream || !g.query.Only.Matches(c.Group) || g.leavesOut(c.Group) {
			continue
		}
		c.Key = g.key(c.Group)
		if j := slices.IndexFunc(g.partial, func(r figure.Row) bool { return r.Key == c.Key }); j >= 0 {
			g.partial[j].AddStream(c.Row)
		} else {
			g.partial = append(g.partial, c.Row)
		}
	}
	for i := range g.partial {
		row := &g.partial[i]
		if j, ok := g.index[row.Key]; ok {
			g.out[j].Add(*row)
		} else {
			g.index[row.Key] = len(g.out)
			g.out = append(g.out, *row)
		}
	}
}

// countLeftOut notes a target's streams in the rows that leave them out. Its health still counts there, once.
func (g *grouper) countLeftOut(cells []cell) {
	for i := range cells {
		c := &cells[i]
		if c.shared || !g.query.Only.Matches(c.Group) || !g.leavesOut(c.Group) {
			continue
		}
		key := g.key(c.Group)
		j, ok := g.index[key]
		if !ok {
			continue
		}
		row := &g.out[j]
		if classOf(c.Group) == decoding {
			row.DecodeLeftOut++
		} else {
			row.OverlapsLeftOut++
		}
		sameRow := func(o cell) bool { return g.key(o.Group) == key && g.query.Only.Matches(o.Group) }
		member := slices.ContainsFunc(cells, func(o cell) bool { return sameRow(o) && !g.leavesOut(o.Group) })
		if !member && !slices.ContainsFunc(cells[:i], func(o cell) bool { return sameRow(o) && !o.shared }) {
			row.Health = row.Plus(c.Health)
		}
	}
}
