package report

import (
	"bytes"
	"io"
	"strings"

	"tierstat/internal/figure"
	"tierstat/internal/text"
)

// WriteProbe sets what each step of a probe sent beside what the counters made of it.
func WriteProbe(w io.Writer, f Format, steps []figure.ProbeStep) error {
	type jsonLedger struct {
		Ledger string `json:"ledger"`
		Prompt number `json:"prompt_tokens"`
		Cached number `json:"cached_tokens"`
	}
	type jsonStep struct {
		Step        string       `json:"step"`
		Outcome     string       `json:"outcome"`
		Requests    int          `json:"requests"`
		Sent        number       `json:"sent_tokens"`
		UsagePrompt number       `json:"usage_prompt_tokens"`
		UsageCached number       `json:"usage_cached_tokens"`
		Counters    []jsonLedger `json:"counters"`
		Remarks     []string     `json:"remarks"`
	}
	var all []jsonStep
	var notes []string
	records := [][]string{{"step", "outcome", "requests", "sent_tokens", "usage_prompt_tokens", "usage_cached_tokens", "ledger", "prompt_tokens", "cached_tokens", "remarks"}}
	g := grid{numeric: func(i int) bool { return i > 0 && i != 5 && i < 8 }}
	g.add("step", "requests", "sent", "usage prompt", "usage cached", "ledger", "prompt", "cached", "outcome")
	for _, s := range steps {
		step := jsonStep{s.Name, string(s.Outcome), s.Requests, number(decimal(s.Sent, 0)), number(decimal(s.UsagePrompt, 0)), number(decimal(s.UsageCached, 0)),
			[]jsonLedger{}, append([]string{}, s.Remarks...)}
		for i, c := range s.Counted {
			counted := jsonLedger{c.Ledger, number(decimal(c.Prompt(), 0)), number(decimal(c.Cached(), 0))}
			step.Counters = append(step.Counters, counted)
			records = append(records, []string{s.Name, step.Outcome, decimal(float64(s.Requests), 0), string(step.Sent), string(step.UsagePrompt), string(step.UsageCached),
				c.Ledger, string(counted.Prompt), string(counted.Cached), words(strings.Join(s.Remarks, "; "))})
			line := []string{s.Name, text.Count(float64(s.Requests)), text.Count(s.Sent), text.Count(s.UsagePrompt), text.Count(s.UsageCached),
				c.Ledger, text.Count(c.Prompt()), text.Count(c.Cached()), step.Outcome}
			if i > 0 {
				clear(line[:5])
				line[8] = ""
			}
			g.add(line...)
		}
		for _, remark := range s.Remarks {
			notes = append(notes, s.Name+": "+remark)
		}
		all = append(all, step)
	}
	switch f {
	case JSON, JSONLines:
		return writeJSON(w, struct {
			Schema int        `json:"schema"`
			Steps  []jsonStep `json:"steps"`
		}{schemaVersion, all})
	case CSV:
		return writeCSV(w, records)
	case Table, Markdown:
	}
	var out bytes.Buffer
	g.write(&out, f)
	writeNotes(&out, f, notes)
	_, err := out.WriteTo(w)
	return err
}
