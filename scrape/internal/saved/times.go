package saved

import (
	"regexp"
	"strconv"
	"strings"
	"time"

	"tierstat/internal/history"
	"tierstat/internal/when"
)

// dateLayouts are what date(1), PowerShell, HTTP and scripts commonly write. Without a zone, a time is local.
var dateLayouts = []string{
	time.RFC3339, "2006-01-02T15:04:05Z0700", "2006-01-02T15:04:05", "2006-01-02 15:04:05Z07:00", "2006-01-02 15:04:05 -0700",
	"2006-01-02 15:04:05 MST", time.DateTime, "2006/01/02 15:04:05", "2006-01-02_15:04:05",
	"Mon Jan 2 15:04:05 MST 2006", "Mon Jan 2 03:04:05 PM MST 2006", "Mon Jan 2 15:04:05 2006",
	"Mon Jan 2 15:04:05 -0700 2006", "Mon 2 Jan 2006 03:04:05 PM MST", "Mon 2 Jan 2006 15:04:05 MST", "Mon 2 Jan 15:04:05 MST 2006",
	"Mon, 2 Jan 2006 15:04:05 MST", "Mon, 2 Jan 2006 15:04:05 -0700",
	"Monday, January 2, 2006 3:04:05 PM", "Monday, 2 January 2006 15:04:05",
}

const decoration = " \t#=-*[]<>"

var dateLabel = regexp.MustCompile(`(?i)^(timestamp|time|date|ts|(scrape|sample|snapshot)d?( at)?) ?[:= ] *`)

const longestDate = 70

var gluedDate = regexp.MustCompile(`[^\s=:](((Mon|Tue|Wed|Thu|Fri|Sat|Sun)[a-z]*,? |20\d\d[-/]\d\d[-/]|1\d{9}).*)`)

// dateAtEnd returns the time that follows other text on a line without a space, if it is within a day after last.
func dateAtEnd(line []byte, last history.Time) []byte {
	if m := gluedDate.FindSubmatch(line[max(0, len(line)-longestDate):]); m != nil {
		if at, _ := lineTime(string(m[1])); at > last && at.Sub(last) < 24*time.Hour {
			return m[1]
		}
	}
	return nil
}

// lineTime reads a line that holds a time and, at most, a label and decoration.
func lineTime(line string) (history.Time, bool) {
	s := dateLabel.ReplaceAllString(strings.Trim(line, decoration), "")
	if s = strings.Join(strings.Fields(s), " "); len(s) < 10 {
		return 0, false
	}
	if t, ok := epochTime(s); ok {
		return t, true
	}
	for _, layout := range dateLayouts {
		if t, err := time.ParseInLocation(layout, s, time.Local); err == nil {
			t, _ = when.Zoned(t) // unknownZone tells of the others
			return plausible(t)
		}
	}
	return 0, false
}

var ambiguousZone = regexp.MustCompile(`\b(CST|IST|AST)\b`)

// unknownZone is the zone on a line, if it is neither the local one nor unambiguous.
func unknownZone(line string) string {
	zone := ambiguousZone.FindString(line)
	if t, err := time.ParseInLocation("MST 2006", zone+" 2026", time.Local); err == nil && t.Location() == time.Local {
		return ""
	}
	return zone
}

// plausible tells a time from a number that merely has as many digits.
func plausible(t time.Time) (history.Time, bool) {
	return history.TimeOf(t), t.Year() >= 2015 && t.Year() < 2100
}

// epochTime reads Unix seconds, milliseconds, microseconds or nanoseconds.
func epochTime(s string) (history.Time, bool) {
	whole, fraction, _ := strings.Cut(s, ".")
	if n := len(whole); n != 10 && n != 13 && n != 16 && n != 19 {
		return 0, false
	}
	millis, err := strconv.ParseUint((whole + fraction + "000")[:13], 10, 63)
	if err != nil {
		return 0, false
	}
	return plausible(time.UnixMilli(int64(millis)))
}

var (
	calendarInName = regexp.MustCompile(`(?:^|\D)((20\d\d)[-_.]?(\d\d)[-_.]?(\d\d)[-_T. ]?(\d\d)[-_:.h]?(\d\d)(?:[-_:.m]?(\d\d)([.,]\d{1,9})?)?(Z|[+-]\d\d:?\d\d)?)(?:\D|$)`)
	epochInName    = regexp.MustCompile(`(?:^|\D)(\d{10}\.\d{1,9}|\d{10,19})(?:\D|$)`)
)

// nameTime finds a time in a file's name, and returns what stands before and after it.
func nameTime(name string) (t history.Time, before, after string) {
	for _, m := range epochInName.FindAllStringSubmatchIndex(name, -1) {
		if t, ok := epochTime(name[m[2]:m[3]]); ok && name[m[2]] == '1' {
			return t, name[:m[2]], name[m[3]:]
		}
	}
	if m := calendarInName.FindStringSubmatch(name); m != nil {
		layout, value := "20060102150405", strings.Join(m[2:7], "")+(m[7] + "00")[:2]+m[8]
		if m[9] != "" {
			layout, value = layout+"Z0700", value+strings.ReplaceAll(m[9], ":", "")
		}
		if parsed, err := time.ParseInLocation(layout, value, time.Local); err == nil {
			before, after, _ = strings.Cut(name, m[1])
			return history.TimeOf(parsed), before, after
		}
	}
	return 0, name, ""
}
