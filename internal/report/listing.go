package report

import (
	"bytes"
	"io"
	"strings"

	"tierstat/internal/history"
	"tierstat/internal/text"
)

// Listing describes one store.
type Listing struct {
	Path    string
	Catalog history.Catalog
	Bytes   int64
	// Problem is why the store cannot be read.
	Problem string
}

func (l Listing) targets() []string {
	names := []string{}
	for _, t := range l.Catalog.Targets {
		names = append(names, text.Clean(t.Name))
	}
	return names
}

func (l Listing) state() string {
	switch {
	case l.Problem != "":
		return l.Problem
	case l.Catalog.Live:
		return "recording"
	}
	return "finished"
}

// WriteListings writes what tierstat ls shows.
func WriteListings(w io.Writer, f Format, listings []Listing) error {
	type jsonStore struct {
		Path    optional `json:"path"`
		Targets []string `json:"targets"`
		From    optional `json:"from"`
		To      optional `json:"to"`
		Bytes   int64    `json:"bytes"`
		State   optional `json:"state"`
	}
	stores := []jsonStore{}
	records := [][]string{{"path", "targets", "from", "to", "bytes", "state"}}
	g := grid{rows: [][]string{{"store", "targets", "span", "size", "state"}}, numeric: func(i int) bool { return i == 3 }}
	for _, l := range listings {
		span := history.Span{From: l.Catalog.RealFrom, To: l.Catalog.Span.To}
		from, to := Timestamp(span.From), Timestamp(span.To)
		stores = append(stores, jsonStore{optional(l.Path), l.targets(), optional(from), optional(to), l.Bytes, optional(l.state())})
		records = append(records, []string{words(l.Path), words(strings.Join(l.targets(), " ")), from, to, decimal(float64(l.Bytes), 0), words(l.state())})
		g.add(l.Path, text.List(l.targets()), Period(span), text.Bytes(float64(l.Bytes)), l.state())
	}
	switch f {
	case JSON, JSONLines:
		return writeJSON(w, struct {
			Schema int         `json:"schema"`
			Stores []jsonStore `json:"stores"`
		}{schemaVersion, stores})
	case CSV:
		return writeCSV(w, records)
	case Table, Markdown:
	}
	var out bytes.Buffer
	if len(listings) > 0 {
		g.write(&out, f)
	}
	_, err := out.WriteTo(w)
	return err
}
