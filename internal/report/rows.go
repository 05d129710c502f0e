package report

import (
	"bufio"
	"encoding/csv"
	"fmt"
	"io"

	"tierstat/internal/figure"
)

// RowWriter streams rows. Nothing is certain to be written until Close.
type RowWriter interface {
	Write(figure.Row) error
	Close() error
}

// NewRowWriter starts a document. Total, if not nil, supplies the last line of a table of several rows.
func NewRowWriter(w io.Writer, f Format, total func() (figure.Row, error)) RowWriter {
	switch f {
	case CSV:
		c := NewCSVAppender(w).(*csvRows)
		_ = c.out.Write(header()) // its error comes again at Close
		return c
	case JSON, JSONLines:
		return &jsonRows{out: bufio.NewWriterSize(w, 64<<10), document: f == JSON}
	case Table, Markdown:
	}
	return &tableRows{out: w, format: f, total: total}
}

// NewCSVAppender writes rows without a header.
func NewCSVAppender(w io.Writer) RowWriter {
	return &csvRows{csv.NewWriter(bufio.NewWriterSize(w, 64<<10)), make([]string, len(columns))}
}

// WriteRows writes a whole document.
func WriteRows(w RowWriter, rows ...figure.Row) error {
	for _, row := range rows {
		if err := w.Write(row); err != nil {
			return err
		}
	}
	return w.Close()
}

func header() []string {
	names := make([]string, len(columns))
	for i, c := range columns {
		names[i] = c.name
	}
	return names
}

type csvRows struct {
	out    *csv.Writer
	record []string
}

func (c *csvRows) Write(row figure.Row) error {
	for i, column := range columns {
		if c.record[i] = column.of(&row); column.words != nil {
			c.record[i] = inert(c.record[i])
		}
	}
	return c.out.Write(c.record)
}

func (c *csvRows) Close() error {
	c.out.Flush()
	return c.out.Error()
}

// jsonRow keeps the columns' order.
type jsonRow figure.Row

func (r jsonRow) MarshalJSON() ([]byte, error) {
	out := []byte{'{'}
	for i, c := range columns {
		if i > 0 {
			out = append(out, ", "...)
		}
		marshal := number(c.of((*figure.Row)(&r))).MarshalJSON
		if c.words != nil {
			marshal = optional(c.words((*figure.Row)(&r))).MarshalJSON
		}
		value, err := marshal()
		if err != nil {
			return nil, err
		}
		out = append(fmt.Appendf(out, "%q: ", c.name), value...)
	}
	return append(out, '}'), nil
}

type jsonRows struct {
	out *bufio.Writer
	// document wraps the rows in an object; otherwise each is a line of its own.
	document bool
	started  bool
}

var jsonOpening = fmt.Sprintf(`{"schema": %d, "rows": [`, schemaVersion)

func (j *jsonRows) Write(row figure.Row) error {
	object, err := jsonRow(row).MarshalJSON()
	if err != nil {
		return err
	}
	layout := "%s\n"
	if j.document && j.started {
		layout = ",\n  %s"
	} else if j.document {
		layout = jsonOpening + "\n  %s"
	}
	j.started = true
	_, err = fmt.Fprintf(j.out, layout, object)
	return err
}

func (j *jsonRows) Close() error {
	// A failed write is reported by Flush.
	if j.document && j.started {
		_, _ = j.out.WriteString("\n]}\n")
	} else if j.document {
		_, _ = j.out.WriteString(jsonOpening + "]}\n")
	}
	return j.out.Flush()
}
