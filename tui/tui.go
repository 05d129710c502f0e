// Package tui is the dashboard. It draws what a board gives it, and asks the board for everything off the UI loop.
package tui

import (
	"cmp"
	"context"
	"errors"
	"io"
	"time"

	"charm.land/bubbles/v2/key"
	tea "charm.land/bubbletea/v2"

	"tierstat/internal/board"
	"tierstat/internal/figure"
)

// Options say how the dashboard starts.
type Options struct {
	Board *board.Board
	// In and Out are the terminal. A nil In is the controlling one.
	In  io.Reader
	Out io.Writer
	// Title names the source.
	Title            string
	Simulated, ASCII bool
	// Window is zero for one that suits the source.
	Window time.Duration
	// Interval is the time between scrapes.
	Interval time.Duration
}

// framesPerSecond keeps a key's answer within 50 ms, at half the idle cost of the library's default.
const framesPerSecond = 30

// Run shows the dashboard until the user quits or the context ends. The terminal is restored either way.
func Run(ctx context.Context, opts Options) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	settings := []tea.ProgramOption{tea.WithOutput(opts.Out), tea.WithFPS(framesPerSecond), tea.WithoutSignalHandler()}
	if opts.In != nil {
		settings = append(settings, tea.WithInput(opts.In))
	}
	program := tea.NewProgram(newModel(ctx, opts), settings...)
	defer context.AfterFunc(ctx, program.Quit)()
	_, err := program.Run()
	if ctx.Err() != nil || errors.Is(err, tea.ErrInterrupted) { // a terminal that has hung up cannot be restored
		return nil
	}
	return err
}

// view is one tab.
type view interface {
	title() string
	// keys are the view's own. The last, which selects, is left off the key line.
	keys() []key.Binding
	// ask adds what the view needs to a request.
	ask(*board.Request)
	// press reports whether the key was the view's, and may ask something of the dashboard.
	press(tea.KeyPressMsg, canvas) (tea.Msg, bool)
	draw(canvas) []string
}

type model struct {
	ctx  context.Context
	opts Options

	theme         *theme
	width, height int
	views         []view
	current       int
	presses       int
	pager         *pager
	prompt        *prompt
	flash         string
	frame         string

	request board.Request
	screen  *board.Screen
	failure error
	// asked is the request of the last load; stale, whether the source may have grown since.
	asked                  board.Request
	loading, loaded, stale bool

	audit, shownAudit *figure.Audit
	auditing          bool
	audited           auditKey
	auditedAt         time.Time
}

func newModel(ctx context.Context, opts Options) *model {
	return &model{
		ctx: ctx, opts: opts, theme: newTheme(true), screen: &board.Screen{}, request: board.Request{Window: opts.Window},
		views: []view{&overview{}, &fleet{}, &tiers{}, &findings{}},
	}
}

func (m *model) Init() tea.Cmd { return tea.Batch(tea.RequestBackgroundColor, m.tick()) }

func (m *model) View() tea.View {
	v := tea.NewView(m.frame)
	v.AltScreen = true
	return v
}

func (m *model) Update(msg tea.Msg) (tea.Model, tea.Cmd) {
	var cmd tea.Cmd
	switch msg := msg.(type) {
	case tickMsg:
		m.stale = true
		return m, tea.Batch(m.tick(), m.load())
	case tea.WindowSizeMsg:
		m.width, m.height = msg.Width, msg.Height
	case tea.BackgroundColorMsg:
		m.theme = newTheme(msg.IsDark())
	case tea.KeyPressMsg:
		cmd = m.press(msg)
	case tea.PasteMsg:
		cmd = m.prompt.edit(msg)
	case screenMsg:
		if m.loading, m.failure = false, msg.err; msg.err == nil {
			m.screen, m.loaded = msg.screen, true
		}
		cmd = m.reaudit()
	case auditMsg:
		if m.auditing, m.failure = false, cmp.Or(msg.err, m.failure); msg.err == nil {
			m.stale = m.stale || m.audit == nil // its faults flag the figures
			m.audit = &msg.audit
			m.narrow(m.request.Only)
		}
	default:
		cmd = m.act(msg)
	}
	m.frame = m.draw()
	return m, tea.Batch(cmd, m.load())
}

func (m *model) press(k tea.KeyPressMsg) tea.Cmd {
	m.flash = ""
	m.presses++
	c := m.canvas()
	switch {
	case m.prompt != nil:
		return m.answer(k)
	case key.Matches(k, keys.quit):
		return tea.Quit
	case k.String() == "ctrl+z":
		return tea.Suspend
	case key.Matches(k, keys.pickView):
		m.current, m.pager = int(k.Code-'1'), nil
	case key.Matches(k, keys.nextView):
		m.current, m.pager = (m.current+1)%len(m.views), nil
	case key.Matches(k, keys.previousView):
		m.current, m.pager = (m.current+len(m.views)-1)%len(m.views), nil
	case m.pager != nil && key.Matches(k, keys.copy) && m.pager.queries() != "":
		m.flash = "sent the PromQL to the terminal's clipboard"
		return tea.SetClipboard(m.pager.queries())
	case m.pager != nil && key.Matches(k, keys.back, keys.help, keys.open, keys.explain):
		m.pager = nil
	case m.pager != nil:
		m.pager.scroll.move(k, m.pager.overflow(c)+1, c.height-1)
	case key.Matches(k, keys.help):
		m.pager = helpPage(m.views[m.current])
	case key.Matches(k, keys.mark):
		return m.askForMark()
	case m.loaded:
		if wish, taken := m.views[m.current].press(k, c); taken {
			return m.act(wish)
		}
		if key.Matches(k, keys.back) && m.request.Only != (figure.Group{}) {
			m.narrow(figure.Group{})
		} else {
			travel(&m.request, k, m.screen)
		}
	}
	return nil
}

func (m *model) narrow(only figure.Group) {
	if m.request.Only = only; m.audit != nil {
		m.shownAudit = new(narrowed(*m.audit, only))
	}
}
