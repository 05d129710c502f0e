package saved

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"time"

	"tierstat/internal/engine"
	"tierstat/internal/history"
)

type nanoseconds int64

func (n nanoseconds) time() history.Time { return history.Time(n / 1e6) }

type jsonSpan struct {
	Start nanoseconds `json:"start_ns"`
	End   nanoseconds `json:"end_ns"`
}

type jsonSummary struct {
	Start  string `json:"start_time"`
	End    string `json:"end_time"`
	Phases struct {
		Profiling jsonSpan `json:"profiling"`
	} `json:"phase_time_ranges"`
}

type jsonStats struct {
	amounts
	gauge
}

type jsonMetric struct {
	name   string
	Type   string `json:"type"`
	Series []struct {
		Endpoint string             `json:"endpoint_url"`
		Labels   map[string]string  `json:"labels"`
		Stats    *jsonStats         `json:"stats"`
		Buckets  map[string]float64 `json:"buckets"`
		Slices   []struct {
			jsonSpan
			jsonStats
		} `json:"timeslices"`
	} `json:"series"`
}

// eachKey streams an object, so that only one of its values is in memory at a time.
func eachKey(d *json.Decoder, visit func(key string) error) error {
	if open, err := d.Token(); err != nil || open == nil {
		return err
	}
	for d.More() {
		key, err := d.Token()
		if err != nil {
			return err
		}
		if err := visit(fmt.Sprint(key)); err != nil {
			return err
		}
	}
	_, err := d.Token()
	return err
}

func (r *reader) aiperfJSON(f file, content io.Reader) error {
	var b benchmark
	var summary jsonSummary
	var metrics []jsonMetric
	d := json.NewDecoder(content)
	skip := func() error { return d.Decode(new(json.RawMessage)) }
	err := eachKey(d, func(key string) error {
		switch key {
		case "benchmark_id":
			return d.Decode(&b.id)
		case "summary":
			return d.Decode(&summary)
		case "metrics":
			return eachKey(d, func(name string) error {
				if !keptFamily(name) {
					return skip()
				}
				metrics = append(metrics, jsonMetric{name: name})
				return d.Decode(&metrics[len(metrics)-1])
			})
		}
		return skip()
	})
	if err != nil {
		return fmt.Errorf("this AIPerf export is damaged or cut short near byte %d (%s); use the CSV beside it", d.InputOffset(), err.Error())
	}
	window := jsonWindow(summary, metrics)
	for _, m := range metrics {
		if err := b.addJSON(m, window); err != nil {
			return err
		}
	}
	return r.addBenchmark(f, &b, jsonRank, window.From)
}

// jsonWindow finds the profiling phase. The summary's own times come last, because they have no zone.
func jsonWindow(summary jsonSummary, metrics []jsonMetric) (window history.Span) {
	window = history.Span{From: summary.Phases.Profiling.Start.time(), To: summary.Phases.Profiling.End.time()}
	for _, m := range metrics {
		for _, s := range m.Series {
			if n := len(s.Slices); n > 0 && m.Type == "counter" && summary.Phases.Profiling.End == 0 {
				window = window.Join(history.Span{From: s.Slices[0].Start.time(), To: s.Slices[n-1].End.time()})
			}
		}
	}
	if window == (history.Span{}) {
		window.From, _ = lineTime(summary.Start)
		window.To, _ = lineTime(summary.End)
	}
	if !window.From.Real() || window.Length() < time.Millisecond {
		return history.Span{From: placeholder(0), To: placeholder(1)}
	}
	return window
}

func (b *benchmark) addJSON(m jsonMetric, window history.Span) error {
	cumulative := m.Type == "counter" || m.Type == "histogram"
	for _, s := range m.Series {
		f := family{s.Endpoint, m.name, s.Labels}
		running := map[*engine.Series]float64{}
		accumulate := func(at history.Time) func(*engine.Series, float64) error {
			return func(series *engine.Series, rise float64) error {
				running[series] += rise
				return b.set(f, series, at, running[series])
			}
		}
		var errs []error
		for _, slice := range s.Slices {
			switch at := min(slice.End.time(), window.To); {
			case at <= window.From:
			case cumulative:
				errs = append(errs, b.each(f, slice.amounts, accumulate(at)))
			default:
				errs = append(errs, b.setGauge(f, at, slice.gauge))
			}
		}
		switch one := 1.0; {
		case s.Stats == nil && !cumulative: // an info series may have labels alone
			errs = append(errs, b.setGauge(f, window.To, gauge{&one, 1, 1}))
		case s.Stats == nil:
		case cumulative:
			s.Stats.Buckets = s.Buckets
			// A total below its slices would read as a restart.
			errs = append(errs, b.each(f, s.Stats.amounts, func(series *engine.Series, total float64) error {
				return b.set(f, series, window.To, max(total, running[series]))
			}))
		default:
			errs = append(errs, b.setGauge(f, window.To, s.Stats.gauge))
		}
		if err := cmp.Or(errs...); err != nil {
			return err
		}
	}
	return nil
}

type jsonLine struct {
	Endpoint string                     `json:"endpoint_url"`
	At       nanoseconds                `json:"timestamp_ns"`
	Metrics  map[string]json.RawMessage `json:"metrics"`
}

type jsonSample struct {
	amounts
	Labels map[string]string `json:"labels"`
}

// aiperfLines reads the JSON Lines export, which holds raw scrapes.
func (r *reader) aiperfLines(f file, content io.Reader) error {
	var b benchmark
	err := eachLine(content, func(number int, text []byte, whole bool) error {
		if len(bytes.TrimSpace(text)) == 0 {
			return nil
		}
		var line jsonLine
		err := json.Unmarshal(text, &line)
		if err != nil && !whole {
			r.Note(f.path + ": the last line is cut short, and was left out")
			return nil
		}
		if err == nil {
			err = b.addLine(line)
		}
		if err != nil {
			return f.blameLine(number, fmt.Errorf("%w; mend or delete the line", err))
		}
		return nil
	})
	if err != nil {
		return err
	}
	return r.addBenchmark(f, &b, linesRank, 0)
}

func (b *benchmark) addLine(line jsonLine) error {
	if !line.At.time().Real() {
		return errors.New("it has no timestamp_ns")
	}
	for _, name := range slices.Sorted(maps.Keys(line.Metrics)) {
		if !keptFamily(name) {
			continue
		}
		var samples []jsonSample
		if err := json.Unmarshal(line.Metrics[name], &samples); err != nil {
			return err
		}
		for _, s := range samples {
			if m := engine.MetricNamed(name); s.Value == nil && m != nil && m.Kind.Cumulative() {
				return errors.New(name + " has no value")
			}
			if err := b.setAmounts(family{line.Endpoint, name, s.Labels}, line.At.time(), s.amounts); err != nil {
				return err
			}
		}
	}
	return nil
}
