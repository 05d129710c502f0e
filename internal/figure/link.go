package figure

import (
	"tierstat/internal/engine"
	"tierstat/internal/text"
)

// Link is the offload traffic between a tier and the one beyond it.
type Link struct {
	Inner          engine.Tier
	Outer          string
	Stored, Loaded Flow
}

// Flow is one direction of a link. An engine gives its bytes, its tokens or both.
type Flow struct{ Bytes, Seconds, Tokens engine.Signal }

// Links are the links that engines report.
var Links = []Link{
	{engine.Device, "host",
		Flow{engine.StoredBytes, engine.StoreSeconds, engine.StoredTokens},
		Flow{engine.LoadedBytes, engine.LoadSeconds, engine.LoadedTokens}},
	{engine.Host, "storage",
		Flow{engine.OuterStoredBytes, engine.OuterStoreSeconds, engine.OuterStoredTokens},
		Flow{engine.OuterLoadedBytes, engine.OuterLoadSeconds, engine.OuterLoadedTokens}},
}

// Moved reports whether anything flowed.
func (f Flow) Moved(l *Load) bool { return l.Of(f.Bytes) > 0 || l.Of(f.Tokens) > 0 }

// Known reports whether the engine tells of this flow.
func (f Flow) Known(l *Load) bool { return l.Of(f.Bytes) >= 0 || l.Of(f.Tokens) >= 0 }

// Amount writes how much flowed, in bytes where the engine gives them.
func (f Flow) Amount(l *Load) string {
	if !(l.Of(f.Bytes) >= 0) && f.Known(l) {
		return text.Short(l.Of(f.Tokens)) + " tokens"
	}
	return text.Bytes(l.Of(f.Bytes))
}

// Speed is the bytes moved in each second of transfer.
func (f Flow) Speed(l *Load) float64 { return l.Ratio(f.Bytes, f.Seconds) }
