// Package expo reads Prometheus's text and OpenMetrics formats line by line. A filter on
// the name passes over most lines; Prometheus's own parser reads each kept series once.
package expo

import (
	"bytes"
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/prometheus/common/model"

	"tierstat/internal/engine"
	"tierstat/internal/history"
	"tierstat/internal/text"
)

// Kind is what a line turned out to be.
type Kind int

// The kinds of line.
const (
	Blank Kind = iota
	Comment
	Junk
	Other // a sample that is not kept
	Kept
	Own // one of tierstat's own series, in an export
)

const ownPrefix = "tierstat_"

// Name is a series on one server's pages.
type Name struct {
	*meaning
	next *Name // what followed it last time
	page *Builder
	turn int
}

// Sample is one line's value. Its time is zero if it has none.
type Sample struct {
	*Name
	Value float64
	At    history.Time
}

// Decoder reads the lines of one server's pages, and is quick when they repeat.
type Decoder struct {
	// SplitInstances takes the instance label as the name of a target.
	SplitInstances bool

	names    map[string]*Name
	previous *Name
	passed   []byte // the start of the last line passed over, which the next often shares
	blocks   bool
}

// Decode reads a line without its newline.
func (d *Decoder) Decode(line []byte) (Sample, Kind, error) {
	if len(d.passed) > 0 && bytes.HasPrefix(line, d.passed) {
		return Sample{}, Other, nil
	}
	if line = bytes.TrimSpace(line); len(line) == 0 {
		return Sample{}, Blank, nil
	}
	if line[0] == '#' {
		d.noteUnit(line)
		return Sample{}, Comment, nil
	}
	name, kind, err := d.name(line)
	if name == nil || kind == Other {
		return Sample{}, kind, err
	}
	s := Sample{Name: name}
	if err := s.readValue(line[len(name.text):]); err != nil {
		return s, kind, fmt.Errorf("%s %w", text.Excerpt(name.Labels.Get(model.MetricNameLabel)), err)
	}
	return s, kind, nil
}

// noteUnit watches for the one counter whose unit changed while its name stayed.
func (d *Decoder) noteUnit(comment []byte) {
	rest, isHelp := bytes.CutPrefix(comment, []byte("# HELP "))
	if !isHelp || !bytes.Contains(rest[:min(len(rest), 32)], []byte("gpu_")) {
		return
	}
	if name, help, _ := strings.Cut(string(rest), " "); engine.ChangedUnit(name) && engine.SaysBlocks(help) != d.blocks {
		d.blocks = !d.blocks
		d.Forget()
	}
}

// Forget drops what the decoder has learnt of series.
func (d *Decoder) Forget() { d.names, d.previous = nil, nil }

// Size is the number of series that the decoder remembers.
func (d *Decoder) Size() int { return len(d.names) }

func isBlank(c byte) bool { return c == ' ' || c == '\t' }

func (d *Decoder) name(line []byte) (*Name, Kind, error) {
	if d.previous != nil {
		if n := d.previous.next; n != nil && len(line) > len(n.text) && isBlank(line[len(n.text)]) && string(line[:len(n.text)]) == n.text {
			d.previous = n
			return n, n.kind, nil
		}
	}
	end := 0
	for end < len(line) && nameByte[line[end]] {
		end++
	}
	quoted := bytes.HasPrefix(line, []byte(`{"`)) && quotedNameKept(line)
	own := d.SplitInstances && bytes.HasPrefix(line, []byte(ownPrefix))
	if !quoted && !own && !engine.Kept(line[:end]) {
		if !looksLikeSample(line, end) {
			return nil, Junk, nil
		}
		d.passed = append(d.passed[:0], line[:end+1]...)
		return nil, Other, nil
	}
	written := line[:seriesEnd(line, end)]
	n := d.names[string(written)]
	if n == nil {
		m, err := spelling{string(written), d.SplitInstances, d.blocks}.meaning()
		if err != nil {
			return nil, Junk, fmt.Errorf("cannot read %q: %w", text.Excerpt(string(line)), err)
		}
		if d.names == nil {
			d.names = map[string]*Name{}
		}
		n = &Name{meaning: m}
		d.names[n.text] = n
	}
	if d.previous != nil {
		d.previous.next = n
	}
	d.previous = n
	return n, n.kind, nil
}

var nameByte = func() (set [256]bool) {
	for _, c := range "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_:" {
		set[c] = true
	}
	return set
}()

func quotedNameKept(line []byte) bool {
	name, _, _ := bytes.Cut(line[2:], []byte(`"`))
	return engine.Kept(name)
}

func looksLikeSample(line []byte, nameEnd int) bool {
	if nameEnd == 0 || nameEnd == len(line) || line[0] <= '9' || line[nameEnd-1] == ':' {
		return false
	}
	if line[nameEnd] == '{' {
		last := line[len(line)-1]
		return last >= '0' && last <= '9' || last == 'N' || last == 'f'
	}
	value, _ := field(line[nameEnd:])
	_, err := strconv.ParseFloat(string(value), 64)
	return isBlank(line[nameEnd]) && err == nil && bytes.ContainsAny(line[:nameEnd], "_:") || string(line[:nameEnd+1]) == "up "
}

// seriesEnd finds the end of a line's name and labels.
func seriesEnd(line []byte, nameEnd int) int {
	if rest := bytes.TrimLeft(line[nameEnd:], " \t"); len(rest) == 0 || rest[0] != '{' {
		return nameEnd
	}
	inQuotes := false
	for i := nameEnd; i < len(line); i++ {
		switch c := line[i]; {
		case c == '\\' && inQuotes:
			i++
		case c == '"':
			inQuotes = !inQuotes
		case c == '}' && !inQuotes:
			return i + 1
		}
	}
	return len(line)
}

func field(s []byte) (first, rest []byte) {
	for len(s) > 0 && isBlank(s[0]) {
		s = s[1:]
	}
	end := 0
	for end < len(s) && !isBlank(s[end]) {
		end++
	}
	return s[:end], s[end:]
}

// maxCount is beyond any real counter, and still exact in a sum.
const maxCount = 1e18

func (s *Sample) readValue(rest []byte) (err error) {
	value, rest := field(rest)
	if s.Value, err = strconv.ParseFloat(string(value), 64); err != nil {
		return fmt.Errorf("has %q for a value, which is not a number", text.Excerpt(string(value)))
	}
	if s.Series != nil {
		m := s.Series.Metric
		if usable := math.Abs(s.Value) < maxCount && (s.Value >= 0 || !m.Kind.Cumulative()); !usable {
			if m.Kind.Cumulative() && m.Essential {
				return fmt.Errorf("is %s, which no counter can be", value)
			}
			s.Value = math.NaN()
		}
	}
	stamp, rest := field(rest)
	if len(stamp) == 0 || stamp[0] == '#' {
		return nil
	}
	at, err := strconv.ParseFloat(string(stamp), 64)
	if more, _ := field(rest); err != nil || !(at > 0 && at < 1e14) || len(more) > 0 && more[0] != '#' {
		return fmt.Errorf("has %q after its value, which is not a timestamp", text.Excerpt(string(stamp)))
	}
	// OpenMetrics counts seconds and the text format milliseconds; no real time can be both.
	if at < 1e11 {
		at *= 1000
	}
	s.At = history.Time(math.Round(at))
	return nil
}
