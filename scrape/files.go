package scrape

import (
	"context"
	"io"
	"os"

	"tierstat/internal/endpoint"
	"tierstat/internal/history"
	"tierstat/scrape/internal/saved"
)

// Files reads dumps, exports and logs.
type Files struct {
	Stdin io.Reader
	// Note is told what was assumed or left out; Progress, how much of a file has been read.
	Note     func(string)
	Progress func(file string, read, size int64)
}

// Read reads files, folders, archives or "-", each given as PATH or NAME=PATH.
func (f Files) Read(ctx context.Context, args ...string) (*history.Memory, error) {
	opts := saved.Options{Stdin: f.Stdin, Note: f.Note, Progress: f.Progress}
	if opts.Note == nil {
		opts.Note = func(string) {}
	}
	if opts.Progress == nil {
		opts.Progress = func(string, int64, int64) {}
	}
	inputs := make([]saved.Input, len(args))
	for i, arg := range args {
		inputs[i].Path = arg
		if _, err := os.Stat(arg); err != nil {
			inputs[i].Name, inputs[i].Path = endpoint.CutName(arg)
		}
	}
	return saved.Read(ctx, inputs, opts)
}
