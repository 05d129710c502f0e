package main

import (
	"fmt"
	"html"
	"image/color"
	"slices"
	"strings"

	uv "github.com/charmbracelet/ultraviolet"
)

const (
	cellWidth, cellHeight, margin = 9, 18, 14
	background, foreground        = "#14161c", "#e4e6eb"
)

// Lines and blocks are drawn as shapes, so that they join up in whatever font the reader has.
var (
	strokes = map[string]string{
		"─": "m0 9h9", "│": "m4.5 0v18", "┤": "m4.5 0v18m0-9h-4.5", "└": "m4.5 0v9h4.5", "┬": "m0 9h9m-4.5 0v5", "╴": "m0 9h4.5", "╶": "m4.5 9h4.5",
		"╭": "m9 9q-4.5 0-4.5 4.5v4.5", "╮": "m0 9q4.5 0 4.5 4.5v4.5", "╰": "m9 9q-4.5 0-4.5-4.5v-4.5", "╯": "m0 9q4.5 0 4.5-4.5v-4.5",
	}
	shades = map[string]float64{"▓": 0.8, "▒": 0.7, "░": 0.55}
)

func hex(c color.Color) string {
	if c == nil {
		return foreground
	}
	r, g, b, _ := c.RGBA()
	return fmt.Sprintf("#%02x%02x%02x", r>>8, g>>8, b>>8)
}

// screenshot draws a terminal's screen as SVG.
func screenshot(term *terminal) []byte {
	width, height := term.Width()*cellWidth+2*margin, term.Height()*cellHeight+2*margin
	svg := fmt.Appendf(nil, `<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" viewBox="0 0 %[1]d %[2]d" font-size="15" `+
		`font-family="DejaVu Sans Mono,Menlo,Consolas,monospace"><rect width="%[1]d" height="%[2]d" rx="8" fill="%s"/>`+"\n", width, height, background)
	for row := range term.Height() {
		for column := range term.Width() {
			c := term.CellAt(column, row)
			x, y, ink := margin+column*cellWidth, margin+row*cellHeight, hex(c.Style.Fg)
			block := func(dx, dy, w, h, opacity float64) {
				svg = fmt.Appendf(svg, `<rect x="%g" y="%g" width="%g" height="%g" fill="%s" opacity="%g" shape-rendering="crispEdges"/>`, float64(x)+dx, float64(y)+dy, w, h, ink, opacity)
			}
			if c.Style.Attrs&uv.AttrReverse != 0 {
				block(0, 0, cellWidth, cellHeight, 1)
				ink = background
			}
			switch eighths := float64(slices.Index(strings.Split("▁▂▃▄▅▆▇█", ""), c.Content) + 1); {
			case strings.TrimSpace(c.Content) == "":
			case strokes[c.Content] != "":
				svg = fmt.Appendf(svg, `<path d="M%d %d%s" stroke="%s" stroke-width="1.3" fill="none"/>`, x, y, strokes[c.Content], ink)
			case eighths > 0:
				block(0, cellHeight*(1-eighths/8), cellWidth, cellHeight*eighths/8, 1)
			case shades[c.Content] != 0:
				block(0, 0, cellWidth, cellHeight, shades[c.Content])
			case c.Content == "▚":
				block(0, 0, cellWidth/2.0, cellHeight/2, 1)
				block(cellWidth/2.0, cellHeight/2, cellWidth/2.0, cellHeight/2, 1)
			case c.Style.Attrs&uv.AttrBold != 0:
				svg = fmt.Appendf(svg, `<text x="%d" y="%d" fill="%s" font-weight="bold">%s</text>`, x, y+14, ink, html.EscapeString(c.Content))
			default:
				svg = fmt.Appendf(svg, `<text x="%d" y="%d" fill="%s">%s</text>`, x, y+14, ink, html.EscapeString(c.Content))
			}
		}
		svg = append(svg, '\n')
	}
	return append(svg, "</svg>\n"...)
}
