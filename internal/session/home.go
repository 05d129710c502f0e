package session

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"

	"github.com/cespare/xxhash/v2"
	"github.com/prometheus/prometheus/tsdb/fileutil"

	"tierstat/config"
	"tierstat/internal/endpoint"
	"tierstat/internal/history"
	"tierstat/internal/report"
	"tierstat/store"
)

// home is tierstat's folder in the user's data directory.
func home() (string, error) {
	if data := os.Getenv("XDG_DATA_HOME"); filepath.IsAbs(data) {
		return filepath.Join(data, "tierstat"), nil
	}
	user, err := os.UserHomeDir()
	if err != nil {
		return "", fmt.Errorf("cannot find the data directory (%w): give --store", err)
	}
	if runtime.GOOS == "darwin" {
		return filepath.Join(user, "Library", "Application Support", "tierstat"), nil
	}
	return filepath.Join(user, ".local", "share", "tierstat"), nil
}

var unsafeInName = regexp.MustCompile(`[^a-zA-Z0-9.-]+`)

// storeFor is --store, or else the folder named after the targets.
func storeFor(c config.Config) (string, error) {
	if c.Store != "" {
		return c.Store, nil
	}
	var names []string
	for _, t := range c.Targets {
		names = append(names, t.Label())
	}
	slices.Sort(names)
	identity := strings.Join(names, "\n")
	if c.TargetsFile != "" {
		file, err := filepath.Abs(c.TargetsFile)
		if err != nil {
			return "", err
		}
		names, identity = append(names, filepath.Base(file)), identity+"\n"+file
	}
	name := strings.Trim(unsafeInName.ReplaceAllString(strings.Join(names, "+"), "_"), "_.-")
	dir, err := home()
	return filepath.Join(dir, fmt.Sprintf("%.48s-%06x", name, xxhash.Sum64String(identity)>>40)), err
}

const (
	recentName = "recent"
	maxRecent  = 100
)

// recent lists the stores that were written to and still exist, latest first.
func recent() []string {
	dir, err := home()
	if err != nil {
		return nil
	}
	list, _ := os.ReadFile(filepath.Join(dir, recentName)) // there may be none yet
	return slices.DeleteFunc(strings.Split(string(list), "\n"), func(path string) bool { return path == "" || !store.Exists(path) })
}

// Remember makes a store the one written last. It is a convenience, and a home that cannot be written does without.
func Remember(path string) {
	dir, homeless := home()
	path, err := filepath.Abs(path)
	if errors.Join(homeless, err) != nil || os.MkdirAll(dir, 0o700) != nil {
		return
	}
	others := slices.DeleteFunc(recent(), func(other string) bool { return other == path })
	list := strings.Join(append([]string{path}, others[:min(len(others), maxRecent)]...), "\n") + "\n"
	next := filepath.Join(dir, fmt.Sprintf("%s.%d", recentName, os.Getpid()))
	if os.WriteFile(next, []byte(list), 0o600) != nil || os.Rename(next, filepath.Join(dir, recentName)) != nil {
		_ = os.Remove(next)
	}
}

// DefaultStore is the store that a command without a source means.
func DefaultStore(c config.Config) (string, error) {
	if c.Store != "" || hasTargets(c) {
		return storeFor(c)
	}
	if stores := recent(); len(stores) > 0 {
		return stores[0], nil
	}
	return "", errors.New("there is no recording yet: give a URL or saved files, record one with tierstat URL, or try tierstat demo")
}

func hasTargets(c config.Config) bool { return len(c.Targets) > 0 || c.TargetsFile != "" }

// List describes the given stores, or else all that tierstat knows of.
func List(ctx context.Context, paths []string) []report.Listing {
	if len(paths) == 0 {
		paths = recent()
		dir, _ := home()
		entries, _ := os.ReadDir(dir) // there may be none yet
		for _, e := range entries {
			if path := filepath.Join(dir, e.Name()); store.Exists(path) && !slices.Contains(paths, path) {
				paths = append(paths, path)
			}
		}
	}
	var listings []report.Listing
	for _, path := range paths {
		l := report.Listing{Path: path}
		l.Bytes, _ = fileutil.DirSize(path) // files may come and go under a recorder
		reader, err := store.OpenReader(path)
		if err == nil {
			l.Catalog, err = reader.Catalog(ctx)
		}
		if err = errors.Join(err, reader.Close()); err != nil {
			l.Problem = err.Error()
		}
		listings = append(listings, l)
	}
	return listings
}

// Holds reports whether a store has every one of the named targets.
func Holds(ctx context.Context, dir string, specs []endpoint.Spec) bool {
	held := List(ctx, []string{dir})[0].Catalog.Targets
	return !slices.ContainsFunc(specs, func(s endpoint.Spec) bool {
		address, _ := endpoint.Parse(s.URL) // checked with the settings
		return address.Lookup == "" && !slices.ContainsFunc(held, func(t history.Target) bool { return t.Name == s.Label() })
	})
}
