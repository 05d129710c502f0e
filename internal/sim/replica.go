package sim

import (
	"slices"
	"time"

	"tierstat/internal/engine"
)

// Dialect is the kind of page that a replica serves.
type Dialect int

// The dialects, each named after its best ledger.
const (
	VLLMTiers Dialect = iota
	VLLMSource
	VLLMLookup
	VLLMGauge
	SGLangPrefill
	SGLangRequest
)

// Fault is a known way to miscount. A load-balanced URL is Balanced.
type Fault int

// The faults, by the rule that names them.
const (
	Sound                Fault = iota
	QueriesInRequests          // hits-exceed-queries
	PrefixCountedTwice         // cached-exceeds-prompt
	WaitingRecounted           // queries-recounted
	CountsDuringDecode         // queries-recounted
	AsyncLoadRecounted         // external-queries-recounted
	HostCountedTwice           // tiers-do-not-sum
	SplitRepeatedInLog         // tier-split-repeated
	LookupsNotWired            // counters-not-wired
	SplitLost                  // attribution-lost
	ExternalIncludesHits       // external-queries-include-local
)

// Spec describes a replica.
type Spec struct {
	Name    string
	Dialect Dialect
	Fault   Fault

	DeviceBlocks, HostBlocks, DiskBlocks int
	// Peers lets it read other replicas' host tiers; Remote, a store that the fleet shares.
	Peers, Remote bool
	// Padded pages are as large as real ones.
	Padded bool
}

// Tokens counts prompt tokens by band.
type Tokens [engine.Computed + 1]float64

// Prompt is their sum.
func (t Tokens) Prompt() float64 { return t.Cached() + t[engine.Computed] }

// Cached is those that were not computed.
func (t Tokens) Cached() float64 { return t[engine.Device] + t.offDevice() }

func (t Tokens) offDevice() float64 {
	return t[engine.Host] + t[engine.P2P] + t[engine.Disk] + t[engine.External] + t[engine.Unattributed]
}

func (t *Tokens) add(o Tokens) {
	for i := range t {
		t[i] += o[i]
	}
}

type request struct {
	blocks         []block
	tokens, output int
	aborts         bool

	split                       Tokens
	arrived, firstToken, finish time.Duration
	decoding                    bool
	done                        chan struct{}
}

// moments are the tokens that have passed each point of a request's life.
type moments struct{ admitted, firstToken, finished Tokens }

// process is what a restart forgets.
type process struct {
	moments
	startedAt    time.Duration
	device, host *cache
	inFlight     []*request

	// reported is the admitted tokens as the per-tier counter has them.
	reported                       Tokens
	queries, hits, externalQueries float64
	requests, generated            float64
	storedBlocks, diskBlocks       float64
	firstTokens                    [len(firstTokenBounds)]float64
	firstTokenSum                  float64
}

// Replica is one simulated server.
type Replica struct {
	Spec
	fleet *Fleet
	process
	disk      *cache
	truth     moments
	downUntil time.Duration
	log       []byte
}

func (r *Replica) start() {
	r.process = process{startedAt: r.fleet.now, device: newCache(r.DeviceBlocks), host: newCache(r.HostBlocks)}
}

func (r *Replica) down() bool { return r.fleet.now < r.downUntil }

// Restart kills the server, which comes back after a while with only its disk.
func (r *Replica) Restart(after time.Duration) {
	r.fleet.mu.Lock()
	defer r.fleet.mu.Unlock()
	r.start()
	r.startedAt += after + time.Millisecond
	r.downUntil = r.fleet.now + after
}

// SetFault switches a fault on, or off.
func (r *Replica) SetFault(f Fault) {
	r.fleet.mu.Lock()
	defer r.fleet.mu.Unlock()
	r.Fault = f
}

// Truth is every prompt token so far, across restarts, at the moment that the dialect's best ledger counts.
func (r *Replica) Truth() Tokens {
	r.fleet.mu.Lock()
	defer r.fleet.mu.Unlock()
	switch r.Dialect {
	case VLLMSource:
		return r.truth.firstToken
	case SGLangRequest:
		return r.truth.finished
	default:
		return r.truth.admitted
	}
}

