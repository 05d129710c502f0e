package when

import (
	"testing"
	"time"

	"tierstat/internal/history"
)

func local(day, hour, minute int) time.Time {
	return time.Date(2026, 3, day, hour, minute, 0, 0, time.Local)
}

func TestMoments(t *testing.T) {
	// The recording ran overnight, some days ago.
	recording, now := history.Span{From: history.TimeOf(local(2, 22, 0)), To: history.TimeOf(local(3, 2, 0))}, local(5, 12, 0)
	for typed, want := range map[string]time.Time{
		"10m": local(5, 11, 50), "now-1d": local(4, 12, 0), "1.5h ago": local(5, 10, 30), "now": now,
		"23:30": local(2, 23, 30), "1:15": local(3, 1, 15), "2:30am": local(3, 2, 30), "21:00": local(2, 21, 0),
		"2026-03-03": local(3, 0, 0), "2026-03-03 01:05": local(3, 1, 5),
		"2026-03-02T12:00:00+02:00": time.Unix(1772445600, 0), "1772445600": time.Unix(1772445600, 0),
		"2026-03-02 19:00:00 JST": time.Unix(1772445600, 0), "2026-03-02 10:00 UTC": time.Unix(1772445600, 0),
	} {
		m, err := Parse(typed)
		if got := m.In(recording, now).Std(); err != nil || !got.Equal(want) {
			t.Errorf("%s gave %s, %v; want %s", typed, got, err, want)
		}
	}
	for _, typed := range []string{"10", "yesterday", "03/02/2026", "25:00", "2026-03-02 10:00:00 XYT"} {
		if _, err := Parse(typed); err == nil {
			t.Errorf("%s was accepted", typed)
		}
	}
}
