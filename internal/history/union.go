package history

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
)

// Frozen is a source as it was when a catalog was taken.
type Frozen struct {
	Source
	Snapshot Catalog
}

// Catalog implements Source.
func (f *Frozen) Catalog(context.Context) (Catalog, error) { return f.Snapshot, nil }

// Part is a source within a union. Its name tells its targets from namesakes in other parts.
type Part struct {
	Name string
	Source
}

type union struct {
	parts []Part
	// shared holds the names of targets that more than one part has.
	shared map[string]bool
}

// Unite reads several sources as one. It refuses two that may hold the same traffic.
func Unite(ctx context.Context, parts []Part) (Source, error) {
	if len(parts) == 1 {
		return parts[0].Source, nil
	}
	u := &union{parts, map[string]bool{}}
	type holder struct {
		part string
		span Span
	}
	holders := map[string][]holder{}
	for _, p := range parts {
		c, err := p.Catalog(ctx)
		if err != nil {
			return nil, err
		}
		for _, t := range c.Targets {
			for _, other := range holders[t.Name] {
				if other.span.From <= c.Span.To && c.Span.From <= other.span.To {
					return nil, fmt.Errorf("%s and %s both hold %s at the same time, and its traffic must not count twice: give one, or use compare", other.part, p.Name, t.Name)
				}
				u.shared[t.Name] = true
			}
			holders[t.Name] = append(holders[t.Name], holder{p.Name, c.Span})
		}
	}
	return u, nil
}

func (u *union) outerName(p Part, name string) string {
	if u.shared[name] {
		return name + " in " + p.Name
	}
	return name
}

// innerName is the part's own name for a target. A part that lacks the target answers with nothing.
func (u *union) innerName(p Part, name string) string {
	if inner, ok := strings.CutSuffix(name, " in "+p.Name); ok && u.shared[inner] {
		return inner
	}
	return name
}

func (u *union) Catalog(ctx context.Context) (all Catalog, _ error) {
	settled := Forever // a live part may still add anything after its own end
	for _, p := range u.parts {
		c, err := p.Catalog(ctx)
		if err != nil {
			return all, err
		}
		for _, t := range c.Targets {
			t.Name = u.outerName(p, t.Name)
			all.Targets = append(all.Targets, t)
		}
		for _, m := range c.Marks {
			all.Marks = WithMark(all.Marks, m)
		}
		all.Cover(Span{cmp.Or(c.RealFrom, c.Span.From), c.Span.To})
		all.Span = all.Span.Join(c.Span)
		all.Live, all.Warnings = all.Live || c.Live, append(all.Warnings, c.Warnings...)
		if c.Live && c.Span.To != 0 {
			settled = min(settled, c.Span.To)
		}
	}
	all.Span.To = min(all.Span.To, settled)
	slices.SortFunc(all.Targets, func(a, b Target) int { return cmp.Compare(a.Name, b.Name) })
	return all, nil
}

func (u *union) Events(ctx context.Context, span Span) (all []Event, _ error) {
	for _, p := range u.parts {
		events, err := p.Events(ctx, span)
		if err != nil {
			return nil, err
		}
		for _, e := range events {
			e.Target = u.outerName(p, e.Target)
			all = append(all, e)
		}
	}
	return all, nil
}

func (u *union) Read(ctx context.Context, requests []Request) (all [][]Point, _ error) {
	for _, p := range u.parts {
		own := slices.Clone(requests)
		for i := range own {
			own[i].Target = u.innerName(p, own[i].Target)
		}
		results, err := p.Read(ctx, own)
		if err != nil {
			return nil, err
		}
		if all == nil {
			all = results
		}
		for i, points := range results {
			if slices.ContainsFunc(points, func(p Point) bool { return p.Tried != 0 }) {
				all[i] = points
			}
		}
	}
	return all, nil
}

func (u *union) Attempts(ctx context.Context, target string, span Span) ([]Time, error) {
	for _, p := range u.parts {
		if times, err := p.Attempts(ctx, u.innerName(p, target), span); err != nil || len(times) > 0 {
			return times, err
		}
	}
	return nil, nil
}
