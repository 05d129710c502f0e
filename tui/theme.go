package tui

import (
	"strings"

	"charm.land/lipgloss/v2"

	"tierstat/internal/engine"
)

// theme is every colour and glyph. The tiers' hues follow Okabe and Ito's colour-blind
// palette, and each tier has a glyph of its own, so that none is told by colour alone.
type theme struct {
	strong, dim, faint, accent, tab lipgloss.Style
	band                            [engine.Computed + 1]lipgloss.Style
	severity                        [engine.Error + 1]lipgloss.Style
}

var (
	bandGlyphs     = [engine.Computed + 1]string{"█", "▓", "▚", "▒", "░", "?", "·"}
	severityGlyphs = [engine.Error + 1]string{"i", "!", "✕"}
	sparkGlyphs    = []rune("▁▂▃▄▅▆▇█")
)

const (
	pointer      = "▸"
	restartGlyph = "↻"
	markGlyph    = "┊"
	gapGlyph     = "╌"
)

func newTheme(dark bool) *theme {
	pick := lipgloss.LightDark(dark)
	ink := func(light, dark string) lipgloss.Style {
		return lipgloss.NewStyle().Foreground(pick(lipgloss.Color(light), lipgloss.Color(dark)))
	}
	t := &theme{
		strong: lipgloss.NewStyle().Bold(true),
		dim:    ink("#626262", "#9e9e9e"),
		faint:  ink("#b2b2b2", "#585858"),
		accent: ink("#5b43c4", "#b3a1ff").Bold(true),
	}
	t.tab = t.accent.Reverse(true)
	t.band = [...]lipgloss.Style{
		ink("#0072b2", "#56b4e9"), ink("#008560", "#2bc497"), ink("#8a7d00", "#f0e442"), ink("#b86200", "#ff9a1f"),
		ink("#b0508a", "#e08fbc"), ink("#4e4e4e", "#c6c6c6"), ink("#808080", "#808080"),
	}
	t.severity = [...]lipgloss.Style{t.dim, ink("#9a6700", "#f2c14e").Bold(true), ink("#c43c00", "#ff7a59").Bold(true)}
	return t
}

// toASCII redraws a frame for --ascii, one character for one.
var toASCII = func() *strings.Replacer {
	const fancy, plain = "▓▚▒░·▁▂▃▄▅▆▇█▸↻┊╌✕●○◆─│╭╮╰╯╴╶┤┼└┬▲▼←→↑↓…", `=x+~.__--oo##>R|~X*o*-|..''--|+++^v<>^v~`
	var pairs []string
	for i, r := range []rune(fancy) {
		pairs = append(pairs, string(r), plain[i:i+1])
	}
	return strings.NewReplacer(pairs...)
}()
