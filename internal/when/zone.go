package when

import (
	"strconv"
	"time"
)

// zoneHours are the abbreviations that mean one thing.
var zoneHours = map[string]int{
	"UTC": 0, "GMT": 0, "WET": 0,
	"PST": -8, "PDT": -7, "MST": -7, "MDT": -6, "CDT": -5, "EST": -5, "EDT": -4, "WEST": 1, "BST": 1, "CET": 1, "CEST": 2,
	"EET": 2, "EEST": 3, "IDT": 3, "MSK": 3, "HKT": 8, "AWST": 8, "JST": 9, "KST": 9, "AEST": 10, "AEDT": 11, "NZST": 12, "NZDT": 13,
}

// Zoned corrects a parsed time: Go knows only the local zone's abbreviations, and takes others for UTC.
func Zoned(t time.Time) (_ time.Time, known bool) {
	name, offset := t.Zone()
	if offset != 0 || name == "" || t.Location() == time.Local {
		return t, true
	}
	hours, known := zoneHours[name]
	if number, err := strconv.Atoi(name); err == nil { // such as +03
		hours, known = number, true
	}
	return t.Add(-time.Duration(hours) * time.Hour), known
}
