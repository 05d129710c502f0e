package store

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"
)

// The owner holds both locks. A reader holds a share of the second for one
// call at a time, and only after seeing that nobody holds the first.
const (
	ownerLock   = "tierstat.owner"
	readersLock = "tierstat.readers"

	retryEvery = 20 * time.Millisecond
	// patience is how long a process waits for an owner that is starting up or finishing.
	patience = time.Minute
)

// owner is what the owner's lock file holds once it is recording.
type owner struct {
	PID    int       `json:"pid"`
	Since  time.Time `json:"since"`
	Socket string    `json:"socket"`
}

func readOwner(dir string) (o owner, recording bool) {
	data, err := os.ReadFile(filepath.Join(dir, ownerLock))
	return o, err == nil && json.Unmarshal(data, &o) == nil
}

// OwnedError says that another process is recording to the store.
type OwnedError struct {
	Dir   string
	owner owner
}

func (e *OwnedError) Error() string {
	return fmt.Sprintf("another tierstat (process %d, since %s) is recording to %s: stop it, read it with report or view, or use another --store",
		e.owner.PID, e.owner.Since.Local().Format(time.DateTime), e.Dir)
}

// own takes both locks, and returns the function that gives them up.
func own(ctx context.Context, dir string) (release func() error, err error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	first := flock.New(filepath.Join(dir, ownerLock), flock.SetFlag(os.O_CREATE|os.O_RDWR), flock.SetPermissions(0o644))
	for tries := 0; ; tries++ {
		if locked, err := first.TryLock(); err != nil {
			return nil, fmt.Errorf("cannot write to the store: %w", err)
		} else if locked {
			break
		}
		// A reader's glance can hold the lock for a moment beside a dead owner's name.
		if o, recording := readOwner(dir); recording && tries >= 5 {
			return nil, &OwnedError{dir, o}
		}
		if err := pause(ctx); err != nil {
			return nil, fmt.Errorf("waiting for another tierstat to finish with %s: %w", dir, err)
		}
	}
	second := flock.New(filepath.Join(dir, readersLock), flock.SetFlag(os.O_CREATE|os.O_RDWR), flock.SetPermissions(0o644))
	err = os.Truncate(first.Path(), 0)
	if err == nil {
		_, err = second.TryLockContext(ctx, retryEvery)
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("waiting for the readers of %s: %w", dir, err), first.Unlock())
	}
	return func() error { return errors.Join(second.Unlock(), first.Unlock()) }, nil
}

// share keeps an owner from starting until release is called. It fails to if there is one already.
func share(dir string) (release func(), shared bool, err error) {
	try := func(name string) (func(), bool, error) {
		lock := flock.New(filepath.Join(dir, name), flock.SetFlag(os.O_RDONLY))
		locked, err := lock.TryRLock()
		if errors.Is(err, fs.ErrNotExist) { // a copy that has had no owner
			return func() {}, true, nil
		}
		return func() { _ = lock.Unlock() }, locked, err
	}
	release, shared, err = try(ownerLock)
	if !shared {
		return nil, false, err
	}
	release()
	return try(readersLock)
}

func pause(ctx context.Context) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(retryEvery):
		return nil
	}
}
