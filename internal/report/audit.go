package report

import (
	"bytes"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/charmbracelet/x/ansi"

	"tierstat/internal/engine"
	"tierstat/internal/figure"
	"tierstat/internal/text"
)

type jsonSide struct {
	Name   string `json:"name"`
	Tokens number `json:"tokens"`
}

type jsonFinding struct {
	Rule     string    `json:"rule"`
	Severity string    `json:"severity"`
	Target   optional  `json:"target"`
	Model    optional  `json:"model"`
	Rank     optional  `json:"rank"`
	Message  optional  `json:"message"`
	Left     *jsonSide `json:"left"`
	Right    *jsonSide `json:"right"`
	Since    optional  `json:"since"`
	Effect   optional  `json:"effect"`
	Cause    optional  `json:"cause"`
	Link     optional  `json:"link"`
}

type jsonCheck struct {
	Rule   string   `json:"rule"`
	Target optional `json:"target"`
	Reason string   `json:"reason,omitempty"`
}

// WriteAudit writes findings, then the rules that held and those that could not be judged.
func WriteAudit(w io.Writer, f Format, a figure.Audit) error {
	switch f {
	case JSON, JSONLines:
		return writeAuditJSON(w, a)
	case CSV:
		return writeAuditCSV(w, a)
	case Table, Markdown:
	}
	var out bytes.Buffer
	for _, finding := range a.Findings {
		writeFinding(&out, f, finding)
	}
	out.WriteString(Tally(a) + "\n")
	writeChecks(&out, f, a.Checks)
	_, err := out.WriteTo(w)
	return err
}

// Tally counts the findings by severity.
func Tally(a figure.Audit) string {
	var counts [engine.Error + 1]int
	for _, f := range a.Findings {
		counts[f.Severity]++
	}
	var parts []string
	for severity, n := range slices.Backward(counts[:]) {
		if n > 0 {
			parts = append(parts, text.Plural(n, engine.Severity(severity).String()))
		}
	}
	switch {
	case parts != nil:
	case len(a.Checks) > 0 && !slices.ContainsFunc(a.Checks, func(c figure.Check) bool { return c.Unjudged == "" }):
		return "No rule could be judged."
	default:
		return "No findings."
	}
	return strings.Join(parts, ", ") + "."
}

// Evidence lists the labelled parts of a finding that follow its message.
func Evidence(f figure.Finding) (parts [][2]string) {
	since := ""
	if f.Since != 0 {
		since = f.Since.Std().Format(time.DateTime+" MST") + " or earlier"
	}
	for _, part := range [][2]string{{"Since", since}, {"Effect", f.Effect}, {"Cause", f.Cause}, {"See", f.Link}} {
		if part[1] != "" {
			parts = append(parts, part)
		}
	}
	return parts
}

const wrapAt = 100

func hang(label, s string, indent int) string {
	wrapped := strings.ReplaceAll(ansi.Wordwrap(text.Clean(s), wrapAt-indent, ""), "\n", "\n"+strings.Repeat(" ", indent))
	return fmt.Sprintf("%-*s%s\n", indent, label, wrapped)
}

func writeFinding(out *bytes.Buffer, f Format, finding figure.Finding) {
	where := f.escape(strings.Join(nonEmpty(finding.Label(), finding.Model), ", "))
	if f == Markdown {
		fmt.Fprintf(out, "### %s `%s`: %s\n\n%s\n\n", finding.Severity, finding.Rule, where, f.escape(finding.Message))
	} else {
		fmt.Fprintf(out, "%s %s: %s\n%s", finding.Severity, finding.Rule, where, hang("", finding.Message, 2))
	}
	for _, part := range Evidence(finding) {
		switch {
		case f != Markdown:
			out.WriteString(hang("  "+part[0], part[1], 10))
		case part[1] == finding.Link:
			fmt.Fprintf(out, "- **%s:** <%s>\n", part[0], part[1])
		default:
			fmt.Fprintf(out, "- **%s:** %s\n", part[0], f.escape(part[1]))
		}
	}
	out.WriteString("\n")
}

// Outcome is the targets on which a rule came out the same way.
type Outcome struct {
	Rule, Unjudged string
	Targets        []string
}

