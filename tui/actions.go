package tui

import (
	"fmt"
	"strings"

	"charm.land/bubbles/v2/key"
	"charm.land/bubbles/v2/textinput"
	tea "charm.land/bubbletea/v2"

	"tierstat/internal/figure"
	"tierstat/internal/history"
	"tierstat/internal/report"
)

// What a view can ask of the dashboard.
type (
	narrowMsg figure.Group
	pageMsg   struct{ sections []report.Section }
	// explainedMsg answers the key press of that number.
	explainedMsg struct {
		pageMsg
		press int
	}
	flashMsg   string
	explainMsg struct {
		group   figure.Group
		subject report.Subject
	}
	// exportMsg holds rows, perhaps with the chart's history, or else an audit.
	exportMsg struct {
		what    string
		rows    []figure.Row
		history bool
		audit   *figure.Audit
	}
	// promptMsg asks for a line of text. Changed hears of each edit, and done of Enter.
	promptMsg struct {
		label, value, placeholder string
		changed                   func(string)
		done                      func(string) tea.Cmd
	}
)

func (m *model) act(msg tea.Msg) tea.Cmd {
	screen, press := m.screen, m.presses
	switch msg := msg.(type) {
	case narrowMsg:
		m.narrow(figure.Group(msg))
		m.current = 0
	case pageMsg:
		m.pager = &pager{sections: msg.sections}
	case flashMsg:
		m.flash, m.stale = string(msg), true
	case promptMsg:
		m.prompt = newPrompt(msg, m.width)
	case explainMsg:
		return func() tea.Msg {
			sections, err := m.opts.Board.Explain(m.ctx, screen, msg.group, msg.subject)
			if err != nil {
				return flashMsg("cannot explain: " + err.Error())
			}
			return explainedMsg{pageMsg{sections}, press}
		}
	case explainedMsg:
		if msg.press == m.presses { // or else the user has moved on
			return m.act(msg.pageMsg)
		}
	case exportMsg:
		return func() tea.Msg {
			b, paths := m.opts.Board, make([]string, 1, 2)
			var err error
			if msg.audit != nil {
				paths[0], err = b.ExportAudit(*msg.audit)
			} else if paths[0], err = b.ExportRows(msg.what, msg.rows); err == nil && msg.history {
				paths = paths[:2]
				paths[1], err = b.ExportHistory(m.ctx, screen)
			}
			if err != nil {
				return flashMsg("cannot export: " + err.Error())
			}
			return flashMsg("wrote " + strings.Join(paths, " and "))
		}
	}
	return nil
}

func (m *model) askForMark() tea.Cmd {
	if !m.opts.Board.CanMark() || !m.screen.Timed {
		m.flash = "this source cannot keep marks; tierstat import puts it in a store, which can"
		return nil
	}
	mark := history.Mark{Name: fmt.Sprint("mark-", len(m.screen.Marks)+1), At: m.request.At}
	if !m.screen.Live {
		mark.At = m.screen.Range.To
	}
	return m.act(promptMsg{label: "name of the mark", placeholder: mark.Name, done: func(name string) tea.Cmd {
		if name = strings.TrimSpace(name); name != "" {
			mark.Name = name
		}
		return func() tea.Msg {
			if err := m.opts.Board.Mark(m.ctx, mark); err != nil {
				return flashMsg("cannot mark: " + err.Error())
			}
			return flashMsg("marked " + mark.Name)
		}
	}})
}

type prompt struct {
	promptMsg
	input textinput.Model
}

func newPrompt(msg promptMsg, width int) *prompt {
	p := &prompt{msg, textinput.New()}
	p.input.Prompt, p.input.Placeholder, p.input.CharLimit = msg.label+": ", msg.placeholder, 100
	styles := p.input.Styles()
	styles.Focused.Prompt, styles.Cursor.Blink = styles.Focused.Prompt.UnsetForeground().Bold(true), false
	p.input.SetStyles(styles)
	p.input.SetWidth(max(1, width-len(p.input.Prompt)-3))
	p.input.SetValue(msg.value)
	p.input.Focus()
	return p
}

func (p *prompt) edit(msg tea.Msg) (cmd tea.Cmd) {
	if p == nil {
		return nil
	}
	if p.input, cmd = p.input.Update(msg); p.changed != nil {
		p.changed(p.input.Value())
	}
	return cmd
}

func (m *model) answer(k tea.KeyPressMsg) tea.Cmd {
	switch p := m.prompt; {
	case key.Matches(k, keys.cancel):
		if m.prompt = nil; p.changed != nil {
			p.changed(p.value)
		}
	case key.Matches(k, keys.open):
		if m.prompt = nil; p.done != nil {
			return p.done(p.input.Value())
		}
	default:
		return p.edit(k)
	}
	return nil
}
