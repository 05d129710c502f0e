package saved

import (
	"bytes"
	"cmp"
	"errors"
	"maps"
	"path"
	"slices"
	"strings"

	"tierstat/internal/history"
	"tierstat/scrape/internal/expo"
)

// stamp is what a dump's own lines say of it.
type stamp struct {
	at  history.Time
	pod string
}

// dump is one saved page.
type dump struct {
	file
	stamp
	page    history.Page
	failure string
	// suffix is what follows the time in the file's name.
	suffix string
	// heading is the last lone word above the page.
	heading string
	// appended is set if the file holds several; cut, if it ends in this dump without a newline.
	appended, cut bool
}

// dumpOverhead is what a dump costs beside its values, counted in values.
const dumpOverhead = 40

// pageReader is shared by all files, so that dumps of one server share their series and layouts.
type pageReader struct {
	decoder   expo.Decoder
	builders  map[string]*expo.Builder // by the instance label, which most pages lack
	zoneNoted bool
	junkLines int
	junkFiles []string
	appended  map[string]string // the digest of a file of many dumps, to its path
}

// splitter divides a file into its dumps.
type splitter struct {
	*reader
	current dump
	done    []*dump
	timed   timedSamples
	// opening is the first line of the current dump. When it comes again, so has the page.
	opening []byte
	// gathered counts the current dump's samples; repeatedBy is set if only a repeated series ended the last one.
	gathered   int
	repeatedBy error

	// A pod holds until the next is named. The label of the last date tells a second header from the next dump.
	lastPod, lastLabel string
	lastHeading        []byte

	samples, others, dateTries int
}

func (r *reader) newSplitter(f file) *splitter {
	if r.pages.builders == nil {
		r.pages.builders, r.pages.appended = map[string]*expo.Builder{}, map[string]string{}
		r.pages.decoder.SplitInstances = true
	}
	for _, b := range r.pages.builders {
		b.Reset()
	}
	return &splitter{reader: r, current: dump{file: f}}
}

func (s *splitter) line(line []byte, whole bool) (expo.Kind, error) {
	sample, kind, err := s.pages.decoder.Decode(line)
	if err != nil {
		if !whole && len(s.done) > 0 { // the loop was stopped in mid-page
			s.current.cut = true
			return kind, nil
		}
		return kind, err
	}
	line = bytes.TrimSpace(line)
	switch kind {
	case expo.Kept:
		s.samples++
		if sample.At != 0 {
			return kind, s.timed.add(s.reader, sample)
		}
		err := s.add(sample)
		if s.current.cut = !whole; s.gathered == 1 {
			s.current.heading, s.lastHeading = string(s.lastHeading), s.lastHeading[:0]
		}
		return kind, err
	case expo.Other:
		s.others++
	case expo.Comment:
		return kind, s.comment(line)
	case expo.Junk:
		if dated, err := s.date(line); dated {
			return expo.Comment, err
		}
		s.heading(line)
		if s.current.at != 0 && s.gathered == 0 { // an error's body often has no newline, so the next date is on its line
			_, err := s.date(dateAtEnd(line, s.current.at))
			return kind, err
		}
	case expo.Blank, expo.Own:
	}
	return kind, nil
}

func (s *splitter) comment(line []byte) error {
	if bytes.HasPrefix(line, []byte("# HELP ")) || bytes.HasPrefix(line, []byte("# TYPE ")) {
		if s.gathered > 0 && bytes.Equal(line, s.opening) {
			if err := s.close(); err != nil {
				return err
			}
		}
		if s.opening == nil && s.gathered == 0 {
			s.opening = bytes.Clone(line)
		}
		return nil
	}
	if string(line) == "# EOF" && s.gathered > 0 {
		return s.close()
	}
	if pod, ok := bytes.CutPrefix(line, []byte("# Pod:")); ok {
		if s.gathered > 0 || s.current.pod != "" {
			if err := s.close(); err != nil {
				return err
			}
		}
		s.current.pod = strings.TrimSpace(string(pod))
		s.lastPod = s.current.pod
		return nil
	}
	dated, err := s.date(line)
	if !dated {
		s.heading(line)
	}
	return err
}

