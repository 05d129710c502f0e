package board

import (
	"context"
	"maps"
	"slices"
	"time"

	"tierstat/internal/figure"
	"tierstat/internal/history"
	"tierstat/query"
)

// Steps are the lengths that a chart's column can have.
var Steps = func() (steps []time.Duration) {
	add := func(unit time.Duration, multiples ...time.Duration) {
		for _, n := range multiples {
			steps = append(steps, n*unit)
		}
	}
	add(time.Millisecond, 100, 200, 500)
	add(time.Second, 1, 2, 3, 4, 5, 6, 8, 10, 12, 15, 20, 25, 30, 40, 50, 60, 75, 90)
	add(time.Minute, 2, 3, 4, 5, 6, 8, 10, 12, 15, 20, 25, 30, 40, 50, 60, 75, 90)
	add(time.Hour, 2, 3, 4, 6, 8, 12, 24)
	return steps
}()

// stepFor is the shortest step that is at least d.
func stepFor(d time.Duration) time.Duration {
	i, _ := slices.BinarySearch(Steps, d)
	return Steps[min(i, len(Steps)-1)]
}

// Axis divides a span into columns that end on multiples of the step, so that they stay put as time passes.
type Axis struct {
	End     history.Time
	Step    time.Duration
	Columns int
}

func newAxis(end history.Time, step time.Duration, columns int) Axis {
	return Axis{(end - 1).Floor(step).Add(step), step, columns}
}

// Span is the time that the axis covers.
func (a Axis) Span() history.Span {
	return history.Span{From: a.End.Add(-time.Duration(a.Columns) * a.Step), To: a.End}
}

// EndOf is the time at which a column ends.
func (a Axis) EndOf(column int) history.Time {
	return a.Span().From.Add(time.Duration(column+1) * a.Step)
}

// ColumnOf is the column that holds a time. It may lie off the axis.
func (a Axis) ColumnOf(t history.Time) int {
	if t > a.End {
		return a.Columns
	}
	return a.Columns - 1 - int(a.End.Sub(t)/max(1, a.Step))
}

// timeline remembers the finished columns of a chart.
type timeline struct {
	query   query.Query
	columns map[history.Time][]figure.Row
}

// rows returns the rows of each column, and queries only the columns that it has not seen whole.
func (t *timeline) rows(ctx context.Context, source history.Source, q query.Query, held history.Span, axis Axis) ([][]figure.Row, error) {
	if q.Step = axis.Step; q != t.query || t.columns == nil {
		t.query, t.columns = q, map[history.Time][]figure.Row{}
	}
	var missing history.Span
	for i := range axis.Columns {
		end := axis.EndOf(i)
		if start := end.Add(-axis.Step); t.columns[end] == nil && end > held.From && start < held.To {
			missing = missing.Join(history.Span{From: start, To: min(end, held.To)})
		}
	}
	fresh := map[history.Time][]figure.Row{}
	if q.Span = missing; missing.To != 0 {
		err := query.Each(ctx, source, q, func(row figure.Row) error {
			end := (row.Span.To - 1).Floor(axis.Step).Add(axis.Step)
			fresh[end] = append(fresh[end], row)
			return nil
		})
		if err != nil {
			return nil, err
		}
	}
	for end := missing.From.Add(axis.Step); missing.To != 0 && end <= missing.To; end = end.Add(axis.Step) {
		t.columns[end] = append([]figure.Row{}, fresh[end]...)
	}
	maps.DeleteFunc(t.columns, func(end history.Time, _ []figure.Row) bool {
		return end.Sub(axis.End).Abs() > 2*axis.Span().Length()
	})
	columns := make([][]figure.Row, axis.Columns)
	for i := range columns {
		if columns[i] = t.columns[axis.EndOf(i)]; columns[i] == nil {
			columns[i] = fresh[axis.EndOf(i)]
		}
	}
	return columns, nil
}

// byGroup turns columns of rows into a series for each group.
// A column between two scrapes shows the figures of the later one, which cover it.
func byGroup(columns [][]figure.Row) map[figure.Group][]*figure.Row {
	series := map[figure.Group][]*figure.Row{}
	for i, rows := range slices.Backward(columns) {
		for j := range rows {
			row := &rows[j]
			if series[row.Key] == nil {
				series[row.Key] = make([]*figure.Row, len(columns))
			}
			own := series[row.Key]
			if own[i] = row; row.State == figure.Down && !row.Gap && row.Failure == "" && i+1 < len(own) && own[i+1] != nil && !own[i+1].Gap {
				own[i] = own[i+1]
			}
		}
	}
	return series
}
