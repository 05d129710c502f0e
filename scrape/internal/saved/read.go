// Package saved reads what people have kept of a run: dumps of /metrics,
// AIPerf exports, SGLang logs and tierstat's own exports. Formats are told by content.
package saved

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"tierstat/internal/history"
	"tierstat/internal/text"
)

// Input is a file, a folder or "-", with the name that the user gave its target, if any.
type Input struct{ Name, Path string }

// Options connect a read to its surroundings.
type Options struct {
	Stdin io.Reader
	// Note is told what was assumed or left out.
	Note func(string)
	// Progress is told how many of a file's bytes have been read. The size may be zero.
	Progress func(file string, read, size int64)
}

// kind ranks records that may hold the same traffic. Of two such, the better kind is used.
type kind int

const (
	logKind kind = iota
	dumpKind
	aiperfKind
	exportKind
)

func (k kind) String() string {
	return [...]string{"log", "dumps", "AIPerf export", "tierstat export"}[k]
}

// record is one target's scrapes from one kind of file.
type record struct {
	history.Target
	// fallback names the target if another has its name.
	fallback string
	scrapes  []history.Scrape
	// entries stand in for scrapes where the file has noted the events already.
	entries []history.Entry
}

// found is what one file, other than a dump, holds.
type found struct {
	file
	kind    kind
	records []*record
	marks   []history.Mark
	// runs identify the traffic: files that share one are the same record, and the lowest rank wins.
	runs []string
	rank int
}

// file is a file on disk, or a member of an archive.
type file struct {
	path string
	// name is the user's name for its target.
	name string
	// named is set if the user gave this very file, not a folder or archive around it.
	named bool
}

type reader struct {
	Options
	ctx        context.Context
	seen       map[string]bool
	files      int
	dumps      []*dump
	strays     []*dump // files without metrics, time or pod
	values     int
	found      []*found
	passedOver []string // each with its reason
	pages      pageReader
}

// Read reads the inputs into memory.
func Read(ctx context.Context, inputs []Input, opts Options) (*history.Memory, error) {
	r := &reader{Options: opts, ctx: ctx, seen: map[string]bool{}}
	for _, input := range inputs {
		if err := r.input(input); err != nil {
			return nil, err
		}
	}
	if dumps := r.groupDumps(); dumps != nil {
		r.found = append(r.found, dumps)
	}
	if r.found == nil {
		return nil, r.nothingFound(inputs)
	}
	if r.passedOver != nil {
		r.Note("passed over " + text.List(r.passedOver))
	}
	return r.assemble()
}

func (r *reader) nothingFound(inputs []Input) error {
	const wanted = "give a dump of /metrics (curl -s HOST:PORT/metrics > FILE), an AIPerf server-metrics export or an SGLang log"
	if r.passedOver != nil {
		return errors.New("nothing to read in " + text.List(r.passedOver) + "; " + wanted)
	}
	var paths []string
	for _, input := range inputs {
		paths = append(paths, input.Path)
	}
	return errors.New("no cache metrics in " + text.List(paths) + "; " + wanted)
}

// passOver notes a useless file. Those that merely lie in a folder go unmentioned unless they look relevant.
func (r *reader) passOver(f file, why string, relevant bool) {
	if f.named || relevant {
		r.passedOver = append(r.passedOver, fmt.Sprintf("%s (%s)", f.path, why))
	}
}

// choose keeps one record of each run.
func (r *reader) choose() []*found {
	slices.SortStableFunc(r.found, func(a, b *found) int {
		if a.kind != b.kind {
			return int(b.kind - a.kind)
		}
		return a.rank - b.rank
	})
	var used []*found
	for _, f := range r.found {
		f.records = slices.DeleteFunc(f.records, func(rec *record) bool {
			i := slices.IndexFunc(used, func(u *found) bool { return u.repeats(f, rec) })
			if i >= 0 {
				r.Note(fmt.Sprintf("using %s, and skipping %s, which may be the same traffic", used[i].describe(nil), f.describe(rec)))
			}
			return i >= 0
		})
		if len(f.records) > 0 {
			used = append(used, f)
		}
	}
	return used
}

