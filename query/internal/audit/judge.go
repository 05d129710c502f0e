package audit

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"tierstat/internal/engine"
	"tierstat/internal/figure"
	"tierstat/internal/history"
	"tierstat/internal/text"
)

// everyRule stands for the rules of a target whose engine is not known.
const everyRule = "all"

// verdicts collects one target's findings, and the best that can be said of its other rules.
type verdicts struct {
	target   string
	findings []figure.Finding
	checks   []figure.Check
}

func (v *verdicts) check(rule, unjudged string) {
	i := slices.IndexFunc(v.checks, func(c figure.Check) bool { return c.Rule == rule })
	switch {
	case i < 0:
		v.checks = append(v.checks, figure.Check{Rule: rule, Target: v.target, Unjudged: unjudged})
	case unjudged == "" || v.checks[i].Unjudged == engine.NotExported:
		v.checks[i].Unjudged = unjudged
	}
}

// find keeps one finding for a rule and stream, with the faults of all.
func (v *verdicts) find(f figure.Finding) {
	i := slices.IndexFunc(v.findings, func(o figure.Finding) bool { return o.Rule == f.Rule && o.Group == f.Group })
	if i < 0 {
		v.findings = append(v.findings, f)
		return
	}
	v.findings[i].Faults = append(v.findings[i].Faults, f.Faults...)
}

func (r *record) judge(into *figure.Audit) {
	if r.runs == nil {
		reason := "the page has no prefix-cache series"
		if len(r.Epochs) == 0 {
			reason = strings.TrimSuffix("no good scrape: "+r.Failure, ": ")
		}
		into.Checks = append(into.Checks, figure.Check{Rule: everyRule, Target: r.Name, Unjudged: reason})
		return
	}
	v := &verdicts{target: r.Name}
	for _, on := range r.runs {
		for _, rule := range on.readings[0].Engine().Rules {
			if o := r.prove(rule, on); o.Broken {
				v.find(r.finding(rule, on, o))
			} else {
				v.check(rule.ID, o.Unjudged)
			}
		}
	}
	r.judgeBalancing(v)
	r.judgeGauges(v)
	into.Findings = append(into.Findings, v.findings...)
	into.Checks = append(into.Checks, slices.DeleteFunc(v.checks, func(c figure.Check) bool {
		return slices.ContainsFunc(v.findings, func(f figure.Finding) bool { return f.Rule == c.Rule })
	})...)
}

func (r *record) group(s engine.Scope) figure.Group {
	return figure.Group{Target: r.Name, Model: s.Model, Rank: s.Rank}
}

func (r *record) when(t history.Time) history.Time {
	if !t.Real() {
		return 0
	}
	return t
}

func (r *record) finding(rule engine.Rule, on *run, o outcome) figure.Finding {
	f := figure.Finding{
		Rule: rule.ID, Severity: rule.Severity, Group: r.group(on.scope), Message: o.message(),
		Left: o.Left, Right: o.Right, Since: r.when(o.since), Effect: rule.Effect, Cause: rule.Cause, Link: rule.Link,
	}
	switch {
	case rule.NoteInExports && r.Origin == history.Export:
		f.Severity = engine.Note
		f.Effect = "The tiers may be slightly off."
		f.Cause, f.Link = "A benchmark export can miss a tier's first hit, so this does not show a fault of the server.", ""
	case rule.Faults != nil:
		f.Faults = []figure.Fault{{Scope: on.scope, Span: on.span, Metrics: rule.Faults}}
	}
	return f
}

func (o outcome) message() string {
	left, right := o.Left, o.Right
	sides := fmt.Sprintf("%s against %s tokens", text.Count(left.Tokens), text.Count(right.Tokens))
	if o.ofRise {
		sides = "a rise of " + sides
	}
	relation := "exceed"
	switch ratio := left.Tokens / right.Tokens; {
	case right.Tokens == 0:
		return fmt.Sprintf("%s come to %s while %s are 0.", capital(left.Name), text.Count(left.Tokens), right.Name)
	case ratio >= 1.95:
		relation = "are " + text.Short(ratio) + " times"
	case math.Abs(ratio-1) < 1e-9:
		relation = "equal"
	case ratio < 1:
		relation = "fall short of"
	}
	return fmt.Sprintf("%s %s %s: %s.", capital(left.Name), relation, right.Name, sides)
}

