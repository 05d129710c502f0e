package session

import (
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"
)

// CheckOutput finds out before a long run that its output file will not do. Other is a file that the run also writes.
func CheckOutput(path, other string) error {
	if path == "" || path == "-" {
		return nil
	}
	absolute, _ := filepath.Abs(path) // it fails only without a current folder, which the next check finds
	if same, _ := filepath.Abs(other); absolute == same && other != "" {
		return fmt.Errorf("-o %s would overwrite the snapshots: choose another name", path)
	}
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		return fmt.Errorf("-o %s is a folder: give a file", path)
	} else if err == nil {
		return nil
	}
	if err := unix.Access(filepath.Dir(path), unix.W_OK); err != nil {
		return fmt.Errorf("cannot write %s: %w", path, err)
	}
	return nil
}

// WriteTo hands write the output file, or standard output. A file is replaced
// only once it is whole, and is compressed if its name ends in .gz.
func (c *Console) WriteTo(path string, inputs []string, write func(io.Writer) error) error {
	if path == "" || path == "-" {
		return write(c.Out)
	}
	if strings.HasSuffix(path, ".gz") {
		plain := write
		write = func(w io.Writer) error {
			zipped := gzip.NewWriter(w)
			return errors.Join(plain(zipped), zipped.Close())
		}
	}
	existing, err := os.Stat(path)
	mode, inPlace := os.FileMode(0o666), err == nil && !existing.Mode().IsRegular()
	if err == nil && !inPlace {
		for _, input := range inputs {
			if info, err := os.Stat(input); err == nil && os.SameFile(info, existing) {
				return fmt.Errorf("-o %s would overwrite a source: choose another name", path)
			}
		}
		if mode = existing.Mode().Perm(); !strings.HasPrefix(path, "/dev/") {
			path, _ = filepath.EvalSymlinks(path) // it has just been found
		} else {
			inPlace = true
		}
	}
	partial := filepath.Join(filepath.Dir(path), fmt.Sprintf(".%s.%d", filepath.Base(path), os.Getpid()))
	if inPlace {
		partial = path
	}
	f, err := os.OpenFile(partial, os.O_WRONLY|os.O_CREATE|os.O_APPEND, mode)
	if err != nil {
		return fmt.Errorf("cannot write %s: %w", path, errors.Unwrap(err))
	}
	switch err := errors.Join(write(f), f.Close()); {
	case inPlace:
		return err
	case err != nil:
		return errors.Join(err, os.Remove(partial))
	}
	return os.Rename(partial, path)
}