// Outcomes groups checks, with the rules that held first.
func Outcomes(checks []figure.Check) (outcomes []Outcome) {
	for _, c := range checks {
		i := slices.IndexFunc(outcomes, func(o Outcome) bool { return o.Rule == c.Rule && o.Unjudged == c.Unjudged })
		if i < 0 {
			i, outcomes = len(outcomes), append(outcomes, Outcome{Rule: c.Rule, Unjudged: c.Unjudged})
		}
		outcomes[i].Targets = append(outcomes[i].Targets, c.Target)
	}
	slices.SortStableFunc(outcomes, func(a, b Outcome) int { return min(len(a.Unjudged), 1) - min(len(b.Unjudged), 1) })
	return outcomes
}

// Verdict is "held", or why the rule was not judged.
func (o Outcome) Verdict() string {
	if o.Unjudged == "" {
		return "held"
	}
	return "not judged: " + o.Unjudged
}

func writeChecks(out *bytes.Buffer, f Format, checks []figure.Check) {
	if len(checks) == 0 {
		return
	}
	several := slices.ContainsFunc(checks, func(c figure.Check) bool { return c.Target != checks[0].Target })
	g := grid{numeric: func(int) bool { return false }}
	add := func(cells ...string) {
		if !several {
			cells = cells[:2]
		}
		g.add(cells...)
	}
	add("rule", "outcome", "targets")
	for _, o := range Outcomes(checks) {
		if len(o.Targets) > 1 {
			add(o.Rule, o.Verdict(), text.Plural(len(o.Targets), "target"))
		} else {
			add(o.Rule, o.Verdict(), o.Targets[0])
		}
	}
	out.WriteString("\n")
	g.write(out, f)
}

func sideTokens(s engine.Side) string {
	if s.Name == "" {
		return ""
	}
	return decimal(s.Tokens, 0)
}

func writeAuditJSON(w io.Writer, a figure.Audit) error {
	document := struct {
		Schema   int           `json:"schema"`
		Findings []jsonFinding `json:"findings"`
		Held     []jsonCheck   `json:"held"`
		Unjudged []jsonCheck   `json:"unjudged"`
	}{schemaVersion, []jsonFinding{}, []jsonCheck{}, []jsonCheck{}}
	side := func(s engine.Side) *jsonSide {
		if s.Name == "" {
			return nil
		}
		return &jsonSide{s.Name, number(sideTokens(s))}
	}
	for _, f := range a.Findings {
		document.Findings = append(document.Findings, jsonFinding{
			f.Rule, f.Severity.String(), optional(f.Target), optional(f.Model), optional(f.Rank), optional(f.Message),
			side(f.Left), side(f.Right), optional(Timestamp(f.Since)), optional(f.Effect), optional(f.Cause), optional(f.Link),
		})
	}
	for _, c := range a.Checks {
		list := &document.Held
		if c.Unjudged != "" {
			list = &document.Unjudged
		}
		*list = append(*list, jsonCheck{c.Rule, optional(c.Target), c.Unjudged})
	}
	return writeJSON(w, document)
}

// writeAuditCSV gives "held" or "unjudged" as the severity of a rule that found nothing.
func writeAuditCSV(w io.Writer, a figure.Audit) error {
	records := [][]string{{"rule", "severity", "target", "model", "rank", "message", "left", "left_tokens", "right", "right_tokens", "since", "effect", "cause", "link"}}
	for _, f := range a.Findings {
		records = append(records, []string{
			f.Rule, f.Severity.String(), words(f.Target), words(f.Model), words(f.Rank), words(f.Message),
			f.Left.Name, sideTokens(f.Left), f.Right.Name, sideTokens(f.Right), Timestamp(f.Since), words(f.Effect), words(f.Cause), f.Link,
		})
	}
	for _, c := range a.Checks {
		record := make([]string, len(records[0]))
		if copy(record, []string{c.Rule, "held", words(c.Target), "", "", c.Unjudged}); c.Unjudged != "" {
			record[1] = "unjudged"
		}
		records = append(records, record)
	}
	return writeCSV(w, records)
}