func (r *Replica) find(b block) engine.Tier {
	switch {
	case r.device.has(b):
		return engine.Device
	case r.host.has(b):
		return engine.Host
	case r.Peers && slices.ContainsFunc(r.fleet.Replicas, func(peer *Replica) bool { return peer.host.has(b) }):
		return engine.P2P
	case r.disk.has(b):
		return engine.Disk
	case r.Remote && r.fleet.remote.has(b):
		return engine.External
	}
	return engine.Computed
}

// tokensPerSecond is how fast each band delivers a prompt.
var tokensPerSecond = Tokens{5e6, 400e3, 200e3, 60e3, 40e3, 1, 9e3}

func (r *Replica) admit(q *request) {
	q.split[engine.Computed] = float64(q.tokens)
	for _, b := range q.blocks[:min(len(q.blocks), (q.tokens-1)/blockTokens)] { // the last token is always computed
		tier := r.find(b)
		q.split[tier] += blockTokens
		q.split[engine.Computed] -= blockTokens
		if tier == engine.Computed {
			break
		}
	}
	r.device.store(q.blocks)
	r.storedBlocks += float64(r.host.store(q.blocks))
	r.diskBlocks += float64(r.disk.store(q.blocks))
	if r.Remote {
		r.fleet.remote.store(q.blocks)
	}
	seconds := 0.02 + 0.004*float64(len(r.inFlight))
	for band, tokens := range q.split {
		seconds += tokens / tokensPerSecond[band]
	}
	q.arrived = r.fleet.now
	q.firstToken = q.arrived + time.Duration(seconds*float64(time.Second))
	q.finish = q.firstToken + time.Duration(q.output)*15*time.Millisecond
	r.inFlight = append(r.inFlight, q)
	r.admitted.add(q.split)
	r.truth.admitted.add(q.split)
	r.countLookup(q)
	r.logBatches(q)
}

// countLookup moves the admission counters, rightly or wrongly.
func (r *Replica) countLookup(q *request) {
	queries, hits, reported := float64(q.tokens), q.split[engine.Device], q.split
	external := queries - hits
	switch r.Fault {
	case QueriesInRequests:
		queries = 1
	case AsyncLoadRecounted:
		external += queries + hits // once as it starts and once as it ends, each time the whole prompt
	case ExternalIncludesHits:
		external = queries
	case LookupsNotWired:
		queries, hits, external = 0, 0, 0
	case HostCountedTwice:
		reported[engine.Host] *= 2
	case SplitLost:
		reported = Tokens{engine.Device: hits, engine.External: q.split.offDevice(), engine.Computed: q.split[engine.Computed]}
	default:
	}
	r.queries, r.hits, r.externalQueries = r.queries+queries, r.hits+hits, r.externalQueries+external
	r.reported.add(reported)
}

func (r *Replica) step() {
	now := r.fleet.now
	r.inFlight = slices.DeleteFunc(r.inFlight, func(q *request) bool {
		if r.Fault == WaitingRecounted && !q.decoding || r.Fault == CountsDuringDecode && q.decoding {
			r.queries += float64(q.tokens)
			r.hits += q.split[engine.Device]
		}
		if !q.decoding && now >= q.firstToken {
			if q.aborts {
				return true
			}
			q.decoding = true
			r.firstToken.add(q.split)
			r.truth.firstToken.add(q.split)
			seconds := (q.firstToken - q.arrived).Seconds()
			bucket, _ := slices.BinarySearch(firstTokenBounds[:], seconds)
			r.firstTokens[bucket]++
			r.firstTokenSum += seconds
		}
		if now < q.finish {
			return false
		}
		r.finished.add(q.split)
		r.truth.finished.add(q.split)
		r.requests, r.generated = r.requests+1, r.generated+float64(q.output)
		if q.done != nil {
			close(q.done)
		}
		return true
	})
}
