package store

import (
	"context"
	"errors"
	"fmt"
	"net/rpc"
	"os"
	"strings"
	"sync"
	"time"

	"tierstat/internal/engine"
	"tierstat/internal/history"
)

// Reader reads a store that another process may own, now or later. Each call goes
// through the owner's socket if there is an owner, and to the folder if not.
type Reader struct {
	dir        string
	identities engine.Identities

	mu     sync.Mutex
	client *rpc.Client
	shelf  *shelf
	seen   string // the folder's listing when the shelf was opened
}

// OpenReader checks that a folder is a store of a known format. It never writes to it.
func OpenReader(dir string) (*Reader, error) {
	_, err := readManifest(dir)
	return &Reader{dir: dir}, err
}

// Close frees the reader.
func (r *Reader) Close() (err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.client != nil {
		_ = r.client.Close() // the owner may have hung up first
	}
	if r.shelf != nil {
		err = r.shelf.close()
	}
	return err
}

// ask makes one call, by whichever way is open.
func ask[Reply any](ctx context.Context, r *Reader, remote func(*rpc.Client) (Reply, error), local func(*shelf) (Reply, error)) (reply Reply, err error) {
	for deadline := time.Now().Add(patience); ; {
		release, free, err := share(r.dir)
		if err != nil {
			return reply, err
		}
		if free {
			defer release()
			s, err := r.currentShelf()
			if err != nil {
				return reply, err
			}
			return local(s)
		}
		client, err := r.connect()
		if err == nil {
			if reply, err = remote(client); !errors.Is(err, errHungUp) {
				return reply, err
			}
			r.disconnect(client)
		}
		if errors.Is(err, os.ErrPermission) || time.Now().After(deadline) {
			return reply, fmt.Errorf("another process owns %s and cannot be reached (%w): read it as the same user on the same machine, or once it has stopped", r.dir, err)
		}
		if err := pause(ctx); err != nil {
			return reply, err
		}
	}
}

func (r *Reader) connect() (client *rpc.Client, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.client != nil {
		return r.client, nil
	}
	o, recording := readOwner(r.dir)
	if !recording {
		return nil, errors.New("it is not recording")
	}
	r.client, err = rpc.Dial("unix", o.Socket)
	return r.client, err
}

func (r *Reader) disconnect(client *rpc.Client) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if _ = client.Close(); r.client == client {
		r.client = nil
	}
}

// currentShelf opens the folder again if an owner has come and gone since the last call.
func (r *Reader) currentShelf() (*shelf, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	entries, err := os.ReadDir(r.dir)
	if err != nil {
		return nil, err
	}
	var listing strings.Builder
	for _, e := range entries {
		listing.WriteString(e.Name())
		if e.Name() == manifestName {
			if info, err := e.Info(); err == nil {
				fmt.Fprint(&listing, info.ModTime().UnixNano(), info.Size())
			}
		}
	}
	if r.shelf != nil && listing.String() == r.seen {
		return r.shelf, nil
	}
	if r.shelf != nil {
		err = r.shelf.close()
	}
	if err == nil {
		r.shelf, _, err = openShelf(r.dir)
	}
	r.seen = listing.String()
	return r.shelf, err
}

// Catalog implements history.Source.
func (r *Reader) Catalog(ctx context.Context) (history.Catalog, error) {
	return ask(ctx, r,
		func(c *rpc.Client) (history.Catalog, error) { return call[history.Catalog](ctx, c, "Catalog", true) },
		func(s *shelf) (history.Catalog, error) { return s.Catalog(ctx) })
}

// Events implements history.Source.
func (r *Reader) Events(ctx context.Context, span history.Span) ([]history.Event, error) {
	return ask(ctx, r,
		func(c *rpc.Client) ([]history.Event, error) { return call[[]history.Event](ctx, c, "Events", span) },
		func(s *shelf) ([]history.Event, error) { return s.Events(ctx, span) })
}

// Attempts implements history.Source.
func (r *Reader) Attempts(ctx context.Context, target string, span history.Span) ([]history.Time, error) {
	return ask(ctx, r,
		func(c *rpc.Client) ([]history.Time, error) {
			return call[[]history.Time](ctx, c, "Attempts", attemptsCall{target, span})
		},
		func(s *shelf) ([]history.Time, error) { return s.Attempts(ctx, target, span) })
}

// Read implements history.Source.
func (r *Reader) Read(ctx context.Context, requests []history.Request) ([][]history.Point, error) {
	return ask(ctx, r,
		func(c *rpc.Client) ([][]history.Point, error) {
			wire, err := call[[]wireResult](ctx, c, "Read", requests)
			if err != nil {
				return nil, err
			}
			return fromWire(wire, &r.identities)
		},
		func(s *shelf) ([][]history.Point, error) { return s.Read(ctx, requests) })
}

// Mark adds a mark. Without a time it is set now, and scraped reports whether a recorder took a scrape for it.
func (r *Reader) Mark(ctx context.Context, mark history.Mark) (set history.Mark, scraped bool, err error) {
	for {
		set, err = ask(ctx, r,
			func(c *rpc.Client) (history.Mark, error) { return call[history.Mark](ctx, c, "Mark", mark) },
			func(*shelf) (history.Mark, error) { return history.Mark{}, nil })
		if err != nil || set.At != 0 {
			return set, mark.At == 0, err
		}
		s, err := Open(ctx, r.dir, Options{})
		if _, owned := errors.AsType[*OwnedError](err); owned {
			continue
		} else if err != nil {
			return set, false, err
		}
		if mark.At == 0 {
			mark.At = s.Now()
		}
		return mark, false, errors.Join(s.AddMark(mark), s.Close())
	}
}