func capital(s string) string { return strings.ToUpper(s[:1]) + s[1:] }

// judgeBalancing tells one URL in front of several servers from a server that restarts.
// A restart takes time and leads to a new process. A balancer returns, between two good
// scrapes, to an older process, to series that had gone, or to counts that go on from earlier ones.
func (r *record) judgeBalancing(v *verdicts) {
	const rule = "load-balanced-url"
	if r.Origin != history.Scraped && r.Origin != history.Dumps {
		v.check(rule, "it takes several scrapes")
		return
	}
	signs := 0
	for i, j := range r.jumps {
		goesOn := slices.ContainsFunc(r.jumps[:i], func(earlier jump) bool {
			grew := j.after > earlier.after && j.before > earlier.before
			return earlier.after > 0 && j.after >= earlier.after && (grew || j.scrapesSince <= inARow)
		})
		if j.earlierProcess && len(r.jumps) > 1 {
			signs += 2
		} else if goesOn && !j.explained {
			signs++
		}
	}
	// A swap is a scrape at which some series come back while others go.
	var swaps []history.Time
	seen := map[history.EventKind]history.Time{}
	for _, e := range r.Events {
		if seen[e.Kind] = e.At; seen[history.Return] == e.At && seen[history.Vanish] == e.At {
			swaps = append(swaps, e.At)
			clear(seen)
		}
	}
	if signs < 2 && len(swaps) <= inARow {
		v.check(rule, "")
		return
	}
	f := figure.Finding{
		Rule: rule, Severity: engine.Warning, Group: figure.Group{Target: r.Name},
		Effect: "Each server's whole history is counted as new traffic, so token counts are far too high.",
		Cause:  "This URL is a load balancer or a Service in front of several replicas. Scrape each replica, for example with dns+http://NAME:PORT.",
		Link:   "https://github.com/prometheus/prometheus/issues/3860",
		Faults: []figure.Fault{{Span: history.Span{To: history.Forever}}},
	}
	if signs < 2 {
		f.Message, f.Since = "The page jumps between several sets of series.", r.when(swaps[0])
	} else {
		last := r.jumps[len(r.jumps)-1]
		f.Left, f.Right = engine.Side{Name: "prompt tokens before a jump", Tokens: last.before}, engine.Side{Name: "after it", Tokens: last.after}
		f.Since, f.Message = r.when(r.jumps[0].at), fmt.Sprintf("The counters jump between several histories: %s, the last from %s to %s prompt tokens.",
			text.Plural(len(r.jumps), "jump"), text.Count(last.before), text.Count(last.after))
	}
	v.find(f)
}

func (r *record) judgeGauges(v *verdicts) {
	const rule = "gauge-only"
	for _, on := range r.runs {
		last := on.readings[len(on.readings)-1]
		var ranks []engine.Values
		for _, o := range r.runs {
			if o.span == on.span && o.scope.Engine == on.scope.Engine && o.scope.Model == on.scope.Model {
				ranks = append(ranks, o.readings[len(o.readings)-1].Values)
			}
		}
		e, gauge := last.Engine(), last.Signal(engine.HitGauge)
		if ledger, _ := e.Choose(ranks, ""); ledger != nil || !(gauge >= 0) {
			v.check(rule, "")
			continue
		}
		v.find(figure.Finding{
			Rule: rule, Severity: engine.Note, Group: r.group(on.scope), Since: r.when(on.readings[0].at),
			Message: fmt.Sprintf("The server has a hit-rate gauge, which reads %s, and no cache counters.", text.Percent(gauge)),
			Effect:  "The gauge covers " + e.GaugeCovers + ", so it cannot be windowed or added to a total.",
			Cause:   "This release predates the counters; a newer one exports them.", Link: e.GaugeLink,
		})
	}
}
