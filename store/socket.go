package store

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/rpc"
	"os"
	"path/filepath"
	"sync"
	"time"

	"tierstat/internal/history"
)

// protocol names the calls of this release. A change to one that an older release would misread needs a new name.
const protocol = "Tierstat1"

// marker scrapes every target and sets a mark at that moment.
type marker = func(ctx context.Context, name string) (history.Mark, error)

// Serve lets other processes of this user read the recording, and mark it, until the store is closed.
func (s *Store) Serve(recording *history.Recording, mark marker) error {
	listener, folder, err := listen(s.dir)
	if err != nil {
		return fmt.Errorf("cannot open the store's socket: %w", err)
	}
	ctx, cancel := context.WithCancel(context.Background())
	server := rpc.NewServer()
	var sessions sync.WaitGroup
	s.hangUp = func() error {
		err := errors.Join(os.Truncate(filepath.Join(s.dir, ownerLock), 0), listener.Close())
		cancel()
		sessions.Wait()
		return errors.Join(err, os.RemoveAll(folder))
	}
	if err := server.RegisterName(protocol, &service{ctx, recording, mark}); err != nil {
		return err
	}
	sessions.Go(func() {
		for {
			conn, err := listener.Accept()
			if errors.Is(err, net.ErrClosed) {
				return
			} else if err != nil { // out of file descriptors, which may pass
				_ = pause(ctx)
				continue
			}
			sessions.Go(func() {
				defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
				server.ServeConn(conn)
			})
		}
	})
	card, err := json.Marshal(owner{os.Getpid(), s.opened, listener.Addr().String()})
	if err != nil {
		return err
	}
	return explainWrite(s.dir, os.WriteFile(filepath.Join(s.dir, ownerLock), card, 0o644))
}

// listen puts the socket in a folder that only this user can enter: in the store if it can, else among the temporary files.
func listen(dir string) (listener net.Listener, folder string, err error) {
	if dir, err = filepath.Abs(dir); err != nil {
		return nil, "", err
	}
	for _, parent := range []string{dir, os.TempDir(), "/tmp"} {
		if folder, err = os.MkdirTemp(parent, "socket-*"+deletingSuffix); err != nil {
			continue
		}
		if listener, err = net.ListenUnix("unix", &net.UnixAddr{Name: filepath.Join(folder, "s"), Net: "unix"}); err == nil {
			return listener, folder, os.Chmod(listener.Addr().String(), 0o600)
		}
		err = errors.Join(err, os.Remove(folder))
	}
	return nil, "", err
}

// service is the owner's side of the socket.
type service struct {
	ctx       context.Context // ends when the store closes
	recording *history.Recording
	mark      marker
}

type attemptsCall = struct {
	Target string
	Span   history.Span
}

// closing keeps the errors of a store that is closing from the caller, who then finds the socket gone and reads the folder.
func (s *service) closing(err error) error {
	if s.ctx.Err() != nil {
		return rpc.ErrShutdown
	}
	return err
}

func (s *service) Catalog(_ bool, reply *history.Catalog) (err error) {
	*reply, err = s.recording.Catalog(s.ctx)
	return s.closing(err)
}

func (s *service) Events(span history.Span, reply *[]history.Event) (err error) {
	*reply, err = s.recording.Events(s.ctx, span)
	return s.closing(err)
}

func (s *service) Attempts(call attemptsCall, reply *[]history.Time) (err error) {
	*reply, err = s.recording.Attempts(s.ctx, call.Target, call.Span)
	return s.closing(err)
}

func (s *service) Read(requests []history.Request, reply *[]wireResult) error {
	results, err := s.recording.Read(s.ctx, requests)
	*reply = toWire(results)
	return s.closing(err)
}

func (s *service) Mark(mark history.Mark, reply *history.Mark) (err error) {
	if mark.At != 0 {
		*reply = mark
		return s.recording.AddMark(mark)
	}
	*reply, err = s.mark(s.ctx, mark.Name)
	return err
}

// errHungUp means that the owner has gone, and the call can be made again.
var errHungUp = errors.New("the recorder has stopped")

func call[Reply any](ctx context.Context, client *rpc.Client, method string, args any) (Reply, error) {
	var reply, none Reply
	limit := 5 * patience
	if method == "Catalog" { // every command starts with it, and it takes no time
		limit = 10 * time.Second
	}
	select {
	case <-ctx.Done():
		return none, ctx.Err()
	case <-time.After(limit):
		return none, errors.New("the recorder that owns the store does not answer; is it suspended?")
	case done := <-client.Go(protocol+"."+method, args, &reply, make(chan *rpc.Call, 1)).Done:
		refusal, refused := errors.AsType[rpc.ServerError](done.Error)
		if done.Error != nil && (!refused || refusal.Error() == rpc.ErrShutdown.Error()) {
			return none, errHungUp
		}
		return reply, done.Error
	}
}
