// Package text writes numbers, times and untrusted strings for people to read.
package text

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/dustin/go-humanize"
)

// Missing stands for a value that is not known.
const Missing = "-"

// Clean makes text from servers and files safe to show on one line of a terminal.
func Clean(s string) string {
	return strings.Map(func(r rune) rune {
		switch {
		case unicode.In(r, unicode.Zl, unicode.Zp) || r == '\n' || r == '\t' || r == '\r':
			return ' '
		case unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r):
			return unicode.ReplacementChar
		}
		return r
	}, s)
}

// CleanLines is Clean for a message of several lines.
func CleanLines(s string) string {
	lines := strings.Split(s, "\n")
	for i, line := range lines {
		lines[i] = Clean(line)
	}
	return strings.Join(lines, "\n")
}

// Excerpt shortens untrusted text for a message.
func Excerpt(s string) string {
	const most = 120
	if len(s) > most {
		s = strings.ToValidUTF8(s[:most], "") + "..."
	}
	return Clean(s)
}

func unknown(x float64) bool { return math.IsNaN(x) || math.IsInf(x, 0) }

// Percent writes a fraction with one decimal.
func Percent(x float64) string {
	if unknown(x) {
		return Missing
	}
	return strings.Replace(fmt.Sprintf("%.1f%%", 100*x), "-0.0%", "0.0%", 1)
}

// Count writes a whole number with thousands separators.
func Count(x float64) string {
	if unknown(x) {
		return Missing
	}
	return humanize.Comma(int64(math.Round(x)))
}

// Short writes a number in at most three digits and a suffix.
func Short(x float64) string {
	if unknown(x) {
		return Missing
	}
	size, suffix := math.Abs(x), ""
	for _, next := range []string{"k", "M", "G", "T", "P"} {
		if size < 999.5 {
			break
		}
		size, x, suffix = size/1000, x/1000, next
	}
	if size < 9.95 && (suffix != "" || x != math.Trunc(x)) {
		return strconv.FormatFloat(x, 'f', 1, 64) + suffix
	}
	return strconv.FormatFloat(x, 'f', 0, 64) + suffix
}

// Bytes writes a size in decimal units.
func Bytes(x float64) string {
	if unknown(x) || x < 0 {
		return Missing
	}
	return humanize.Bytes(uint64(x))
}

// Latency writes seconds as milliseconds where that is shorter.
func Latency(seconds float64) string {
	switch {
	case unknown(seconds):
		return Missing
	case math.Abs(seconds) < 0.9995:
		return fmt.Sprintf("%.0f ms", 1000*seconds)
	case math.Abs(seconds) < 99.95:
		return fmt.Sprintf("%.1f s", seconds)
	}
	return fmt.Sprintf("%.0f s", seconds)
}

// Duration writes a duration in its two largest units, such as 1h5m.
func Duration(d time.Duration) string {
	if d < time.Second {
		return d.Round(time.Millisecond).String()
	}
	d = d.Round(time.Second)
	units := []time.Duration{24 * time.Hour, time.Hour, time.Minute, time.Second}
	for i, unit := range units[:3] {
		if d < unit {
			continue
		}
		s := fmt.Sprintf("%d%c", d/unit, "dhms"[i])
		if rest := d % unit / units[i+1]; rest > 0 {
			s += fmt.Sprintf("%d%c", rest, "dhms"[i+1])
		}
		return s
	}
	return d.String()
}

// Plural writes a count with its noun.
func Plural(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return Count(float64(n)) + " " + noun
}

// List joins names, and leaves out those past the first few.
func List(names []string) string {
	const most = 4
	if len(names) > most+1 {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:most], ", "), len(names)-most)
	}
	return strings.Join(names, ", ")
}
