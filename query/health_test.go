package query_test

import (
	"testing"

	"tierstat/internal/engine"
	"tierstat/internal/figure"
	"tierstat/internal/history"
	kit "tierstat/internal/testkit"
	"tierstat/query"
)

func TestADepartedTargetKeepsItsTokensAndLeavesTheGauges(t *testing.T) {
	busy := func(scrapes int) (pages []kit.Page) {
		for i := range scrapes {
			pages = append(pages, plain(i, 0).With("num_requests_waiting", 7))
		}
		return pages
	}
	for name, c := range map[string]struct {
		stays  int
		event  history.EventKind
		health figure.Health
		queue  float64
	}{
		"it quit the list":        {6, history.Quit, figure.Health{Watched: 1, Up: 1}, 7},
		"the others went on":      {30, "", figure.Health{Watched: 1, Up: 1}, 7},
		"the recorder stopped":    {6, history.Leave, figure.Health{Watched: 2, Up: 2}, 14},
		"its next scrape is slow": {14, "", figure.Health{Watched: 2, Up: 2}, 14},
	} {
		t.Run(name, func(t *testing.T) {
			source := kit.Record(t, busy(c.stays), busy(4))
			if c.event != "" {
				kit.Must(t, source.Keep("t1", history.Entry{Events: []history.Event{{Target: "t1", At: kit.Second(4), Kind: c.event}}}))
			}
			total, err := query.Total(t.Context(), source, query.Query{Load: true})
			kit.Must(t, err)
			if total.Health != c.health || total.Load.Of(engine.Waiting) != c.queue || total.Prompt() != float64(c.stays-1+3) {
				t.Errorf("%+v with %v waiting and %v tokens", total.Health, total.Load.Of(engine.Waiting), total.Prompt())
			}
		})
	}
}

func TestADecodeNodeThatIsDownShowsInTheTotalThatLeavesItOut(t *testing.T) {
	decode := kit.SGLang(kit.Traffic{Device: 5}, engine.Decode)
	total := kit.Total(t, kit.Record(t, []kit.Page{plain(0, 0), plain(1, 1)}, []kit.Page{decode, kit.Down}))
	if want := "1 of 2 targets down: HTTP 503; leaves out 1 decode stream, whose prompts are counted already"; total.Note() != want || total.Prompt() != 2 {
		t.Errorf("%v tokens, with the note %q", total.Prompt(), total.Note())
	}
}

func TestARestartDuringASilenceIsCounted(t *testing.T) {
	scrapes := kit.Scrapes(t, plain(900, 0), plain(910, 10), plain(50, 50), plain(51, 52))
	scrapes[2].At, scrapes[3].At = kit.Second(400), kit.Second(401)
	source := &history.Memory{}
	source.Fill(kit.Target("a"), scrapes)
	kit.Expect(t, kit.Total(t, source), "ok vllm/lookup device=12 computed=11 restarts=1 gap")
	if prior := kit.Load(t, source).PriorPrompt; prior != 900 {
		t.Errorf("the range began after %v prompt tokens, want 900", prior)
	}
}
