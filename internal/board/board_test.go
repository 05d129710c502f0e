package board

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"tierstat/internal/engine"
	"tierstat/internal/figure"
	"tierstat/internal/history"
	"tierstat/internal/report"
	kit "tierstat/internal/testkit"
)

// counting counts the points that are read of a source.
type counting struct {
	history.Source
	points int
}

func (c *counting) Read(ctx context.Context, requests []history.Request) ([][]history.Point, error) {
	for _, r := range requests {
		c.points += len(r.Times)
	}
	return c.Source.Read(ctx, requests)
}

func TestARefreshReadsOnlyWhatIsNew(t *testing.T) {
	recording := &history.Recording{Keeper: &history.Memory{}}
	writers, err := recording.Open(t.Context(), kit.Target("a"))
	kit.Must(t, err)
	write := func(second int) {
		s := kit.Scrapes(t, kit.Source(kit.Traffic{Computed: second, Device: second * second}))[0]
		s.At = kit.Second(second)
		kit.Must(t, writers[0].Write(s))
	}
	source := &counting{Source: recording}
	b, request := New(Options{Source: source}), Request{Columns: 100, Step: 5 * time.Second}
	for second := range 600 {
		write(second)
	}
	_, err = b.Load(t.Context(), request)
	kit.Must(t, err)

	source.points = 0
	write(600)
	s, err := b.Load(t.Context(), request)
	kit.Must(t, err)
	kit.Expect(t, s.Figures, "ok vllm/source device=68400 external=0 computed=60")
	kit.Expect(t, *s.History[99], "ok vllm/source device=5975 external=0 computed=5")
	if source.points > 4 {
		t.Errorf("one new scrape cost %d points", source.points)
	}
}

func TestAnExplanationFollowsTheTargetsSettings(t *testing.T) {
	pages := []kit.Page{kit.Source(kit.Traffic{}), kit.Source(kit.Traffic{Computed: 70, External: 30})}
	source := kit.Record(t, pages, pages)
	kit.Must(t, source.Register(history.Target{Name: "t0", Origin: history.Scraped, ExternalTier: "host"}, history.Target{Name: "t1", Origin: history.Scraped, Role: engine.Decode}))
	b := New(Options{Source: source, Selection: report.Selection{TargetLabel: "pod", Matchers: []string{`job="llm"`}}})
	s, err := b.Load(t.Context(), Request{Columns: 10})
	kit.Must(t, err)
	for band, wanted := range map[engine.Tier][]string{
		engine.Host:     {"host = 30 ", `{source="external_kv_transfer",job="llm",pod="t0"}[1s])) / `},
		engine.External: {"external = 0 "},
	} {
		sections, err := b.Explain(t.Context(), s, figure.Group{}, report.Subject{Band: band, IsBand: true})
		kit.Must(t, err)
		for _, want := range wanted {
			if got := fmt.Sprint(sections); !strings.Contains(got, want) {
				t.Errorf("%q is missing from %s", want, got)
			}
		}
	}
}
