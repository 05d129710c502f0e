package tui

import (
	"cmp"
	"slices"
	"time"

	"charm.land/bubbles/v2/key"
	tea "charm.land/bubbletea/v2"

	"tierstat/internal/board"
	"tierstat/internal/history"
)

var windows = []time.Duration{
	10 * time.Second, 30 * time.Second, time.Minute, 5 * time.Minute, 15 * time.Minute,
	time.Hour, 6 * time.Hour, 24 * time.Hour, 7 * 24 * time.Hour, board.Everything,
}

// travel moves a request through time, given the last screen. It reports whether the key was one of its own.
func travel(r *board.Request, k tea.KeyPressMsg, s *board.Screen) bool {
	step, at := cmp.Or(r.Step, s.Step), cmp.Or(r.At, s.Range.To)
	if !s.Timed || step == 0 {
		return false
	}
	columnsOn := func(n int) history.Time { return (at - 1).Floor(step).Add(time.Duration(n+1) * step) }
	switch {
	case key.Matches(k, keys.window):
		r.Window = nextWindow(cmp.Or(r.Window, s.Window), 1, s)
	case key.Matches(k, keys.windowBack):
		r.Window = nextWindow(cmp.Or(r.Window, s.Window), -1, s)
	case key.Matches(k, keys.live), key.Matches(k, keys.pause, keys.back) && r.At != 0:
		r.At, r.ChartEnd = 0, 0
	case key.Matches(k, keys.pause):
		moveTo(r, s, at)
	case key.Matches(k, keys.earlier):
		moveTo(r, s, columnsOn(-1))
	case key.Matches(k, keys.pageEarlier):
		moveTo(r, s, columnsOn(-r.Columns/2))
	case key.Matches(k, keys.later) && r.At != 0:
		moveTo(r, s, columnsOn(1))
	case key.Matches(k, keys.pageLater) && r.At != 0:
		moveTo(r, s, columnsOn(r.Columns/2))
	case key.Matches(k, keys.zoomIn):
		zoom(r, s, step, -1)
	case key.Matches(k, keys.zoomOut):
		zoom(r, s, step, 1)
	case key.Matches(k, keys.jumpBack, keys.jumpOn):
		landmarks := slices.Clone(s.Restarts)
		for _, m := range s.Marks {
			landmarks = append(landmarks, m.At)
		}
		slices.Sort(landmarks)
		i, _ := slices.BinarySearch(landmarks, at+1)
		if key.Matches(k, keys.jumpBack) {
			i, _ = slices.BinarySearch(landmarks, at)
			i--
		}
		if i >= 0 && i < len(landmarks) {
			moveTo(r, s, landmarks[i])
		}
	default:
		return false
	}
	return true
}

// nextWindow cycles through the windows that hold a few scrapes. A finished source has no use for those longer than itself.
func nextWindow(current time.Duration, direction int, s *board.Screen) time.Duration {
	useful := slices.DeleteFunc(slices.Clone(windows), func(w time.Duration) bool {
		return w != board.Everything && (w < 2*s.Spacing || w > max(s.Held.Length(), 15*time.Minute) || !s.Live && w >= s.Held.Length())
	})
	i, found := slices.BinarySearch(useful, current)
	if !found && direction > 0 {
		i--
	}
	return useful[(i+direction+len(useful))%len(useful)]
}

// moveTo sets the cursor. The chart stays where it is for as long as the cursor is on it.
func moveTo(r *board.Request, s *board.Screen, at history.Time) {
	r.Step, r.ChartEnd = cmp.Or(r.Step, s.Step), cmp.Or(r.ChartEnd, s.Held.To)
	r.At = max(min(at, s.Held.To), min(s.Held.From+1, s.Held.To))
	reach := time.Duration(r.Columns-1) * r.Step
	if r.At > r.ChartEnd || r.At <= r.ChartEnd.Add(-reach) {
		r.ChartEnd = min(s.Held.To, r.At.Add(reach/2))
	}
}

// zoom changes the step by about a factor of two, around the cursor if there is one.
func zoom(r *board.Request, s *board.Screen, step time.Duration, direction int) {
	i, _ := slices.BinarySearch(board.Steps, step)
	for r.Step = step; i+direction >= 0 && i+direction < len(board.Steps) && max(r.Step, step) < 2*min(r.Step, step); {
		if i += direction; direction < 0 && board.Steps[i] < s.Spacing/2 {
			break
		}
		r.Step = board.Steps[i]
	}
	if r.At != 0 {
		r.ChartEnd = min(s.Held.To, r.At.Add(time.Duration(r.Columns/2)*r.Step))
	}
}
