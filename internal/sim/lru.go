package sim

import (
	"github.com/hashicorp/golang-lru/v2/simplelru"
)

// block identifies a block of a prompt by everything up to its end.
type block uint64

func (b block) then(content uint64) block {
	mixed := (uint64(b) ^ content) * 0x9e3779b97f4a7c15
	return block(mixed ^ mixed>>29 + 1)
}

// cache is a tier that forgets its least recently used blocks. A nil cache is a tier that does not exist.
type cache struct {
	*simplelru.LRU[block, struct{}]
}

func newCache(blocks int) *cache {
	lru, err := simplelru.NewLRU[block, struct{}](blocks, nil)
	if err != nil { // no room at all
		return nil
	}
	return &cache{lru}
}

func (c *cache) has(b block) bool { return c != nil && c.Contains(b) }

func (c *cache) used() int {
	if c == nil {
		return 0
	}
	return c.Len()
}

// store keeps a prompt, and returns how many of its blocks are new. Its tail is the first to go.
func (c *cache) store(prompt []block) (added int) {
	for i := len(prompt) - 1; c != nil && i >= 0; i-- {
		if !c.Contains(prompt[i]) {
			added++
		}
		c.Add(prompt[i], struct{}{})
	}
	return added
}