func (f *found) describe(rec *record) string {
	if f.kind == dumpKind && rec != nil {
		return "the dumps of " + rec.Name
	}
	return fmt.Sprint("the ", f.kind, " ", f.path)
}

// repeats reports whether a record of a lesser file may hold the traffic of f.
func (f *found) repeats(lesser *found, rec *record) bool {
	switch {
	case f.name != lesser.name && f.name != "" && lesser.name != "": // the user says that they are different servers
		return false
	case f.kind == lesser.kind:
		return slices.ContainsFunc(f.runs, func(run string) bool { return slices.Contains(lesser.runs, run) })
	case lesser.kind == logKind: // a log names neither its server nor its model
		return true
	}
	return slices.ContainsFunc(f.records, func(own *record) bool {
		return own.signature() == rec.signature() && (f.kind != exportKind || own.Name == rec.Name)
	})
}

// signature is that of the record's last page.
func (rec *record) signature() (last string) {
	for _, s := range rec.scrapes[max(0, len(rec.scrapes)-8):] {
		last = cmp.Or(signature(s.Page), last)
	}
	for _, e := range rec.entries[max(0, len(rec.entries)-8):] {
		last = cmp.Or(signature(e.Page), last)
	}
	return last
}

func (r *reader) assemble() (*history.Memory, error) {
	memory := &history.Memory{}
	var records []*record
	var marks []history.Mark
	uses := map[string]int{}
	for _, f := range r.choose() {
		for _, rec := range f.records {
			if f.name != "" && len(f.records) == 1 {
				rec.Name = f.name
			} else if f.name != "" {
				rec.Name = f.name + "/" + rec.Name
			}
			uses[rec.Name]++
		}
		records, marks = append(records, f.records...), append(marks, f.marks...)
	}
	taken := map[string]bool{}
	for i, rec := range records {
		if uses[rec.Name] > 1 && slices.ContainsFunc(records[i+1:], rec.overlaps) {
			return nil, fmt.Errorf("two files hold %s at the same time, and its traffic must not count twice: give one, or name each with NAME=PATH", rec.Name)
		}
	}
	for _, rec := range records {
		if uses[rec.Name] > 1 {
			rec.Name = rec.fallback
		}
		rec.Name = strings.ToValidUTF8(rec.Name, "?")
		for base, n := rec.Name, 2; taken[rec.Name]; n++ {
			rec.Name = fmt.Sprintf("%s-%d", base, n)
		}
		taken[rec.Name] = true
		if err := rec.keepIn(memory); err != nil {
			return nil, err
		}
	}
	for _, m := range marks {
		if err := memory.AddMark(m); err != nil {
			return nil, err
		}
	}
	return memory, nil
}

// overlaps reports whether two exports hold the same target at the same time.
func (rec *record) overlaps(o *record) bool {
	a, b := rec.entries, o.entries
	return rec.Name == o.Name && len(a) > 0 && len(b) > 0 && a[0].Tried.Real() &&
		a[0].Tried < b[len(b)-1].Tried && b[0].Tried < a[len(a)-1].Tried
}

func (rec *record) keepIn(memory *history.Memory) error {
	memory.Fill(rec.Target, rec.scrapes)
	for _, e := range rec.entries {
		for i := range e.Events {
			e.Events[i].Target = rec.Name
		}
		if err := memory.Keep(rec.Name, e); err != nil {
			return err
		}
	}
	return nil
}

// placeholder is the time of the nth scrape of a record that has no times.
func placeholder(n int) history.Time { return history.Time(1000 * (n + 1)) }

// fromZero puts an empty page before scrapes that hold increases.
func fromZero(scrapes []history.Scrape) []history.Scrape {
	return slices.Insert(scrapes, 0, history.Scrape{At: scrapes[0].At - 1})
}

// maxValues bounds the memory of a read, at 8 bytes each.
const maxValues = 250_000_000

// hold accounts for values that are kept in memory.
func (r *reader) hold(values int) error {
	if r.values += values; r.values > maxValues {
		return fmt.Errorf("the files hold over %s kept samples, which is the limit; import them into a store in several parts", text.Count(maxValues))
	}
	return nil
}
