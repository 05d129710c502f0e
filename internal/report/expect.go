package report

import (
	"cmp"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"tierstat/internal/figure"
	"tierstat/internal/text"
)

// Expectation is a condition on a numeric column, such as hit_rate>=60%.
type Expectation struct {
	source   string
	column   column
	operator string
	value    float64
}

var expectation = regexp.MustCompile(`^\s*(\w+)\s*(>=|<=|==|!=|>|<|=)\s*([^\s%<>=]+)\s*(%?)\s*$`)

// ParseExpectations reads each of --expect's values.
func ParseExpectations(sources []string) (all []Expectation, err error) {
	var numeric []string
	for _, c := range columns {
		if c.number != nil {
			numeric = append(numeric, c.name)
		}
	}
	for _, source := range sources {
		m := expectation.FindStringSubmatch(source)
		if m == nil {
			return nil, fmt.Errorf("--expect %q is not a comparison: write it like 'hit_rate>=60%%', in quotes so that the shell keeps the >", source)
		}
		i := slices.IndexFunc(columns, func(c column) bool { return c.name == m[1] && c.number != nil })
		if i < 0 {
			return nil, fmt.Errorf("--expect %q: there is no numeric column %s; they are %s", source, m[1], strings.Join(numeric, ", "))
		}
		number := m[3]
		if m[4] != "" {
			number += "e-2" // dividing by 100 would round differently from the column
		}
		value, err := strconv.ParseFloat(number, 64)
		if err != nil || math.IsNaN(value) {
			return nil, fmt.Errorf("--expect %q: %s is not a plain number, such as 1000, 0.6 or 60%%", source, m[3])
		}
		if isRate := strings.HasSuffix(m[1], "_share") || strings.HasSuffix(m[1], "hit_rate") || m[1] == "coverage"; isRate && m[4] == "" && value > 2 {
			return nil, fmt.Errorf("--expect %q: %s is a fraction; write %s%% if that is meant", source, m[1], m[3])
		}
		all = append(all, Expectation{strings.TrimSpace(source), columns[i], m[2], value})
	}
	return all, nil
}

// Check says how a row fails the expectation, or nothing if it meets it. It judges the value as reports write it.
func (e Expectation) Check(row figure.Row) (failure string) {
	written := e.column.of(&row)
	got, err := strconv.ParseFloat(written, 64)
	order := cmp.Compare(got, e.value)
	holds := map[string]bool{">=": order >= 0, "<=": order <= 0, ">": order > 0, "<": order < 0, "=": order == 0, "==": order == 0, "!=": order != 0}
	if err == nil && holds[e.operator] {
		return ""
	}
	if err != nil {
		written = "missing (the state is " + row.State.String() + ")"
	}
	name := strings.Join(nonEmpty(cmp.Or(row.Key.Label(), "the fleet"), row.Phase, Period(row.Span)), ", ")
	return text.Clean(fmt.Sprintf("expected %s, but %s is %s for %s", e.source, e.column.name, written, name))
}

// Gate checks rows against expectations, and remembers whether all held.
type Gate struct {
	Expectations []Expectation
	// Report is told of the first failures.
	Report       func(string)
	rows, failed int
}

// Check judges one row.
func (g *Gate) Check(row figure.Row) {
	const mostShown = 20
	g.rows++
	for _, e := range g.Expectations {
		if failure := e.Check(row); failure != "" {
			if g.failed++; g.failed <= mostShown {
				g.Report(failure)
			} else if g.failed == mostShown+1 {
				g.Report("and more")
			}
		}
	}
}

// Rows is the number of rows judged.
func (g *Gate) Rows() int { return g.rows }

// Passed reports whether every expectation held. With no row at all, none can.
func (g *Gate) Passed() bool {
	if g.rows == 0 {
		g.Check(figure.Row{})
	}
	return g.failed == 0
}
