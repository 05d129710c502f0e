package scrape

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"sync"

	"tierstat/internal/history"
	"tierstat/scrape/internal/expo"
)

const (
	maxBody = 64 << 20
	// maxLine is also the size of the buffer that each scrape holds while it reads.
	maxLine = 32 << 10
)

var errNotMetrics = errors.New("the answer is not a metrics page; check the port and the path")

// Parser reads one server's pages, one at a time. Its zero value is ready.
type Parser struct {
	decoder expo.Decoder
	builder expo.Builder
}

// Parse returns the cache-related samples on a page.
func (p *Parser) Parse(body io.Reader) (history.Page, error) {
	page, _, err := p.parse(body)
	return page, err
}

func (p *Parser) parse(body io.Reader) (page history.Page, end ending, err error) {
	if end, err = p.read(body); err == nil {
		page, err = p.builder.Page()
	}
	// Series that come and go must not pile up.
	if p.decoder.Size() > 2*len(page.Values)+1000 {
		p.decoder.Forget()
	}
	return page, end, err
}

var errTooLarge = fmt.Errorf("the page is over %d MiB, which is the limit; scrape each server itself", maxBody>>20)

var readers = sync.Pool{New: func() any { return bufio.NewReaderSize(nil, maxLine) }}

// ending is how a body ended.
type ending struct{ newline, eofMark bool }

// read streams a body into the builder.
func (p *Parser) read(body io.Reader) (end ending, err error) {
	lines := readers.Get().(*bufio.Reader)
	lines.Reset(body)
	defer func() {
		lines.Reset(nil)
		readers.Put(lines)
	}()
	p.builder.Reset()
	var size int
	var seen [expo.Own + 1]bool
	end.newline = true
	for inLongLine := false; ; {
		line, readErr := lines.ReadSlice('\n')
		last := readErr != nil && errors.Is(readErr, io.EOF)
		if readErr != nil && !last && !errors.Is(readErr, bufio.ErrBufferFull) {
			return end, readErr
		}
		if size == 0 {
			line = bytes.TrimPrefix(line, []byte("\uFEFF"))
		}
		if size += len(line); size > maxBody {
			return end, errTooLarge
		}
		if len(line) > 0 && !inLongLine {
			sample, kind, err := p.decoder.Decode(line)
			if err == nil && kind == expo.Kept {
				err = p.builder.Add(sample)
			}
			if err != nil {
				return end, err
			}
			seen[kind] = true
			end = ending{!last, kind == expo.Comment && bytes.HasPrefix(line, []byte("# EOF")) || kind == expo.Blank && end.eofMark}
		}
		if inLongLine = readErr != nil; last {
			break
		}
	}
	if seen[expo.Junk] && !seen[expo.Kept] && !seen[expo.Other] {
		return end, errNotMetrics
	}
	return end, nil
}
