package saved

import (
	"bytes"
	"errors"
	"fmt"
	"io"

	"github.com/cespare/xxhash/v2"
	"github.com/charmbracelet/x/ansi"

	"tierstat/internal/text"
	"tierstat/scrape/internal/expo"
)

var (
	batchMarker = []byte("Prefill batch")
	vllmMarker  = []byte("Avg prompt t")
)

// plainText reads a file that may be dumps, a log, or neither.
func (r *reader) plainText(f file, content io.Reader) error {
	dumps, log, digest := r.newSplitter(f), &logReader{}, xxhash.New()
	var damaged error
	var junk int
	var vllmLog, html bool
	err := eachLine(io.TeeReader(content, digest), func(number int, line []byte, whole bool) error {
		if bytes.IndexByte(line, ansi.ESC) >= 0 {
			line = []byte(ansi.Strip(string(line)))
		}
		if log.line(line, whole) {
			return nil
		}
		line = withoutLineNumber(line)
		kind, err := dumps.line(line, whole)
		if err != nil && damaged == nil {
			damaged = f.blameLine(number, fmt.Errorf("%w; mend or delete the line", err))
		}
		if damaged != nil && (dumps.samples > 0 || f.named && log.lines == 0) {
			return damaged
		}
		if kind == expo.Junk {
			junk++
			vllmLog = vllmLog || log.lines == 0 && bytes.Contains(line, vllmMarker)
			html = html || junk < 3 && bytes.HasPrefix(bytes.TrimSpace(line), []byte("<"))
		}
		return nil
	})
	if errors.Is(err, errLongLine) && !f.named && dumps.samples+log.lines == 0 {
		return nil
	} else if err != nil {
		return err
	}
	switch {
	case dumps.samples > 0:
		if junk > 0 {
			r.pages.junkLines += junk
			r.pages.junkFiles = append(r.pages.junkFiles, f.path)
		}
		return dumps.finish(fmt.Sprintf("%x", digest.Sum64()))
	case log.lines > 0:
		r.addLog(f, log)
	case vllmLog:
		r.passOver(f, "a vLLM log holds no token counts; save /metrics before and after the run, or use tierstat record", true)
	case dumps.others > 0 && dumps.others >= junk:
		dumps.noCounters()
	case html:
		r.failedDump(f, "an HTML page, not metrics", dumps.current.stamp)
	case junk == 0:
		r.failedDump(f, "only comments; if its line breaks were lost, save it again", dumps.current.stamp)
	default:
		r.failedDump(f, text.Plural(junk, "line")+", none of them a metric", dumps.current.stamp)
	}
	return nil
}

// withoutLineNumber drops what grep -n puts before a line.
func withoutLineNumber(line []byte) []byte {
	n := 0
	for n < len(line) && line[n] >= '0' && line[n] <= '9' {
		n++
	}
	if n > 0 && n+1 < len(line) && (line[n] == ':' || line[n] == '-') && (line[n+1] > '9' || line[n+1] == '#') {
		return line[n+1:]
	}
	return line
}
