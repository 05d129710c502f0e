// Package sim is a seeded model of LLM servers with tiered LRU prefix caches, under
// multi-turn traffic. It serves the demo, and gives tests a truth to compare with.
package sim

import (
	"context"
	"math"
	"math/rand/v2"
	"slices"
	"sync"
	"time"
)

// Tick is the model's step.
const Tick = 100 * time.Millisecond

const (
	blockTokens      = 256
	systemPrompts    = 8
	maxConversations = 900
	contextLength    = 16384
	remoteBlocks     = 60_000
)

// Fleet is replicas behind a router that mostly keeps a conversation on one of them.
type Fleet struct {
	Replicas []*Replica

	mu  sync.Mutex
	rng *rand.Rand
	// rate is the mean number of requests a second.
	rate float64
	// novelty is the share of requests that start a conversation.
	novelty float64
	now     time.Duration
	// conversations are in the order of their last turn.
	conversations []*conversation
	remote        *cache
}

type conversation struct {
	home   *Replica
	blocks []block
	tokens int
}

// New returns a cold fleet. The same seed gives the same history.
func New(seed uint64, requestsPerSecond float64, specs ...Spec) *Fleet {
	f := &Fleet{rng: rand.New(rand.NewPCG(seed, 0)), rate: requestsPerSecond, novelty: UsualNovelty, remote: newCache(remoteBlocks)}
	for _, spec := range specs {
		r := &Replica{Spec: spec, fleet: f, disk: newCache(spec.DiskBlocks)}
		r.start()
		f.Replicas = append(f.Replicas, r)
	}
	return f
}

// UsualNovelty is the share of requests that start a conversation, unless it is set.
const UsualNovelty = 0.1

// SetNovelty sets the share of requests that start a conversation. Above the usual, they bring long documents.
func (f *Fleet) SetNovelty(share float64) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.novelty = share
}

// Advance lets time pass.
func (f *Fleet) Advance(d time.Duration) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for range d / Tick {
		f.now += Tick
		swell := 1 + 0.3*math.Sin(f.now.Seconds()/40)
		for wait := f.rng.ExpFloat64(); wait < f.rate*swell*Tick.Seconds(); wait += f.rng.ExpFloat64() {
			f.nextTurn()
		}
		for _, r := range f.Replicas {
			r.step()
		}
	}
}

// Run advances the fleet by a tick in each period, until the context ends.
func (f *Fleet) Run(ctx context.Context, period time.Duration) {
	for ticks := time.Tick(period); ; {
		select {
		case <-ctx.Done():
			return
		case <-ticks:
			f.Advance(Tick)
		}
	}
}

func (f *Fleet) nextTurn() {
	c := f.pickConversation()
	if c.home == nil || c.home.down() || f.rng.Float64() < 0.08 {
		c.home = f.Replicas[f.rng.IntN(len(f.Replicas))]
	}
	if c.home.down() {
		return
	}
	c.tokens += 200 + f.rng.IntN(1100)
	for len(c.blocks) < c.tokens/blockTokens {
		c.blocks = append(c.blocks, c.blocks[len(c.blocks)-1].then(f.rng.Uint64()))
	}
	c.home.admit(&request{blocks: slices.Clip(c.blocks), tokens: c.tokens, output: 20 + f.rng.IntN(80), aborts: f.rng.Float64() < 0.002})
	if c.tokens < contextLength-2000 {
		f.conversations = append(f.conversations, c)
	}
}

// pickConversation favours recent ones, so that some come back at once and some after the device has forgotten them.
func (f *Fleet) pickConversation() *conversation {
	if n := len(f.conversations); n > 0 && f.rng.Float64() > f.novelty {
		i := n - 1 - int(float64(n)*math.Pow(f.rng.Float64(), 4))
		c := f.conversations[i]
		f.conversations = slices.Delete(f.conversations, i, i+1)
		return c
	}
	if len(f.conversations) >= maxConversations {
		f.conversations = f.conversations[1:]
	}
	c := &conversation{blocks: []block{block(f.rng.IntN(systemPrompts)).then(1)}, tokens: 4 * blockTokens}
	if f.novelty > UsualNovelty {
		c.tokens += f.rng.IntN(9000)
	}
	for len(c.blocks) < 4 {
		c.blocks = append(c.blocks, c.blocks[len(c.blocks)-1].then(1))
	}
	return c
}
