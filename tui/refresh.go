package tui

import (
	"time"

	tea "charm.land/bubbletea/v2"

	"tierstat/internal/board"
	"tierstat/internal/figure"
	"tierstat/internal/history"
)

type (
	tickMsg   struct{}
	screenMsg struct {
		screen *board.Screen
		err    error
	}
	auditMsg struct {
		audit figure.Audit
		err   error
	}
)

const (
	fastestRefresh = 250 * time.Millisecond
	// A source that is not live is still looked at now and then: a recorder may take it up.
	idleRefresh = 5 * time.Second
	auditEvery  = 15 * time.Second
)

// tick fires halfway between two scrapes, when the last one is in.
func (m *model) tick() tea.Cmd {
	period := min(max(m.opts.Interval, fastestRefresh), time.Second)
	switch {
	case !m.loaded || m.screen.Live && m.screen.Held.Length() == 0:
		period = fastestRefresh
	case !m.screen.Live || m.request.At != 0:
		period = idleRefresh
	}
	now := time.Now()
	return tea.Tick(now.Add(period/2).Truncate(period).Add(period/2).Sub(now), func(time.Time) tea.Msg { return tickMsg{} })
}

// load asks the board for a screen if the one shown is out of date. One load runs at a time, and always the latest request.
func (m *model) load() tea.Cmd {
	m.request.Columns = chartColumns(m.width)
	request := m.request
	m.views[m.current].ask(&request)
	if m.loading || m.width == 0 || request == m.asked && !m.stale {
		return nil
	}
	m.loading, m.asked, m.stale = true, request, false
	return func() tea.Msg {
		screen, err := m.opts.Board.Load(m.ctx, request)
		return screenMsg{screen, err}
	}
}

// auditKey is what an audit depends on.
type auditKey struct {
	end          history.Time
	step, window time.Duration
}

// reaudit follows the chart when the user moves it, and live data every few seconds; sooner while there is little of it.
func (m *model) reaudit() tea.Cmd {
	s := m.screen
	key := auditKey{min(s.Axis.End, s.Held.To), s.Step, s.Window}
	following := s.Live && s.ChartEnd == 0 && key.step == m.audited.step && key.window == m.audited.window
	if m.auditing || s.Held.To == 0 || key == m.audited || following && time.Since(m.auditedAt) < min(auditEvery, s.Held.Length()/2) {
		return nil
	}
	m.auditing, m.audited, m.auditedAt = true, key, time.Now()
	return func() tea.Msg {
		audit, err := m.opts.Board.Audit(m.ctx, s)
		return auditMsg{audit, err}
	}
}
