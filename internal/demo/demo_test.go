package demo

import (
	"net"
	"testing"
	"time"

	"tierstat/internal/history"
	kit "tierstat/internal/testkit"
	"tierstat/scrape"
)

func TestLiveScrapesCarryOnFromTheHistory(t *testing.T) {
	listener, err := (&net.ListenConfig{}).Listen(t.Context(), "tcp", "127.0.0.1:0")
	kit.Must(t, err)
	fleet, recording := New(listener.Addr().String()), &history.Recording{Keeper: &history.Memory{}}
	kit.Must(t, fleet.Backfill(t.Context(), recording, recording.Now))
	seam := recording.Settle()
	targets, stop := fleet.Serve(listener)
	defer stop()
	scraper, err := scrape.Start(t.Context(), recording, scrape.Options{Targets: targets, Interval: time.Hour})
	kit.Must(t, err)
	defer scraper.Stop()
	scraper.AwaitFirst(t.Context())

	events, err := recording.Events(t.Context(), history.Span{From: seam, To: history.Forever})
	if kit.Must(t, err); len(events) != len(targets) {
		t.Errorf("the %d targets should only begin, but their events are %v", len(targets), events)
	}
}
