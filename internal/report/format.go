package report

import (
	"bytes"
	"encoding/csv"
	"encoding/json"
	"io"
	"path/filepath"
	"strings"

	"github.com/charmbracelet/x/ansi"

	"tierstat/internal/text"
)

// Format is a way to write results.
type Format string

// The formats. JSONLines serves rows only.
const (
	Table     Format = "table"
	CSV       Format = "csv"
	JSON      Format = "json"
	JSONLines Format = "jsonl"
	Markdown  Format = "markdown"
)

const schemaVersion = 1

// FormatOf is the format that a file's extension implies, if any.
func FormatOf(path string) Format {
	return map[string]Format{
		".csv": CSV, ".json": JSON, ".jsonl": JSONLines, ".ndjson": JSONLines, ".md": Markdown, ".markdown": Markdown, ".txt": Table,
	}[strings.ToLower(filepath.Ext(path))]
}

// inert keeps a spreadsheet from running text as a formula.
func inert(s string) string {
	if trimmed := strings.TrimLeft(s, " "); trimmed != "" && strings.IndexByte("=+-@", trimmed[0]) >= 0 {
		return "'" + s
	}
	return s
}

// words prepares untrusted text for a CSV cell.
func words(s string) string { return inert(text.Clean(s)) }

func writeCSV(w io.Writer, records [][]string) error { return csv.NewWriter(w).WriteAll(records) }

func writeJSON[Document any](w io.Writer, document Document) error {
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(document)
}

// optional is a JSON string that is null when empty.
type optional string

func (s optional) MarshalJSON() ([]byte, error) {
	if s == "" {
		return []byte("null"), nil
	}
	return json.Marshal(text.Clean(string(s)))
}

// number is a JSON number in its written form, which is null when empty.
type number string

func (n number) MarshalJSON() ([]byte, error) {
	if n == "" {
		return []byte("null"), nil
	}
	return []byte(n), nil
}

var markdownEscapes = func() *strings.Replacer {
	var pairs []string
	for _, c := range "\\`*_[]<>|~&#!@$" {
		pairs = append(pairs, string(c), "\\"+string(c))
	}
	return strings.NewReplacer(pairs...)
}()

// escape makes untrusted text stay text in the format.
func (f Format) escape(s string) string {
	if s = text.Clean(s); f == Markdown {
		return markdownEscapes.Replace(s)
	}
	return s
}

// grid is a table for people. Its first row is the header.
type grid struct {
	rows [][]string
	// numeric columns are aligned to the right.
	numeric func(column int) bool
}

func (g *grid) add(cells ...string) { g.rows = append(g.rows, cells) }

func (g *grid) write(out *bytes.Buffer, f Format) {
	widths := make([]int, len(g.rows[0]))
	for _, row := range g.rows {
		for i := range row {
			row[i] = f.escape(row[i])
			widths[i] = max(widths[i], ansi.StringWidth(row[i]))
		}
	}
	edge, between := "", "  "
	if f == Markdown {
		edge, between = "|", " | "
		rule := make([]string, len(widths))
		for i := range rule {
			widths[i] = max(widths[i], 3)
			if rule[i] = strings.Repeat("-", widths[i]); g.numeric(i) {
				rule[i] = rule[i][1:] + ":"
			}
		}
		g.rows = append([][]string{g.rows[0], rule}, g.rows[1:]...)
	}
	for _, row := range g.rows {
		cells := make([]string, len(row))
		for i, cell := range row {
			if padding := strings.Repeat(" ", widths[i]-ansi.StringWidth(cell)); g.numeric(i) {
				cells[i] = padding + cell
			} else {
				cells[i] = cell + padding
			}
		}
		line := strings.Join(cells, between)
		if edge != "" {
			line = edge + " " + line + " " + edge
		}
		out.WriteString(strings.TrimRight(line, " ") + "\n")
	}
}

// writeNotes adds remarks under a table.
func writeNotes(out *bytes.Buffer, f Format, notes []string) {
	if len(notes) > 0 {
		out.WriteString("\n")
	}
	for _, note := range notes {
		if f == Markdown {
			out.WriteString("- ")
		}
		out.WriteString(f.escape(note) + "\n")
	}
}
