package report

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"math"
	"slices"
	"strings"

	"github.com/prometheus/prometheus/model/labels"

	"tierstat/internal/engine"
	"tierstat/internal/figure"
	"tierstat/internal/text"
)

// Side is one run in a comparison: its total, and its rows by target, both read with their load.
type Side struct {
	Name    string
	Total   figure.Row
	Targets []figure.Row
}

// measure is one line of a comparison.
type measure struct {
	name, title string
	of          func(figure.Row) float64
	show        func(float64) string
	decimals    int
	// Shares differ by percentage points, and amounts by percent.
	share bool
}

func measures(sides []Side) []measure {
	all := []measure{
		{"prompt_tokens", "prompt tokens", figure.Row.Prompt, text.Count, 0, false},
		{"hit_rate", "hit rate", figure.Row.HitRate, text.Percent, rateDecimals, true},
	}
	for _, t := range engine.Bands[:engine.Computed] {
		if slices.ContainsFunc(sides, func(s Side) bool { return Shown(s.Total.Breakdown, t) }) {
			all = append(all, measure{t.String() + "_share", t.String() + " share", func(r figure.Row) float64 { return r.Share(t) }, text.Percent, rateDecimals, true})
		}
	}
	all = append(all, measure{"computed_tokens", "computed tokens", func(r figure.Row) float64 { return r.Tokens(engine.Computed) }, text.Count, 0, false})
	for _, p := range []int{50, 90} {
		all = append(all, measure{fmt.Sprintf("ttft_p%d_seconds", p), fmt.Sprintf("TTFT p%d", p),
			func(r figure.Row) float64 { return r.Load.TimeToFirstToken(float64(p) / 100) }, text.Latency, rateDecimals, false})
	}
	return all
}

// change is the difference from the first side, in the measure's unit.
func (m measure) change(base, other figure.Row) (change float64, unit string) {
	if m.share {
		return 100 * (m.of(other) - m.of(base)), "pp"
	}
	return 100 * (m.of(other)/m.of(base) - 1), "%"
}

// setting is a cache setting with each side's value.
type setting struct {
	Name   optional   `json:"name"`
	Values []optional `json:"values"`
}

func (s Side) settings() map[string]string {
	found := map[string][]string{}
	note := func(name, value string) {
		if value != "" && !slices.Contains(found[name], value) {
			found[name] = append(found[name], value)
		}
	}
	for _, r := range s.Targets {
		note("engine", r.Engine)
		note("model", r.Model)
		if r.Load == nil {
			continue
		}
		r.Load.Config.Range(func(l labels.Label) {
			if !strings.HasPrefix(l.Name, "_") && l.Name != "engine" && l.Name != "pid" {
				note(l.Name, l.Value)
			}
		})
		if r.Load.Config.IsEmpty() {
			note("block_size", decimal(r.Load.Of(engine.BlockSize), 0))
			note("kv_cache_size_tokens", decimal(r.Load.Of(engine.DeviceCapacity), 0))
		}
		note("host_cache_tokens", decimal(r.Load.Of(engine.HostCapacity), 0))
	}
	settings := map[string]string{"targets": fmt.Sprint(s.Total.Targets)}
	for name, values := range found {
		slices.Sort(values)
		settings[name] = text.List(values)
	}
	return settings
}

