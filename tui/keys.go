package tui

import "charm.land/bubbles/v2/key"

// keyMap is every key. A binding's help is its line under "?".
type keyMap struct {
	help, quit, back, nextView, previousView, pickView    key.Binding
	window, windowBack, pause, live, zoomIn, zoomOut      key.Binding
	earlier, later, pageEarlier, pageLater, jumpBack      key.Binding
	jumpOn, mark, explain, export, copy                   key.Binding
	up, down, pageUp, pageDown, top, bottom, open, cancel key.Binding
	units, sort, reverse, group, filter                   key.Binding
}

func bind(shown, help string, keys ...string) key.Binding {
	return key.NewBinding(key.WithKeys(keys...), key.WithHelp(shown, help))
}

var keys = keyMap{
	help:         bind("?", "help", "?"),
	quit:         bind("q", "quit", "q", "ctrl+c"),
	back:         bind("esc", "back: close, clear the filter, widen, or return to the end", "esc"),
	pickView:     bind("1-4 tab", "choose a view", "1", "2", "3", "4"),
	nextView:     bind("", "", "tab"),
	previousView: bind("", "", "shift+tab"),

	window:      bind("w W", "window: longer or shorter", "w"),
	windowBack:  bind("", "", "W"),
	earlier:     bind("←→", "time: move the cursor; H and L by half a chart", "left", "h"),
	later:       bind("", "", "right", "l"),
	pageEarlier: bind("", "", "shift+left", "H"),
	pageLater:   bind("", "", "shift+right", "L"),
	zoomIn:      bind("+ -", "zoom the chart in or out", "+", "="),
	zoomOut:     bind("", "", "-", "_"),
	jumpBack:    bind("[ ]", "jump to the last or next mark or restart", "["),
	jumpOn:      bind("", "", "]"),
	pause:       bind("p", "pause; recording goes on", "p", "space"),
	live:        bind("n", "now: return to live", "n"),

	mark:    bind("m", "mark: start a phase here", "m"),
	explain: bind("e", "explain the selected number", "e"),
	export:  bind("x", "export what is on screen as CSV", "x"),
	copy:    bind("c", "copy the PromQL", "c"),

	up:       bind("↑↓", "select; g and G for the first and last", "up", "k"),
	down:     bind("", "", "down", "j"),
	pageUp:   bind("", "", "pgup", "ctrl+b"),
	pageDown: bind("", "", "pgdown", "ctrl+f"),
	top:      bind("", "", "home", "g"),
	bottom:   bind("", "", "end", "G"),
	open:     bind("enter", "open: narrow every view to a row, or show a finding's evidence", "enter"),
	cancel:   bind("", "", "esc", "ctrl+c"),

	units:   bind("t", "tok/s: switch the chart between shares and tokens a second", "t"),
	sort:    bind("s", "sort by the next column; r reverses", "s"),
	reverse: bind("", "", "r"),
	group:   bind("b", "by: group by target, model, role or rank", "b"),
	filter:  bind("/", "filter the rows by name", "/"),
}

func (k keyMap) time() []key.Binding {
	return []key.Binding{k.window, k.earlier, k.zoomIn, k.jumpBack, k.pause, k.live}
}

func (k keyMap) general() []key.Binding {
	return []key.Binding{k.pickView, k.mark, k.export, k.back, k.help, k.quit}
}
