package tui

import (
	"fmt"
	"strings"
	"testing"
	"time"

	tea "charm.land/bubbletea/v2"
	"charm.land/lipgloss/v2"

	"tierstat/internal/board"
	"tierstat/internal/engine"
	"tierstat/internal/history"
	kit "tierstat/internal/testkit"
)

// loaded is a dashboard on a fleet, showing a view, without a program around it.
func loaded(tb testing.TB, targets, view int) *model {
	memory := &history.Memory{}
	scrapes := kit.Scrapes(tb, kit.Script(func(i int) kit.Page { return kit.Tiers(kit.Traffic{Computed: 2, Device: 5, Host: 3}.Times(i)) })...)
	for i := range targets {
		memory.Fill(kit.Target(fmt.Sprintf("模型-%04d", i)), scrapes)
	}
	m := newModel(tb.Context(), Options{Board: board.New(board.Options{Source: memory}), Interval: time.Second})
	m.current, m.width, m.height = view, 240, 70
	m.Update(m.load()())
	return m
}

func TestFramesFitEveryTerminal(t *testing.T) {
	for view := range 4 {
		m := loaded(t, 3, view)
		for width := 1; width < 130; width += 7 {
			for height := 1; height < 50; height += 3 {
				m.Update(tea.WindowSizeMsg{Width: width, Height: height})
				if w, h := lipgloss.Size(m.frame); w > width || h > height {
					t.Fatalf("view %d is %dx%d on a terminal of %dx%d:\n%s", view, w, h, width, height, m.frame)
				}
			}
		}
	}
}

func TestALateExplanationDoesNotCoverAnotherView(t *testing.T) {
	m := loaded(t, 3, 0)
	explain := tea.KeyPressMsg{Code: 'e', Text: "e"}
	if m.Update(m.press(explain)()); m.pager == nil {
		t.Fatal("no explanation opened")
	}
	m.press(explain)
	late := m.press(explain)
	m.press(tea.KeyPressMsg{Code: '2', Text: "2"})
	if m.Update(late()); m.pager != nil {
		t.Error("an explanation opened over the fleet")
	}
}

func TestEnterNarrowsToTheTargetsWithoutARole(t *testing.T) {
	source := kit.Record(t,
		[]kit.Page{kit.Source(kit.Traffic{}), kit.Source(kit.Traffic{Computed: 7, Device: 3})},
		[]kit.Page{kit.SGLang(kit.Traffic{}, engine.Prefill), kit.SGLang(kit.Traffic{Computed: 500}, engine.Prefill)})
	m := newModel(t.Context(), Options{Board: board.New(board.Options{Source: source}), Interval: time.Second})
	m.width, m.height = 80, 24
	for _, k := range []tea.KeyPressMsg{{Code: '2', Text: "2"}, {Code: 'b', Text: "b"}, {Code: 'b', Text: "b"}, {Code: tea.KeyEnter}} {
		m.press(k)
		m.loading = false
		m.Update(m.load()())
	}
	if got := m.screen.Figures.Prompt(); got != 10 || !strings.Contains(m.frame, "only (none)") {
		t.Errorf("%v prompt tokens, want 10:\n%s", got, m.frame)
	}
}

// BenchmarkKey is the time from a key to its frame, with 1,000 rows at 240x70.
func BenchmarkKey(b *testing.B) {
	m := loaded(b, 1000, 1)
	m.Update(tea.KeyPressMsg{Code: 's', Text: "s"})
	for b.Loop() {
		m.Update(tea.KeyPressMsg{Code: tea.KeyDown})
	}
}
