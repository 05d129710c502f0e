package engine

import "math"

// Tier is a place that prompt tokens come from, from the inside out.
type Tier int

// The five cache tiers, then the two bands that complete a prompt.
const (
	Device Tier = iota
	Host
	P2P
	Disk
	External
	Unattributed
	Computed
)

var (
	// Tiers are the places that an engine can name.
	Tiers = []Tier{Device, Host, P2P, Disk, External}
	// Bands add up to the prompt.
	Bands = []Tier{Device, Host, P2P, Disk, External, Unattributed, Computed}
)

func (t Tier) String() string {
	return [...]string{"device", "host", "p2p", "disk", "external", "unattributed", "computed"}[t]
}

// TierNamed is the inverse of String, for the five tiers.
func TierNamed(name string) (Tier, bool) {
	for _, t := range Tiers {
		if t.String() == name {
			return t, true
		}
	}
	return External, false
}

// Breakdown divides prompt tokens among the bands. Its zero value knows nothing,
// and its methods answer NaN for what is not known.
type Breakdown struct {
	prompt float64
	cached [Computed]float64
	seen   uint8
}

// Known reports whether any ledger stands behind the breakdown.
func (b Breakdown) Known() bool { return b.seen != 0 }

// Sees reports whether the ledger can tell that band apart.
func (b Breakdown) Sees(t Tier) bool { return b.seen&(1<<t) != 0 }

// Prompt is the number of prompt tokens.
func (b Breakdown) Prompt() float64 {
	if !b.Known() {
		return math.NaN()
	}
	return b.prompt
}

// Tokens is the number of tokens in a band. It is never clamped.
func (b Breakdown) Tokens(t Tier) float64 {
	switch {
	case !b.Sees(t):
		return math.NaN()
	case t == Computed:
		return b.Reached(Computed)
	}
	return b.cached[t]
}

// Cached is the number of tokens that were not computed.
func (b Breakdown) Cached() float64 { return b.Prompt() - b.Reached(Computed) }

// Reached is the number of tokens that the bands inside t did not serve.
func (b Breakdown) Reached(t Tier) float64 {
	left := b.Prompt()
	for _, served := range b.cached[:t] {
		left -= served
	}
	return left
}

// Add merges o into b: a group sees what any of its members sees.
func (b *Breakdown) Add(o Breakdown) {
	b.prompt += o.prompt
	b.seen |= o.seen
	for t, tokens := range o.cached {
		b.cached[t] += tokens
	}
}

// Narrow moves tokens from External to a known place.
func (b *Breakdown) Narrow(to Tier, tokens float64) {
	b.cached[External] -= tokens
	b.cached[to] += tokens
	b.seen |= 1 << to
}