func differingSettings(sides []Side) []setting {
	var names []string
	var all []map[string]string
	for _, s := range sides {
		all = append(all, s.settings())
		for name := range all[len(all)-1] {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	differing := []setting{}
	for _, name := range slices.Compact(names) {
		s := setting{Name: optional(name)}
		for _, settings := range all {
			s.Values = append(s.Values, optional(settings[name]))
		}
		if len(slices.Compact(slices.Clone(s.Values))) > 1 {
			differing = append(differing, s)
		}
	}
	return differing
}

// CompareWarnings says why sides may not be comparable.
func CompareWarnings(sides []Side) []string {
	warnings := []string{}
	for _, s := range sides {
		if base := sides[0]; s.Total.Ledger != base.Total.Ledger && s.Total.Ledger != "" && base.Total.Ledger != "" {
			warnings = append(warnings, fmt.Sprintf("%s uses the ledger %s and %s uses %s; different ledgers count at different moments",
				base.Name, base.Total.Ledger, s.Name, s.Total.Ledger))
		}
		if s.Total.Suspect {
			warnings = append(warnings, s.Name+" is suspect: its counters are wrong; tierstat audit says how")
		}
		if s.Total.Gap {
			warnings = append(warnings, s.Name+" has a gap in its scrapes, so it may lack traffic of the run or hold other traffic")
		}
		if s.Total.Estimated {
			warnings = append(warnings, "the tier split of "+s.Name+" is estimated")
		}
		if s.Total.State != figure.OK {
			warnings = append(warnings, s.Name+" has no hit rate: its state is "+s.Total.State.String())
		}
	}
	return warnings
}

// WriteComparison sets runs side by side, each against the first. Every format but CSV holds the warnings.
func WriteComparison(w io.Writer, f Format, sides []Side) error {
	switch f {
	case JSON, JSONLines:
		return writeComparisonJSON(w, sides)
	case CSV:
		return writeComparisonCSV(w, sides)
	case Table, Markdown:
	}
	header, names := []string{""}, []string{"setting"}
	for i, s := range sides {
		if header, names = append(header, s.Name), append(names, s.Name); i > 0 {
			header = append(header, "change")
		}
	}
	figures := grid{rows: [][]string{header}, numeric: func(i int) bool { return i > 0 }}
	for _, m := range measures(sides) {
		line := []string{m.title, m.show(m.of(sides[0].Total))}
		for _, s := range sides[1:] {
			shown := text.Missing
			if change, unit := m.change(sides[0].Total, s.Total); !math.IsNaN(change) && !math.IsInf(change, 0) {
				shown = strings.Replace(fmt.Sprintf("%+.1f %s", change, unit), " %", "%", 1)
			}
			line = append(line, m.show(m.of(s.Total)), shown)
		}
		figures.add(line...)
	}
	var out bytes.Buffer
	figures.write(&out, f)
	settings := grid{rows: [][]string{names}, numeric: func(int) bool { return false }}
	for _, s := range differingSettings(sides) {
		line := []string{string(s.Name)}
		for _, value := range s.Values {
			line = append(line, cmp.Or(string(value), text.Missing))
		}
		settings.add(line...)
	}
	if len(settings.rows) > 1 {
		out.WriteString("\n")
		settings.write(&out, f)
	}
	var notes []string
	for _, warning := range CompareWarnings(sides) {
		notes = append(notes, "warning: "+warning)
	}
	writeNotes(&out, f, notes)
	_, err := out.WriteTo(w)
	return err
}

func writeComparisonCSV(w io.Writer, sides []Side) error {
	records := [][]string{{"measure", "side", "value", "change", "change_unit"}}
	for _, m := range measures(sides) {
		for i, s := range sides {
			record := []string{m.name, words(s.Name), decimal(m.of(s.Total), m.decimals), "", ""}
			if change, unit := m.change(sides[0].Total, s.Total); i > 0 {
				record[3], record[4] = decimal(change, 4), unit
			}
			records = append(records, record)
		}
	}
	for _, setting := range differingSettings(sides) {
		for i, value := range setting.Values {
			records = append(records, []string{"setting:" + words(string(setting.Name)), words(sides[i].Name), words(string(value)), "", ""})
		}
	}
	return writeCSV(w, records)
}

func writeComparisonJSON(w io.Writer, sides []Side) error {
	type jsonSide struct {
		Name  optional `json:"name"`
		Total jsonRow  `json:"total"`
	}
	type jsonMeasure struct {
		Name    string   `json:"name"`
		Values  []number `json:"values"`
		Changes []number `json:"changes"`
		Unit    string   `json:"change_unit"`
	}
	document := struct {
		Schema   int           `json:"schema"`
		Sides    []jsonSide    `json:"sides"`
		Measures []jsonMeasure `json:"measures"`
		Settings []setting     `json:"settings"`
		Warnings []string      `json:"warnings"`
	}{Schema: schemaVersion, Settings: differingSettings(sides), Warnings: CompareWarnings(sides)}
	for _, s := range sides {
		document.Sides = append(document.Sides, jsonSide{optional(s.Name), jsonRow(s.Total)})
	}
	for _, m := range measures(sides) {
		line := jsonMeasure{Name: m.name}
		for _, s := range sides {
			change, unit := m.change(sides[0].Total, s.Total)
			line.Values, line.Changes, line.Unit = append(line.Values, number(decimal(m.of(s.Total), m.decimals))), append(line.Changes, number(decimal(change, 4))), unit
		}
		document.Measures = append(document.Measures, line)
	}
	return writeJSON(w, document)
}
