// Package session connects settings to the parts that do the work: it opens
// sources, starts recordings, and knows where stores live.
package session

import (
	"fmt"
	"io"
	"os"
	"sync"
	"time"

	"github.com/charmbracelet/x/ansi"
	"github.com/charmbracelet/x/term"

	"tierstat/internal/text"
)

// Console is the standard streams. Results go to Out; notes and a status line go to Err.
type Console struct {
	In       io.Reader
	Out, Err io.Writer

	mu     sync.Mutex
	status string
	drawn  time.Time
}

// IsTerminal reports whether a stream is one.
func IsTerminal[Stream any](stream Stream) bool {
	f, ok := any(stream).(*os.File)
	return ok && term.IsTerminal(f.Fd())
}

// Note writes a line above the status line.
func (c *Console) Note(note string) { c.Print("tierstat: " + text.CleanLines(note) + "\n") }

// Print writes whole lines above the status line. There is nowhere to report that this failed.
func (c *Console) Print(lines string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.status != "" {
		lines = "\r" + ansi.EraseLineRight + lines + c.status
	}
	_, _ = io.WriteString(c.Err, lines)
}

// Status replaces the status line, if there is a terminal to show one. Empty removes it.
func (c *Console) Status(status string) {
	f, ok := c.Err.(*os.File)
	c.mu.Lock()
	defer c.mu.Unlock()
	if !ok || status == "" && c.status == "" {
		return
	}
	if width, _, err := term.GetSize(f.Fd()); err == nil && width > 0 {
		c.status = ansi.Truncate(text.Clean(status), width-1, "")
		_, _ = io.WriteString(f, "\r"+ansi.EraseLineRight+c.status)
	}
}

// progress shows how far a long read has come.
func (c *Console) progress(file string, read, size int64) {
	if c.drawn.IsZero() {
		c.drawn = time.Now().Add(400 * time.Millisecond) // a short read shows nothing
	}
	if time.Since(c.drawn) < 100*time.Millisecond {
		return
	}
	c.drawn = time.Now()
	done := text.Bytes(float64(read))
	if size > 0 {
		done = fmt.Sprintf("%d%% of %s", 100*read/size, text.Bytes(float64(size)))
	}
	c.Status(fmt.Sprintf("reading (%s) %s", done, file))
}