// date starts a dump at a line that holds a time.
func (s *splitter) date(line []byte) (dated bool, err error) {
	// A long file with no metric so far is a log, whose lines are not worth the parsing.
	if len(line) > longestDate || len(line) < 10 || s.samples == 0 && s.dateTries > 10_000 {
		return false, nil
	}
	s.dateTries++
	at, dated := lineTime(string(line))
	if !dated {
		return false, nil
	}
	label := dateLabel.FindString(strings.Trim(string(line), decoration))
	if s.gathered > 0 || s.current.at != 0 && label == s.lastLabel {
		err = s.close()
	}
	if s.current.at == 0 {
		s.lastLabel = label
	}
	if zone := unknownZone(string(line)); zone != "" && !s.pages.zoneNoted {
		s.pages.zoneNoted = true
		s.Note("the time zone " + zone + " in " + s.current.path + " could be several, and is read as UTC; set TZ to where the file was written")
	}
	s.current.at = cmp.Or(s.current.at, at)
	return true, err
}

func (s *splitter) add(sample expo.Sample) error {
	b := s.pages.builders[sample.Instance]
	if b == nil {
		b = &expo.Builder{}
		s.pages.builders[sample.Instance] = b
	}
	err := b.Add(sample)
	if errors.Is(err, expo.ErrRepeated) {
		if err := s.close(); err != nil {
			return err
		}
		s.repeatedBy, err = err, b.Add(sample)
	}
	s.gathered++
	return err
}

// close ends the current dump. One without samples is a scrape that failed.
func (s *splitter) close() error {
	first := len(s.done)
	for _, instance := range slices.Sorted(maps.Keys(s.pages.builders)) {
		b := s.pages.builders[instance]
		if b.Len() == 0 {
			continue
		}
		d := s.current
		var err error
		if d.page, err = b.Page(); err != nil {
			return err
		}
		if err := s.hold(len(d.page.Values) + dumpOverhead); err != nil {
			return err
		}
		if s.repeatedBy != nil && first == len(s.done) && first > 0 && len(s.pages.builders) == 1 && !alike(s.done[first-1].page, d.page) {
			return s.repeatedBy // it was one page with a duplicate, not two pages
		}
		d.pod = cmp.Or(instance, s.lastPod)
		s.done = append(s.done, &d)
	}
	if s.gathered == 0 && s.current.at != 0 {
		d := s.current
		d.pod, d.failure = s.lastPod, "the file holds no metrics for this time"
		s.done = append(s.done, &d)
	}
	s.current, s.gathered, s.opening, s.repeatedBy = dump{file: s.current.file}, 0, nil, nil
	return nil
}

// alike reports whether two pages share at least half of the smaller one's series.
func alike(a, b history.Page) bool {
	if a.Layout == b.Layout {
		return true
	}
	keys := map[uint64]bool{}
	for _, s := range a.Series() {
		keys[s.Key] = true
	}
	shared := 0
	for _, s := range b.Series() {
		if keys[s.Key] {
			shared++
		}
	}
	return 2*shared >= min(len(a.Values), len(b.Values))
}

func (s *splitter) finish(digest string) error {
	f := s.current.file
	if err := s.close(); err != nil {
		return err
	}
	s.shiftTrailingDates()
	s.partByHeadings()
	s.partRounds()
	timed := s.timed.dumps(f)
	if timed != nil {
		s.done = slices.DeleteFunc(s.done, func(d *dump) bool { return d.failure != "" })
		for _, d := range timed {
			d.pod = cmp.Or(d.pod, s.lastPod)
		}
	}
	s.done = append(s.done, timed...)
	if len(s.done) > 1 {
		if twin, read := s.pages.appended[f.name+digest]; read {
			s.Note("skipping " + f.path + ", which has the same content as " + twin)
			return nil
		}
		s.pages.appended[f.name+digest] = f.path
	}
	for _, d := range s.done {
		d.appended = len(s.done) > 1
	}
	s.dumps = append(s.dumps, s.done...)
	return nil
}

// noCounters keeps a metrics page without cache series. Given by name, it reads as an unsupported server.
func (s *splitter) noCounters() {
	if d := s.current; d.named {
		s.dumps = append(s.dumps, &d)
	} else {
		s.failedDump(d.file, "metrics, but none of a prefix cache", d.stamp)
	}
}

// failedDump keeps a file without metrics, which may be a failed scrape among good ones.
func (r *reader) failedDump(f file, why string, s stamp) {
	d := &dump{file: f, stamp: s, failure: why}
	if at, _, _ := nameTime(path.Base(f.path)); at == 0 && s.pod == "" {
		r.strays = append(r.strays, d)
	} else {
		r.dumps = append(r.dumps, d)
	}
}
